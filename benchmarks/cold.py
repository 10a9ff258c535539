"""The time and memory of `xpose check` on one new post, against the release's: python -m benchmarks.cold"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.black_box.product import RELEASE, REPOSITORY, checked_out
from benchmarks.serve import PAGES, text_of

REPEATS = 3


def run(code: Path, *arguments: object) -> tuple[float, float]:
    """The seconds and peak GiB of one command. Its memory includes the parts of model files that it has read."""
    started, command = time.perf_counter(), [sys.executable, "-m", "xpose_ray", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=code, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed in {code}.")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        codes = {"release": checked_out(RELEASE, Path(folder)), "now": REPOSITORY}
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in codes}
        for name, code in codes.items():
            run(code, "import", "pages", PAGES, "-w", Path(folder, name))
        # They take turns, and the first turn, which indexes the pages, does not count.
        for number in range(1 + REPEATS):
            for name, code in codes.items():
                runs[name].append(run(code, "check", "--text", text_of(number), "-w", Path(folder, name)))
    (release_s, release_gib), (seconds, gib) = (
        map(statistics.median, zip(*own[1:], strict=True)) for own in runs.values()
    )
    figures = {"time_ratio": seconds / release_s, "memory_ratio": gib / release_gib, "seconds": seconds, "gib": gib}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
