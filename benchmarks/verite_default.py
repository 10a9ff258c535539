"""VERITE as a laptop user gets it: from pixels and text, with the default preset and its filters."""

import csv
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import xpose_ray
from benchmarks.held_out import Answers, finding_answers, trained_answers
from benchmarks.verite_folds import folds
from xpose_ray.config import Config, load_config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.baselines import without_evidence
from xpose_ray.evaluation.scoring import groups_of
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import Workspace

SEEDS = (0, 1, 2)
FEW_LABELS = (50, 200)
BY_ARTICLE = {"data.classes": "binary", "data.split": "grouped"}
# The encoders, detector and filters of release 0.1.0's default preset. The quotes and the folds are today's.
FIRST_RELEASE = {"encoder.kind": "pair", "detector.name": "trent"} | {
    f"data.{name}": True for name in ("fact_checks", "copies", "later_pages")
}


@contextmanager
def built_by_default(data: Path, location: str | None) -> Iterator[Workspace]:
    """With only the rows whose image is there, and none of the published vectors."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "verite")
        shutil.copytree(data, copy, ignore=shutil.ignore_patterns("*.npy", "VERITE.csv"), copy_function=shutil.copyfile)
        copy.chmod(0o700)
        with (data / "VERITE.csv").open(newline="", encoding="utf-8") as whole:
            rows = [row for row in csv.DictReader(whole) if (data / row["image_path"]).exists()]
        with (copy / "VERITE.csv").open("w", newline="", encoding="utf-8") as kept:
            writer = csv.DictWriter(kept, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        location = location or f"{scratch}/workspace"
        xpose_ray.import_data("verite", copy, location)
        xpose_ray.build(location, config="cpu")
        xpose_ray.embed(location, overrides={"encoder.kind": FIRST_RELEASE["encoder.kind"]})
        yield open_workspace(location)


def with_few_labels(posts: PostSet, labels: int, seed: int) -> dict[str, list[int]]:
    """The fold's rows if only so many posts were labelled, article by article, with the usual share for validation."""
    rows, usual = posts.rows["train"] + posts.rows["validation"], load_config().data
    articles = groups_of(posts, rows)
    places = {name: place for place, name in enumerate(np.random.default_rng(seed).permutation(np.unique(articles)))}
    chosen = [row for _, row in sorted(zip(map(places.__getitem__, articles), rows, strict=True))][:labels]
    validation = round(labels * usual.validation_share / (1 - usual.test_share))
    return {"train": chosen[validation:], "validation": chosen[:validation], "test": posts.rows["test"]}


def answers_of(posts: PostSet, config: Config) -> dict[str, Any]:
    trent, release = with_overrides(config, {"detector.name": "trent"}), posts.under(FIRST_RELEASE)
    return {
        "default_detector": [trained_answers(posts, config, seed) for seed in SEEDS],
        "without_evidence": [trained_answers(posts, without_evidence(config), seed) for seed in SEEDS],
        "finding_alone": finding_answers(posts, posts.rows["test"]),
        "trent": [trained_answers(posts, trent, seed) for seed in SEEDS],
        "trent_with_signals": [
            trained_answers(posts, with_overrides(trent, {"detector.trent.signals": True}), seed) for seed in SEEDS
        ],
        "release_default": [trained_answers(release, release.config, seed) for seed in SEEDS],
        **{
            f"{labels}_labels": [
                trained_answers(posts, config, seed, with_few_labels(posts, labels, seed)) for seed in SEEDS
            ]
            for labels in FEW_LABELS
        },
    }


def default_preset(workspace: Workspace) -> dict[str, Any]:
    answers = Answers()
    for posts in folds(workspace, load_config("cpu", BY_ARTICLE)):
        answers.add(posts, posts.rows["test"], answers_of(posts, posts.config))
        print(f"fold {posts.config.data.fold}", flush=True)
    scores = answers.scores()
    curve = {"0": scores["finding_alone"], **{str(n): scores.pop(f"{n}_labels") for n in FEW_LABELS}}
    return scores | {
        "gain_from_evidence": answers.lead("default_detector", "without_evidence"),
        "by_labels": curve | {"all": scores["default_detector"]},
        "rows": len(answers),
    }
