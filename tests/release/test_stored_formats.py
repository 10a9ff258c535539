"""What an earlier release wrote must open for ever. If one of these fails, mend the code and leave the folder be."""

import json
import os
import shutil
from pathlib import Path

import pytest

import xpose_ray
from tests.helpers import DEMO, assert_quotes_equal_their_spans, build_inline, rows, write_csv, xpose
from xpose_ray import SetupError
from xpose_ray.commands.display import status_summary
from xpose_ray.common.trust import flattened
from xpose_ray.config import load_config
from xpose_ray.config.files import merged
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.models import open_model
from xpose_ray.workspace.keys import content_id

STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
WITH_FINDINGS = Path(__file__).parent / "format-1-findings"
EXPECTED_WITH_FINDINGS = json.loads((WITH_FINDINGS / "expected.json").read_text())


@pytest.fixture
def stored(workspace):
    return shutil.copytree(STORED / "workspace", workspace)


@pytest.fixture
def with_findings(workspace):
    return shutil.copytree(WITH_FINDINGS / "workspace", workspace)


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_the_workspace_has_its_rows_quotes_and_images(stored):
    assert {table: len(rows(table, stored)) for table in EXPECTED["tables"]} == EXPECTED["tables"]
    flood = next(post for post in xpose_ray.read_evidence(stored) if post["post_id"] == "flood")
    assert (flood["label"], f"{flood['posted_at']:%Y-%m-%d}") == ("misleading", "2025-03-14")
    assert any("The Tarn dam has not burst" in excerpt["text"] for excerpt in flood["excerpts"])
    assert_quotes_equal_their_spans(stored)
    for blob in (blob for table in ("posts", "pages") for blobs in rows(table, stored, "images") for blob in blobs):
        assert content_id(open_workspace(stored).read_blob(blob)) == blob
    assert xpose_ray.status(stored)["unfinished_posts"] == 0
    assert xpose_ray.review_report(stored.parent / "report.html", stored) == 1


def test_it_can_be_added_to_and_knows_what_it_has(stored, tmp_path):
    (tmp_path / "new.csv").write_text("id,text\nnew,A new post.\n")
    xpose_ray.import_data("posts", tmp_path / "new.csv", stored)
    status = xpose_ray.status(stored)
    assert (status["tables"]["posts"], status["unfinished_posts"]) == (9, 1)


def test_the_workspace_with_findings_has_them_with_its_matches_and_its_review(with_findings, tmp_path):
    tables = EXPECTED_WITH_FINDINGS["tables"]
    assert {table: len(rows(table, with_findings)) for table in tables} == tables
    assert_quotes_equal_their_spans(with_findings)
    assert xpose_ray.status(with_findings)["unfinished_posts"] == 0

    findings = {row["post_id"]: row for row in rows("findings", with_findings)}
    assert {post_id: row["finding"] for post_id, row in findings.items()} == EXPECTED_WITH_FINDINGS["findings"]
    assert "Ostrevia Checks rated" in findings["whale"]["reason"]
    matches = {row["post_id"]: (row["rating"], row["confident"]) for row in rows("fact_check_matches", with_findings)}
    assert matches == {"whale": ("False", True), "tram": ("Half true", False)}

    (review,) = rows("reviews", with_findings)
    assert (review["post_id"], review["verdict"], review["model"]) == ("flood", "misleading", "default")
    assert xpose_ray.review_report(tmp_path / "report.html", with_findings, notes=True) == 1
    report = (tmp_path / "report.html").read_text()
    assert "The photo is from 2019." in report and "The Tarn dam has not burst" in report


