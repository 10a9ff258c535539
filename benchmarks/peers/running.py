"""Installs a peer apart from the project, and times one job with every report to its makers turned off."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.black_box.product import REPOSITORY
from xpose_ray.pipelines.cluster import loopback_environment

PACKAGES = {"daft": ["daft==0.7.26"], "datatrove": ["datatrove==0.10.1", "orjson"]}
MIN_BASELINE_S = 20
NO_REPORTS = dict.fromkeys(("DO_NOT_TRACK", "SCARF_NO_ANALYTICS", "HF_HUB_DISABLE_TELEMETRY"), "true")


class Timed(NamedTuple):
    whole_s: float
    """From the start of the process to its last file."""
    working_s: float
    """From its first call of a model, if it has one."""


def run_job(name: str, arguments: list[object], out: Path, folder: Path) -> Timed:
    """Runs `python -m ARGUMENTS`, which must write Parquet under `out`. A `name` in `PACKAGES` gets those first."""
    home, calls, packages = (Path(tempfile.mkdtemp(dir=folder)) for _ in range(3))
    if name in PACKAGES:
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--target"]
        subprocess.run([*install, str(packages), *PACKAGES[name]], check=True)
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("XPOSE_", "OMP_NUM"))}
    environment = inherited | loopback_environment(home) | NO_REPORTS
    environment |= {
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
        "RAY_ADDRESS": "local",
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "PYTHONPATH": os.pathsep.join(map(str, [packages, REPOSITORY, Path(__file__).parent / "startup"])),
        "BENCHMARK_FIRST_CALLS": str(calls),
    }
    started = time.time()
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} failed:\n{done.stdout}{done.stderr}")
    ended = max(file.stat().st_mtime for file in out.rglob("*.parquet"))
    timed = Timed(ended - started, ended - min((float(file.name) for file in calls.iterdir()), default=started))
    print(f"{name}: {timed.whole_s:.1f} s, of which {timed.working_s:.1f} s at work", flush=True)
    return timed


def require_long_enough(baseline_s: float) -> None:
    if baseline_s < MIN_BASELINE_S:
        raise SystemExit(
            f"The baseline took {baseline_s:.0f} s, which is too short to compare with. Give it more rows."
        )
