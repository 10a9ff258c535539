"""The stages together, in this process."""

import shutil
from importlib.util import find_spec

import pytest

import xpose_ray
from tests.helpers import (
    DEMO,
    NO_MODELS,
    assert_quotes_equal_their_spans,
    build_inline,
    count,
    import_demo,
    on_endpoint,
    rows,
    table_files,
    write_csv,
)
from tests.vlm.chat_server import default_reply, failure
from xpose_ray import InputError, SetupError
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.view import visible_evidence
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.keys import content_id


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    location = tmp_path_factory.mktemp("demo") / "workspace"
    import_demo(location)
    return location


@pytest.fixture
def demo(imported, workspace):
    return shutil.copytree(imported, workspace)


def with_vlm(chat):
    return NO_MODELS | on_endpoint(chat, "claims", "excerpts")


@pytest.mark.slow
def test_the_ranker_quotes_the_right_pages_and_everything_is_embedded_once(demo, tmp_path):
    several = f"{DEMO}/images/flood.jpg|{DEMO}/images/tram.jpg"
    more = [["id", "text", "images"], ["copy", rows("posts", demo, "text")[1], several], ["mute", "", several]]
    xpose_ray.import_data("posts", write_csv(tmp_path / "more.csv", *more), demo)
    build_inline(demo, {"claims.enabled": False, "embeddings.pool.batch_size": 7})

    quotes = {post["post_id"]: " ".join(e["text"] for e in post["excerpts"]) for post in xpose_ray.read_evidence(demo)}
    assert "has not burst" in quotes["flood"]
    assert "sculpture" in quotes["whale"]
    assert "看台没有倒塌" in quotes["stadium"]
    assert "pumpkin" not in quotes["bridge"]
    assert_quotes_equal_their_spans(demo)

    texts = {content_id(text) for table in ("posts", "excerpts") for text in rows(table, demo, "text")}
    images = {blob for blobs in rows("posts", demo, "images") for blob in blobs}
    assert sorted(rows("embeddings", demo, "content_id")) == sorted(texts | images)
    assert xpose_ray.status(demo)["unfinished_posts"] == 0

    xpose_ray.export("evidence", tmp_path / "evidence.csv", demo)
    lines = (tmp_path / "evidence.csv").read_text(encoding="utf-8-sig").splitlines()
    assert any("RIGHT NOW" in line and "has not burst" in line and "water.ostrevia.example" in line for line in lines)
    # The demo's pages are found at the same rank by both routes, and such ties must not reorder the evidence.
    opened = open_workspace(demo)
    assert len({PostSet(opened, load_config(None, (), opened.manifest.settings)).recipe for _ in range(5)}) == 1


def test_a_missing_extra_is_named_before_any_model_is_looked_up(demo):
    if find_spec("vllm"):
        pytest.skip("vLLM is installed")
    with pytest.raises(SetupError, match="needs vLLM"):
        build_inline(demo, preset="gpu")


def test_the_local_provider_finds_pages_by_words_and_by_a_resized_image(demo):
    build_inline(demo, NO_MODELS)
    best = {(hit["post_id"], hit["route"]): hit["url"] for hit in rows("hits", demo) if hit["rank"] == 1}
    assert best["stadium", "text"] == "https://wulan-news.example/concert"
    assert best["flood", "image"] == "https://quillon-courier.example/2019/storm-surge"
    assert ("tram", "image") not in best
    assert rows("hits", demo, "route").count("image") == 6


def test_a_bare_rerun_continues_the_settings_and_does_nothing(demo, chat):
    build_inline(demo, with_vlm(chat))
    before, requests = table_files(demo), len(chat.requests + chat.probes)
    report = build_inline(demo)
    assert (table_files(demo), len(chat.requests + chat.probes)) == (before, requests)
    assert {status for counts in report.stages.values() for status, _ in counts} == {"reused"}


@pytest.mark.slow
def test_keys_depend_on_neither_batches_nor_waves(demo, imported, chat, tmp_path):
    other = shutil.copytree(imported, tmp_path / "other")
    build_inline(demo, with_vlm(chat))
    build_inline(other, with_vlm(chat) | {"run.posts_per_wave": 3, "excerpts.pool.batch_size": 1})
    for table in ("claims", "hits", "excerpts"):
        assert sorted(rows(table, demo, "key")) == sorted(rows(table, other, "key")) != []
    assert_quotes_equal_their_spans(other)


def test_a_changed_setting_redoes_only_what_depends_on_it_and_old_rows_stay(demo, chat):
    build_inline(demo, with_vlm(chat))
    first = rows("excerpts", demo)
    report = build_inline(demo, {"excerpts.max_sentences": 1})
    assert (count(report, "claims", "reused"), count(report, "search", "reused")) == (8, 16)
    assert {len(spans) for spans in rows("excerpts", demo, "spans") if spans} == {1}
    requests = len(chat.requests)
    build_inline(demo, {"excerpts.max_sentences": 5})
    assert (rows("excerpts", demo), len(chat.requests)) == (first, requests)


def test_an_edited_post_loses_its_old_evidence_and_only_it_is_redone(demo, chat, tmp_path):
    build_inline(demo, with_vlm(chat))
    edit = write_csv(tmp_path / "posts.csv", ["id", "text"], ["whale", "A record pumpkin at the harvest fair"])
    xpose_ray.import_data("posts", edit, demo, overrides={"imports.replace": True})
    assert "whale" not in rows("excerpts", demo, "post_id")
    assert xpose_ray.status(demo)["unfinished_posts"] == 1
    report = build_inline(demo)
    assert (count(report, "claims", "ok"), count(report, "claims", "reused")) == (1, 7)


