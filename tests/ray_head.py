"""A real Ray head on loopback, as `ray start --head` makes it."""

# A benchmark imports this module, which brings it before mypy.
# mypy: allow-untyped-defs

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
_given_ports = set()


def free_port():
    """The system may offer a port twice before anything listens on it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        if (port := probe.getsockname()[1]) in _given_ports:
            return free_port()
    _given_ports.add(port)
    return port


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def kill_tree(pid):
    processes = [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]
    for process in processes:
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue
    psutil.wait_procs(processes, timeout=10)


def node_environment(home):
    """Every node needs it, so as to stay on loopback."""
    from xpose_ray.pipelines.cluster import loopback_environment

    return {
        **os.environ,
        **loopback_environment(home),
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(REPOSITORY),
    }


class RayHead:
    def __init__(self, home, keys):
        self._keys = keys
        self._home = home

    def __enter__(self):
        import ray

        port, dashboard_port = free_port(), free_port()
        self.address = f"127.0.0.1:{port}"
        self.dashboard = f"http://127.0.0.1:{dashboard_port}"
        self._temp = tempfile.TemporaryDirectory(prefix="ray")  # Short, since it holds Unix sockets.
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ["RAY_AUTH_TOKEN"] = self._new_token()
        self.environment = node_environment(self._home) | self._keys
        options = {
            "port": port,
            "dashboard-port": dashboard_port,
            "dashboard-agent-listen-port": free_port(),
            "ray-client-server-port": free_port(),
            "num-cpus": 2,
            "object-store-memory": 2**30,
            "temp-dir": self._temp.name,
        }
        command = [BIN / "ray", "start", "--head", "--block", *(f"--{name}={value}" for name, value in options.items())]
        log = self._home / "head.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command, env=self.environment, cwd=REPOSITORY, stdout=output, stderr=output
            )
        wait_until(lambda: "Ray runtime started" in log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, log.read_text()
        ray.init(address=self.address)
        return self

    def _new_token(self):
        command = [BIN / "ray", "get-auth-token", "--generate"]
        return subprocess.check_output(command, env=node_environment(self._home), text=True).strip()

    def __exit__(self, *_):
        import ray

        ray.shutdown()
        kill_tree(self._process.pid)
        self._temp.cleanup()

    def submit(self, script, *arguments):
        """`ray job submit`, returning the job's log."""
        command = [BIN / "ray", "job", "submit", "--address", self.dashboard, "--", "python", script, *arguments]
        done = subprocess.run(list(map(str, command)), env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0 and "succeeded" in done.stdout, done.stdout + done.stderr
        return done.stdout
