"""A build on Ray against its stages' own compute, with the `cpu` preset's models: python -m benchmarks.pipeline"""

import argparse
import gzip
import html
import json
import os
import random
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

from benchmarks.dates import DEFAULT_FOLDER
from benchmarks.stand_ins import import_items, post_row
from xpose_ray.commands.build import build_evidence, plan_build
from xpose_ray.commands.display import timing_summary
from xpose_ray.common.messenger import Messenger
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config, load_config
from xpose_ray.engine.build import BuildReport
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.shared import Shared
from xpose_ray.engine.stage import Deliver, Stage
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.timings import last_run
from xpose_ray.workspace.units import Outcome, Unit

PAGES_PER_POST = 10

_loaded: dict[str, Stage] = {}


def compute(stage: Stage, workspace: Workspace, units: Sequence[Unit]) -> tuple[list[Outcome], float]:
    """With the seconds of `process` alone, in a process that keeps its stage loaded."""
    if stage.name not in _loaded:
        stage.shared = Messenger.to(stage.make_shared(Shared(workspace, "")))
        stage.load()
        _loaded[stage.name] = stage
    started = time.monotonic()
    return _loaded[stage.name].process(units), time.monotonic() - started


def use_one_thread() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"


class InProcesses:
    """Stands in for a stage, and does its batches in one process a core, with no Ray."""

    is_io_bound = True

    def __init__(self, stage: Stage, workspace: Workspace, processes: ProcessPoolExecutor) -> None:
        self._stage, self._workspace, self._processes = stage, workspace, processes
        self.seconds: list[float] = []

    def __copy__(self) -> "InProcesses":
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)

    def load(self) -> None:
        """The processes do."""

    def stream(self, units: Sequence[Unit], deliver: Deliver) -> None:
        outcomes, seconds = self._processes.submit(compute, self._stage, self._workspace, units).result()
        self.seconds.append(seconds)
        for result in zip(units, outcomes, strict=True):
            deliver(*result)


def import_news(location: Path, folder: Path, posts: int) -> None:
    """A post is a page's title, and finds that page and others at random, as saved HTML."""
    workspace, chance = open_workspace(location, create=True), random.Random(0)
    labels = json.loads((folder / "eval_mediacloud_2020.json").read_text(encoding="utf-8"))
    pages = {url: gzip.decompress((folder / "html" / f"{x['file']}.gz").read_bytes()) for url, x in labels.items()}
    titles = {url: re.search(r"<title[^>]*>([^<]{20,})", page.decode(errors="ignore")) for url, page in pages.items()}
    texts = [(url, html.unescape(title[1]).strip()) for url, title in titles.items() if title]
    post_rows, hits = {}, {}
    for number in range(posts):
        (own, text), post_id = texts[number % len(texts)], f"p{number}"
        urls = enumerate([own, *chance.sample(list(pages), PAGES_PER_POST - 1)], 1)
        post_rows[post_id] = [post_row(post_id, text)]
        hits[post_id] = [{"post_id": post_id, "route": "text", "rank": rank, "url": url} for rank, url in urls]
    with workspace.writing() as run_id:
        saved = {url: [{"url": url, "html": workspace.put_html(page)}] for url, page in pages.items()}
        for table, items in {"posts": post_rows, "recorded_hits": hits, "saved_pages": saved}.items():
            import_items(workspace, run_id, table, items)


def without_ray(workspace: Workspace, config: Config, cores: int) -> tuple[BuildReport, dict[str, float]]:
    with workspace.writing() as run_id, ProcessPoolExecutor(cores, get_context("spawn"), use_one_thread) as processes:
        build = plan_build(workspace, config)
        stand_ins: list[Any] = [InProcesses(stage, workspace, processes) for stage in build.stages]
        build.stages = stand_ins
        report = build.run(run_id, Runner(), Progress(quiet=True))
    return report, {stage.name: round(sum(stage.seconds) / cores, 2) for stage in stand_ins if stage.seconds}


def on_ray(workspace: Workspace, config: Config, cores: int) -> tuple[BuildReport, float]:
    """Also returns the seconds that Ray itself took to start."""
    from xpose_ray.pipelines import builds, placement  # noqa: F401 - importing Ray Data is start-up too
    from xpose_ray.pipelines.cluster import ray_session

    started = time.monotonic()
    with ExitStack() as cleanup:
        cleanup.enter_context(ray_session("local"))
        if sum(group.count * group.cpus for group in placement.capacity()) != cores:
            raise SystemExit(f"Ray does not see the same {cores} cores. Run this on a whole machine.")
        ray_start_s = time.monotonic() - started
        return build_evidence(workspace, config, Progress(quiet=True)), ray_start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parser.add_argument("--posts", type=int, default=32)
    arguments = parser.parse_args()
    cores, config = psutil.cpu_count() or 1, load_config()
    with tempfile.TemporaryDirectory() as scratch:
        import_news(Path(scratch, "plain"), arguments.folder, arguments.posts)
        workspace = open_workspace(shutil.copytree(Path(scratch, "plain"), Path(scratch, "ray")))
        expected, compute_s = without_ray(open_workspace(Path(scratch, "plain")), config, cores)
        report, ray_start_s = on_ray(workspace, config, cores)
        run = last_run(workspace)
    if not run or report.stages != expected.stages:
        raise SystemExit(f"The two builds differ: {expected.stages} and {report.stages}")
    print(timing_summary(run))
    workers_start_s = sum(stage["starting_s"] for stage in run["stages"].values())
    baseline_s, ray_s = sum(compute_s.values()), report.seconds - workers_start_s
    result = {
        "efficiency": round(baseline_s / ray_s, 3),
        "baseline_s": round(baseline_s, 1),
        "ray_s": round(ray_s, 1),
        "start_up_s": round(ray_start_s + workers_start_s, 1),
        "baseline_by_stage_s": compute_s,
        "posts": arguments.posts,
        "cores": cores,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
