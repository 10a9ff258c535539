"""The CPU time that a build spends on a post when no model computes, beside a release: python -m benchmarks.overhead

Each post has an image, makes 5 live search calls and downloads 20 pages of its own. `xpose build` runs on a Ray of its
own with the default preset. The services run in this process, whose time is not counted.

Each side builds a small and a large workspace. A post's time is the difference between the two builds, each counted
from its first search call, so that neither starting nor stopping is part of it. `whole_ms` leaves nothing out.
"""

import argparse
import json
import re
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.black_box.processes import CpuTimes
from benchmarks.black_box.product import RELEASE, Product
from benchmarks.black_box.services import Services

# Two services are asked for the post's text and for its image's words, and one for the image.
TEXT_PROVIDERS, CALLS_PER_POST = ("searxng", "serper"), 5
PAGES_PER_ROUTE, PAGES_PER_POST = 10, 20
LOOK_EVERY_S = 0.25
# Any other worker that Ray has given a title is an actor that the whole build shares.
_NOT_SHARED = ("ray::MapWorker", "ray::IDLE", "ray::DashboardAgent", "ray::RuntimeEnvAgent")


@dataclass(frozen=True)
class Spent:
    posts: int
    wall_s: float
    whole_s: float
    """The CPU time of all processes, from start to end."""
    working_s: dict[str, list[float]]
    """By role, the CPU time of each process since the first search call."""


def role_of(title: str) -> str:
    """An actor's title also names its operator, or the method that it is running."""
    return re.split(r"[.( ]", title)[0]


def is_shared(role: str) -> bool:
    return role in ("driver", "gcs_server") or (role.startswith("ray::") and not role.startswith(_NOT_SHARED))


def build(product: Product, services: Services, folder: Path, posts: int) -> Spent:
    workspace, config = tempfile.mkdtemp(dir=folder), product.config("cpu", services.settings(TEXT_PROVIDERS))
    product.import_posts(workspace, posts)
    services.reset()
    started, starting = time.monotonic(), {}
    with product.start("build", "-w", workspace, "--config", config) as driver:
        times = CpuTimes(driver.pid)
        while driver.poll() is None:
            times.look()
            if not services.first_call_at:
                starting = dict(times.seconds)
            time.sleep(LOOK_EVERY_S)
    wall_s = time.monotonic() - started
    product.require_built(workspace, posts)
    if (services.calls, services.downloads) != (posts * CALLS_PER_POST, posts * PAGES_PER_POST):
        raise SystemExit(f"{posts:,} posts made {services.calls:,} calls and {services.downloads:,} downloads.")
    working = defaultdict(list)
    for process, seconds in times.seconds.items():
        role = "driver" if process.pid == driver.pid else role_of(times.titles[process])
        working[role].append(seconds - starting.get(process, 0))
    return Spent(posts, wall_s, sum(times.seconds.values()), dict(working))


def figures(small: Spent, large: Spent) -> dict[str, Any]:
    def per_post_ms(seconds: float) -> float:
        return round(1000 * seconds / (large.posts - small.posts), 2)

    roles = {role: (own, small.working_s.get(role, [0])) for role, own in large.working_s.items()}
    total_s = [sum(map(sum, spent.working_s.values())) for spent in (small, large)]
    return {
        "cpu_ms": per_post_ms(total_s[1] - total_s[0]),
        # Where several processes have one role, as shards do, the busiest counts.
        "shared_ms": {role: per_post_ms(max(a) - max(b)) for role, (a, b) in roles.items() if is_shared(role)},
        "other_ms": {role: per_post_ms(sum(a) - sum(b)) for role, (a, b) in roles.items() if not is_shared(role)},
        "whole_ms": [round(1000 * spent.whole_s / spent.posts, 1) for spent in (small, large)],
        "seconds": [round(spent.wall_s) for spent in (small, large)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--posts", type=int, nargs=2, default=[256, 768], metavar=("SMALL", "LARGE"))
    parser.add_argument("--release", default=RELEASE, help="the commit to compare with")
    arguments = parser.parse_args()
    if not 0 < arguments.posts[0] < arguments.posts[1]:
        parser.error("--posts takes a smaller and a larger number")
    services, sides = Services(PAGES_PER_ROUTE), {}
    with tempfile.TemporaryDirectory() as folder:
        for side, commit in {"release": arguments.release, "tree": None}.items():
            product = Product(Path(folder), commit, services.environment)
            sides[side] = figures(*(build(product, services, Path(folder), posts) for posts in arguments.posts))
    result = {
        "cpu_ratio": round(sides["tree"]["cpu_ms"] / sides["release"]["cpu_ms"], 3),
        "shared_ms": max(sides["tree"]["shared_ms"].values()),
        "posts": arguments.posts,
    }
    print(json.dumps(result | sides))


if __name__ == "__main__":
    main()
