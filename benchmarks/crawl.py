"""Times the fetch stage on Ray against trafilatura alone on pages in memory: python -m benchmarks.crawl

Each saved page has a loopback address of its own, which serves several copies of it. macOS has only 127.0.0.1.
"""

import argparse
import asyncio
import gzip
import json
import multiprocessing
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import psutil
import trafilatura
from aiohttp import web
from trafilatura.settings import set_date_params

from benchmarks.black_box.serving import serve
from benchmarks.dates import DEFAULT_FOLDER
from xpose_ray.commands.runners import RayRunner
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.engine.coordinator import Job
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.stages import open_workspace

LATENCY_S = 0.2
# Enough for the baseline to run for over 20 s.
BASELINE_COPIES = 12
FIRST_ADDRESS = IPv4Address("127.0.1.1")
ROBOTS = "User-agent: *\nDisallow: /private/\n"


def copy_of(html: bytes, number: int) -> bytes:
    """No two are equal, or the workspace would store only the first."""
    return html + f"<!-- copy {number} -->".encode()


class Sites:
    """Served from a thread of this process, on the same cores as the crawler."""

    def __init__(self, pages: Sequence[bytes]) -> None:
        self._pages = {str(FIRST_ADDRESS + number): html for number, html in enumerate(pages)}
        self.request_times: list[float] = []
        app = web.Application()
        app.router.add_get("/{path:.*}", self._answer)
        self.origins = serve(app, list(self._pages))

    async def _answer(self, request: web.Request) -> web.Response:
        self.request_times.append(time.perf_counter())
        await asyncio.sleep(LATENCY_S)
        if request.path == "/robots.txt":
            return web.Response(text=ROBOTS)
        html = copy_of(self._pages[request.url.host or ""], int(request.url.name))
        return web.Response(body=html, content_type="text/html")


def alone_per_second(pages: Sequence[bytes], cores: int, with_metadata: bool) -> float:
    """With metadata it gives what the stage gives: text, title and date. Its quick search for dates is used."""
    quick = set_date_params(extensive=False)
    extract = partial(
        trafilatura.extract, include_comments=False, with_metadata=with_metadata, date_extraction_params=quick
    )
    pages = [copy_of(html, number) for number in range(BASELINE_COPIES) for html in pages]
    with multiprocessing.get_context("fork").Pool(cores, extract, [pages[0]]) as pool:
        pool.map(time.sleep, [0.5] * cores)
        start = time.perf_counter()
        pool.map(extract, pages, chunksize=4)
        return len(pages) / (time.perf_counter() - start)


def crawl(pages: Sequence[bytes], copies: int, preset: str) -> dict[str, Any]:
    """From the first request that a server sees until the last batch's rows are published."""
    sites = Sites(pages)
    config = load_config(preset, {"fetch.allow_private_addresses": True, "fetch.download_unsaved": True})
    urls = [f"{origin}/news/{number}" for origin in sites.origins for number in range(copies)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        workspace = open_workspace(folder, create=True)
        run_id = cleanup.enter_context(workspace.writing())
        stage = Context(workspace, config, ModelPins({})).stage("fetch")
        units, runner = [stage.unit(url, url, None) for url in urls], RayRunner(config.run, cleanup)
        launched = time.perf_counter()
        saved_at: list[float] = []
        watching = Progress(quiet=True, on_progress=lambda *_: saved_at.append(time.perf_counter()))
        runner.do(Job(workspace, [stage], run_id, config.run), units, watching, stage.name)
        ended = saved_at[-1]
        outcomes = workspace.results([unit.key for unit in units], ()).values()
    if len(outcomes) != len(urls) or any(outcome["status"] == "failed" for outcome in outcomes):
        raise SystemExit(f"Not every page was crawled: {Counter(outcome['reason'] for outcome in outcomes)}")
    return {
        "pages_per_s": round(len(urls) / (ended - sites.request_times[0]), 2),
        "startup_s": round(sites.request_times[0] - launched, 1),
        "outcomes": Counter(outcome["reason"] or outcome["status"] for outcome in outcomes),
        "requests": len(sites.request_times),
        "hosts": len(sites.origins),
        "batch_size": config.fetch.pool.batch_size,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--sites", type=int, help="how many of the pages to use; all by default")
    parser.add_argument("--copies", type=int, default=10, help="URLs on each site")
    parser.add_argument("--config", default="cpu", help="the preset or file that gives the `fetch` settings")
    arguments = parser.parse_args()
    if not (files := sorted(arguments.folder.glob("html/*.gz"))[: arguments.sites]):
        parser.error(f"{arguments.folder} has no html/*.gz; give the folder of news pages")

    pages, cores = [gzip.decompress(file.read_bytes()) for file in files], len(psutil.Process().cpu_affinity())
    alone, text_only = (alone_per_second(pages, cores, with_metadata) for with_metadata in (True, False))
    print(f"trafilatura: {alone:.1f} pages/s, and {text_only:.1f} without titles and dates", flush=True)
    ours = crawl(pages, arguments.copies, arguments.config)
    result = {
        "ratio": round(ours["pages_per_s"] / alone, 3),
        "ratio_text_only": round(ours["pages_per_s"] / text_only, 3),
        "trafilatura_pages_per_s": round(alone, 2),
        "text_only_pages_per_s": round(text_only, 2),
        **ours,
        "cores": cores,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
