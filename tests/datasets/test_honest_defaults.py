"""Under default settings a detector reads nothing that leaks, and people still see it all."""

import random
import shutil

import pytest

import xpose_ray
from tests.helpers import article, build_inline, train_inline, write_csv
from tests.stand_in import TINY_CLIP
from xpose_ray.commands.check.columns import cells_of
from xpose_ray.config import load_config
from xpose_ray.config.experiments import DataSettings
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.splits import assign_splits
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow

POST = "The Quillon lighthouse fell into the sea during the night, and its keeper has gone missing."
FILLER = "and the harbour office says that more will be known once the weather has calmed down again."
PAGES = {
    "earlier": ("https://a.example/1", f"The Quillon lighthouse was painted, {FILLER}", "2025-01-01", None),
    "undated": ("https://a.example/2", f"The Quillon lighthouse is old, {FILLER}", None, None),
    "edited": ("https://a.example/3", f"The Quillon lighthouse shines, {FILLER}", "2025-01-02", "2025-06-01"),
    "later": ("https://a.example/4", f"The Quillon lighthouse stands, {FILLER}", "2025-04-01", None),
    "fact-check": ("https://www.snopes.com/fact-check/q", f"No zeppelin hit Quillon, {FILLER}", "2025-01-03", None),
    "copy": ("https://a.example/5", POST, "2025-01-04", None),
}
CHEAP = {"excerpts.selector": "lead", "encoder": {"kind": "open_clip", "clip": TINY_CLIP}, "train.epochs": 2}


@pytest.fixture(scope="module")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaky")
    for name, (url, text, published, modified) in PAGES.items():
        dates = {"published": published, "modified": modified}
        head = "".join(f'<meta property="article:{kind}_time" content="{day}">' for kind, day in dates.items() if day)
        (folder / f"{name}.html").write_bytes(article(name, text, head=f'{head}<link rel="canonical" href="{url}">'))
    chance = random.Random(0)
    others = [[n, f"lighthouse {chance.randbytes(9).hex(' ', 3)}", "2025-03-01", n % 2 == 0] for n in range(30)]
    write_csv(folder / "posts.csv", ["id", "text", "posted_at", "label"], ["post", POST, "2025-03-01", False], *others)
    xpose_ray.import_data("pages", sorted(folder.glob("*.html")), folder / "w")
    xpose_ray.import_data("posts", folder / "posts.csv", folder / "w")
    build_inline(folder / "w", CHEAP)
    train_inline(folder / "w", "m")
    return folder / "w"


@pytest.fixture
def trained(trained_once, workspace):
    return shutil.copytree(trained_once, workspace)


def names(urls):
    return {name for name, (url, *_) in PAGES.items() if url in urls}


@pytest.mark.parametrize(
    ("view", "read"),
    [
        ({}, {"earlier", "undated", "edited"}),
        ({"past_only": True}, {"earlier"}),
        (load_config("xpose").data.model_dump(), set(PAGES)),
        (load_config("configs/mr2.yaml").data.model_dump() | {"other_languages": True}, set(PAGES)),
        (load_config("xpose").data.model_dump() | {"past_only": True}, {"earlier", "edited", "fact-check", "copy"}),
    ],
    ids=["default", "past only", "X-POSE", "MR2", "X-POSE past only"],
)
def test_what_a_detector_reads(trained_once, view, read):
    opened = open_workspace(trained_once)
    posts = PostSet(opened, load_config(None, {"data": view or {"fold": 0}}, opened.manifest.settings))
    assert names([item["url"] for item in posts.evidence["post"]]) == read


def test_people_see_what_the_model_may_not_and_the_fact_check_first(trained):
    (post,) = xpose_ray.check(None, trained, text=POST, posted_at="2025-03-01", model="m", quiet=True).posts
    assert names([quote["source"] for quote in post["excerpts"]]) == set(PAGES)
    read = [quote["source"] for quote in post["excerpts"] if quote["influence"] is not None]
    assert names(read) == {"earlier", "undated", "edited"}
    assert "snopes" in cells_of(post)["link_1"] and 0 < post["probability"] < 1


