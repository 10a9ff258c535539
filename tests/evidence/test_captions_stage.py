import json
import shutil

import pytest
from aiohttp import web

import xpose_ray
from tests.evidence.test_fetch import BODY, DOWNLOAD
from tests.helpers import NO_MODELS, article, build_inline, on_endpoint, picture, rows, write_csv
from tests.vlm.chat_server import default_reply
from tests.web_server import WebServer
from xpose_ray.config import load_config
from xpose_ray.datasets.view import visible_evidence
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.reviewing.report import render_report
from xpose_ray.reviewing.review_state import ReviewState

pytestmark = pytest.mark.slow

TITLE = "The harbour is open again"
FIGURES = "".join(
    f'<figure><img data-src="{name}.jpg"><figcaption>{caption}</figcaption></figure>'
    for name, caption in [("tram", "A new tram"), ("boats", "Boats in 2019")]
)
CAPTION = f"{TITLE}\nBoats in 2019"


def captions(workspace):
    return [row["text"] for row in rows("excerpts", workspace) if row["kind"] == "caption"]


def visible(location, **overrides):
    workspace = open_workspace(location)
    evidence = visible_evidence(workspace, load_config(None, overrides, workspace.manifest.settings))
    return [item["text"] for items in evidence.values() for item in items]


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """A Chinese post, and an English page that holds a smaller copy of its image."""
    tmp_path = tmp_path_factory.mktemp("captions")
    workspace = tmp_path / "workspace"
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/harbour.html").write_bytes(article(TITLE, BODY, f"</p>{FIGURES}<p>"))
    (tmp_path / "pages/tram.jpg").write_bytes(picture(1))
    (tmp_path / "pages/boats.jpg").write_bytes(picture(2))
    (tmp_path / "post.jpg").write_bytes(picture(2, size=(300, 200)))
    posts = write_csv(tmp_path / "posts.csv", ["id", "text", "image"], ["p", "今天的洪水淹没了整个城市", "post.jpg"])
    xpose_ray.import_data("pages", tmp_path / "pages", workspace)
    xpose_ray.import_data("posts", posts, workspace)
    return workspace


@pytest.fixture
def library(imported, workspace):
    return shutil.copytree(imported, workspace)


def import_reverse_search(folder, workspace, **result):
    (folder / "inverse").mkdir()
    (folder / "inverse/inverse_annotation.json").write_text(json.dumps({"fully_matched_no_text": [result]}))
    (folder / "post.jpg").write_bytes(picture(2, size=(300, 200)))
    item = {"caption": "Floods", "label": 0, "image_path": "post.jpg", "direct_path": "none", "inv_path": "inverse"}
    (folder / "dataset_items_train.json").write_text(json.dumps({"0": item}))
    xpose_ray.import_data("mr2", folder, workspace)


def test_a_page_with_the_image_is_evidence_even_without_a_quote(library, chat):
    chat.reply = lambda seen: {key: [] for key in default_reply(seen)}
    report = build_inline(library, NO_MODELS | on_endpoint(chat, "excerpts"))
    assert report.stages["excerpts"] == {("empty", "nothing_relevant"): 1}
    assert captions(library) == visible(library) == [CAPTION]
    html, _ = render_report(ReviewState(open_workspace(library), None), ["p"])
    assert "Boats in 2019" in html
    assert "Nothing on the page bears on the post" not in html


def test_a_view_can_leave_out_other_languages_or_all_captions(library):
    build_inline(library, NO_MODELS)
    assert visible(library) == [CAPTION]
    assert visible(library, **{"data.other_languages": False}) == visible(library, **{"captions.enabled": False}) == []
    assert "captions" not in build_inline(library, {"captions.enabled": False}).stages
    assert captions(library) == []


@pytest.mark.parametrize("config", ["xpose", "configs/verite.yaml"])
def test_the_papers_settings_have_no_captions(config, request):
    file = request.config.rootpath / config
    assert not load_config(file if file.is_file() else config).captions.enabled


def test_a_title_that_is_quoted_already_is_not_repeated(tmp_path, workspace):
    import_reverse_search(tmp_path, workspace, page_link="https://news.example/a", title=TITLE)
    report = build_inline(workspace, NO_MODELS | {"excerpts.enabled": True, "excerpts.selector": "lead"})
    assert report.stages["captions"] == {("skipped", "already_quoted"): 1}
    assert rows("excerpts", workspace, "kind") == ["quote"]


@pytest.mark.parametrize("address_known", [True, False])
def test_a_downloaded_pages_images_are_compared_only_if_no_address_leads_there(tmp_path, workspace, address_known):
    busy = True

    def serve(request):
        if request.path == "/page":
            return web.Response(body=article(TITLE, BODY, f"</p>{FIGURES}<p>"), content_type="text/html")
        if request.path == "/robots.txt":
            return web.Response(text="User-agent: *\nDisallow: /tram")
        return web.Response(status=500) if busy else web.Response(body=picture(2), content_type="image/jpeg")

    with WebServer(serve) as server:
        link = f"{server.url}/boats.jpg" if address_known else "https://thumbnails.example/1"
        import_reverse_search(tmp_path, workspace, page_link=f"{server.url}/page", image_link=link)
        build_inline(workspace, DOWNLOAD)
        if not address_known:
            assert captions(workspace) == [TITLE]
            busy = False
            build_inline(workspace)
    assert captions(workspace) == [CAPTION]
    assert ("/boats.jpg" in server.paths, "/tram.jpg" in server.paths) == (not address_known, False)
