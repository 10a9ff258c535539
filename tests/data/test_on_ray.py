"""The functions on real Ray datasets."""

import gzip
import json
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from aiohttp import web

import xpose_ray.data as xd
from tests.helpers import DEMO, import_demo, on_endpoint, picture
from tests.manual.pages import PAGES
from tests.manual.reader import is_ray_data_example
from tests.manual.samples import write_warc
from tests.ray_head import node_environment
from tests.web_server import WebServer
from xpose_ray import InputError, SetupError
from xpose_ray.config import load_config
from xpose_ray.engine.spending import SpendingSettings
from xpose_ray.pipelines.job_commons import Commons
from xpose_ray.pipelines.remote_coordinator import Life
from xpose_ray.pipelines.steps.stages import Fetch
from xpose_ray.web.extract import extract_article

START_RAY = "import ray; ray.init(address='local', num_cpus=2, num_gpus={gpus}, include_dashboard=False)\n"


def run_script(text, home):
    """In a process of its own, since Ray's workers look for a relative path in the folder where Ray was started."""
    return subprocess.check_output([sys.executable, "-c", text], env=node_environment(home), text=True, timeout=600)


def example_of(page):
    (example,) = filter(is_ray_data_example, PAGES[page].blocks)
    return example.text


def test_the_readmes_example_on_real_pages(shared_data, tmp_path, monkeypatch):
    folder = shared_data / "news-pages"
    listed = list(json.loads((folder / "eval_mediacloud_2020.json").read_text()).items())[:24]
    crawl = [{"url": url, "html": gzip.decompress((folder / f"html/{x['file']}.gz").read_bytes())} for url, x in listed]
    crawl = [row | {"post": extract_article(row["html"], row["url"]).title} for row in crawl]
    crawl.append({"url": "https://news.example/empty", "html": b"<html></html>", "post": "Nothing happened."})
    monkeypatch.chdir(tmp_path)
    Path("crawl").mkdir()
    pq.write_table(pa.Table.from_pylist(crawl), "crawl/pages.parquet")

    run_script(START_RAY.format(gpus=0) + example_of("README.md"), tmp_path)

    out = pq.read_table("vectors")
    assert out["embedding"].type == pa.list_(pa.float32(), 384)
    by_url = {row["url"]: row for row in out.to_pylist()}
    assert len(out) == len(crawl) and all(row.items() <= by_url[row["url"]].items() for row in crawl)
    assert by_url["https://news.example/empty"]["error"] == "extract: no_text"
    assert all(bool(row["error"]) == (row["embedding"] is None) for row in by_url.values())
    quoted = [row for row in by_url.values() if not row["error"]]
    assert len(quoted) > 12 and sum(row["published_at"] is not None for row in quoted) > 10
    assert all(r["excerpt"] == " ".join(r["text"][s["start"] : s["end"]] for s in r["spans"]) for r in quoted)


@pytest.mark.slow
def test_the_guides_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_warc(Path("crawl.warc.gz"), "https://archive.example/dam", (DEMO / "pages" / "dam.html").read_bytes())
    import_demo("work")
    printed = run_script(f"{example_of('docs/ray-data.md')}\nprint(xd.read('reviews', 'work').count())", tmp_path)
    assert "'url': 'https://archive.example/dam'" in printed and "0" in printed.splitlines()
    out = pq.read_table("post-vectors")
    assert (len(out), out["embedding"].null_count, out.column_names) == (
        8,
        0,
        ["post_id", "text", "embedding", "error"],
    )


