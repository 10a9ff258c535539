import gzip
import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest
from aiohttp import web

import xpose_ray
from tests.evidence.calls.services import KEY, FakeServices
from tests.helpers import NO_MODELS, article, build_inline, on_endpoint, rows, write_csv
from tests.sources.test_pages import warc_record
from tests.web_server import WebServer
from xpose_ray.evidence.fetch import stage as fetch
from xpose_ray.web.extract import extract_article
from xpose_ray.workspace import Workspace

BODY = "The harbour of Port Quillon reopened on Monday, after the storm had closed it for a week."
LOCAL = NO_MODELS | {"fetch.allow_private_addresses": True, "fetch.host_gap_s": 0, "fetch.retry_wait_s": 0}
DOWNLOAD = LOCAL | {"fetch.download_unsaved": True}
# UTF-8 read as Latin-1, control characters from Windows-1252 read as Latin-1, and bytes that were not read at all.
GARBLED = re.compile("[ÃÅÄ][\x80-\xbf]|â€|[\x80-\x9f\ufffd]|[a-z][±¶³][a-z]")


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


def test_a_stored_hit_that_only_says_it_is_live_is_not_downloaded(tmp_path, workspace):
    with site(tmp_path, workspace, a=page) as server:
        build_inline(workspace, LOCAL | {"fetch.enabled": False})
        for file in workspace.glob("hits/*.parquet"):
            table = pq.ParquetFile(file).read()
            place = table.schema.get_field_index("provider")
            pq.write_table(table.set_column(place, "provider", [["serper"] * len(table)]), file)
        workspace = workspace.rename(tmp_path / "received")
        assert set(rows("hits", workspace, "provider")) == {"serper"}
        build_inline(workspace, LOCAL | {"fetch.enabled": True})
        assert server.paths == []


def test_nothing_is_downloaded_unless_a_setting_asks(tmp_path, workspace):
    with site(tmp_path, workspace, a=page) as server:
        build_inline(workspace, NO_MODELS)
        assert rows("pages", workspace, "kind", "text") == [{"kind": "snippet", "text": "Harbour 0\nIt reopened."}]
        build_inline(workspace, {"fetch.download_unsaved": True})
        assert server.paths == []
        assert xpose_ray.status(workspace)["failures"]["fetch"] == {"private_address": 1}
        build_inline(workspace, LOCAL)
    assert kinds(workspace) == {"a": "full"}


@pytest.mark.parametrize(("limit", "reads"), [(fetch.MAX_WAITING_BYTES, 0), (10, 1)])
def test_a_download_is_read_back_only_if_it_could_not_wait_in_memory(tmp_path, workspace, monkeypatch, limit, reads):
    read, read_html = [], Workspace.read_html
    monkeypatch.setattr(Workspace, "read_html", lambda self, blob: read.append(blob) or read_html(self, blob))
    monkeypatch.setattr(fetch, "MAX_WAITING_BYTES", limit)
    with site(tmp_path, workspace, a=page):
        build_inline(workspace, DOWNLOAD)
    assert (rows("pages", workspace, "text"), len(read)) == ([BODY], reads)


@pytest.mark.slow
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


def test_a_live_providers_hits_are_downloaded_and_flagged(tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("SERPER_API_KEY", KEY)
    xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ["text"], ["The harbour reopened"]), workspace)
    head = '<meta property="article:published_time" content="2024-05-01T01:00:00+02:00">'
    pages = {
        "fact-check/a": lambda: web.Response(body=article("Harbour", BODY, head=head), content_type="text/html"),
        "fact-check/b": lambda: web.Response(body=b"%PDF", content_type="application/pdf"),
    }
    with (
        WebServer(lambda request: pages.get(request.path[1:], lambda: web.Response(status=404))()) as server,
        FakeServices(lambda seen, rank: f"{server.url}/{list(pages)[rank - 1]}", results=2) as services,
    ):
        live = {"search.text_providers": "serper", "spending.cap_usd": 1}
        build_inline(workspace, LOCAL | services.settings() | live)
    assert {p["kind"]: (p["is_fact_check"], p["published_at"]) for p in rows("pages", workspace)} == {
        "full": (True, datetime(2024, 4, 30, 23, tzinfo=UTC)),
        "snippet": (True, None),
    }


