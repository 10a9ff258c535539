"""MR2's models that read no evidence, from an import to `check`, with no build."""

import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import torch

import xpose_ray
from tests.detectors.generated import batch_of
from tests.helpers import picture, train_inline, write_csv
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.config.experiments import DataSettings
from xpose_ray.datasets.content_set import inputs_for
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.threads import author, hashed_words, marks, thread, words
from xpose_ray.detectors.base import make_detector
from xpose_ray.detectors.inputs import NOTHING
from xpose_ray.detectors.registry import detector_class
from xpose_ray.errors import SetupError
from xpose_ray.evaluation.comparison import Comparison
from xpose_ray.evaluation.evaluation import Evaluation, ablation_configs
from xpose_ray.evaluation.report import markdown, write_report
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.models import save_model
from xpose_ray.training.sweep import candidate, expand_space, run_here
from xpose_ray.workspace.store import Store, resolve

pytestmark = pytest.mark.slow

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
TEXTS = ["The council has opened the new bridge over the river today", "市议会今天宣布河上的新大桥正式通车了"]
# The invented posts repeat a few texts and images, under both labels.
SPLIT = {"split": "random", "conflicting_labels": "keep", "test_share": 0.3, "validation_share": 0.2}
QUICK = {"train.learning_rate": 1e-3, "train.epochs": 6, "data": SPLIT}
TREES = QUICK | {"detector.name": "tree-rvnn", "detector.tree_rvnn": {"width": 16, "vocabulary": 512}}
MINI_LM = {"model": "sentence-transformers/all-MiniLM-L6-v2", "max_tokens": 16}
DINO = {"model": "facebook/dinov2-small"}


