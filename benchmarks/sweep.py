"""Times the default sweep on Ray Tune against its trials in turn in TRENT's readable form: python -m benchmarks.sweep

The posts are those of `benchmarks.trent`. Their vectors are random, so every trial is held to the same epochs.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from benchmarks.trent import clock, xpose_sized_examples
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config, load_config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.examples import Examples
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.sweep import TrialRunner, run_here, run_sweep
from xpose_ray.training.trials import TrialResult
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.parts import retry_if_compacted

# As many as X-POSE has. They are training posts, whose scores rise and so show that both forms learn alike.
VALIDATION_POSTS = 559


class PostsInMemory(PostSet):
    """In place of a built workspace, since X-POSE's texts and images are not public."""

    def __init__(self, workspace: Workspace, examples: Examples) -> None:
        self.workspace, self._examples = workspace, examples
        self.recipe, self.classes = "in memory", ["true", "misleading"]
        everything = list(range(len(examples)))
        self.rows = {"train": everything, "validation": everything[:VALIDATION_POSTS]}

    @retry_if_compacted
    def examples(self, rows: Sequence[int]) -> Examples:
        return self._examples.take(rows)

    def size_gib(self, rows: Sequence[int]) -> float:
        return self._examples.evidence.nbytes / 2**30


def results_of(examples: Examples, config: Config, run: TrialRunner) -> list[TrialResult]:
    with tempfile.TemporaryDirectory() as folder:
        sweep = run_sweep(PostsInMemory(open_workspace(folder, create=True), examples), config, run)
    return [result for _, result in sweep.results]


def on_ray(examples: Examples, config: Config) -> list[TrialResult]:
    """What `xpose tune` runs, from importing Ray to shutting it down."""
    from xpose_ray.commands.experiments import trial_runner

    with ExitStack() as cleanup:
        return results_of(examples, config, trial_runner(config, Progress(), cleanup))


def compare_sweeps(examples: Examples, epochs: int, gpus_per_trial: float = 0) -> dict[str, Any]:
    no_early_stopping = {"epochs": epochs, "patience": epochs}
    config = load_config(
        "cpu", {"detector.name": "trent", "train": no_early_stopping, "tune.gpus_per_trial": gpus_per_trial}
    )
    start = clock()
    ours = on_ray(examples, config)
    middle = clock()
    readable = results_of(examples, with_overrides(config, {"detector.trent.fast": False}), run_here)
    ours_s, readable_s = middle - start, clock() - middle
    return {
        "speedup": round(readable_s / ours_s, 2),
        "seconds": {"in_turn": round(readable_s, 1), "on_ray": round(ours_s, 1)},
        "trial_seconds": {"in_turn": _seconds(readable), "on_ray": _seconds(ours)},
        "max_score_difference": round(max(abs(_score(a) - _score(b)) for a, b in zip(ours, readable, strict=True)), 2),
        "trials": len(ours),
        "epochs": epochs,
        "posts": len(examples),
        "threads": torch.get_num_threads(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("xpose", nargs="?", type=Path, default=Path("../shared/data/xpose"), help="the public files")
    parser.add_argument("--epochs", type=int, default=5, help="for each trial; a real one has from 11 to 50")
    parser.add_argument("--posts", type=int, help="how many of the training posts to use; all by default")
    arguments = parser.parse_args()
    if not arguments.xpose.is_dir():
        parser.error(f"{arguments.xpose} is not a folder; give the one with X-POSE's public files")

    examples = xpose_sized_examples(arguments.xpose).take(slice(arguments.posts))
    print(json.dumps(compare_sweeps(examples, arguments.epochs)))


def _seconds(results: Sequence[TrialResult]) -> list[float]:
    return [round(result.seconds, 1) for result in results]


def _score(result: TrialResult) -> float:
    assert result.score is not None, "a trial diverged"
    return result.score


if __name__ == "__main__":
    main()