def test_fetch_keeps_one_pace_for_a_host_across_actors(head):
    asked_at = []

    def site(request):
        asked_at.append(time.monotonic())
        if request.path == "/robots.txt":
            return web.Response(text="User-agent: *\nDisallow: /private\n")
        return web.FileResponse(DEMO / "pages" / "dam.html") if "dam" in request.path else web.Response(status=404)

    with WebServer(site) as server:
        urls = [*(f"{server.url}/{path}" for path in ("dam1", "dam2", "dam3", "gone", "private")), "no address", None]
        dataset = ray.data.from_items([{"url": url} for url in urls])
        settings = {"fetch.host_gap_s": 0.3, "fetch.pool": {"replicas": 2, "batch_size": 2}}
        out = xd.fetch(dataset, overrides=settings | {"fetch.allow_private_addresses": True}).take_all()
    by_url = {row["url"]: row for row in out}
    reasons = [error and error.split(": ")[1] for error in (by_url[url]["error"] for url in urls)]
    assert reasons == [None, None, None, "http_404", "robots_disallowed", "bad_url", "no_input"]
    page = by_url[urls[0]]
    assert (
        page["html"] == (DEMO / "pages" / "dam.html").read_bytes() and page["status"] == 200 and "dam" in page["text"]
    )
    assert len(asked_at) == 5 and min(b - a for a, b in pairwise(asked_at[1:])) >= 0.3


def test_the_cap_holds_over_stages_and_over_every_reading_of_a_dataset(head, chat):
    settings = on_endpoint(chat, "claims", "excerpts")
    price = {"million_tokens_usd": 10}
    settings |= {f"{stage}.vlm": settings[f"{stage}.vlm"] | price for stage in ("claims", "excerpts")}
    posts = ray.data.from_items(
        [{"post": f"Bridge {n} burst.", "image": picture(n), "text": f"Bridge {n} held. It rained."} for n in range(3)]
    )
    with pytest.raises(SetupError, match="cap_usd is 0"):
        xd.claims(posts, overrides=settings)
    with pytest.raises(InputError, match="needs the column 'tweet'"):
        xd.claims(posts, post="tweet", overrides=settings)

    settings["spending.cap_usd"] = 100
    out = xd.excerpts(xd.claims(posts, overrides=settings), overrides=settings).take_all()
    assert sorted(row["excerpt"] for row in out) == [f"Bridge {n} held." for n in range(3)]
    assert all(row["claim"] and row["queries"] and not row["error"] for row in out)
    assert len(chat.requests) == 12 and all(len(seen.images) == 1 for seen in chat.requests)

    many = ray.data.from_items([{"post": f"Bridge {n} fell."} for n in range(40)])
    capped = xd.claims(many, overrides=settings | {"spending.cap_usd": 1})
    errors = [row["error"] for row in capped.take_all()]
    assert set(errors) == {None, "claims: spending_cap: raise spending.cap_usd"} and len(errors) == 40
    assert all(row["error"] for row in capped.take_all()) and len(chat.requests) == 12 + 3 * errors.count(None)


def test_money_that_a_stopped_actor_held_comes_back():
    class Ended(Life):
        def has_ended(self):
            return True

    commons, stage = Commons(), SimpleNamespace(make_shared=lambda shared: shared.money(SpendingSettings(cap_usd=1)))
    number, other = commons.add(stage), Life("b", "b", 2, "claims")
    assert commons.call(number, Ended("a", "a", 1, "claims"), [("hold", ("first", 1))]) == [True]
    assert [commons.call(number, other, [("hold", ("second", 1))]) for _ in range(2)] == [[None], [True]]


ON_ONE_CARD = """
import xpose_ray.data as xd
settings = {"excerpts.selector": "lead", "excerpts.pool.gpus": 1, "embeddings.pool.gpus": 0.5, "encoder.kind": "pair"}
pages = ray.data.from_items([{"post": "The dam burst.", "text": f"Bridge {n} held."} for n in range(4)])
vectors = xd.embed(xd.excerpts(pages, overrides=settings), text="excerpt", overrides=settings).take_all()
print([len(row["embedding"]) for row in vectors])
"""


@pytest.mark.slow
def test_stages_take_turns_on_one_card(tmp_path):
    assert "[384, 384, 384, 384]" in run_script(START_RAY.format(gpus=1) + ON_ONE_CARD, tmp_path)


def test_steps_with_other_settings_share_each_hosts_pace():
    commons, life = Commons(), Life("a", "a", 1, "fetch")
    slow, other = (commons.add(Fetch(load_config(None, {"fetch.host_gap_s": gap}), "url").stage) for gap in (600, 0))
    (first,), (second,) = (commons.call(n, life, [("ask_permit", ("news.example",))]) for n in (slow, other))
    assert first == (0, 0) and second[0] is None and second[1] > 500