@pytest.fixture
def spread(tmp_path, workspace):
    """Only the reply of the 20th minute tells the label."""
    labels = ["true", "false"]
    posts = [(n, TEXTS[n // 2 % 2], labels[n % 2], NOON.isoformat()) for n in range(80)]
    xpose_ray.import_data(
        "posts", write_csv(tmp_path / "p.csv", ("id", "text", "label", "posted_at"), *posts), workspace
    )
    replies = [
        (n, f"{n}-{minutes}", text, (NOON + timedelta(minutes=minutes)).isoformat())
        for n in range(80)
        for minutes, text in ((5, "wow"), (20, ["confirmed", "hoax"][n % 2]))
    ]
    file = write_csv(tmp_path / "r.csv", ("post_id", "reply_id", "text", "posted_at"), *replies)
    xpose_ray.import_data("replies", file, workspace)
    return workspace


@pytest.fixture
def pictured(tmp_path, workspace):
    """The text and the image each tell the label."""
    posts = [
        (n, f"{['calm weather report', 'shocking secret hoax'][n % 2]} {n}", f"{n % 2}.jpg", ["true", "false"][n % 2])
        for n in range(12)
    ]
    for seed in range(2):
        (tmp_path / f"{seed}.jpg").write_bytes(picture(seed))
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ("id", "text", "image", "label"), *posts), workspace)
    return workspace


def trial_of(workspace, overrides):
    posts = PostSet(open_workspace(workspace), load_config(None, {"data": SPLIT} | overrides))
    return candidate(posts, posts.config).trial


def test_words_keep_signs_and_their_hashes_never_change():
    text = "ＦＡＫＥ?? @Bob 假的😡 #news https://t.example/a?b=c me@x.example"
    expected = ["fake", "?", "?", "MENTION", "假", "的", "😡", "#", "news", "LINK", "me", "@", "x", ".", "example"]
    assert words(text) == expected
    assert marks(text) == [1, 1, 1]
    assert hashed_words("a 假") == [1756872261, 19690705]
    assert hashed_words(None) == hashed_words(" ") == [NOTHING]


@pytest.mark.parametrize(
    ("settings", "order", "parents", "counted"),
    [
        ({}, "cabd", [-1, 3, 0, 2, 0], 4),
        ({"max_replies": 2}, "ca", [-1, 2, 0], 4),
        ({"replies_within_minutes": 10}, "ca", [-1, 2, 0], 2),
        ({"replies_within_minutes": 0}, "", [-1], 0),
    ],
)
def test_a_thread_is_cut_by_time_and_stays_a_tree(settings, order, parents, counted):
    # c answers b, which answers a, but a wrong clock makes c the earliest. d has no time.
    listed = [("a", None, 10), ("d", None, None), ("b", "a", 30), ("c", "b", 1)]
    replies = [
        {"reply_id": id, "parent_id": above, "text": id, "user_id": None, "epoch_s": at and NOON.timestamp() + 60 * at}
        for id, above, at in listed
    ]
    found = thread({"text": "post", "posted_at": NOON, "extra": None}, replies, DataSettings(**settings))
    assert found["words"][1:] == list(map(hashed_words, order))
    assert (found["parents"], found["counts"][0]) == (parents, counted)
    assert all(found["depths"][node] == found["depths"][above] + 1 for node, above in enumerate(parents) if node)


def test_a_reply_that_is_dated_before_its_post_is_read_but_is_never_early():
    minutes = {"skewed": -475, "prompt": 0}
    replies = [
        {"reply_id": id, "parent_id": None, "text": id, "user_id": None, "epoch_s": NOON.timestamp() + 60 * at}
        for id, at in minutes.items()
    ]
    for limit, read in {None: ["skewed", "prompt"], 10: ["prompt"]}.items():
        settings = DataSettings(replies_within_minutes=limit)
        found = thread({"text": "post", "posted_at": NOON, "extra": None}, replies, settings)
        assert (found["words"][1:], found["counts"][0]) == (list(map(hashed_words, read)), len(read))


@pytest.mark.parametrize("extra", ['{"User ID": 7}', '{"Author": "7"}', '{"user": {"fans": 3}, "user_id": "7"}'])
def test_an_author_is_found_under_the_usual_names(extra):
    assert author({"extra": extra}) == "7"


def test_evaluate_gives_seeds_languages_and_early_detection(spread, tmp_path):
    protocol = {"evaluate": {"sweep": False, "seeds": [0, 1], "reply_minutes": [10, 30]}}
    config = load_config(None, TREES | protocol | {"evaluate.conditions": ["configured", "past_only"]})
    evaluation = Evaluation(open_workspace(spread), config, run_here, Progress(quiet=True))
    evaluation.run_conditions()
    (row,) = evaluation.report["rows"]
    early = row["by_reply_minutes"]
    assert early["10"]["macro_f1"] < 70 and early["30"]["macro_f1"] == row["test"]["macro_f1"] == 100
    assert early["10"]["deviation"]["macro_f1"] == pytest.approx(np.std(early["10"]["macro_f1_by_seed"], ddof=1))
    assert row["by_language"] and set(row["by_language"]) <= {"en", "zh"}
    assert "by_m" not in evaluation.report and "reads no evidence" in evaluation.report["notes"][0]
    write_report(evaluation.report, Store(*resolve(tmp_path / "report")))
    written = (tmp_path / "report" / "report.md").read_text()
    assert "| configured | all | 24 | 100.0 ± 0.0 |" in written
    assert "first replies:\n\n![Score with only the first replies](early_detection.png)" in written
    assert "![]" not in written
    assert written.startswith("Scores of tree-rvnn ") and "only 24 posts" in written
    with pytest.raises(SetupError, match="no ablations"):
        evaluation.run_ablations(None)


def test_check_reads_stored_replies_and_takes_a_new_post_as_a_tree_of_one(spread, tmp_path):
    train_inline(spread, "trees", TREES)
    asked = [(n, TEXTS[0], NOON.isoformat()) for n in (0, 1)] + [("new", "Never seen before", "")]
    report = xpose_ray.check(write_csv(tmp_path / "new.csv", ("id", "text", "posted_at"), *asked), spread, quiet=True)
    assert report.posts[0]["probability"] < 0.5 < report.posts[1]["probability"]
    assert 0 < report.posts[2]["probability"] < 1
    assert report.build is None and "with no replies: 1." in report.notes[-1]
    elsewhere = xpose_ray.check(None, tmp_path / "other", text="Never seen before", model=spread / "models" / "trees")
    assert elsewhere.posts[0]["probability"] == pytest.approx(report.posts[2]["probability"], abs=1e-6)


def test_new_replies_make_a_new_trial_only_for_models_that_read_them(spread, tmp_path):
    models = [TREES, {"detector.name": "mvae", "detector.use_image": False}]
    before = [trial_of(spread, each).recipe for each in models]
    more = write_csv(tmp_path / "more.csv", ("post_id", "reply_id", "text"), *((n, f"x{n}", "late") for n in range(80)))
    xpose_ray.import_data("replies", more, spread)
    assert [trial_of(spread, each).recipe == old for each, old in zip(models, before, strict=True)] == [False, True]
    assert trial_of(spread, TREES | {"data.replies_within_minutes": 9}).recipe != trial_of(spread, TREES).recipe


def test_models_without_evidence_are_compared_with_no_build_and_within_the_limit_on_replies(spread):
    protocol = {"sweep": False, "seeds": [0], "conditions": ["configured"], "detectors": ["tree-rvnn", "att-rnn"]}
    limits = {"data.replies_within_minutes": 25, "detector.use_image": False}
    config = load_config(None, TREES | limits | {"evaluate": protocol})
    report = Comparison(run_here, None, None, Progress(quiet=True)).report(open_workspace(spread), config, [])
    trees, counts = report["comparison"][0]["rows"]
    assert counts["against_reference"]["macro_f1"] < -25
    assert list(trees["by_reply_minutes"]) == ["0", "10", "25"]
    assert "less tree-rvnn's" in markdown(report)


def test_checking_a_first_image_leaves_a_model_without_images_usable(spread, tmp_path):
    settings = QUICK | {"detector.name": "att-rnn", "detector.att_rnn.image": DINO, "train.epochs": 1}
    first = train_inline(spread, "first", settings)
    (tmp_path / "new.jpg").write_bytes(picture())
    xpose_ray.check(None, spread, text="New", images=tmp_path / "new.jpg", model="first", quiet=True)
    posts = PostSet(open_workspace(spread), load_config(None, settings | {"detector.m": 3}))
    assert save_model(posts, candidate(posts, posts.config), "again").card["scores"] == first.card["scores"]


def test_a_changed_encoder_folder_makes_a_new_trial_of_fine_tuning(spread, tmp_path):
    (tmp_path / "encoder").mkdir()
    recipes = set()
    for weights in (b"old", b"new"):
        (tmp_path / "encoder" / "model.safetensors").write_bytes(weights)
        own = {"fine_tune": True, "text": {"model": str(tmp_path / "encoder")}}
        recipes.add(trial_of(spread, {"detector.name": "bert", "detector.bert": own}).recipe)
    assert len(recipes) == 2


def test_two_workers_train_on_streamed_trees(head, spread):
    streamed = {"train.workers": 2, "train.in_memory_limit_gib": 1e-9, "train.epochs": 3, "train.batch_size": 8}
    assert xpose_ray.train(spread, overrides=TREES | streamed, quiet=True).card["scores"]["test"]["macro_f1"] == 100


def test_frozen_encoders_embed_once_and_judge_only_what_they_can_read(pictured, tmp_path):
    bert = QUICK | {"detector.name": "bert", "detector.bert.text": MINI_LM}
    model = train_inline(pictured, "bert", bert)
    assert model.card["scores"]["test"]["macro_f1"] == 100
    assert (
        model.card["detector"]["bert"]["text"]["pooling"] == "cls"
        and model.card["detector"]["bert"]["text"]["revision"]
    )
    runs = open_workspace(pictured).manifest.runs
    trial_of(pictured, bert | {"train.seed": 1})
    assert open_workspace(pictured).manifest.runs == runs

    model = train_inline(pictured, "vit", QUICK | {"detector.name": "vit", "detector.vit.image": DINO})
    assert model.card["scores"]["test"]["macro_f1"] == 100
    asked = write_csv(tmp_path / "new.csv", ("text", "image"), ("calm", "1.jpg"), ("no picture", ""))
    seen, unseen = xpose_ray.check(asked, pictured, model="vit", quiet=True).posts
    assert (seen["verdict"], unseen["verdict"], unseen["reason"]) == ("false", "unsure", "nothing_to_read")
    with pytest.raises(SetupError, match="not built yet"):
        trial_of(pictured, {"detector.name": "retrieval"})


@pytest.mark.parametrize(
    ("name", "encoder"),
    [
        ("roberta", {"text": MINI_LM}),
        ("resnet", {"image": DINO}),
        ("clip", {"encoder": {"architecture": "ViT-S-32-alt", "weights": "random"}}),
    ],
)
def test_fine_tuning_starts_from_the_frozen_vectors_and_changes_the_encoder(pictured, name, encoder):
    frozen = QUICK | {"detector.name": name, f"detector.{name}": encoder, "train.epochs": 1}
    tuned = frozen | {f"detector.{name}.fine_tune": True}
    posts, vectors = PostSet(open_workspace(pictured), load_config(None, frozen)), []
    for settings in (frozen, tuned):
        detector = trial_of(pictured, settings).detector
        examples = inputs_for(posts, detector).examples([0, 1])
        fresh = make_detector(detector, examples.widths, 2).eval()
        side = fresh.encoders.text if name == "roberta" else fresh.encoders.image
        vectors.append(side(batch_of(examples, detector)))
    assert torch.cosine_similarity(*vectors).min() > 0.95

    saved = train_inline(pictured, name, tuned).detector.encoders.state_dict()
    changed = [not torch.equal(saved[key], first) for key, first in fresh.encoders.state_dict().items()]
    assert np.mean(changed) > 0.8


def test_an_image_model_refuses_posts_without_images(spread):
    with pytest.raises(SetupError, match="reads the post's image, and no training post has one"):
        trial_of(spread, {"detector.name": "vit", "detector.vit.image": DINO})
    with pytest.raises(SetupError, match="cannot do without the image"):
        trial_of(spread, {"detector.name": "vit", "detector.use_image": False})


def test_the_amount_of_evidence_is_swept_and_ablated_only_where_it_is_read():
    assert [list(each) for each in expand_space(load_config(None, TREES))] == [["train.learning_rate"]] * 2
    configs = ablation_configs(load_config(None, {"detector.name": "retrieval", "visual_evidence.enabled": True}))
    seen = [(bool(each.detector.routes), each.detector.given(True).m_visual) for each in configs.values()]
    assert seen == [(True, None), (False, 5), (False, None)]


def test_a_graph_model_names_its_extra(monkeypatch):
    for module in ("xpose_ray.detectors.mr2.ebgcn", "xpose_ray.detectors.mr2.geometric"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setitem(sys.modules, "torch_geometric.nn", None)
    with pytest.raises(SetupError, match=r"pip install .*torch-geometric"):
        detector_class("ebgcn")
