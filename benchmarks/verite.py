"""TRENT on VERITE: macro-F1 of `true` against the rest, over five folds grouped by source article.

Each fold takes its validation posts from its training folds, and chooses M on them. Every row is then
predicted once, by the model that never saw its article.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import xpose_ray
from xpose_ray.config import load_config, with_overrides
from xpose_ray.experiments.models import trained_model
from xpose_ray.experiments.post_set import PostSet
from xpose_ray.experiments.sweep import run_sweep
from xpose_ray.pipelines.cluster import ray_session
from xpose_ray.pipelines.experiments import trial_runner
from xpose_ray.progress import Progress
from xpose_ray.training.metrics import bootstrap_interval, scores
from xpose_ray.workspace import Workspace

FOLDS = 5
CONFIG = Path(__file__).parents[1] / "configs" / "verite.yaml"


def cross_validate(workspace: Workspace) -> dict[str, object]:
    config = load_config(CONFIG)
    labels, predicted, chosen = [], [], []
    with ExitStack() as cleanup:
        run = trial_runner(config, Progress(quiet=True), cleanup)
        for fold in range(FOLDS):
            posts = PostSet(workspace, with_overrides(config, {"data.test_share": 1 / FOLDS, "data.fold": fold}))
            winner = run_sweep(posts, posts.config, run).winner
            labels.append(posts.labels[posts.rows["test"]])
            predicted.append(trained_model(posts, winner).probabilities(posts, posts.rows["test"]).argmax(1))
            chosen.append(winner.changes)
            print(f"fold {fold}: {winner.changes}", flush=True)
    truth, answers = np.concatenate(labels), np.concatenate(predicted)
    return {
        "trent": round(scores(truth, answers, 2)["macro_f1"], 2),
        "trent_interval": np.round(bootstrap_interval(truth, answers[None], 2)["macro_f1"], 2).tolist(),
        "majority": round(scores(truth, np.full_like(truth, np.bincount(truth).argmax()), 2)["macro_f1"], 2),
        "rows": len(truth),
        "chosen": chosen,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="../shared/data/verite")
    parser.add_argument("-w", "--workspace", help="keeps the work, so that a second run reuses it")
    arguments = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, ray_session():
        location = arguments.workspace or scratch
        xpose_ray.import_data("verite", arguments.data, location)
        xpose_ray.build(location, config=CONFIG)
        result = cross_validate(Workspace(location))
    print(json.dumps({**result, "seconds": round(time.monotonic() - started)}))


if __name__ == "__main__":
    main()
