import json
import shutil

import pytest

import xpose_ray
from tests.helpers import build_inline, rows, train_inline, write_csv
from xpose_ray import SetupError
from xpose_ray.commands.check.settings import check_settings
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.models import open_model

ARTICLES = 24
SETTINGS = {
    "claims.enabled": False,
    "search.results_per_route": 3,
    "excerpts.selector": "lead",
    "detector": {"name": "trent", "trent": {"width": 32}},
    "train.epochs": 4,
    "data": {"split": "grouped", "validation_share": 0.45, "test_share": 0.2},
}


@pytest.fixture(scope="module")
def trained_once(shared_data, tmp_path_factory):
    """The `cpu` preset's encoders on VERITE's first articles."""
    folder, source = tmp_path_factory.mktemp("verite"), shared_data / "verite"
    for name in ("images", "external_evidence", "VERITE_with_evidence.csv"):
        (folder / name).symlink_to(source / name)
    lines = (source / "VERITE.csv").read_text().splitlines()
    (folder / "VERITE.csv").write_text("\n".join(lines[: 1 + 3 * ARTICLES]))
    xpose_ray.import_data("verite", folder, folder / "workspace")
    build_inline(folder / "workspace", SETTINGS)
    train_inline(folder / "workspace", "m")
    return folder


@pytest.fixture
def trained(trained_once, workspace):
    return shutil.copytree(trained_once / "workspace", workspace)


def test_check_reuses_recorded_hits_and_agrees_with_evaluate(trained, trained_once, tmp_path):
    posts = PostSet(open_workspace(trained), load_config(None, SETTINGS))
    sources = dict(zip(rows("posts", trained, "post_id"), rows("posts", trained, "image_sources"), strict=True))
    others = [post for post in (posts.posts[row] for row in posts.rows["test"]) if post["images"]][::-1]
    cells = ([post["text"], trained_once / sources[post["post_id"]][0]] for post in others)
    file, out = write_csv(tmp_path / "others.csv", ["caption", "image"], *cells), tmp_path / "out.jsonl"
    before = xpose_ray.status(trained)["tables"]
    xpose_ray.check(file, trained, model="m", out=out)
    assert xpose_ray.status(trained)["tables"] == before | {"verdicts": len(others)}

    elsewhere = shutil.copytree(trained_once / "workspace", tmp_path / "elsewhere")
    (row,) = xpose_ray.evaluate(elsewhere, model="m")["rows"]
    evaluated = {verdict["post_id"]: verdict["probability"] for verdict in rows("verdicts", elsewhere)}
    checked = [json.loads(line) for line in out.read_text().splitlines()]
    assert [line["xpose_post_id"] for line in checked] == [post["post_id"] for post in others]
    assert [c["probability"] for c in checked] == pytest.approx([evaluated[p["post_id"]] for p in others], abs=1e-6)
    with_evidence = [line for line in checked if line["probability"] is not None]
    assert len(with_evidence) > 6 and all(line["calibrated"] for line in with_evidence)
    assert row["reliability"]["calibrated"]
    assert {"coverage.png", "reliability.png"} <= {file.name for file in (elsewhere / "reports" / "m").iterdir()}


def test_an_excerpts_influence_is_what_removing_it_does(trained):
    xpose_ray.evaluate(trained, model="trent")
    verdict = next(verdict for verdict in rows("verdicts", trained) if len(verdict["excerpts"]) > 3)
    influences = [abs(excerpt["influence"]) for excerpt in verdict["excerpts"]]
    assert influences == sorted(influences, reverse=True)

    config, top = load_config(None, SETTINGS), verdict["excerpts"][0]
    posts = PostSet(open_workspace(trained), config, only=[verdict["post_id"]])
    (items,) = posts.evidence.values()
    items[:] = [item for item in items if item["page_id"] != top["page_id"]]
    model = open_model(posts.workspace, "m", config)
    (without,) = model.misleading_share(model.calibrate(model.probabilities(posts, [0])))
    assert top["influence"] == pytest.approx(verdict["probability"] - without, abs=1e-6)
    assert abs(top["influence"]) > 1e-5


def test_a_model_brings_its_settings_to_another_workspace(trained, library_once, tmp_path):
    elsewhere = shutil.copytree(library_once, tmp_path / "elsewhere")
    report = xpose_ray.check(workspace=elsewhere, text="A whale swam up the river.", model=trained / "models/m")
    (post,) = report.posts
    assert report.build.stages["claims"] == {("skipped", "turned_off"): 1}
    assert 0 < post["probability"] < 1
    assert any("whale" in quote["text"] and quote["influence"] is not None for quote in post["excerpts"])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"overrides": ["encoder.text.model=intfloat/e5-small-v2"]}, r"encoder\.text\.model=sentence"),
        ({"overrides": ["encoder.unit_length=false"]}, r"encoder\.unit_length=True"),
        ({"overrides": ["encoder.kind=imported"]}, r"encoder\.kind=pair"),
    ],
)
def test_another_encoder_is_refused_by_name(trained, options, named):
    with pytest.raises(SetupError, match=named):
        xpose_ray.check(workspace=trained, text="New.", model="m", **options)
    assert len(rows("posts", trained)) == 3 * ARTICLES


