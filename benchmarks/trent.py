"""Times training epochs of TRENT's fast form against its readable one: python -m benchmarks.trent

The posts and their numbers of excerpts on each route are X-POSE's training set. The vectors are random, since X-POSE's
are not public, and their values do not change the work.
"""

import argparse
import csv
import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
import torch

from xpose_ray.common.hardware import has_bf16, pick_device
from xpose_ray.config.experiments import TrainSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.detectors.settings import DetectorSettings, TrentSettings
from xpose_ray.training.run import Run

WIDTH = 768
M = 10
# X-POSE's names for the text route and the image route.
EVIDENCE_TYPES = ("t2t", "i2t")


def xpose_sized_examples(folder: Path) -> Examples:
    with (folder / "xpose_training.csv").open(newline="") as file:
        posts = list(csv.DictReader(file))
    with (folder / "minicpm_excerpts_training.csv").open(newline="") as file:
        excerpts = Counter((row["id"], row["evidence_type"]) for row in csv.DictReader(file))
    counts = np.array([[excerpts[post["uniqueID"], kind] for kind in EVIDENCE_TYPES] for post in posts])
    return random_examples(counts, np.array([int(post["falsified"]) for post in posts]))


def random_examples(counts: np.ndarray, labels: np.ndarray) -> Examples:
    """`counts` [posts, routes] holds the numbers of excerpts."""
    present = np.arange(M) < counts[..., None]
    slots = np.full(present.shape, -1, np.int32)
    slots[present] = np.arange(present.sum())
    random = np.random.default_rng(0)
    text, image, evidence = (
        random.standard_normal((rows, WIDTH), np.float32) for rows in (len(labels), len(labels), present.sum())
    )
    has_image, cosines, cues = np.ones(len(labels), bool), np.zeros(len(labels), np.float32), evidence[:, :0]
    return Examples(text, image, has_image, text, image, cosines, evidence, cues, labels, slots)


def readable_epochs(examples: Examples) -> Callable[[int], float]:
    """The baseline has the product's step and fused Adam, and its batches are padded before the clock starts."""
    run = Run(DetectorSettings(m=M, trent=TrentSettings(fast=False)), TrainSettings(), examples.widths, classes=2)
    batches = list(run.batches_of(examples)(1))
    assert all(batch.padded_evidence.shape[2] == M for batch in batches)
    return lambda number: run.train_epoch(number, batches)


def fast_epochs(examples: Examples, settings: TrainSettings) -> Callable[[int], float]:
    """The product's epoch, which shuffles and builds its batches on the clock."""
    run = Run(DetectorSettings(m=M), settings, examples.widths, classes=2)
    batches = run.batches_of(examples)
    return lambda number: run.train_epoch(number, batches(number))


def clock() -> float:
    """The time once the card, if there is one, has finished its work."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def median_seconds(forms: Mapping[str, Callable[[int], object]], rounds: int, least_s: float = 0) -> dict[str, float]:
    """The forms take turns, so that a change in the machine's load falls on all. Round 0 warms up.

    More rounds follow until the first form, which is the baseline, has been timed for `least_s`.
    """
    seconds: dict[str, list[float]] = {name: [] for name in forms}
    for number in count():
        for name, work in forms.items():
            start = clock()
            work(number + 1)
            seconds[name].append(clock() - start)
        if number >= rounds and sum(next(iter(seconds.values()))[1:]) >= least_s:
            break
    return {name: median(times[1:]) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("xpose", nargs="?", type=Path, default=Path("../shared/data/xpose"), help="the public files")
    parser.add_argument("--rounds", type=int, default=3, help="timed epochs of each form")
    arguments = parser.parse_args()
    if not arguments.xpose.is_dir():
        parser.error(f"{arguments.xpose} is not a folder; give the one with X-POSE's public files")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")

    examples, device = xpose_sized_examples(arguments.xpose), pick_device()
    forms = {"readable": readable_epochs(examples), "fast_fp32": fast_epochs(examples, TrainSettings())}
    if has_bf16(device):
        forms["fast_bf16"] = fast_epochs(examples, TrainSettings(precision="bf16"))
    seconds = median_seconds(forms, arguments.rounds)
    speedups = {name: round(seconds["readable"] / value, 2) for name, value in seconds.items()}
    result = {
        "speedup_fp32": speedups["fast_fp32"],
        "speedup_bf16": speedups.get("fast_bf16"),
        "epoch_seconds": {name: round(value, 3) for name, value in seconds.items()},
        "posts": len(examples),
        "excerpts": len(examples.evidence),
        "device": device.type,
        "threads": torch.get_num_threads(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
