import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import SCHEMAS
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import parts
from xpose_ray.workspace.lookup import Index
from xpose_ray.workspace.scratch import KeySet
from xpose_ray.workspace.units import Outcome, Unit


def publish_pages(opened, version):
    pages = [
        {"page_id": f"{version}/{n}", "url": str(n) if n % 3 else None, "text": f"{version}: {n}"} for n in range(300)
    ]
    opened.publish("1", "import", [(Unit(f"k{version}", "r", "k"), Outcome.ok(pages=pages))])


def test_an_index_follows_new_and_merged_parts_and_opens_each_once(workspace, monkeypatch):
    opened, files = open_workspace(workspace, create=True), []
    index, open_file = Index(opened.store), pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda path, **more: files.append(path) or open_file(path, **more))
    monkeypatch.setattr(parts, "MERGE_FROM_PARTS", 3)
    for version in range(5):
        with opened.looking_up(index):
            publish_pages(opened, version)
            if version % 2 == 0:
                opened.compact()
            found = opened.current("pages", ["page_id"], about={"url": ["1", "299", "absent"]})["page_id"]
            addresses = opened.locate_pages(["0/299", f"{version}/128"])
        assert found.to_pylist() == [f"{each}/{n}" for each in range(version + 1) for n in (1, 299)]
        # Once for the index, and once to locate pages.
        assert all(files.count(path) <= 2 for path in files)
        with monkeypatch.context() as uncounted:
            uncounted.setattr(pq, "ParquetFile", open_file)
            assert opened.page_texts([addresses["0/299"], addresses[f"{version}/128"]]) == ["0: 299", f"{version}: 128"]


def test_an_index_reads_a_part_from_before_a_column_was_added(workspace):
    opened = open_workspace(workspace, create=True)
    publish_pages(opened, 0)
    (part,) = (workspace / "pages").iterdir()
    pq.write_table(pq.read_table(part).drop_columns(["images", "is_fact_check"]), part)
    (row,) = Index(opened.store).rows("pages", SCHEMAS["pages"], "url", pa.array(["1"])).to_pylist()
    assert (row["text"], row["images"], row["is_fact_check"]) == ("0: 1", None, None)


def test_a_key_set_says_which_keys_are_new():
    keys = KeySet()
    assert (keys.add(["a", "b", "a"]), keys.add(["b", "é"])) == ({"a", "b"}, {"é"})