@pytest.mark.slow
def test_its_library_is_searched_through_the_stored_index(with_findings, tmp_path):
    def index_files():
        return {file: file.read_bytes() for file in with_findings.glob("index/*-*/**/*") if file.is_file()}

    before = index_files()
    new = write_csv(
        tmp_path / "new.csv",
        ["id", "text", "image"],
        ["words", "Glass eels have returned to the river Ombra after fifty years.", ""],
        ["meaning", "Стеклянные угри вернулись в реку спустя пятьдесят лет.", ""],
        ["photo", "Look at this.", DEMO / "images" / "flood.jpg"],
    )
    xpose_ray.import_data("posts", new, with_findings)
    build_inline(with_findings, {f"{stage}.enabled": False for stage in ("image_text", "stances", "embeddings")})

    matched = {(row["post_id"], row["fact_check_url"]) for row in rows("fact_check_matches", with_findings)}
    assert {(post_id, "https://checks.example/glass-eels") for post_id in ("words", "meaning")} <= matched
    found = [(hit["post_id"], hit["route"], hit["title"]) for hit in rows("hits", with_findings)]
    assert ("photo", "image", "Storm surge floods the old town of Port Quillon") in found
    assert index_files() == before


@pytest.mark.parametrize(
    ("folder", "name"), [(STORED, "toy"), (STORED, "plus"), (WITH_FINDINGS, "default")], ids=["toy", "plus", "default"]
)
def test_each_model_predicts_what_it_did(workspace, folder, name):
    stored = shutil.copytree(folder / "workspace", workspace)
    opened = open_workspace(stored)
    model = open_model(None, stored / "models" / name, load_config())
    posts = PostSet(opened, load_config(None, model.settings(), opened.manifest.settings))
    misleading = model.misleading_share(model.calibrate(model.probabilities(posts, range(len(posts.posts)))))
    found = dict(zip((post["post_id"] for post in posts.posts), misleading, strict=True))
    expected = json.loads((folder / "expected.json").read_text())["probabilities"][name]
    assert found == pytest.approx(expected, abs=1e-4)


def test_status_lists_the_models_and_asks_for_no_build_that_they_do_not_need(stored, tmp_path):
    models = xpose_ray.status(stored)["models"]
    assert [(name, model["detector"]) for name, model in models.items()] == [("plus", "trent-plus"), ("toy", "trent")]

    unbuilt = tmp_path / "unbuilt"
    xpose_ray.import_data("posts", DEMO / "posts.csv", unbuilt)
    shutil.copytree(stored / "models" / "toy", unbuilt / "models" / "toy")
    assert "8 posts are not built yet" in status_summary(xpose_ray.status(unbuilt))
    edit_json(unbuilt / "models/toy/model.json", reads_evidence=False)
    shown = status_summary(xpose_ray.status(unbuilt))
    assert "toy    trent" in shown and "build" not in shown


def test_status_names_a_running_writer_and_asks_for_no_second_one(workspace):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    with open_workspace(workspace).writing():
        summary = status_summary(xpose_ray.status(workspace))
    assert f"Process {os.getpid()} on " in summary and "xpose build" not in summary
    assert "xpose build" in status_summary(xpose_ray.status(workspace))


def test_a_newer_workspace_is_refused_by_name(stored):
    edit_json(stored / "manifest.json", format_version=2, classes={"a shape": "of the future"})
    done = xpose("status", "-w", stored)
    assert done.stderr == f"Error: {stored} has format version 2, and this release reads up to 1. Upgrade xpose-ray.\n"


@pytest.mark.parametrize("by_folder", [False, True])
def test_a_newer_model_is_refused_by_name(stored, by_folder):
    edit_json(stored / "models/toy/model.json", format_version=2, detector="of the future")
    arguments = (None, stored / "models/toy") if by_folder else (open_workspace(stored), "toy")
    with pytest.raises(SetupError, match=r"models/toy has format version 2, and this release reads up to 1\. Upgrade"):
        open_model(*arguments, load_config())


@pytest.mark.parametrize("card", ["{", "[]", '{"format_version": 1}', '{"format_version": 2}'])
def test_an_unreadable_model_is_named_and_stops_only_the_choice_of_the_latest(stored, caplog, card):
    before = xpose_ray.status(stored)["models"]
    (stored / "models/broken").mkdir()
    (stored / "models/broken/model.json").write_text(card)
    assert xpose_ray.status(stored)["models"] == before
    assert "models/broken" in caplog.text
    assert open_model(open_workspace(stored), "toy", load_config()).name == "toy"
    with pytest.raises(SetupError, match="models/broken"):
        open_model(open_workspace(stored), "latest", load_config())