@pytest.mark.slow
def test_neither_a_rerun_nor_a_new_recipe_asks_again(tmp_path, workspace, monkeypatch):
    pages = {"a": page, "gone": lambda: web.Response(status=404), "pdf": lambda: web.Response(text="%PDF")}
    with site(tmp_path, workspace, **pages) as server:
        build_inline(workspace, DOWNLOAD)
        server.paths.clear()
        build_inline(workspace)
        monkeypatch.setattr(fetch, "EXTRACTION_VERSION", -1)
        report = build_inline(workspace)
        assert server.paths == []
        assert report.stages["fetch"] == {("ok", None): 1, ("failed", "http_404"): 1, ("empty", "not_html"): 1}
        build_inline(workspace, {"run.retry_failed": True})
    assert fetched(server) == ["/gone"]


@pytest.mark.slow
def test_a_new_recipe_follows_a_stored_refresh_and_tries_a_loop_again(tmp_path, workspace, monkeypatch):
    stub = '<meta http-equiv="refresh" content="0; url=/story">'
    answers = [web.Response(status=302, headers={"Location": "/loop"}) for _ in range(6)]
    pages = {
        "stub": lambda: web.Response(text=stub, content_type="text/html"),
        "loop": lambda: answers.pop() if answers else page("Ferries"),
        "story": page,
    }
    with site(tmp_path, workspace, **pages) as server:
        with monkeypatch.context() as earlier:
            earlier.setattr(fetch, "EXTRACTION_VERSION", 0)
            earlier.setattr("xpose_ray.web.crawl.crawler.refresh_target", lambda *_: None)
            build_inline(workspace, DOWNLOAD)
        assert kinds(workspace) == {"stub": "snippet", "loop": "snippet", "story": "full"}
        server.paths.clear()
        build_inline(workspace)
    assert fetched(server) == ["/loop", "/story", "/stub"]
    assert kinds(workspace) == {"loop": "full", "story": "full"}


@pytest.mark.slow
def test_a_redirect_to_an_excluded_source_is_followed_only_once_that_is_admitted(tmp_path, workspace):
    def answer(request):
        return web.Response(status=302, headers={"Location": "/blogs/a"}) if request.path == "/short" else page()

    (tmp_path / "low.txt").write_text("127.0.0.1/blogs")
    with WebServer(answer) as server:
        import_hits(tmp_path, workspace, [f"{server.url}/short"])
        build_inline(workspace, DOWNLOAD | {"credibility.lists": str(tmp_path / "low.txt")})
        build_inline(workspace)
        assert (fetched(server), kinds(workspace)) == (["/short"], {})
        build_inline(workspace, {"credibility.lists": []})
        build_inline(workspace)
    assert (fetched(server), kinds(workspace)) == (["/blogs/a", "/short", "/short"], {"a": "full"})


@pytest.mark.parametrize("way", ["fetched", "files", "warc"])
def test_legacy_encodings_come_out_ungarbled(shared_data, tmp_path, workspace, way):
    folder = shared_data / "news-pages" / "legacy-encodings"
    gold = list(json.loads((folder / "gold.json").read_text()).values())
    bodies = [gzip.decompress((folder / f"{entry['file']}.gz").read_bytes()) for entry in gold]

    def answer(request):
        if request.path == "/robots.txt":
            return web.Response(status=404)
        _, header, n = request.path.split("/")
        declared = re.search(rb"charset=[\"']?([\w-]+)", bodies[int(n)])[1].decode()
        content_type = f"text/html; charset={declared}" if header == "with" else "text/html"
        return web.Response(body=bodies[int(n)], headers={"Content-Type": content_type})

    if way == "fetched":
        with WebServer(answer) as server:
            import_hits(tmp_path, workspace, [f"{server.url}/{h}/{n}" for h in ("with", "without") for n in range(27)])
            build_inline(workspace, DOWNLOAD | {"search.results_per_route": 100})
    else:
        records = (warc_record(f"https://a.example/{n}", "text/html", body) for n, body in enumerate(bodies))
        (tmp_path / "a.warc.gz").write_bytes(b"".join(records))
        xpose_ray.import_data("pages", folder if way == "files" else tmp_path / "a.warc.gz", workspace)
    texts = [f"{page['title']} {page['text']}" for page in rows("pages", workspace) if page["kind"] == "full"]
    assert len(texts) == (54 if way == "fetched" else 27)
    assert [match[0] for text in texts if (match := GARBLED.search(text))] == []
    wanted = [phrase for entry in gold for phrase in entry["with"] if not phrase.isascii()]
    everything = " ".join(" ".join(texts).split())
    # Two phrases decode well, but lie outside what trafilatura takes for the article.
    assert len([phrase for phrase in wanted if phrase not in everything]) <= 2


def test_a_page_saved_as_utf8_is_not_read_by_its_stale_meta_tag(shared_data):
    (file,) = (shared_data / "mr2-sample").glob("**/1159/1996.html")
    assert extract_article(file.read_bytes(), None).title[:5] in file.read_text(encoding="utf-8")
