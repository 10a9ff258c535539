"""Live providers in a build: sharing calls, the cap, the dry run and the key."""

import logging
import subprocess
import sys
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from aiohttp import web

import xpose_ray
from benchmarks.clip_edits import encoded
from tests.evidence.calls.services import KEY, KEY_VARIABLES, NO_CREDIT, failure, refusal
from tests.helpers import NO_MODELS, build_inline, count, on_endpoint, picture, rows, write_csv
from tests.web_server import WebServer
from xpose_ray import SetupError
from xpose_ray.commands.build import estimate_build
from xpose_ray.common.images import load_image
from xpose_ray.config import load_config
from xpose_ray.engine.spending import spent_usd
from xpose_ray.evidence.stages import open_workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def posts(workspace, tmp_path):
    """Four posts with local images. The last repeats the first, but for a link."""
    for number in range(3):
        (tmp_path / f"{number}.jpg").write_bytes(picture(number))
    texts = ["The dam burst", "A purple whale", "The tram is free", "The dam burst https://t.co/a1"]
    records = [[f"p{number}", text, f"{number % 3}.jpg"] for number, text in enumerate(texts)]
    xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ["id", "text", "image"], *records), workspace)
    return workspace


def live(services, text="serper", image="vision", cap=1.0):
    chosen = {"search.text_providers": text, "search.image_providers": image, "spending.cap_usd": cap}
    return NO_MODELS | {"fetch.enabled": False} | services.settings() | chosen


def dry_run(location, overrides=()):
    workspace = open_workspace(location)
    return estimate_build(workspace, load_config(None, overrides, workspace.manifest.settings))


def files(location):
    return {path: path.read_bytes() for path in location.rglob("*") if path.is_file()}


def test_refunds_beyond_what_was_spent_raise_no_cap(posts):
    open_workspace(posts).append("elsewhere", "spending", [{"provider": "serper", "calls": 0, "micro_usd": -5_000_000}])
    assert spent_usd(open_workspace(posts)) == 0


def test_each_distinct_search_is_paid_once_and_a_rerun_needs_no_key_or_cap(posts, services, monkeypatch):
    settings = live(services, "serper,serpapi_images,factcheck", "vision,serpapi")
    before = files(posts)
    expected = dry_run(posts, settings)
    assert (expected.calls, expected.exact, files(posts), services.paths) == (15, True, before, [])
    report = build_inline(posts, settings | {"run.posts_per_wave": 3})
    assert len(services.searches) == count(report, "calls", "ok") == 15
    assert spent_usd(open_workspace(posts)) == expected.usd == 0.1635
    assert open_workspace(posts).query("FROM stored_search_results").num_rows == 45

    hits = [hit for hit in rows("hits", posts) if hit["post_id"] == "p3" and hit["route"] == "text"]
    assert [hit["provider"] for hit in hits] == ["serper", "serpapi_images", "factcheck"] * 3
    assert hits[0]["published_at"] and hits[1]["image_url"] and hits[2]["fact_check_rating"] == "False"

    for variable in KEY_VARIABLES.values():
        monkeypatch.delenv(variable)
    moved = {"search.serper.base_url": f"{services.url}/moved", "search.serper.text_usd": 5, "spending.cap_usd": 0}
    build_inline(posts, moved | {"search.results_per_route": 2})
    assert (len(services.searches), dry_run(posts).calls, len(rows("hits", posts))) == (15, 0, 16)
    assert dry_run(posts, {"search.serper.language": "el"}).calls == 3


def test_at_the_cap_answered_posts_are_finished_and_a_higher_cap_continues(posts, services):
    report = build_inline(posts, live(services, cap=0.0055))
    assert (len(services.searches), report.calls_held_back, rows("failures", posts)) == (3, 3, [])
    assert set(rows("hits", posts, "post_id")) == {"p0", "p3"}
    assert xpose_ray.status(posts)["unfinished_posts"] == 2
    assert "spending.cap_usd=0.0135" in dry_run(posts).summary()
    assert (build_inline(posts).calls_held_back, len(services.searches)) == (3, 3)
    assert build_inline(posts, {"spending.cap_usd": 0.0135}).calls_held_back == 0
    assert (len(services.searches), xpose_ray.status(posts)["unfinished_posts"]) == (6, 0)


