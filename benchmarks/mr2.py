"""MR2's models, each beside the majority class and a logistic regression on the post's character TF-IDF: macro-F1.

By default: the six propagation models on Weibo's CED, in five folds. In each fold, `ced_best` takes the model that is
best on that fold's validation posts. With --all: also those on RumourEval, the text models on MR2's captions, and the
image and multimodal models on MediaEval, split by event. Every model gets one trial and one seed.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import xpose_ray
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.errors import SetupError
from xpose_ray.evaluation.scoring import early_answers, score_predictions
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.metrics import paired_difference, scores
from xpose_ray.training.models import Model, trained_model
from xpose_ray.training.sweep import Candidate, candidate, run_here
from xpose_ray.workspace import Workspace

CONFIGS = Path(__file__).parents[1] / "configs"
PROPAGATION = ("tree-rvnn", "tree-transformer", "glan", "ebgcn", "att-rnn", "mfan")
FOLDS = 5
BEST = "best_on_validation"


@dataclass(frozen=True)
class Task:
    format: str
    detectors: Sequence[str]
    config: str
    in_folds: bool
    settings: Mapping[str, Any] = field(default_factory=dict)


TASKS = {
    "weibo-ced": Task("ced", PROPAGATION, "replies.yaml", in_folds=True),
    "rumoureval": Task("rumoureval", PROPAGATION, "replies.yaml", in_folds=False),
    "mr2-index": Task("mr2", ("bert", "roberta"), "mr2.yaml", False, {"train.epochs": 20, "train.patience": 5}),
    "mediaeval": Task(
        "mediaeval",
        ("resnet", "vit", "mvae", "clip"),
        "mr2.yaml",
        in_folds=True,
        settings={
            "train": {"epochs": 4, "balance_classes": True},
            "detector": {name: {"max_batch_size": 128} for name in ("resnet", "vit", "mvae", "clip")},
            "detector.mvae.image_width": 128,
        },
    ),
}


def imported(name: str, data: Path, location: Path) -> Workspace:
    with tempfile.TemporaryDirectory() as scratch:
        source = data / name
        if name == "mr2-index":
            # MR2's test captions are not here. Its validation captions stand in, and a tenth of train validates.
            source = Path(scratch)
            for theirs, ours in (("train", "train"), ("val", "test")):
                (source / f"dataset_items_{ours}.json").write_bytes(
                    (data / name / f"dataset_items_{theirs}.json").read_bytes()
                )
        if not Workspace.exists(location):
            xpose_ray.import_data(TASKS[name].format, source, location)
    return open_workspace(location)


def splits(posts: PostSet, task: Task) -> Iterator[PostSet]:
    if not task.in_folds:
        yield posts
        return
    for fold in range(FOLDS):
        held_out = posts.under({"data.test_share": 1 / FOLDS, "data.fold": fold})
        # An event larger than a fold leaves the next one empty.
        if held_out.rows["test"]:
            yield held_out


def baselines(posts: PostSet) -> Iterator[tuple[str, np.ndarray]]:
    """They have nothing to choose, so they are fitted on the validation posts too."""
    known, texts = posts.rows["train"] + posts.rows["validation"], np.array([p["text"] for p in posts.posts], object)
    characters = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True)
    models = {"majority": DummyClassifier(), "tfidf": make_pipeline(characters, LogisticRegression(max_iter=300))}
    for name, model in models.items():
        yield name, model.fit(texts[known], posts.labels[known]).predict(texts[posts.rows["test"]])


def trained(posts: PostSet, task: Task, not_run: dict[str, str]) -> Iterator[tuple[str, Model, float]]:
    """Each detector with its score on validation. If CLIP's weights cannot be had, `not_run` says so."""
    chosen: dict[str, Candidate] = {}
    for name in (name for name in task.detectors if name not in not_run):
        try:
            chosen[name] = candidate(posts, posts.config, {"detector.name": name})
        except SetupError as error:
            if name != "clip":
                raise
            not_run[name] = str(error).partition(". ")[0]
    run_here(posts, [each.trial for each in chosen.values() if not each.trial.result()])
    for name, each in chosen.items():
        result, model = each.trial.result(), trained_model(posts, each)
        yield name, model, (result and result.score) or 0


