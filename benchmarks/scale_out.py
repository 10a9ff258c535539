"""How a build's rate grows with the replicas of its slowest model: python -m benchmarks.scale_out

`xpose build` runs the `gpu` preset on a loopback cluster with logical GPUs. The models only wait. The excerpt replicas
are the slowest stage at every size, and sit between one claims replica and one second reader.
Searches and downloads are live, on loopback.

A rate is measured from when 20% of the build's excerpt requests have been served until 85% have, whether the replicas
work, sit idle or have been released. The largest size has more posts. At 42% its first window ends, the node with the
most excerpt replicas is killed, and a like one is added. Its second window opens once as many replicas have loaded as
were lost, or after 45 s if they have not. A request that is served twice counts once.

To see a release that lets idle replicas go: --commit b489fd6 --replicas 1 4 --no-node-loss
"""

import argparse
import json
import math
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from subprocess import Popen
from typing import Any

import psutil

from benchmarks.black_box.logical_cluster import LogicalCluster, Size, logical_cluster
from benchmarks.black_box.object_store import ObjectStore
from benchmarks.black_box.product import FILLED_TABLES, Product
from benchmarks.black_box.rates import steady_rate
from benchmarks.black_box.replica_log import replica_pids, served_requests
from benchmarks.black_box.services import Services
from xpose_ray.encoders.settings import SIGLIP_2
from xpose_ray.evidence.stages import open_workspace

START_SHARE, LOSS_SHARE, END_SHARE = 0.2, 0.42, 0.85
BACK_WITHIN_S, POLL_S = 45, 0.5
# How many times as long the build is that loses a node.
LENGTH_WITH_LOSS = 3
PAGES_PER_ROUTE, PAGES_PER_POST, CLAIMS_REQUESTS_PER_POST = 2, 4, 3
# How many times as fast the claims replica is as the most excerpt replicas together.
CLAIMS_SPEED = 2
GPUS_PER_NODE = 4
STORE_DELAY_S = 0.02

_FINISHED = """
    SELECT max(greatest(plan.commit_id, outcomes.commit_id)) AS commit_id
    FROM (SELECT post_id, commit_id, unnest(units) AS key FROM plans WHERE stage = 'embeddings') AS plan
    JOIN outcomes USING (key) GROUP BY post_id"""


def node_sizes(replicas: int, cpus: int) -> list[Size]:
    """A node for the stages on CPUs, and a card for each VLM and one for the small models, with what they ask for."""
    cards = replicas + 3
    gpus = [min(GPUS_PER_NODE, cards - taken) for taken in range(0, cards, GPUS_PER_NODE)]
    return [Size(cpus, 0, 4 * cpus), *(Size(2 * count + 2, count, 16 * count + 8) for count in gpus)]


def finish_times(workspace: str) -> list[float]:
    def time_of(commit_id: str) -> float:
        (digits,) = re.findall(r"\d{20}", commit_id)
        return datetime.strptime(digits, "%Y%m%d%H%M%S%f").replace(tzinfo=UTC).timestamp()

    return sorted(map(time_of, open_workspace(workspace).query(_FINISHED)["commit_id"].to_pylist()))


def wait_until(condition: Callable[[], bool], driver: Popen[str]) -> None:
    while driver.poll() is None and not condition():
        time.sleep(POLL_S)


def lose_a_node(cluster: LogicalCluster, driver: Popen[str], log: Path, requests: int) -> tuple[float, float]:
    """Returns when the node was killed, and when it was back."""
    wait_until(lambda: len(served_requests(log)) >= LOSS_SHARE * requests, driver)
    loaded = replica_pids(log)
    node = max(cluster.workers, key=lambda node: len(node.hosted(loaded)))
    lost, killed_at = len(node.hosted(loaded)), time.time()
    if not lost:
        raise SystemExit("The build had no excerpt replica to lose.")
    cluster.replace(node)
    wait_until(lambda: len(replica_pids(log) - loaded) >= lost or time.time() > killed_at + BACK_WITHIN_S, driver)
    return killed_at, time.time()