def test_retries_count_against_the_cap_and_a_refused_call_has_no_outcome(posts, services):
    services.reply = lambda seen: failure(500)
    report = build_inline(posts, live(services, image="", cap=0.003))
    assert (len(services.searches), report.calls_held_back, report.stages["calls"]) == (3, 3, {})
    assert xpose_ray.status(posts)["unfinished_posts"] == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spending.cap_usd": 0}, r"(?s)6 calls .* \$0\.0135.*--set spending\.cap_usd=0\.0135"),
        ({"search.image_providers": "scrapingdog"}, r"needs a public URL.*\(serpapi, vision\)"),
        ({"search.vision.api_key_env": "NOT_SET"}, "NOT_SET.* is not set"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_anything(posts, services, chat, change, message):
    settings = live(services) | on_endpoint(chat, "claims") | {"search.generated_queries": 0}
    with pytest.raises(SetupError, match=message):
        build_inline(posts, settings | change)
    assert (services.paths, chat.requests, open_workspace(posts).manifest.settings) == ([], [], None)


def test_free_providers_need_no_cap_and_without_live_ones_there_is_no_stage(posts, services):
    assert count(build_inline(posts, live(services, "wikipedia", "", cap=0)), "calls", "ok") == 3
    assert "calls" not in build_inline(posts, {"search.text_providers": "local"}).stages
    assert (rows("hits", posts), xpose_ray.status(posts)["unfinished_posts"]) == ([], 0)
    assert "No live provider" in dry_run(posts).summary()


def test_the_estimate_is_a_bound_until_the_claims_are_written(posts, services, chat):
    settings = live(services, cap=0.0001) | on_endpoint(chat, "claims")
    bound = dry_run(posts, settings)
    assert (bound.exact, bound.calls, chat.requests) == (False, 10, [])
    assert "At most 10 calls" in bound.summary()
    build_inline(posts, settings)
    exact = dry_run(posts)
    build_inline(posts, {"spending.cap_usd": 1})
    assert exact.exact and 6 < exact.calls == len(services.searches) <= bound.calls
    build_inline(posts, {"claims.reply_scale": 0.9})
    assert len(services.searches) == exact.calls


def test_a_dry_run_asks_no_hub_and_imports_neither_ray_nor_torch(posts):
    script = f"""
import sys
import xpose_ray
sys.modules["huggingface_hub"] = None
overrides = ["search.text_providers=serper", "claims.enabled=true", "image_text.enabled=false"]
assert xpose_ray.estimate({str(posts)!r}, overrides=overrides).calls == 7
assert not {{"ray", "torch"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_failed_call_is_not_no_results_and_the_next_run_repeats_only_it(posts, services):
    services.reply = lambda seen: failure(503) if "whale" in seen.query else None
    report = build_inline(posts, live(services, image=""))
    assert xpose_ray.status(posts)["failures"] == {"calls": {"provider_unavailable": 1}}
    assert report.stages["search"]["skipped", "calls_failed"] == 1
    services.reply = lambda seen: None
    build_inline(posts)
    assert len(services.searches) == 2 + 4 + 1
    assert "p1" in rows("hits", posts, "post_id")


def test_the_key_is_in_no_file_log_or_error_and_a_stop_keeps_what_was_answered(posts, services, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    # The fake's own access log shows what it was sent.
    caplog.set_level(logging.ERROR, "aiohttp.access")
    caplog.handler.setLevel(logging.DEBUG)
    services.link = lambda seen, rank: f"{services.url}/{rank}?key={KEY}&next={quote(quote(KEY, safe=''))}"
    services.reply = lambda seen: {"A purple whale": failure(400), "The tram is free": failure(401)}.get(seen.query)
    with pytest.raises(SetupError) as caught:
        build_inline(posts, live(services, "serpapi", "") | {"search.serpapi.concurrency": 1})
    services.reply = lambda seen: None
    build_inline(posts)
    assert len(services.searches) == 4
    stored = [str(pq.read_table(p).to_pylist() if p.suffix == ".parquet" else data) for p, data in files(posts).items()]
    everything = "".join([*stored, caplog.text, *capfd.readouterr(), str(caught.getrepr(style="short"))])
    assert "REDACTED" in everything and "0123456789abcdef" not in everything


def test_posts_of_an_earlier_build_meet_the_fact_checks_that_a_later_one_comes_across(workspace, services, tmp_path):
    def add(post_id, text):
        xpose_ray.import_data("posts", write_csv(tmp_path / "posts.csv", ["id", "text"], [post_id, text]), workspace)

    add("old", "The dam burst")
    services.reply = lambda seen: web.json_response({})
    build_inline(workspace, live(services, "factcheck", ""))
    assert rows("fact_checks", workspace) == []
    add("new", "The dam burst again")
    services.reply = lambda seen: None
    build_inline(workspace)
    assert len(services.searches) == 2
    planned = open_workspace(workspace).query("SELECT post_id FROM planned WHERE stage = 'fact_checks'")
    assert sorted(planned["post_id"].to_pylist()) == ["new", "old"]


def test_a_provider_that_needs_a_url_gets_the_posts_own_and_local_files_are_counted(posts, services, tmp_path):
    with WebServer(lambda request: web.Response(body=picture(0), content_type="image/jpeg")) as images:
        more = write_csv(tmp_path / "more.csv", ["id", "text", "image"], ["web", "Look", f"{images.url}/a.jpg"])
        xpose_ray.import_data("posts", more, posts, overrides={"fetch.allow_private_addresses": True})
    report = build_inline(posts, live(services, "", "scrapingdog"))
    assert [seen.query for seen in services.searches] == [f"{images.url}/a.jpg"]
    assert set(rows("hits", posts, "post_id")) == {"p0", "p3", "web"}
    assert report.stages["calls"]["skipped", "no_public_url"] == dry_run(posts).skipped["no_public_url"] == 2


def test_three_frames_of_a_clip_are_searched_and_its_address_is_never_sent(workspace, services, tmp_path):
    clip = encoded((second, load_image(picture(second))) for second in range(7))
    with WebServer(lambda request: web.Response(body=clip)) as site:
        file = write_csv(tmp_path / "posts.csv", ["id", "text", "image"], ["p", "Look", f"{site.url}/a.mp4"])
        xpose_ray.import_data("posts", file, workspace, overrides={"fetch.allow_private_addresses": True})
    assert len(rows("posts", workspace, "images")[0]) > 3
    assert dry_run(workspace, live(services, "", "scrapingdog")).skipped["no_public_url"] == 3
    build_inline(workspace, live(services, "", "serpapi"))
    assert len(services.searches) == 3 and not any("a.mp4" in str(seen.query) for seen in services.searches)


def test_no_credit_leaves_the_calls_for_the_next_run_at_no_cost(posts, services):
    services.reply = lambda seen: refusal(NO_CREDIT, "serper")
    with pytest.raises(SetupError, match="no credit"):
        build_inline(posts, live(services, image=""))
    assert (spent_usd(open_workspace(posts)), rows("failures", posts), dry_run(posts).calls) == (0, [], 3)
