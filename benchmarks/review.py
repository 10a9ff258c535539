"""How quickly the review page answers over HTTP, on generated posts: `python -m benchmarks.review`."""

import argparse
import html
import json
import random
import re
import statistics
import string
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from urllib.parse import urlencode

import psutil

from xpose_ray.errors import ItemError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.labels import BINARY_CLASSES, UNSURE
from xpose_ray.workspace.units import IMPORT_STAGE, Outcome, Row, Unit

STAGES = ("claims", "search", "fetch", "excerpts")
POSTS_PER_COMMIT = 2000
# How many posts tell the same story, and so share their search results.
STORY_SIZES = (1, 1, 1, 1, 2, 2, 4, 8)
ROUTES = ("text",) * 7 + ("image",) * 3
FAILED_FETCHES, QUOTED_PAGES, SENTENCES_PER_PAGE = 2, 4, 24
REVIEWED_SHARE = 0.05
REPEATS = 5
FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC)


class Generator:
    """Publishes what a build and a model would, with invented words. Images have hashes and no files."""

    def __init__(self, workspace: Workspace, run_id: str) -> None:
        self._workspace, self._run_id = workspace, run_id
        self._chance = chance = random.Random(0)
        self._words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(30_000)]
        self._zipf = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))
        self._sentences = [f"{self._text(16).capitalize()}." for _ in range(50_000)]
        self._results: dict[str, list[tuple[Unit, Outcome]]] = defaultdict(list)
        self._plans: list[Row] = []
        self._reviews: list[Row] = []

    def run(self, posts: int) -> None:
        made = 0
        while made < posts:
            text, looks, pages = self._text(30), f"{self._chance.getrandbits(64):016x}", self._pages(made)
            for _ in range(min(self._chance.choice(STORY_SIZES), posts - made)):
                made += 1
                self._post(str(1_800_000_000_000_000_000 + made), f"{text} {self._text(2)}", looks, pages)
            if len(self._results[IMPORT_STAGE]) >= POSTS_PER_COMMIT or made == posts:
                for stage, results in self._results.items():
                    self._workspace.publish(self._run_id, stage, results)
                self._workspace.append(self._run_id, "plans", self._plans)
                self._results, self._plans = defaultdict(list), []
        self._workspace.append("review", "reviews", self._reviews)

    def _text(self, words: int) -> str:
        return " ".join(self._chance.choices(self._words, cum_weights=self._zipf, k=words))

    def _time(self) -> datetime:
        return FIRST_DAY + timedelta(days=700 * self._chance.random())

    def _add(self, stage: str, item_id: str, outcome: Outcome) -> str:
        key = digest(stage, item_id)
        self._results[stage].append((Unit(key, stage, item_id), outcome))
        return key

    def _pages(self, story: int) -> list[Row]:
        pages = []
        for number, route in enumerate(ROUTES):
            url = f"https://{self._chance.choice(self._words)}.example/news/{story}/{number}"
            sentences = self._chance.choices(self._sentences, k=SENTENCES_PER_PAGE)
            page: Row = {"page_id": digest(url), "url": url, "kind": "full", "title": sentences[0][:60], "images": []}
            page |= {"text": " ".join(sentences), "published_at": self._time()}
            page |= {"is_fact_check": self._chance.random() < 0.02}
            fetched = Outcome.ok(pages=[page], fetches=[{"url": url, "final_url": url, "page_id": page["page_id"]}])
            outcome = Outcome.failed(ItemError("http_403", url)) if number < FAILED_FETCHES else fetched
            pages.append({**page, "route": route, "quote": sentences[9], "key": self._add("fetch", url, outcome)})
        return pages

    def _post(self, post_id: str, text: str, looks: str, pages: list[Row]) -> None:
        chance, own = self._chance, {"post_id": post_id}
        identity = {**own, "content_id": digest(text)}
        post = {**identity, "text": text, "images": [looks * 4], "image_hashes": [looks], "posted_at": self._time()}
        self._add(IMPORT_STAGE, post_id, Outcome.ok(posts=[{**post, "language": chance.choice(["en", "es", "pt"])}]))
        claim = {**own, "claim": chance.choice(self._sentences), "queries": [text[:50]]}
        hits = [
            {**own, "rank": rank, "query": text[:50], "snippet": page["text"][:150]}
            | {name: page[name] for name in ("route", "url", "title")}
            for rank, page in enumerate(pages, 1)
        ]
        units = {
            "claims": [self._add("claims", post_id, Outcome.ok(claims=[claim]))],
            "search": [self._add("search", post_id, Outcome.ok(hits=hits))],
            "fetch": [page["key"] for page in pages],
            "excerpts": [],
        }
        seen: list[Row] = []
        for page in chance.sample(pages[FAILED_FETCHES:], len(pages) - FAILED_FETCHES):
            outcome = Outcome.empty("nothing_relevant")
            if len(seen) < QUOTED_PAGES:
                start = page["text"].index(page["quote"])
                excerpt = {"page_id": page["page_id"], "route": page["route"], "text": page["quote"]}
                spans = [{"start": start, "end": start + len(page["quote"])}]
                outcome = Outcome.ok(excerpts=[{**own, **excerpt, "kind": "quote", "spans": spans}])
                seen.append({**excerpt, "influence": chance.gauss(0, 0.1)})
            units["excerpts"].append(self._add("excerpts", f"{post_id} {page['url']}", outcome))
        self._plans += [{**identity, "stage": stage, "basis": stage, "units": keys} for stage, keys in units.items()]

        probability = chance.random()
        name = UNSURE if 0.4 < probability < 0.6 else BINARY_CLASSES[probability > 0.5]
        verdict = {**identity, "verdict": name, "probability": probability, "calibrated": True, "excerpts": seen}
        self._add("verdicts", post_id, Outcome.ok(verdicts=[{**verdict, "model": "generated"}]))
        if chance.random() < REVIEWED_SHARE:
            self._reviews.append({**identity, "verdict": name, "note": self._text(8), "reviewed_at": self._time()})


