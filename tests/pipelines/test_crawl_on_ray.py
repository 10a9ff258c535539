import asyncio
import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise

from aiohttp import web

from tests.helpers import article, make_stage
from tests.web_server import WebServer
from xpose_ray.commands.runners import RayRunner
from xpose_ray.common.progress import Progress
from xpose_ray.config import load_config
from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.settings import RunSettings
from xpose_ray.evidence.stages import open_workspace

GAP_S = 0.05
BODY = "The harbour of Port Quillon reopened on Monday, after the storm had closed it for a week."


def test_one_hosts_limits_hold_across_actors(head, workspace):
    log = []

    async def answer(request):
        entry = {
            "path": request.path,
            "began": time.monotonic(),
            "client": request.transport.get_extra_info("peername"),
        }
        log.append(entry)
        entry["busy"] = len(log) % 25 == 0
        await asyncio.sleep(0.02)
        entry["ended"] = time.monotonic()
        if entry["busy"]:
            return web.Response(status=429, headers={"Retry-After": "1"})
        if request.path == "/robots.txt":
            return web.Response(text="User-agent: *\nDisallow: /private")
        return web.Response(body=article(request.path, BODY), content_type="text/html")

    pool = {"replicas": 3, "cpus": 0.25, "batch_size": 34}
    settings = {"allow_private_addresses": True, "host_gap_s": GAP_S, "retry_wait_s": 0.01, "pool": pool}
    config = load_config(overrides={f"fetch.{name}": value for name, value in settings.items()})
    opened = open_workspace(workspace, create=True)
    stage = make_stage("fetch", opened, config)
    with WebServer(answer) as server:
        urls = [f"{server.url}/{'news' if n % 10 else 'private'}/{n}" for n in range(100)]
        units = [stage.unit(url, url, None) for url in urls]
        RayRunner(RunSettings(), ExitStack()).do(
            Job(opened, [stage], "1", RunSettings()), units, Progress(quiet=True), "fetch"
        )

    outcomes = opened.results([unit.key for unit in units], ()).values()
    assert Counter(o["reason"] or o["status"] for o in outcomes) == {"ok": 90, "robots_disallowed": 10}
    assert Counter(entry["path"].split("/")[1] for entry in log) == {"robots.txt": 1, "news": 93}
    for earlier, later in pairwise(log):
        assert later["began"] - earlier["ended"] >= (1 if earlier["busy"] else GAP_S)
    # A batch keeps one connection. More changes than batches means that actors were at work at the same time.
    assert sum(earlier["client"] != later["client"] for earlier, later in pairwise(log)) >= 3
