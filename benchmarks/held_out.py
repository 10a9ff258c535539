"""Detectors' answers on posts that they were not trained on, as misleading or not, and their scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.verite_folds import rounded
from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.examples import Examples
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evaluation.scoring import by_kind, groups_of, summarise
from xpose_ray.evidence.findings import SUPPORTED
from xpose_ray.training.batches import predict
from xpose_ray.training.metrics import paired_difference
from xpose_ray.training.run import Run


def trained_chances(train: Examples, validation: Examples, test: Examples, config: Config) -> np.ndarray:
    """[test posts, 2], from the model that `xpose train` would keep."""
    run = Run(config.detector, config.train, validation.widths, classes=2)
    list(run.epochs(train, validation))
    return predict(run.model, test)


def trained_answers(
    posts: PostSet, config: Config, seed: int = 0, rows: Mapping[str, Sequence[int]] | None = None
) -> np.ndarray:
    """What `xpose train` would answer for the test posts. `rows` stand in for the splits."""
    train, validation, test = (next(posts.to_score((rows or posts.rows)[name])) for name in posts.rows)
    return trained_chances(train, validation, test, with_overrides(config, {"train.seed": seed})).argmax(axis=1)


def finding_answers(posts: PostSet, rows: Sequence[int]) -> np.ndarray:
    """From the evidence that a detector may read. A post that is not supported counts as misleading, as most are."""
    return np.array([all(item["finding"] != SUPPORTED for item in posts.pooled(row)) for row in rows], int)


class Answers:
    """Gathered over folds. An entrant has one row of answers for each seed."""

    def __init__(self) -> None:
        self._kinds: list[str] = []
        self._groups: list[str] = []
        self._labels: list[int] = []
        self._answers: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, posts: PostSet, rows: Sequence[int], answers: Mapping[str, Any]) -> None:
        self._kinds += [posts.posts[row]["label"] for row in rows]
        self._groups += groups_of(posts, rows).tolist()
        self._labels += posts.labels[rows].tolist()
        for name, own in answers.items():
            self._answers[name].append(np.atleast_2d(own))

    def __len__(self) -> int:
        return len(self._labels)

    def scores(self) -> dict[str, Any]:
        labels, groups, results = np.array(self._labels, bool), np.array(self._groups), {}
        for name in self._answers:
            whole = summarise(labels, self._of(name), 2, groups)
            kinds = by_kind(self._kinds, labels, self._of(name), groups)
            results[name] = {
                "macro_f1": rounded(whole["macro_f1"], 1),
                "interval": rounded(whole["interval"]["macro_f1"], 1),
                **{f"accuracy_against_{kind}": rounded(each["accuracy"], 1) for kind, each in kinds.items()},
            }
        return results

    def lead(self, name: str, other: str) -> dict[str, Any]:
        lead = paired_difference(self._labels, self._of(name), self._of(other), 2, self._groups)
        return {"macro_f1": rounded(lead["macro_f1"], 1), "interval": rounded(lead["interval"]["macro_f1"], 1)}

    def _of(self, name: str) -> np.ndarray:
        return np.concatenate(self._answers[name], axis=1).astype(bool)
