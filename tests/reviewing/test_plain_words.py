"""The browser's words for messages that were written for the command line."""

import pytest

from xpose_ray.commands.check.inputs import Asked
from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError
from xpose_ray.reviewing.errors import in_plain_words

ON_THE_FORM = " You can set this under “How to read the table”, on the form."


@pytest.mark.parametrize(
    ("name", "content", "kept"),
    [
        ("a.csv", "Wort,Tag\nA,1\n", "Wort, Tag"),
        ("a.csv", "text,date\nA,01/02/2024\n", "could have the day or the month first"),
        ("a.doc", "text\nA\n", "is not a table"),
    ],
)
def test_a_tables_refusal_keeps_its_cause_and_loses_its_options(tmp_path, name, content, kept):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError) as refusal:
        Asked.in_file(tmp_path / name, ImportSettings())
    words = in_plain_words(str(refusal.value))
    assert "--" in str(refusal.value) and "--" not in words and "imports." not in words and kept in words


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("Taken as cp1251 (--set imports.encoding=NAME). Two rows.", f"Taken as cp1251. Two rows.{ON_THE_FORM}"),
        ("Tag seems to hold them: add --set 'imports.columns.posted_at=A B'", f"Tag seems to hold them.{ON_THE_FORM}"),
        (
            "bad_host: http://a/b--set (private; set fetch.allow=true for it)",
            "Bad host: http://a/b--set (private). Whoever starts the server can change this.",
        ),
        ("It is private, which only a.b=true allows", "It is private. Whoever starts the server can change this."),
        ("Too large. Split it, or use `xpose check`.", "Too large. Split it."),
        ("It is a feed. `xpose import pages` reads those.", "It is a feed. Add it as a page."),
        (
            "Start `xpose serve`.\n\nThen wait.",
            "Start `xpose serve`.\n\nThen wait.",
        ),
    ],
)
def test_only_the_advice_for_a_terminal_goes(message, words):
    assert in_plain_words(message) == words
