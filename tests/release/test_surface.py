from pathlib import Path

from tests.release.surface import surface


def test_no_public_name_has_gone_or_changed_and_each_new_one_is_listed():
    promised, found = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), set(surface())
    assert not sorted(promised - found), "Put these back, or give the upgrade step in CHANGELOG.md and list them anew."
    assert not sorted(found - promised), "Run `python -m tests.release.surface > tests/release/surface.txt`."
