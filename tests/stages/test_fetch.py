import json
from contextlib import contextmanager

from aiohttp import web

import xpose_ray
from tests.helpers import NO_MODELS, article, build_inline, on_endpoint, rows
from tests.web_server import WebServer

BODY = "The harbour of Port Quillon reopened on Monday, after the storm had closed it for a week."
DOWNLOAD = NO_MODELS | {"fetch.download_unsaved": True, "fetch.allow_private_addresses": True}


def page(title="Harbour", text=BODY):
    return web.Response(body=article(title, text), content_type="text/html")


def import_hits(folder, workspace, urls):
    """One post whose recorded text search found the URLs."""
    (folder / "direct").mkdir()
    results = [
        {"page_link": url, "page_title": f"Harbour {n}", "snippet": "It reopened."} for n, url in enumerate(urls)
    ]
    (folder / "direct" / "direct_annotation.json").write_text(json.dumps({"images_with_no_captions": results}))
    item = {"caption": "The harbour reopened", "label": 0, "image_path": "i", "direct_path": "direct", "inv_path": "i"}
    (folder / "dataset_items_train.json").write_text(json.dumps({"0": item}))
    xpose_ray.import_data("mr2", folder, workspace)


@contextmanager
def site(folder, workspace, **pages):
    with WebServer(lambda request: pages.get(request.path[1:], lambda: web.Response(status=404))()) as server:
        import_hits(folder, workspace, [f"{server.url}/{name}" for name in pages])
        yield server


def kinds(workspace):
    return {row["url"].rpartition("/")[2]: row["kind"] for row in rows("pages", workspace)}


def fetched(server):
    return sorted(path for path in server.paths if path != "/robots.txt")


def test_nothing_is_downloaded_unless_a_setting_asks(tmp_path, workspace):
    with site(tmp_path, workspace, a=page) as server:
        build_inline(workspace, NO_MODELS)
        assert rows("pages", workspace, "kind", "text") == [{"kind": "snippet", "text": "Harbour 0\nIt reopened."}]
        build_inline(workspace, {"fetch.download_unsaved": True})
    assert server.paths == []
    assert xpose_ray.status(workspace)["failures"]["fetch"] == {"private_address": 1}


def test_a_503_is_tried_again_by_the_next_run_and_a_404_is_not(tmp_path, workspace):
    healthy = False
    pages = {
        "busy": lambda: page() if healthy else web.Response(status=503),
        "gone": lambda: web.Response(status=404),
        "wall": lambda: page("Consent", "We use cookies to improve this site."),
    }
    with site(tmp_path, workspace, **pages) as server:
        report = build_inline(workspace, DOWNLOAD)
        assert report.stages["fetch"]["empty", "consent_wall"] == 1
        assert kinds(workspace) == {"busy": "snippet", "gone": "snippet", "wall": "snippet"}
        healthy = True
        server.paths.clear()
        build_inline(workspace)
    assert fetched(server) == ["/busy"]
    assert kinds(workspace) == {"busy": "full", "gone": "snippet", "wall": "snippet"}
    assert xpose_ray.status(workspace)["failures"]["fetch"] == {"http_404": 1}


def test_a_source_is_judged_by_where_its_redirects_end(tmp_path, workspace, chat):
    def moved():
        return web.Response(status=302, headers={"Location": "/blogs/a"})

    (tmp_path / "low.txt").write_text("127.0.0.1/blogs")
    with site(tmp_path, workspace, **{"short": moved, "blogs/a": page, "news": page}):
        build_inline(
            workspace, DOWNLOAD | on_endpoint(chat, "excerpts") | {"credibility.lists": str(tmp_path / "low.txt")}
        )
    (post,) = xpose_ray.read_evidence(workspace)
    assert [excerpt["source"].rpartition("/")[2] for excerpt in post["excerpts"]] == ["news"]