@pytest.mark.parametrize(
    ("text", "why"), [("Qzx vvk.", "No usable quote was found."), ("zeppelin", "none of the quotes")]
)
def test_a_post_with_nothing_for_the_model_gets_no_percentage(trained, text, why):
    (post,) = xpose_ray.check(None, trained, text=text, model="m", quiet=True).posts
    assert (post["reason"], post["probability"], post["probabilities"]) == ("no_evidence", None, [])
    assert why in cells_of(post)["reason"]


def test_a_check_leaves_no_leaky_view_behind_in_a_new_workspace(tmp_path):
    page = tmp_path / "page.html"
    page.write_bytes(article("News", PAGES["earlier"][1]))
    xpose_ray.import_data("pages", page, tmp_path / "new")
    xpose_ray.check(None, tmp_path / "new", text=POST, overrides=CHEAP, quiet=True)
    assert open_workspace(tmp_path / "new").manifest.settings["data"] == DataSettings().model_dump(mode="json")


def test_every_report_has_the_baselines_and_the_leaks_that_remain(trained, without_ray):
    quick = {"evaluate": {"sweep": False, "seeds": [0], "m_values": [1], "conditions": ["configured"]}}
    quick |= {"evaluate.detectors": ["trent"], "detector.trent.width": 8}
    saved = xpose_ray.evaluate(trained, model="m", quiet=True)
    assert "No leak was found under m." in saved["markdown"]
    leaky = quick | {"data.later_pages": True}
    reports = [command(trained, overrides=leaky, quiet=True) for command in (xpose_ray.evaluate, xpose_ray.compare)]
    for report in reports:
        assert report["baselines"][0]["leaks"]["later_evidence"]["count"] == 31
        assert "excerpts are later than their post" in report["markdown"]
    for report in (saved, *reports):
        assert report["baselines"][0]["scores"]["majority"]["f1_per_class"].count(0) == 1
        assert "Always the majority class" in report["markdown"] and "Text alone" in report["markdown"]


@pytest.mark.parametrize("given", [False, True], ids=["no split", "no validation split"])
def test_auto_keeps_near_duplicates_together_and_drops_a_post_under_two_labels(given):
    chance, posts = random.Random(0), []
    for story in range(100):
        text, looks = chance.randbytes(24).hex(" ", 3), chance.randbytes(8).hex()
        copies = [(text, None), (f"RT @a: {text}", looks), (chance.randbytes(9).hex(" ", 3), looks)]
        posts += [
            {"post_id": f"{story}-{n}", "content_id": f"{story}-{n}", "text": own, "image_hashes": [image]}
            | {"label": str(story % 5 == 0), "split": "train" if given else None, "images": []}
            | {"source_id": None, "group_id": None}
            for n, (own, image) in enumerate(copies)
        ]
    posts.append(posts[3] | {"post_id": "relabelled", "label": "True"})
    splits = assign_splits(posts, DataSettings())
    assert {post["post_id"] for post in posts} - splits.keys() == {"1-0", "relabelled"}
    assert all(splits[f"{story}-2"] == splits.get(f"{story}-0", splits["1-1"]) for story in range(100))
    if not given:
        assert sum(splits.get(post["post_id"]) == "test" for post in posts if post["label"] == "True") == 6


def test_each_preset_trains_its_detector_and_only_a_chosen_model_writes_claims():
    configs = [load_config(name) for name in ("cpu", "gpu", "xpose", "configs/endpoint.yaml")]
    assert [config.detector.name for config in configs] == ["trent-plus", "trent", "trent", "trent-plus"]
    assert [config.claims.is_on for config in configs] == [False, True, True, True]
