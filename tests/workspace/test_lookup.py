import pyarrow.parquet as pq
import pytest

from xpose_ray.engine.tally import KeySet
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import parts, row_index
from xpose_ray.workspace.row_index import RowIndex
from xpose_ray.workspace.units import Outcome, Unit


@pytest.fixture
def opened(workspace, monkeypatch):
    monkeypatch.setattr(row_index, "STORED_FROM_BYTES", 0)
    monkeypatch.setattr(parts, "MERGE_FROM_PARTS", 3)
    return open_workspace(workspace, create=True)


@pytest.fixture
def groups_read(monkeypatch):
    read, seen = parts.read_row_groups, []
    monkeypatch.setattr(parts, "read_row_groups", lambda *given: seen.extend(given[1]) or read(*given))
    return seen


def commit_pages(opened, version):
    pages = [
        {"page_id": f"{version}/{n}", "url": str(n) if n % 3 else None, "text": f"{version}: {n}"} for n in range(300)
    ]
    return opened.commit("1", [("import", Unit(f"k{version}", "r", "k"), Outcome.ok(pages=pages))])


def texts(opened, column, ids):
    return [page["text"] for page in opened.versions("pages", column, ids, with_text=True)]


def forget():
    row_index._computed.cache_clear()
    row_index._stored.cache_clear()


def test_an_index_follows_new_parts_and_those_that_another_process_merges(opened, workspace):
    opened.index = RowIndex(opened.store, opened.tables)
    for version in range(7):
        opened.index.add(commit_pages(opened, version))
        open_workspace(workspace).compact()
        assert texts(opened, "url", ["1", "299", "no"]) == [f"{v}: {n}" for v in range(version + 1) for n in (1, 299)]


def test_an_index_lists_again_if_parts_are_merged_away_as_it_reads_them(opened, monkeypatch):
    for version in range(3):
        commit_pages(opened, version)
    listing, stale = parts.list_parts, [parts.list_parts(opened.store, "outcomes")] * 2
    opened.compact()
    forget()
    monkeypatch.setattr(parts, "list_parts", lambda *given: stale.pop() if stale else listing(*given))
    found = RowIndex(opened.store, opened.tables).holds("outcomes", row_index.hashes_of(["k0", "k3"]))
    assert found.tolist() == [True, False] and not stale


def test_a_part_that_is_reported_after_its_merge_was_listed_doubles_no_row(opened, workspace):
    commits = [commit_pages(opened, version) for version in range(3)]
    small = {file: file.read_bytes() for file in workspace.glob("*/*.parquet")}
    opened.compact()
    for file, data in small.items():
        file.write_bytes(data)
    opened.index = RowIndex(opened.store, opened.tables)
    before = texts(opened, "url", ["1"])
    opened.index.add(commits[0])
    assert texts(opened, "url", ["1"]) == before == ["0: 1", "1: 1", "2: 1"]


def test_a_new_process_reads_only_the_row_groups_that_it_needs(opened, groups_read):
    for version in range(6):
        commit_pages(opened, version)
    opened.compact()
    forget()
    groups_read.clear()
    assert (texts(opened, "page_id", ["3/7"]), texts(opened, "page_id", ["absent"])) == (["3: 7"], [])
    assert len(groups_read) == 2, "the page's, and its outcome's"


@pytest.mark.parametrize("kept_bytes", [None, 0, 13, 64])
def test_stored_entries_that_are_lost_or_cut_short_cost_only_time(opened, workspace, kept_bytes):
    commit_pages(opened, 0)
    opened.compact()
    files = list((workspace / row_index.FOLDER).iterdir())
    for file in files:
        file.unlink() if kept_bytes is None else file.write_bytes(file.read_bytes()[:kept_bytes])
    forget()
    assert files and texts(opened, "url", ["299"]) == ["0: 299"]


def test_a_part_from_before_a_column_was_added_is_read(opened, workspace):
    commit_pages(opened, 0)
    (part,) = (workspace / "pages").iterdir()
    pq.write_table(pq.read_table(part).drop_columns(["images", "is_fact_check"]), part)
    (row,) = opened.stored("pages", "url", ["1"], with_text=True)
    assert (row["text"], row["images"], row["is_fact_check"]) == ("0: 1", None, None)


def test_a_large_part_is_not_rewritten_for_the_sake_of_small_ones(opened, workspace, monkeypatch):
    (large,) = (part for part in commit_pages(opened, 0) if part.table == "pages")
    monkeypatch.setattr(parts, "SIZE_CLASSES", (large.size, 2**30))
    for name in "abc":
        opened.publish("1", "import", [(Unit(name, "r", name), Outcome.ok(pages=[{"page_id": name}]))])
    opened.compact()
    assert (workspace / str(large)).exists() and len(parts.list_parts(opened.store, "pages")) == 2


def test_a_key_set_says_which_keys_are_new():
    keys = KeySet()
    assert (keys.add(["a", "b", "a"]), keys.add(["b", "é"])) == ({"a", "b"}, {"é"})
