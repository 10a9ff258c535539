"""What the VERITE benchmarks share: the workspace, and five folds grouped by source article."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import xpose_ray
from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.pipelines.cluster import ray_session
from xpose_ray.workspace import Workspace

FOLDS = 5
CONFIG = Path(__file__).parents[1] / "configs" / "verite.yaml"
NO_FACT_CHECKS = {"data.fact_checks": False}


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", nargs="?", default="../shared/data/verite")
    arguments.add_argument("-w", "--workspace", help="keeps the work, so that a second run reuses it")
    return arguments


@contextmanager
def built(arguments: argparse.Namespace) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as scratch, ray_session():
        location = arguments.workspace or scratch
        xpose_ray.import_data("verite", arguments.data, location)
        xpose_ray.build(location, config=CONFIG)
        yield open_workspace(location)


def folds(workspace: Workspace, config: Config) -> Iterator[PostSet]:
    """Each row is a test post in one of them. Validation posts come from the other four."""
    for fold in range(FOLDS):
        yield PostSet(workspace, with_overrides(config, {"data.test_share": 1 / FOLDS, "data.fold": fold}))


def rounded(values: object, digits: int = 2) -> object:
    return np.round(np.asarray(values), digits).tolist()