def test_a_config_file_changes_only_what_it_states(trained, tmp_path):
    workspace, file = open_workspace(trained), tmp_path / "desk.yaml"
    model = open_model(workspace, "m", load_config())
    model.card["settings"]["excerpts"] |= {"selector": "ranker", "pool": {"gpus": 1}}
    model.card["settings"]["data"] |= {"fact_checks": False, "fold": 3}
    file.write_text("extends: workspace\nverdicts: {unsure_to: 0.8}")

    def settings():
        own = load_config(file, (), workspace.manifest.settings)
        return check_settings(model, own, workspace.manifest, file, ()).assessing

    config = settings()
    assert (config.excerpts.selector, config.data.fact_checks, config.verdicts.unsure_to) == ("ranker", False, 0.8)
    assert (config.excerpts.pool.gpus, config.data.fold) == (0, 0)
    file.write_text("encoder: {unit_length: false}")
    with pytest.raises(SetupError, match="unit_length"):
        settings()


def test_a_model_without_claims_leaves_the_second_reader_its_vlm(trained):
    workspace = open_workspace(trained)
    own = load_config(None, ["claims.vlm.model=my/reader", "second_reader.enabled=true"], workspace.manifest.settings)
    claims = check_settings(open_model(workspace, "m", own), own, workspace.manifest, None, ()).assessing.claims
    assert (claims.vlm.model, claims.is_on) == ("my/reader", False)


def test_a_verdict_on_a_training_post_is_not_called_calibrated(trained):
    xpose_ray.evaluate(trained, model="m")
    posts = PostSet(open_workspace(trained), load_config(None, SETTINGS))
    scored = {v["post_id"]: v["calibrated"] for v in rows("verdicts", trained) if v["probability"] is not None}
    memorised = {post_id for post_id, calibrated in scored.items() if not calibrated}
    assert memorised == {posts.posts[row]["post_id"] for row in posts.rows["train"]} & scored.keys() != set()


def test_a_models_file_cannot_name_an_endpoint(trained, chat):
    file = trained / "models/m/model.json"
    card = json.loads(file.read_text())
    card["settings"]["claims"]["enabled"] = True
    card["settings"]["claims"]["vlm"] |= {"backend": "endpoint", "base_url": chat.base_url}
    file.write_text(json.dumps(card))
    with pytest.raises(SetupError, match=r"claims\.vlm\.base_url"):
        xpose_ray.check(workspace=trained, text="New.", model="m")
    assert chat.requests == []


def test_reviews_are_labels_only_when_asked(trained):
    workspace = open_workspace(trained)
    true, false, undone = (next(p for p in rows("posts", trained) if p["post_id"] == f"{n}-true") for n in (1, 2, 3))
    for post, verdict in [(true, "not misleading"), (false, "miscaptioned"), (undone, "miscaptioned"), (undone, None)]:
        workspace.append("review", "reviews", [{**{k: post[k] for k in ("post_id", "content_id")}, "verdict": verdict}])

    def labels(**data):
        posts = PostSet(workspace, load_config(None, SETTINGS | {f"data.{k}": v for k, v in data.items()}))
        by_id = {post["post_id"]: posts.classes[label] for post, label in zip(posts.posts, posts.labels, strict=True)}
        return [by_id[post["post_id"]] for post in (true, false, undone)]

    assert labels() == ["true"] * 3
    assert labels(reviews=True) == ["true", "miscaptioned", "true"]
    workspace.append(
        "review", "reviews", [{**{k: true[k] for k in ("post_id", "content_id")}, "verdict": "misleading"}]
    )
    with pytest.raises(SetupError, match=r"data\.classes=binary"):
        labels(reviews=True)
    assert labels(reviews=True, classes="binary") == ["misleading", "misleading", "not misleading"]


def test_a_models_verdict_stays_out_of_date_after_a_build_until_it_is_renewed(trained, tmp_path, without_ray):
    xpose_ray.evaluate(trained, model="m", quiet=True)
    post = rows("posts", trained)[0]
    pages = write_csv(tmp_path / "pages.csv", ["url", "text"], ["https://a.example/story", post["text"]])
    for step, needs in [
        (lambda: xpose_ray.import_data("pages", pages, trained), "evidence"),
        (lambda: xpose_ray.build(trained, quiet=True), "verdict"),
        (lambda: xpose_ray.evaluate(trained, model="m", quiet=True), None),
    ]:
        step()
        assert dict(map(dict.values, rows("outdated_posts", trained, "post_id", "needs"))).get(post["post_id"]) == needs