def test_results_keep_their_keys(stored):
    post = xpose_ray.read_evidence(stored)[0]
    returned = {
        "status": xpose_ray.status(stored),
        "audit": xpose_ray.audit(stored),
        "read_evidence": post,
        "read_evidence excerpts": post["excerpts"][0],
    }
    promised = json.loads(Path(__file__).with_name("result_keys.json").read_text())
    assert {name: sorted(result) for name, result in returned.items()} == promised


def test_old_defaults_become_the_new_ones_and_it_is_said_once(stored, caplog):
    for _ in range(2):
        xpose_ray.audit(stored, shortcuts=False)
    (said,) = [record.message for record in caplog.records if "earlier release" in record.message]
    assert "data.fact_checks=false" in said and "detector.name=trent-plus" in said
    config, today = load_config(remembered=open_workspace(stored).manifest.settings), load_config()
    assert (config.data, config.detector, config.claims.is_on) == (today.data, today.detector, False)


def test_a_saved_model_keeps_its_own_settings(stored):
    data = open_model(open_workspace(stored), "toy", load_config()).settings()["data"]
    assert data == load_config("xpose").data.model_dump() | {"images": "mean", "same_day_is_past": False}


@pytest.mark.parametrize(
    ("chosen", "kept"),
    [
        (
            {"data": {"images": "first", "same_day_is_past": True}, "encoder": {"strip_urls": True}},
            {"data.fact_checks": True, "data.later_pages": True, "data.conflicting_labels": "keep"},
        ),
        (
            {"data": {"other_languages": False}, "visual_evidence": {"enabled": True}, "excerpts": {"enabled": False}},
            {"data.copies": True, "data.group_duplicates": False, "detector.name": "trent"},
        ),
        ({"data": {"use_modified_date": True}}, {"data.use_modified_date": True, "data.copies": False}),
        ({"detector": {"trent": {"width": 64}}}, {"detector.name": "trent"}),
        ({"claims": {"vlm": {"model": "google/gemma-3-4b-it"}}}, {"claims.enabled": True}),
    ],
    ids=["X-POSE", "MR2", "a filter", "a detector", "a model"],
)
def test_what_was_chosen_stays(stored, chosen, kept):
    manifest = json.loads((stored / "manifest.json").read_text())
    edit_json(stored / "manifest.json", settings=merged(manifest["settings"], chosen))
    assert kept.items() <= dict(flattened(open_workspace(stored).manifest.settings)).items()


@pytest.mark.parametrize(
    ("selector", "of_ranker", "of_others", "limit"), [("ranker", 2, 5, 2), ("ranker", 4, 1, None), ("lead", 2, 3, 3)]
)
def test_the_two_limits_on_sentences_become_the_one_that_applied(stored, selector, of_ranker, of_others, limit):
    settings = json.loads((stored / "manifest.json").read_text())["settings"]
    changes = {"selector": selector, "max_sentences": of_others, "ranker": {"max_sentences": of_ranker}}
    edit_json(stored / "manifest.json", settings=merged(settings, {"excerpts": changes}))
    assert load_config(None, (), open_workspace(stored).manifest.settings).excerpts.max_sentences == limit


@pytest.mark.parametrize(("kind", "now"), [("entailment", "finding"), ("none", "finding"), ("vlm", "vlm")])
def test_a_workspace_from_before_findings_gets_them(stored, kind, now):
    settings = json.loads((stored / "manifest.json").read_text())["settings"]
    rivals = {"nli": {"kind": "entailment"}, "gemma": {"max_quotes": 2}}
    changes = {"judge": {"kind": kind}, "evaluate": {"judges": rivals}}
    edit_json(stored / "manifest.json", settings=merged(settings, changes))
    config = load_config(None, (), open_workspace(stored).manifest.settings, uses=())
    assert (config.judge.kind, list(config.evaluate.judges)) == (now, ["gemma"])
    assert config.excerpts.ranker == load_config().excerpts.ranker
