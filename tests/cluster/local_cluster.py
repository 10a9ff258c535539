"""A head and worker nodes on loopback, each with a folder of its own, driven only through `ray job submit`."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from itertools import count

import psutil

from tests.cluster.sidecar import Sidecar
from tests.ray_head import BIN, REPOSITORY, free_port, node_environment, wait_until

# Three nodes share two cores.
FRUGAL = {
    "RAY_enable_worker_prestart": "0",
    "RAY_enable_metrics_collection": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "600000",
    "PYTHONDONTWRITEBYTECODE": "",
    # Ray lowers its workers' priority, and then the tests that run beside these would starve them.
    "RAY_worker_niceness": "0",
}


class Node:
    def __init__(self, size, folder, pids):
        self.size, self.folder, self._roots = size, folder, list(map(psutil.Process, pids))

    def processes(self):
        return [process for root in self._roots for process in (root, *root.children(recursive=True))]

    def clients_of(self, port):
        clients = []
        for process in self.processes():
            with suppress(psutil.Error):
                if any(c.status == "ESTABLISHED" and c.raddr.port == port for c in process.net_connections("tcp")):
                    clients.append(process)
        return clients

    def kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Job:
    def __init__(self, process, log):
        self._process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def run_until(self, condition):
        wait_until(lambda: condition() or self._process.poll() is not None, 180)
        assert self._process.poll() is None, self.log

    def succeeds(self):
        assert self._process.wait(300) == 0 and "succeeded" in self.log, self.log
        return self.log

    def fails(self):
        assert self._process.wait(300) != 0, self.log
        return self.log


class LocalCluster:
    """As in cluster.yaml, the head has no CPU to give, so all work is done where the driver's files are not."""

    def __init__(self, folder, variables):
        self._folder, self._numbers, self.workers = folder, count(), []
        self._variables = variables | FRUGAL | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(16).hex()}

    def __enter__(self):
        with ExitStack() as cleanup:
            self._temp = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ray"))  # Short, for Unix sockets.
            port = free_port()
            self._client = self._environment(self._folder / "client") | {"RAY_ADDRESS": f"http://127.0.0.1:{port}"}
            self._nodes = Sidecar("tests.cluster.ray_nodes", self._environment(self._folder / "sidecar"))
            cleanup.callback(self._nodes.close)
            self.head = self._start((0, 0), include_dashboard=True, dashboard_port=port)
            shutil.copytree(REPOSITORY / "jobs", self.head.folder / "jobs")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def have_workers(self, *sizes):
        """Each is (CPUs, GPUs). Those that are already there stay."""
        missing = list(sizes)
        for node in list(self.workers):
            if node.size in missing:
                missing.remove(node.size)
            else:
                self.kill(node)
        self.workers += map(self._start, missing)
        wait_until(lambda: self._nodes.call("count_live") == 1 + len(sizes))

    def kill(self, node):
        self.workers.remove(node)
        node.kill()

    def submit(self, *entrypoint):
        log = self._folder / f"job-{next(self._numbers)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [BIN / "ray", "job", "submit", "--", *map(str, entrypoint)],
                env=self._client | {"PYTHONUNBUFFERED": "1"},
                stdout=output,
                stderr=output,
            )
        self._cleanup.callback(lambda: (process.kill(), process.wait()))
        return Job(process, log)

    def stop(self, job):
        name = re.search(r"raysubmit_\w+", job.log)[0]
        subprocess.run([BIN / "ray", "job", "stop", name], env=self._client, check=True, capture_output=True)

    def _start(self, size, **options):
        (cpus, gpus), own = size, self._folder / f"node-{next(self._numbers)}"
        options |= {"num_cpus": cpus, "num_gpus": gpus, "memory": max(cpus, 1) * 8 * 2**30, "temp_dir": self._temp}
        options |= {"dashboard_agent_listen_port": free_port()}
        return Node(size, own / "work", self._nodes.call("add", options, str(own / "work"), self._environment(own)))

    def _environment(self, own):
        for name in ("work", "home", "tmp/ray"):
            (own / name).mkdir(parents=True)
        return node_environment(own / "home") | self._variables | {"TMPDIR": str(own / "tmp")}
