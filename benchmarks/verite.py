"""Detectors on VERITE: macro-F1 of `true` against the rest, over five folds grouped by source article.

Every row is predicted once, by a model that never saw its article. By default: TRENT on all evidence, with M chosen on
validation and as the mean of three seeds, and trent-plus without fact-check pages. With --all: every detector
in three conditions, each with the same single trial. With --default-preset: see `verite_default`.
"""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.verite_default import SEEDS, built_by_default, default_preset
from benchmarks.verite_folds import CONFIG, NO_FACT_CHECKS, built, folds, parser, rounded
from xpose_ray.commands.experiments import trial_runner
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config, load_config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.detectors.registry import section_key, usual_detectors
from xpose_ray.evaluation.protocol import choose, train_seeds
from xpose_ray.evaluation.scoring import by_kind, groups_of, summarise
from xpose_ray.training.calibration import reliability
from xpose_ray.training.metrics import paired_difference, scores
from xpose_ray.training.models import Model, trained_model
from xpose_ray.workspace import Workspace

ONE_TRIAL: dict[str, Any] = {"evaluate.sweep": False, "detector.m": 3}
CONDITIONS: dict[str, dict[str, Any]] = {
    "all_evidence": {},
    "no_fact_checks": NO_FACT_CHECKS,
    # The image route's evidence is those titles and nothing else.
    "no_fact_checks_or_titles": NO_FACT_CHECKS | {"detector.routes": ["text"]},
}


@dataclass
class HeldOut:
    """One detector's answers, gathered over the folds."""

    kinds: list[str] = field(default_factory=list)
    articles: list[str] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    answers: list[int] = field(default_factory=list)
    calibrated: list[float] = field(default_factory=list)
    parameters: int = 0
    seconds: float = 0

    def add(self, posts: PostSet, model: Model, seconds: float) -> None:
        rows = posts.rows["test"]
        probabilities = model.probabilities(posts, rows)
        self.kinds += [posts.posts[row]["label"] for row in rows]
        self.articles += groups_of(posts, rows).tolist()
        self.labels += posts.labels[rows].tolist()
        self.answers += probabilities.argmax(axis=1).tolist()
        self.calibrated += model.calibrate(probabilities)[:, 1].tolist()
        self.parameters = sum(each.numel() for each in model.detector.parameters())
        self.seconds += seconds

    def scores(self) -> dict[str, Any]:
        labels, answers = np.array(self.labels, bool), np.array([self.answers], bool)
        articles = np.array(self.articles)
        whole, measured = summarise(labels, answers, 2, articles), reliability(np.array(self.calibrated), labels)
        kinds = by_kind(self.kinds, labels, answers, articles)
        return {
            "macro_f1": rounded(whole["macro_f1"]),
            "interval": rounded(whole["interval"]["macro_f1"]),
            "accuracy_against": {kind: rounded(each["accuracy"]) for kind, each in kinds.items()},
            "calibration_error": rounded(measured["calibration_error"], 3),
            "surer_half_gain": rounded(measured["surer_half_gain"]),
            "parameters": self.parameters,
            "training_seconds": round(self.seconds),
        }


def cross_validate(workspace: Workspace, config: Config, names: list[str]) -> Mapping[str, HeldOut]:
    held_out: dict[str, HeldOut] = defaultdict(HeldOut)
    with ExitStack() as cleanup:
        run = trial_runner(config, Progress(quiet=True), cleanup)
        for posts in folds(workspace, config):
            chosen = choose(posts, [with_overrides(posts.config, {"detector.name": name}) for name in names], run)
            trained = train_seeds(posts, [each.config for each in chosen], run)
            for name, (only,) in zip(names, trained, strict=True):
                result = only.trial.result()
                held_out[name].add(posts, trained_model(posts, only), result.seconds if result else 0)
            print(f"fold {posts.config.data.fold}", *(each.changes for each in chosen if each.changes), flush=True)
    return held_out


def headline(workspace: Workspace, config: Config) -> dict[str, Any]:
    trents = [
        cross_validate(workspace, with_overrides(config, {"evaluate.seeds": [seed]}), ["trent"])["trent"]
        for seed in SEEDS
    ]
    trent = trents[0]
    (plus,) = cross_validate(workspace, with_overrides(config, ONE_TRIAL | NO_FACT_CHECKS), ["trent-plus"]).values()
    labels, theirs, ours = np.array(trent.labels), trent.scores(), plus.scores()
    over_seeds = summarise(labels, np.array([each.answers for each in trents]), 2, np.array(trent.articles))
    return {
        "conditions": {"trent": "all_evidence", "trent_plus": "no_fact_checks"},
        "trent": rounded(over_seeds["macro_f1"]),
        "trent_by_seed": rounded(over_seeds["macro_f1_by_seed"]),
        "trent_interval": rounded(over_seeds["interval"]["macro_f1"]),
        "trent_calibration_error": theirs["calibration_error"],
        "trent_surer_half_gain": theirs["surer_half_gain"],
        "trent_plus": ours["macro_f1"],
        "trent_plus_interval": ours["interval"],
        # These two are of trent-plus, which `check` prefers.
        "calibration_error": ours["calibration_error"],
        "surer_half_gain": ours["surer_half_gain"],
        "majority": rounded(scores(labels, np.full_like(labels, np.bincount(labels).argmax()), 2)["macro_f1"]),
        "rows": len(labels),
    }


def compare_all(workspace: Workspace, config: Config) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for condition, changes in CONDITIONS.items():
        held_out = cross_validate(workspace, with_overrides(config, ONE_TRIAL | changes), usual_detectors())
        trent, result[condition] = held_out["trent"], {}
        for name, own in held_out.items():
            lead = paired_difference(own.labels, np.array([own.answers]), np.array([trent.answers]), 2, own.articles)
            against = {"lead": rounded(lead["macro_f1"]), "lead_interval": rounded(lead["interval"]["macro_f1"])}
            result[condition][section_key(name)] = own.scores() | against
            print(condition, name, own.scores()["macro_f1"], against, flush=True)
    plus = result["no_fact_checks"]["trent_plus"]
    return result | {"trent_plus": plus["macro_f1"], "trent_plus_lead_interval": plus["lead_interval"]}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--all", action="store_true", help="all detectors, in three conditions")
    options.add_argument("--default-preset", action="store_true", help="from pixels and text, as a laptop user gets it")
    arguments = options.parse_args()
    started = time.monotonic()
    if arguments.default_preset:
        with built_by_default(Path(arguments.data), arguments.workspace) as workspace:
            result = default_preset(workspace)
    else:
        with built(arguments) as workspace:
            result = (compare_all if arguments.all else headline)(workspace, load_config(CONFIG))
    print(json.dumps({**result, "seconds": round(time.monotonic() - started)}))


if __name__ == "__main__":
    main()
