"""How busy a whole build keeps a model server, with search and sites that are slow: python -m benchmarks.overlap

All three are loopback servers in this process. The build is the `xpose build` command with the default preset, and
with claims and excerpts on the model server.
"""

import argparse
import asyncio
import csv
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from aiohttp import web

import xpose_ray
from benchmarks.black_box.models import stand_in_answer
from benchmarks.stand_ins import WORDS

SLOTS, REPLY_S = 32, (0.3, 4)
SEARCH_S = 0.5
SITES, SITE_S = 200, (0.5, 3)
PAGES_PER_SEARCH = 3
FIRST_ADDRESS = IPv4Address("127.0.1.1")


def sentences(chance: random.Random, count: int) -> list[str]:
    return [f"{' '.join(chance.choices(WORDS, k=12)).capitalize()}." for _ in range(count)]


class Servers:
    def __init__(self) -> None:
        self.replies: list[tuple[float, float]] = []
        """When each request took its slot, and when it gave it up."""
        self._slots, self._chance = asyncio.Semaphore(SLOTS), random.Random(0)
        loop = asyncio.new_event_loop()
        self.service, *self._sites = loop.run_until_complete(self._listen())
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _listen(self) -> list[str]:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_get("/search", self._search)
        app.router.add_get("/news/{name}", self._page)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        for address in ["127.0.0.1", *(str(FIRST_ADDRESS + number) for number in range(SITES))]:
            await web.TCPSite(runner, address, 0).start()
        return [f"http://{host}:{port}" for host, port in runner.addresses]

    async def _complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        schema = body["response_format"]["json_schema"]["schema"]
        chance = random.Random(body["messages"][0]["content"][-1]["text"])
        answer = stand_in_answer(schema, lambda: sentences(chance, 1)[0])
        # The command's probe of its set-up comes before Ray has its workers, and is no part of the build's load.
        if "ready" not in schema["properties"]:
            async with self._slots:
                began = time.time()
                await asyncio.sleep(self._chance.uniform(*REPLY_S))
                self.replies.append((began, time.time()))
        return web.json_response({"choices": [{"message": {"content": json.dumps(answer)}, "finish_reason": "stop"}]})

    async def _search(self, request: web.Request) -> web.Response:
        await asyncio.sleep(SEARCH_S)
        chance = random.Random(request.query["q"])
        urls = [f"{chance.choice(self._sites)}/news/{chance.getrandbits(48)}" for _ in range(PAGES_PER_SEARCH)]
        return web.json_response({"results": [{"url": url, "title": "A report"} for url in urls]})

    async def _page(self, request: web.Request) -> web.Response:
        chance = random.Random(request.match_info["name"])
        await asyncio.sleep(chance.uniform(*SITE_S))
        paragraphs = "".join(f"<p>{' '.join(sentences(chance, 4))}</p>" for _ in range(5))
        page = f"<html><head><title>A report</title></head><body><article>{paragraphs}</article></body></html>"
        return web.Response(text=page, content_type="text/html")


def settings(service: str) -> dict[str, Any]:
    vlm = {"backend": "endpoint", "model": "stand-in", "base_url": f"{service}/v1"}
    return {
        **{f"{stage}.vlm": vlm for stage in ("claims", "excerpts")},
        "excerpts.selector": "vlm",
        "search": {"text_providers": ["searxng"], "image_providers": []},
        "search.searxng": {"base_url": service, "concurrency": 16, "calls_per_minute": None},
        "fetch.allow_private_addresses": True,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=500)
    posts, servers, chance = parser.parse_args().posts, Servers(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        workspace, file = Path(folder, "workspace"), Path(folder, "posts.csv")
        with file.open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows([["text"], *([text] for text in sentences(chance, posts))])
        xpose_ray.import_data("posts", file, workspace)
        config = Path(folder, "config.yaml")
        config.write_text(json.dumps(settings(servers.service)), encoding="utf-8")
        started, first_done = time.time(), None
        with subprocess.Popen(
            [sys.executable, "-m", "xpose_ray", "build", "-w", workspace, "--config", config]
        ) as build:
            while build.poll() is None:
                # The last stage stores a group's vectors last of all.
                first_done = first_done or (time.time() if any(workspace.glob("embeddings/*.parquet")) else None)
                time.sleep(0.5)
        seconds, status = time.time() - started, xpose_ray.status(workspace)
    if build.returncode or status["unfinished_posts"] or status["failures"] or not first_done:
        raise SystemExit(f"The build did not finish cleanly: {status['failures']}")
    began, ended = zip(*servers.replies, strict=True)
    result = {
        "busy": round((sum(ended) - sum(began)) / (SLOTS * (max(ended) - min(began))), 3),
        "first_post_s": round(first_done - started),
        "seconds": round(seconds),
        "requests": len(began),
        "pages": status["tables"]["pages"],
        "posts": posts,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
