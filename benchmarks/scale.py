"""Builds invented posts on Ray, and then ten times as many: python -m benchmarks.scale [--embed]

The settings are the default preset's, but that searches replay imported results. Only the models are stand-ins.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

from benchmarks.black_box.product import Product
from benchmarks.stand_ins import invent_workspace
from xpose_ray.commands.build import plan_build, plan_embedding
from xpose_ray.commands.display import timing_summary
from xpose_ray.commands.runners import RayRunner
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.timings import last_run

MAXRSS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10
SETTINGS = {"search.text_providers": "recorded", "search.image_providers": "recorded"}


class TimedRunner(RayRunner):
    ray_start_s = 0.0

    def check_fit(self, stages: Any) -> None:
        started = time.monotonic()
        super().check_fit(stages)
        self.ray_start_s += time.monotonic() - started


def drive(folder: Path, embed: bool) -> dict[str, Any]:
    """One command, from opening the workspace until its Ray has ended."""
    started = time.monotonic()
    workspace = open_workspace(folder / "workspace")
    config = load_config(None, SETTINGS | ({"encoder.text.prefix": "new "} if embed else {}))
    coordinator_mib = [0]

    def watch_coordinator(name: str, *_: int) -> None:
        """It keeps the index for the driver, so its memory must be flat too."""
        for process in psutil.Process().children(recursive=True) if name == "posts" else ():
            with suppress(psutil.Error):
                if "ClusterCoordinator" in "".join(process.cmdline()[:1]):
                    memory = process.memory_info()
                    coordinator_mib.append((memory.rss - getattr(memory, "shared", 0)) // 2**20)

    with workspace.writing() as run_id, ExitStack() as cleanup:
        runner = TimedRunner(config.run, cleanup)
        progress = Progress(quiet=True, on_progress=watch_coordinator)
        report = (plan_embedding if embed else plan_build)(workspace, config).run(run_id, runner, progress)
    seconds = time.monotonic() - started
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MAXRSS_PER_MIB
    start_up_s = runner.ray_start_s
    if (run := last_run(workspace)) and run["run_id"] == run_id:
        print(timing_summary(run), flush=True)
        start_up_s += sum(stage["starting_s"] for stage in run["stages"].values())
    ends = [(status, units) for counts in report.stages.values() for (status, _), units in counts.items()]
    return {
        "seconds": round(seconds, 2),
        "start_up_s": round(start_up_s, 2),
        "peak_mib": round(peak_mib),
        "coordinator_peak_mib": max(coordinator_mib),
        "units": sum(units for _, units in ends),
        **{wanted: sum(units for status, units in ends if status == wanted) for wanted in ("reused", "failed")},
    }


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def measure(posts: int, embed: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The stand-ins are put in place as a process starts.
        os.environ.update(Product(folder).environment)
        in_new_process(invent_workspace, folder / "workspace", posts)
        runs = {}
        for command in ["build", "rerun", *["embed"] * embed]:
            runs[command] = in_new_process(drive, folder, command == "embed")
            print(f"{posts:,} posts, {command}: {runs[command]}", flush=True)
    first, again = runs["build"], runs["rerun"]
    if first["failed"] or again["reused"] != first["units"]:
        raise SystemExit("The first build left work undone.")
    return runs


def ratios(small: dict[str, Any], large: dict[str, Any]) -> dict[str, float]:
    working = [run["seconds"] - run["start_up_s"] for run in (small, large)]
    return {
        "time_ratio": round(large["seconds"] / small["seconds"], 2),
        "time_ratio_without_start_up": round(working[1] / working[0], 2),
        "memory_ratio": round(large["peak_mib"] / small["peak_mib"], 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, nargs=2, default=[3_000, 30_000])
    parser.add_argument("--embed", action="store_true", help="also embed both sets again with another encoder")
    arguments = parser.parse_args()
    small, large = (measure(posts, arguments.embed) for posts in arguments.posts)
    shares = [round(runs["rerun"]["seconds"] / runs["build"]["seconds"], 4) for runs in (small, large)]
    result = {**ratios(small["build"], large["build"]), "rerun_share": shares[1], "small_rerun_share": shares[0]}
    embed = {"embed": ratios(small["embed"], large["embed"])} if arguments.embed else {}
    print(json.dumps({**result, **embed, "posts": arguments.posts, "small": small, "large": large}))


if __name__ == "__main__":
    main()
