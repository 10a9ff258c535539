from collections import Counter

import pytest
from aiohttp import web

import xpose_ray
from tests.evidence.calls.services import FakeServices
from tests.evidence.test_fetch import LOCAL
from tests.helpers import NO_MODELS, build_inline, picture, rows, train_inline, write_csv
from tests.web_server import WebServer
from xpose_ray import SetupError
from xpose_ray.assessing.verdicts import predict_verdicts
from xpose_ray.commands.build import estimate_build
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.view import visible_images
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.report import render_report
from xpose_ray.reviewing.review_state import ReviewState
from xpose_ray.workspace.keys import content_id

VISUAL = {"visual_evidence.enabled": True, "fetch.enabled": False, "captions.enabled": False}


def opened(location, overrides=()):
    workspace = open_workspace(location)
    return workspace, load_config(None, overrides, workspace.manifest.settings)


@pytest.fixture
def posts(tmp_path, workspace):
    records = [["dam", "The dam burst", "2024-05-03"], ["whale", "A purple whale", "2024-05-01"]]
    xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ["id", "text", "posted_at"], *records), workspace)
    return workspace


def test_the_library_gives_each_pages_largest_image(posts, tmp_path):
    photo = picture(1, size=(300, 200))
    (tmp_path / "logo.jpg").write_bytes(picture(2))
    (tmp_path / "dam.jpg").write_bytes(photo)
    page = ["https://a.example/dam", "<script>Dam</script>", "The dam holds.", "logo.jpg|dam.jpg", "2024-05-02"]
    table = write_csv(tmp_path / "pages.csv", ["url", "title", "text", "image", "date"], page)
    xpose_ray.import_data("pages", table, posts)
    with pytest.raises(SetupError, match="No visual evidence is built"):
        visible_images(*opened(posts, VISUAL))

    build_inline(posts, NO_MODELS | VISUAL)
    assert visible_images(*opened(posts, {"data.past_only": True})) == {"dam": [content_id(photo)]}
    assert visible_images(*opened(posts, {"visual_evidence.enabled": False})) == {}
    html, _ = render_report(ReviewState(open_workspace(posts), None), ["dam"])
    assert html.count('alt="Found image') == 1
    assert "&lt;script&gt;Dam" in html and "<script>" not in html


@pytest.mark.slow
def test_a_live_providers_images_are_filtered_guarded_and_fetched_once(posts):
    def serve(request):
        if request.path == "/robots.txt":
            return web.Response(text="User-agent: *\nDisallow: /2")
        if request.path == "/3.jpg":
            return web.Response(status=302, headers={"Location": "/listed/3.jpg"})
        return web.Response(body=picture() if request.path == "/1.jpg" else b"junk", content_type="image/jpeg")

    with WebServer(serve) as site, FakeServices(results=7) as services:
        services.link = lambda seen, rank: f"{site.url}/{'listed/' * (rank == 4)}{rank}"
        (listed := posts.parent / "low.txt").write_text("127.0.0.1/listed\n")
        chosen = {"search.visual_providers": "searxng_images", "visual_evidence.results_per_post": 5}
        settings = NO_MODELS | VISUAL | services.settings() | chosen | {"credibility.lists": str(listed)}
        assert estimate_build(*opened(posts, settings | {"claims.enabled": True})).calls == 2
        report = build_inline(posts, settings)
        assert report.stages["visual_evidence"] == {("failed", "private_address"): 8, ("skipped", "low_credibility"): 2}
        assert site.paths == []

        assert build_inline(posts, LOCAL).stages["visual_evidence"] == {
            ("ok", None): 2,
            ("failed", "robots_disallowed"): 2,
            ("skipped", "low_credibility"): 2,
            ("reused", None): 2,
            ("failed", "image_unreadable"): 2,
        }
        build_inline(posts, {"credibility.exclude_social": False})
    assert (site.paths.count("/1.jpg"), services.counts()) == (1, {("searxng", "images"): 2})
    assert not {"/2.jpg", "/6.jpg", "/listed/3.jpg", "/listed/4.jpg"} & set(site.paths)
    assert rows("hits", posts) == []
    assert visible_images(*opened(posts, {"data.past_only": True})) == {"dam": [content_id(picture())]}


def test_a_provider_that_finds_no_images_is_refused():
    with pytest.raises(SetupError, match="visual_providers cannot have serper; choose from"):
        load_config(overrides={"search.visual_providers": "serper"})


def test_the_mr2_sample_builds_both_kinds_and_three_classes_are_judged(shared_data, workspace, request):
    xpose_ray.import_data("mr2", shared_data / "mr2-sample", workspace)
    build_inline(workspace, preset=request.config.rootpath / "configs/mr2.yaml")
    assert set(rows("excerpts", workspace, "kind")) == {"caption"}
    assert any("wheeled out of an airport in a quarantine box" in text for text in rows("excerpts", workspace, "text"))
    # Of the 33 recorded images, one is there twice.
    assert sorted(Counter(rows("visual_evidence", workspace, "post_id")).values()) == [2, 2, 9, 9, 10]
    assert set(rows("visual_evidence", workspace, "image")) <= set(rows("embeddings", workspace, "content_id"))

    small = {"train.epochs": 2, "detector.trent.width": 16, "detector.ccn.width": 16}
    without_evidence = {}
    for name in ("trent", "retrieval", "ccn"):
        model = train_inline(workspace, name, small | {"detector.name": name})
        verdicts = predict_verdicts(PostSet(*opened(workspace)), model)
        assert [len(v["probabilities"]) for v in verdicts] == [3 * (v["reason"] != "no_evidence") for v in verdicts]
        without_evidence[name] = sum(verdict["reason"] == "no_evidence" for verdict in verdicts)
    assert without_evidence["trent"] > without_evidence["ccn"] == without_evidence["retrieval"] == 0
    xpose_ray.import_data(
        "posts", write_csv(workspace.parent / "new.csv", ["text"], ["Not built, no label"]), workspace
    )
    assert (
        len(
            predict_verdicts(
                PostSet(*opened(workspace)), train_inline(workspace, "again", small | {"detector.name": name})
            )
        )
        == 5
    )
    with pytest.raises(SetupError, match="reads visual evidence"):
        predict_verdicts(PostSet(*opened(workspace, {"visual_evidence.enabled": False})), model)
