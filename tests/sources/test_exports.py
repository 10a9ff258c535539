"""What `export` writes, `import` reads back."""

import csv
import json
import shutil
from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xpose_ray
from tests.helpers import DEMO, picture, rows, table_files, write_csv
from xpose_ray.workspace.keys import content_id

PROVENANCE = ("key", "recipe", "run_id", "commit_id", "position", "imported_from")
TEXT = st.text(max_size=30) | st.sampled_from(["=1+1", "'=1", "n/a", "007", "1.0", "a\u2028b\r\nc", '["x"]', "\ufeffa"])
WORD = st.none() | st.text("abé大1 -", max_size=4)
TIME = st.none() | st.datetimes(timezones=st.just(UTC)).map(
    lambda time: time.replace(time.year % 400 + 2000).isoformat()
)
IMAGES = st.lists(st.sampled_from(["0.jpg", "sub/1, é.jpg", "2.jpg"]), unique=True)
OWN = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT, lambda inner: st.lists(inner, max_size=2), max_leaves=3
)
POST = {
    "text": TEXT.map("A{}".format),
    "images": IMAGES,
    "posted_at": TIME,
    "label": WORD,
    "split": st.sampled_from([None, "train", "dev"]),
    "helpfulness": st.none() | st.floats(0, 100),
    "group_id": WORD,
    "source_id": st.none() | st.integers(0, 2**64),
    "own": OWN,
}
REPLY = {"parent_id": st.sampled_from([None, "gone", "r0"]), "text": TEXT, "user": WORD, "posted_at": TIME, "own": OWN}
PAGE = {
    "url": st.none() | st.just("https://a.example/é"),
    "title": TEXT,
    "text": POST["text"],
    "date": TIME,
    "images": IMAGES,
}


def several(fields):
    return st.lists(st.fixed_dictionaries(fields), min_size=2, max_size=8)


def content(table, workspace):
    found = [{name: cell for name, cell in row.items() if name not in PROVENANCE} for row in rows(table, workspace)]
    return sorted(found, key=str)


@settings(max_examples=6)
@given(posts=several(POST), replies=several(REPLY), pages=several(PAGE))
@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.slow
def test_exports_import_back_unchanged(tmp_path_factory, suffix, posts, replies, pages):
    folder = tmp_path_factory.mktemp("exports")
    (folder / "mine" / "sub").mkdir(parents=True)
    for seed, name in enumerate(["0.jpg", "sub/1, é.jpg", "2.jpg"]):
        (folder / "mine" / name).write_bytes(picture(seed))
    tables = {
        "posts": [posts[0] | {"id": "1882784279559831552"}, *posts[1:]],
        "replies": [
            reply | {"post_id": "1882784279559831552", "id": f"r{n}"} | ({} if n else {"parent_id": None})
            for n, reply in enumerate(replies)
        ],
        "pages": pages,
    }
    old, new = folder / "old", folder / "new"
    for table, records in tables.items():
        (folder / "mine" / f"{table}.json").write_text(json.dumps(records))
        xpose_ray.import_data(table, folder / "mine" / f"{table}.json", old)
        # The library names a table of pages without its folder, so their images are looked for beside the export.
        file = folder / ("mine" if table == "pages" else "elsewhere") / f"out-{table}.{suffix}"
        assert xpose_ray.export(table, file, old) > 0
        xpose_ray.import_data(table, file, new)
        assert content(table, new) == content(table, old)
        before = table_files(old)
        xpose_ray.import_data(table, file, old)
        assert table_files(old) == before


@pytest.fixture
def exported(tmp_path, workspace):
    records = [["1", "@news The dam burst", "1.jpg", "true", "A"], ["2", "A whale", "gone.jpg", "true", "B"]]
    file = write_csv(tmp_path / "mine" / "p.csv", ["id", "text", "image", "label", "desk"], *records)
    (tmp_path / "mine" / "1.jpg").write_bytes(picture(1))
    xpose_ray.import_data("posts", file, workspace)
    shutil.rmtree(tmp_path / "mine")
    xpose_ray.export("posts", tmp_path / "out.csv", workspace)
    return tmp_path / "out.csv"


def test_an_export_that_was_edited_updates_only_what_changed(exported, workspace):
    header, first, second = csv.reader(exported.read_text("utf-8-sig").splitlines())
    first[header.index("label")] = "Fake"
    before = content("posts", workspace)
    report = xpose_ray.import_data("posts", write_csv(exported, header, first, second), workspace)
    assert report.counts["posts"] == {"updated": 1, "unchanged": 1}
    assert content("posts", workspace) == [before[0] | {"label": "fake"}, before[1]]
    assert rows("failures", workspace, "reason") == ["image_missing"]


def test_another_image_of_the_same_name_is_not_taken_for_an_exported_one(exported, tmp_path, workspace):
    (tmp_path / "1.jpg").write_bytes(picture(2))
    report = xpose_ray.import_data("posts", exported, tmp_path / "new")
    assert "copy its workspace's blobs folder" in report.problems["image_missing"][0]
    shutil.copytree(workspace / "blobs", tmp_path / "blobs")
    xpose_ray.import_data("posts", exported, tmp_path / "new")
    assert sorted(rows("posts", tmp_path / "new", "images")) == [[], [content_id(picture(1))]]


def test_exported_pages_that_came_as_html_are_known_again(tmp_path, workspace):
    xpose_ray.import_data("pages", DEMO / "pages" / "faro.html", workspace)
    xpose_ray.export("pages", tmp_path / "pages.jsonl", workspace)
    assert xpose_ray.import_data("pages", tmp_path / "pages.jsonl", workspace).counts["pages"] == {"unchanged": 1}