def measure(workspace: Workspace, task: Task, early: bool) -> dict[str, Any]:
    posts = PostSet(workspace, load_config(CONFIGS / task.config, task.settings))
    rows: list[int] = []
    answers: dict[str, list[int]] = defaultdict(list)
    earlier: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    not_run: dict[str, str] = {}
    winners = []
    for split in splits(posts, task):
        tested, on_validation = split.rows["test"], {}
        rows += tested
        given = dict(baselines(split))
        for name, model, on_validation[name] in trained(split, task, not_run):
            given[name] = model.probabilities(split, tested).argmax(axis=1)
            for minutes, (own,) in early_answers(split, tested, [model]).items() if early else ():
                earlier[name][minutes] += own.tolist()
        winners.append(max(on_validation, key=on_validation.__getitem__))
        for name, own in (given | {BEST: given[winners[-1]]}).items():
            answers[name] += own.tolist()
        print(
            f"  {len(tested):,} test posts; on validation:",
            {n: round(s, 1) for n, s in on_validation.items()},
            file=sys.stderr,
        )

    labels, classes = posts.labels[rows], len(posts.classes)
    result: dict[str, Any] = {name: row_of(posts, rows, own) for name, own in answers.items()}
    for name, curve in earlier.items():
        result[name]["by_reply_minutes"] = {
            m: round(scores(labels, own, classes)["macro_f1"], 1) for m, own in curve.items()
        }
    lead = paired_difference(labels, np.array([answers[BEST]]), np.array([answers["tfidf"]]), classes)
    result[BEST] |= {"chosen": winners, "lead_over_tfidf": np.round(lead["interval"]["macro_f1"], 1).tolist()}
    return result | {name: {"not_run": why} for name, why in not_run.items()}


def row_of(posts: PostSet, rows: Sequence[int], answers: Sequence[int]) -> dict[str, Any]:
    scored = score_predictions(posts, rows, np.array([answers]))
    commonest = list(scored["by_language"].items())[:2]
    return {
        "macro_f1": round(scored["test"]["macro_f1"], 1),
        "interval": np.round(scored["test"]["interval"]["macro_f1"], 1).tolist(),
        "by_language": {language: round(own["macro_f1"], 1) for language, own in commonest},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("-w", "--workspaces", type=Path, help="a folder that keeps the work, for a second run to reuse")
    parser.add_argument("--all", action="store_true", help="all four data sets, and early detection")
    parser.add_argument("--only", choices=TASKS, help="one data set, as --all runs it")
    parser.add_argument("--detectors", nargs="+", help="with --only, these models in place of the set's own")
    arguments = parser.parse_args()
    if arguments.detectors and not arguments.only:
        parser.error("--detectors needs --only")
    names = [arguments.only] if arguments.only else list(TASKS) if arguments.all else ["weibo-ced"]
    started, results = time.monotonic(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            print(name, file=sys.stderr)
            workspace = imported(name, arguments.data, (arguments.workspaces or Path(scratch)) / name)
            task = replace(TASKS[name], detectors=arguments.detectors or TASKS[name].detectors)
            results[name] = measure(workspace, task, early=arguments.all or bool(arguments.only))
            for model, row in results[name].items():
                print(f"  {model:20}", *(f"{key} {value}" for key, value in row.items() if value), file=sys.stderr)
    ced = results.get("weibo-ced")
    headline = {"ced_best": ced[BEST]["macro_f1"], "ced_tfidf": ced["tfidf"]["macro_f1"]} if ced else {}
    details = results if arguments.all or arguments.only else {}
    print(json.dumps({**headline, **details, "seconds": round(time.monotonic() - started)}))


if __name__ == "__main__":
    main()
