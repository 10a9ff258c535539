"""On an invented stand-in, laid out as the READMEs of NewsCLIPpings and NewsCLIPpings+ describe."""

import json
import shutil

import pytest

import xpose_ray
from tests.helpers import NO_MODELS, build_inline, picture, rows, table_files
from xpose_ray.datasets.splits import label_conflicts
from xpose_ray.evidence.stages import open_workspace

ANNOTATIONS = "news_clippings/data/merged_balanced"
ORIGIN = "visual_news/origin"


def write_json(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))


def sample(caption, image):
    return {"id": caption, "image_id": image, "falsified": caption != image, "source_dataset": 0}


@pytest.fixture
def download(tmp_path):
    root = tmp_path / "download"
    news = [{"id": n, "caption": f"The mayor opens bridge {n}", "image_path": f"./bbc/{n}.jpg"} for n in range(6)]
    write_json(root / ORIGIN / "data.json", news)
    (root / ORIGIN / "bbc").mkdir()
    for n in range(6):
        (root / ORIGIN / f"bbc/{n}.jpg").write_bytes(picture(n))
    for name, n in [("train", 0), ("val", 2), ("test", 4)]:
        write_json(root / ANNOTATIONS / f"{name}.json", {"annotations": [sample(n, n), sample(n, n + 1)]})

    items = {n: {"direct_path": "direct/test/0", "inv_path": f"inverse/test/{n}"} for n in (0, 1)}
    write_json(root / "dataset_items_test.json", items)
    by_text = {"page_link": "https://a.example/1", "page_title": "Bridges", "snippet": "A new one", "img_link": "i.jpg"}
    write_json(root / "direct/test/0/direct_annotation.json", {"images_with_no_captions": [by_text]})
    captions = {"alt_node": "A ferry in 2009", "caption_node": "A ferry in 2009", "title_node": "Harbour"}
    by_image = {"page_link": "https://b.example/2", "title": "Ferries", "caption": captions}
    write_json(
        root / "inverse/test/1/inverse_annotation.json",
        {"entities": ["Ferry"], "all_fully_matched_captions": [by_image]},
    )
    return root


def test_a_captions_two_samples_are_one_group_in_their_given_split(download, workspace):
    xpose_ray.import_data("newsclippings", [download / ANNOTATIONS, download / "visual_news"], workspace)
    posts = rows("posts", workspace)
    assert [(post["post_id"], post["split"], post["group_id"], post["label"]) for post in posts] == [
        (f"{split}-{n}-{n + offset}", split, str(n), label)
        for split, n in [("train", 0), ("validation", 2), ("test", 4)]
        for offset, label in enumerate(["pristine", "falsified"])
    ]
    assert posts[1]["text"] == "The mayor opens bridge 0"
    assert open_workspace(workspace).read_blob(posts[1]["images"][0]) == picture(1)
    assert open_workspace(workspace).manifest.misleading == ["falsified"]
    assert label_conflicts(posts) == rows("recorded_hits", workspace) == []


def test_recorded_captions_become_pages_and_importing_twice_adds_nothing(download, workspace):
    report = xpose_ray.import_data("newsclippings", download, workspace)
    assert [problem.split(":")[0] for problem in report.problems["search_results_missing"]] == ["test-4-4"]
    before = table_files(workspace)
    xpose_ray.import_data("newsclippings", download, workspace)
    assert table_files(workspace) == before

    build_inline(workspace, NO_MODELS)
    hits = {(hit["post_id"], hit["route"]) for hit in rows("hits", workspace)}
    assert hits == {("test-4-4", "text"), ("test-4-5", "text"), ("test-4-5", "image")}
    assert set(rows("pages", workspace, "text")) == {"Bridges\nA new one", "Ferries\nA ferry in 2009\nHarbour"}


def test_one_missing_image_is_a_counted_failure(download, workspace):
    (download / ORIGIN / "bbc/1.jpg").unlink()
    report = xpose_ray.import_data("newsclippings", download, workspace)
    assert (len(report.problems["image_missing"]), len(rows("posts", workspace))) == (1, 6)


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        (["news_clippings"], "train.json, val.json, test.json"),
        (["visual_news"], "no data.json"),
        ([f"{ORIGIN}/bbc"], "bbc/0.jpg"),
        (["direct", "inverse"], "dataset_items_test.json names is there, such as .*direct/test/0"),
    ],
)
def test_missing_files_are_refused_by_name(download, workspace, removed, message):
    for folder in removed:
        shutil.rmtree(download / folder)
    with pytest.raises(xpose_ray.InputError, match=message):
        xpose_ray.import_data("newsclippings", download, workspace)
    assert rows("posts", workspace) == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (f"{ANNOTATIONS}/test.json", [], "test.json has no list of `annotations`"),
        (f"{ANNOTATIONS}/test.json", {"annotations": [sample(4, 99)]}, "sample 0: .* no image_path .* '99'"),
        (f"{ANNOTATIONS}/test.json", {"annotations": [sample(4, 4) | {"falsified": "no"}]}, "not true or false"),
        (f"{ANNOTATIONS}/test.json", {"annotations": [{"id": 4, "image_id": 4, "falsified": 0}]}, "another subset"),
        (f"{ORIGIN}/data.json", [{"id": 0, "caption": "", "image_path": "../../x.jpg"}], "leads outside"),
        ("dataset_items_test.json", {"2": {}}, "only samples 0 to 1"),
        ("dataset_items_test.json", {"0": {"direct_path": "/elsewhere"}}, "needs a direct_path inside"),
    ],
)
def test_a_malformed_file_is_refused_before_anything_is_stored(download, workspace, name, content, message):
    write_json(download / name, content)
    with pytest.raises(xpose_ray.InputError, match=message):
        xpose_ray.import_data("newsclippings", download, workspace)
    assert rows("posts", workspace) == []
