"""The service's speed, and how much slow clients cost the others: python -m benchmarks.serve"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psutil

import xpose_ray

PAGES = Path(xpose_ray.__file__).parent / "demo_data" / "pages"
XPOSE = [sys.executable, "-m", "xpose_ray"]
TOKEN = "benchmark"
CLIENTS = 8
REPEATS = 3
STALLED_UPLOADS = 30


def text_of(number: int) -> str:
    """Each is new, and has a quote to be weighed."""
    return f"The new Marrowby Bridge is {1300 + number} metres long."


def seconds(work: Callable[[int], object], number: int) -> float:
    started = time.perf_counter()
    work(number)
    return time.perf_counter() - started


def p95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20)[-1]


def with_silent_images(client: httpx2.Client, origin: str, stop: threading.Event) -> None:
    """Keeps asking about posts whose nine images are on a host that never answers."""
    with socket.create_server(("127.0.0.1", 0)) as host:
        images = [f"http://127.0.0.1:{host.getsockname()[1]}/{number}.jpg" for number in range(9)]
        request = {"posts": [{"text": text_of(0), "image": images}]}
        while not stop.is_set():
            client.post(f"{origin}api/check", json=request, headers={"Prefer": "respond-async"})
            stop.wait(10)


def with_stalled_uploads(origin: str, stop: threading.Event) -> None:
    """Keeps sending uploads of 31 MiB that stop just before their end."""
    head = f"POST /api/check HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"
    upload = f"{head}Content-Length: {31 * 2**20}\r\n\r\n".encode() + b" " * 30 * 2**20
    while not stop.is_set():
        with ExitStack() as connections:
            for _ in range(STALLED_UPLOADS):
                with suppress(ConnectionError):
                    connections.enter_context(socket.create_connection(("127.0.0.1", urlsplit(origin).port))).sendall(
                        upload
                    )
            stop.wait(30)


def load(origin: str, server: psutil.Process, requests: int) -> dict[str, float]:
    client = httpx2.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=300, trust_env=False)
    numbers, stop, memory = count(10), threading.Event(), []

    def by_server(number: int) -> None:
        client.post(f"{origin}api/check", json={"posts": [{"text": text_of(number)}]}).raise_for_status()

    def latencies(how_many: int) -> list[float]:
        with ThreadPoolExecutor(CLIENTS - 2) as clients:
            found = list(clients.map(partial(seconds, by_server), islice(numbers, how_many)))
        memory.append(server.memory_info().rss)
        return found

    by_server(next(numbers))
    warm_s = statistics.median(seconds(by_server, number) for number in islice(numbers, REPEATS))
    usual = latencies(requests // 5)
    with ThreadPoolExecutor(2) as others:
        slow = [
            others.submit(with_silent_images, client, origin, stop),
            others.submit(with_stalled_uploads, origin, stop),
        ]
        try:
            beside_slow = latencies(requests // 2) + latencies(requests - requests // 2)
        finally:
            stop.set()
        for future in slow:
            future.result()
    return {
        "warm_s": warm_s,
        "median_s": statistics.median(usual),
        "p95_s": p95(usual),
        "p95_ratio": p95(beside_slow) / p95(usual),
        "memory_gib": memory[-1] / 2**30,
        "memory_ratio": memory[-1] / memory[0],
        "second_half_memory_ratio": memory[-1] / memory[-2],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500, help="how many six clients send beside two slow ones")
    requests = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder:
        xpose_ray.import_data("pages", PAGES, folder)
        # The silent host is on this machine.
        options = ["-w", folder, "--set", "fetch.allow_private_addresses=true"]

        def by_command(number: int) -> None:
            subprocess.run([*XPOSE, "check", *options, "--text", text_of(number)], check=True, capture_output=True)

        by_command(0)
        command_s = seconds(by_command, 1)
        environment = os.environ | {"XPOSE_REVIEW_TOKEN": TOKEN}
        serve = [*XPOSE, "serve", *options, "--port", "0"]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, env=environment) as server:
            try:
                origin = next(line for line in server.stdout or () if line.startswith("http")).partition("?")[0]
                figures = load(origin, psutil.Process(server.pid), requests)
            finally:
                server.terminate()
    figures |= {"command_s": command_s, "warm_share": figures["warm_s"] / command_s}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
