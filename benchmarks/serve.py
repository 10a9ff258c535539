"""Times a warm check of one new post against the same by the command: python -m benchmarks.serve"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil

import xpose_ray

PAGES = Path(xpose_ray.__file__).parent / "demo_data" / "pages"
XPOSE = [sys.executable, "-m", "xpose_ray"]
TOKEN = "benchmark"
CLIENTS = 8
REPEATS = 3


def text_of(number: int) -> str:
    """Each is new, and has a quote to be weighed."""
    return f"The new Marrowby Bridge is {1300 + number} metres long."


def seconds(work: Callable[[int], object], number: int) -> float:
    started = time.perf_counter()
    work(number)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=48, help="how many the eight clients send in all")
    requests = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder:
        xpose_ray.import_data("pages", PAGES, folder)

        def by_command(number: int) -> None:
            subprocess.run([*XPOSE, "check", "-w", folder, "--text", text_of(number)], check=True, capture_output=True)

        by_command(0)
        command_s = statistics.median(seconds(by_command, number) for number in range(1, 1 + REPEATS))
        environment = os.environ | {"XPOSE_REVIEW_TOKEN": TOKEN}
        serve = [*XPOSE, "serve", "-w", folder, "--port", "0"]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                origin = next(line for line in server.stdout or () if line.startswith("http")).partition("?")[0]
                client = httpx2.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=300, trust_env=False)

                def by_server(number: int) -> None:
                    client.post(f"{origin}api/check", json={"posts": [{"text": text_of(number)}]}).raise_for_status()

                by_server(10)
                warm_s = statistics.median(seconds(by_server, number) for number in range(11, 11 + REPEATS))
                latencies: list[float] = []
                memory = []
                with ThreadPoolExecutor(CLIENTS) as clients:
                    for first in (100, 100 + requests // 2):
                        latencies += clients.map(lambda n: seconds(by_server, n), range(first, first + requests // 2))
                        memory.append(psutil.Process(server.pid).memory_info().rss)
            finally:
                server.terminate()
    figures = {
        "warm_share": warm_s / command_s,
        "warm_s": warm_s,
        "command_s": command_s,
        "median_s": statistics.median(latencies),
        "p95_s": statistics.quantiles(latencies, n=20)[-1],
        "memory_gib": memory[1] / 2**30,
        "memory_ratio": memory[1] / memory[0],
    }
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
