"""A Ray head and worker nodes on loopback, whose CPUs, GPUs and memory are only numbers.

The nodes are started by a child process, since Ray reads the variables that keep it on loopback as it is imported.
"""

import json
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from benchmarks.black_box.processes import kill, running, with_descendants

OBJECT_STORE_BYTES = 2**28
# All of the nodes share this machine's cores, which a real cluster's would not.
FRUGAL = {
    "RAY_enable_worker_prestart": "0",
    "RAY_enable_metrics_collection": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "600000",
    "RAY_worker_niceness": "0",
    # A lost node is noticed in about 5 s and not 15, which leaves more of a short build to measure.
    "RAY_health_check_period_ms": "1000",
}


@dataclass(frozen=True)
class Size:
    cpus: int
    gpus: int
    memory_gib: int


@dataclass(frozen=True)
class Node:
    size: Size
    pids: list[int]

    def hosted(self, pids: set[int]) -> set[int]:
        """Those of the processes that run on this node."""
        return pids & {process.pid for process in with_descendants(self.pids)}


class LogicalCluster:
    def __init__(self, starter: Popen[str], temp: str, sizes: Sequence[Size], token: Mapping[str, str]) -> None:
        self._starter: Any = starter
        self._temp = temp
        # As on a real cluster, the head has no CPU to give.
        address, _ = self._start(Size(0, 0, 1), include_dashboard=False)
        self.workers = [Node(size, self._start(size)[1]) for size in sizes]
        capacity = json.dumps([{"count": 1, **asdict(size)} for size in sizes])
        self.variables = {**token, **FRUGAL, "RAY_ADDRESS": address, "XPOSE_NODES": capacity}
        """Under these, a command joins the cluster."""

    def replace(self, node: Node) -> None:
        """Kills the node without warning, and adds one of its size."""
        kill(with_descendants(node.pids))
        self.workers[self.workers.index(node)] = Node(node.size, self._start(node.size)[1])

    def _start(self, size: Size, **options: Any) -> tuple[str, list[int]]:
        options |= {"num_cpus": size.cpus, "num_gpus": size.gpus, "memory": size.memory_gib * 2**30}
        options |= {"object_store_memory": OBJECT_STORE_BYTES, "temp_dir": self._temp}
        print(json.dumps(options), file=self._starter.stdin, flush=True)
        if not (answer := self._starter.stdout.readline()):
            raise SystemExit("A node of the cluster did not start.")
        address, pids = json.loads(answer)
        return address, pids


@contextmanager
def logical_cluster(environment: Mapping[str, str], sizes: Sequence[Size]) -> Iterator[LogicalCluster]:
    """`environment` must include `loopback_environment`, as that of a `Product` does."""
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # The folder holds Unix sockets, so its path must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as parent:
        # Ray notes a new cluster's address in its usual folder, where the user's next `ray.init()` would find it.
        (temp := Path(parent, "ray")).mkdir()
        variables = {**environment, **FRUGAL, **token, "RAY_TMPDIR": parent}
        with running([sys.executable, "-m", __name__], env=variables, stdin=PIPE, stdout=PIPE) as starter:
            yield LogicalCluster(starter, str(temp), sizes, token)


def _start_nodes() -> None:
    from ray.cluster_utils import Cluster

    # Whatever else prints, the nodes included, must stay out of the answers.
    answers, cluster = os.fdopen(os.dup(1), "w"), Cluster()
    os.dup2(2, 1)
    for line in sys.stdin:
        # Ray would wait until as many nodes are alive as it has started, which is never once one has been killed.
        node = cluster.add_node(wait=False, **json.loads(line))
        pids = [info.process.pid for infos in node.all_processes.values() for info in infos]
        print(json.dumps([cluster.address, pids]), file=answers, flush=True)


if __name__ == "__main__":
    _start_nodes()