class Builds:
    def __init__(self, folder: Path, arguments: argparse.Namespace) -> None:
        self._folder, self._arguments = folder, arguments
        self._services, self._store = Services(PAGES_PER_ROUTE), ObjectStore() if arguments.s3 else None
        self.variables = self._services.environment | (self._store.environment if self._store else {})
        self._product = Product(folder, arguments.commit, self.variables)

    def measure(self, replicas: int, loses_node: bool) -> dict[str, Any]:
        posts = replicas * self._arguments.posts_per_replica * (LENGTH_WITH_LOSS if loses_node else 1)
        log = Path(tempfile.mkdtemp(dir=self._folder))
        workspace = f"s3://benchmarks/{log.name}" if self._store else tempfile.mkdtemp(dir=self._folder)
        self._product.import_posts(workspace, posts)
        config = self._product.config("gpu", self._settings(replicas, log))
        with logical_cluster(self._product.environment, node_sizes(replicas, self._arguments.cpus)) as cluster:
            self._delay_store(STORE_DELAY_S)
            psutil.cpu_percent()
            started = time.time()
            with self._product.start("build", "-w", workspace, "--config", config, variables=cluster.variables) as job:
                loss = lose_a_node(cluster, job, log, posts * PAGES_PER_POST) if loses_node else None
            seconds, cpu_use = time.time() - started, psutil.cpu_percent() / 100
            requests = self._delay_store(0)
        self._product.require_built(workspace, posts, (*FILLED_TABLES, "claims"))
        result = {
            "posts": posts,
            **self._rates(log, finish_times(workspace), loss),
            "whole_posts_per_s": round(posts / seconds, 2),
            "seconds": round(seconds),
            "model_loads": len(replica_pids(log)),
            # Near 1, this machine's cores have set the pace, and not the replicas.
            "cpu_use": round(cpu_use, 2),
        }
        if self._store:
            result["writes_per_post"] = round(requests["PUT"] / posts, 2)
            result["store_requests_per_post"] = round(requests.total() / posts, 2)
        return result

    def _rates(self, log: Path, finished_at: list[float], loss: tuple[float, float] | None) -> dict[str, float]:
        served = served_requests(log)
        if len(served) != len(finished_at) * PAGES_PER_POST:
            raise SystemExit(f"{len(finished_at):,} finished posts made {len(served):,} excerpt requests.")
        start, end = (served[math.floor(share * len(served))].served_at for share in (START_SHARE, END_SHARE))
        if not loss:
            return {"posts_per_s": round(steady_rate(served, finished_at, start, end), 3)}
        killed_at, back_at = loss
        if back_at >= end:
            raise SystemExit("The build was nearly over when the node was back. Raise --posts-per-replica.")
        return {
            "posts_per_s": round(steady_rate(served, finished_at, start, killed_at), 3),
            "posts_per_s_after_loss": round(steady_rate(served, finished_at, back_at, end), 3),
            "back_s": round(back_at - killed_at),
            "window_after_loss_s": round(end - back_at),
        }

    def _settings(self, replicas: int, log: Path) -> dict[str, Any]:
        post_s, most = self._arguments.post_s, max(self._arguments.replicas)
        return {
            **self._services.settings(["searxng"]),
            "claims.vlm.engine_args": {"request_s": post_s / (most * CLAIMS_SPEED * CLAIMS_REQUESTS_PER_POST)},
            "excerpts.vlm.engine_args": {"request_s": post_s / PAGES_PER_POST, "log_folder": str(log)},
            "excerpts.pool.replicas": replicas,
            # Left to itself, a layout with so few excerpt replicas would have the models take turns.
            **{f"{stage}.pool.replicas": 1 for stage in ("claims", "stances", "embeddings")},
            # Looking up any other weights imports torch.
            "encoder.clip": SIGLIP_2.model_dump(mode="json"),
        }

    def _delay_store(self, delay_s: float) -> Counter[str]:
        """Returns the store's requests since the last call."""
        if not self._store:
            return Counter()
        self._store.delay_s, requests, self._store.requests = delay_s, self._store.requests, Counter()
        return requests


def summary(runs: dict[int, dict[str, Any]]) -> dict[str, Any]:
    fewest, *others = sorted(runs)

    def share(replicas: int, rate: str, baseline: str = "posts_per_s") -> float:
        return round(runs[replicas][rate] / replicas / (runs[fewest][baseline] / fewest), 3)

    result, largest = {"linear": min(share(replicas, "posts_per_s") for replicas in others)}, runs[others[-1]]
    if "posts_per_s_after_loss" in largest:
        result["linear_after_node_loss"] = share(others[-1], "posts_per_s_after_loss")
    if "writes_per_post" in largest:
        result["writes_per_post"] = largest["writes_per_post"]
    return {**result, "by_replicas": runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replicas", type=int, nargs="+", default=[1, 4, 12], help="the smallest is the baseline")
    parser.add_argument("--posts-per-replica", type=int, default=72, help="512 keeps groups at their full size")
    parser.add_argument("--post-s", type=float, default=0.7, help="the time that a replica takes over a post's pages")
    parser.add_argument("--cpus", type=int, default=4, help="the logical CPUs of the node that has no GPU")
    parser.add_argument("--s3", action="store_true", help="keep the workspace on an S3 that adds 20 ms to a request")
    parser.add_argument("--no-node-loss", action="store_true")
    parser.add_argument("--commit", help="measure this commit in place of the working tree")
    arguments = parser.parse_args()
    if len(sizes := sorted(set(arguments.replicas))) < 2 or sizes[0] < 1:
        parser.error("--replicas takes at least two different positive numbers")
    with tempfile.TemporaryDirectory() as folder:
        builds = Builds(Path(folder), arguments)
        # This process reads the workspaces too, and must find the same store.
        os.environ.update(builds.variables)
        runs = {size: builds.measure(size, size == sizes[-1] and not arguments.no_node_loss) for size in sizes}
    print(json.dumps(summary(runs)))


if __name__ == "__main__":
    main()