def generate(location: Path, posts: int) -> None:
    workspace = open_workspace(location, create=True)
    with workspace.writing() as run_id:
        workspace.update_manifest(plan_digests={stage: stage for stage in STAGES})
        Generator(workspace, run_id).run(posts)


def time_requests(link: str) -> dict[str, list[float]]:
    """No request is a warm-up: the first of each kind counts too."""
    seconds: dict[str, list[float]] = defaultdict(list)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    origin = link.partition("/?")[0]
    headers = {"Origin": origin, "Accept": "application/json"}

    def fetch(kind: str, path: str, expected: str, form: Row | None = None) -> str:
        request = urllib.request.Request(origin + path, urlencode(form).encode() if form else None, headers)
        started = time.perf_counter()
        with opener.open(request) as response:
            body = str(response.read().decode())
        seconds[kind].append(time.perf_counter() - started)
        if expected not in body:
            raise RuntimeError(f"{path} does not show {expected}")
        return body

    chance, entry = random.Random(0), 'class="entry"'
    fetch("queue", link.removeprefix(origin), entry)
    for _ in range(REPEATS):
        filtered = "/?verdict=misleading&language=en&reviewed=no&since=2024-06-01"
        queues = [fetch("queue", path, entry) for path in ("/", f"/?page={chance.randrange(2, 1000)}", filtered)]
        words = chance.choice(re.findall(r'href="/post[^"]+">([^<]+)', queues[1])).split()
        for query in ("e", words[0], " ".join(words[:3])):
            queues.append(fetch("search", f"/?{urlencode({'q': query})}", entry))
        for queue in queues:
            post = html.unescape(chance.choice(re.findall(r'href="(/post[^"]+)"', queue)))
            shown = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', fetch("post", post, "</mark> ")))
        fetch("save", post.replace("/post", "/review"), "version", shown | {"note": f"Seen at {time.time()}"})
        fetch("overview", "/overview", "With quotes")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="A folder for the generated workspace, used again if it is there.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        location = (options.keep or Path(scratch)) / f"review-{options.posts}"
        if not Workspace.exists(location):
            generate(location, options.posts)
        counts = ", ".join(f"(SELECT count(*) FROM stored_{t}) AS {t}" for t in ("posts", "hits", "pages", "excerpts"))
        result = open_workspace(location).query(f"SELECT {counts}").to_pylist()[0]

        command = [sys.executable, "-m", "xpose_ray", "review", "-w", str(location), "--port", "0"]
        started = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = next(line.strip() for line in server.stdout or () if line.startswith("http"))
                result["start_up_s"] = round(time.monotonic() - started, 1)
                seconds = time_requests(link)
                result["server_mib"] = round(psutil.Process(server.pid).memory_info().rss / 2**20)
            finally:
                server.terminate()
    for kind, times in seconds.items():
        result[kind] = {"median_s": round(statistics.median(times), 3), "slowest_s": round(max(times), 3)}
    result["slowest_s"] = max(result[kind]["slowest_s"] for kind in ("queue", "search", "post"))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