def test_a_post_whose_claim_fails_is_counted_and_searched_by_its_own_text(demo, chat):
    chat.reply = lambda seen: "None." if "whale" in seen.tagged("post") else default_reply(seen)
    build_inline(demo, NO_MODELS | on_endpoint(chat, "claims") | {"search.use_post_text": False})
    assert xpose_ray.status(demo)["failures"] == {"claims": {"vlm_not_json": 1}}
    queries = {hit["post_id"]: hit["query"] for hit in rows("hits", demo) if hit["route"] == "text"}
    assert queries["whale"].startswith("A purple whale")
    assert queries["bridge"].startswith("report ")

    chat.reply = default_reply
    assert count(build_inline(demo), "claims", "failed") == 1
    assert count(build_inline(demo, {"run.retry_failed": True}), "claims", "ok") == 1
    assert xpose_ray.status(demo)["failures"] == {}


def test_a_post_is_unfinished_from_when_an_early_stage_changes_until_the_last_has_run(demo, chat):
    chat.reply = lambda seen: "" if "whale" in seen.tagged("post") else default_reply(seen)
    build_inline(demo, with_vlm(chat))
    assert xpose_ray.status(demo)["unfinished_posts"] == 0
    chat.reply = lambda seen: (
        failure(503) if seen.step == "selection" or len(chat.requests) > 3 else default_reply(seen)
    )
    chat.requests.clear()
    with pytest.raises(SetupError):
        build_inline(demo)
    assert xpose_ray.status(demo)["unfinished_posts"] == 1


def test_an_engine_that_dies_on_the_second_batch_stops_the_job_and_keeps_the_first(demo, chat):
    first = rows("posts", demo, "text")[:4]

    def reply(seen):
        if seen.tagged("post") in first or (seen.step == "probe" and not chat.requests):
            return default_reply(seen)
        return failure(503)

    chat.reply = reply
    with pytest.raises(SetupError):
        build_inline(demo, with_vlm(chat) | {"claims.pool.batch_size": 4})
    assert (len(rows("claims", demo)), rows("failures", demo)) == (4, [])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"excerpts.vlm.base_url": "http://127.0.0.1:1/v1"}, "127.0.0.1:1"),
        ({"credibility.lists": "absent.csv"}, r"credibility\.lists: There is no file"),
        ({"embeddings.enabled": True, "encoder.image.model": "./absent"}, r"encoder\.image\.model"),
    ],
)
def test_a_bad_setup_is_refused_before_any_work_and_is_not_remembered(demo, chat, setting, message):
    build_inline(demo, with_vlm(chat))
    before = rows("excerpts", demo)
    with pytest.raises((SetupError, InputError), match=message):
        build_inline(demo, {"claims.max_queries": 1, "excerpts.page_tokens": 99, **setting})
    assert rows("excerpts", demo) == before
    assert count(build_inline(demo), "claims", "reused") == 8


def test_a_credibility_list_filters_and_outlives_its_file(demo, chat, tmp_path):
    (tmp_path / "low.txt").write_text("gullhaven-post.example/arts  # sculpture\n")
    report = build_inline(demo, with_vlm(chat) | {"credibility.lists": str(tmp_path / "low.txt")})
    assert report.stages["excerpts"]["skipped", "low_credibility"] > 0
    (tmp_path / "low.txt").unlink()
    build_inline(demo)
    assert not any("sculpture" in text for text in rows("excerpts", demo, "text"))
    build_inline(demo, ["credibility.lists=[]"])
    assert any("sculpture" in text for text in rows("excerpts", demo, "text"))


def test_a_dry_run_reads_the_credibility_lists_and_stores_none(demo, tmp_path):
    listed, before = tmp_path / "low.json", sorted(demo.rglob("*"))
    with pytest.raises(InputError, match=r"credibility\.lists: There is no file"):
        xpose_ray.estimate(demo, overrides={"credibility.lists": [str(listed)]})
    listed.write_text('["gullhaven-post.example"')
    with pytest.raises(InputError, match=r"low\.json"):
        xpose_ray.estimate(demo, overrides={"credibility.lists": [str(listed)]})
    listed.write_text('["gullhaven-post.example"]')
    assert xpose_ray.estimate(demo, overrides={"credibility.lists": [str(listed)]}).calls == 0
    assert sorted(demo.rglob("*")) == before


def test_a_site_taken_off_a_list_needs_a_build_before_it_is_evidence(demo, tmp_path):
    listed = tmp_path / "low.txt"
    listed.write_text("gullhaven-post.example\nother.example\n")
    quoting = {"excerpts.enabled": True, "excerpts.selector": "lead", "credibility.lists": [str(listed)]}
    build_inline(demo, NO_MODELS | quoting)
    listed.write_text("other.example\n")
    config = load_config(None, (), open_workspace(demo).manifest.settings)
    with pytest.raises(SetupError, match="admit sources that the build skipped"):
        visible_evidence(open_workspace(demo), config)
    build_inline(demo)
    assert any("gullhaven-post" in item["url"] for item in visible_evidence(open_workspace(demo), config)["whale"])
