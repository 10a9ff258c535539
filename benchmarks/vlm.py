"""Times the excerpts stage against the X-POSE paper's way on one vLLM server: python -m benchmarks.vlm URL

Start the server first; benchmarks/README.md also has a command for a machine with no GPU:

    vllm serve MODEL --host 127.0.0.1 --max-model-len 8192 --limit-mm-per-prompt '{"image": 1}' \\
      --structured-outputs-config '{"backend": "xgrammar", "disable_any_whitespace": true}'

The posts are VERITE's and the pages are WiCE's. They are paired at random, so this measures time and not quality.
"""

import argparse
import csv
import io
import json
import os
import random
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import Request as HttpRequest
from urllib.request import urlopen

from PIL import Image

from benchmarks.excerpts import read_claims
from xpose_ray.common.images import load_image
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import Config, load_config
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts.ranker.overlap import narrow
from xpose_ray.evidence.excerpts.stage import ExcerptsStage, ExcerptTask
from xpose_ray.evidence.excerpts.vlm_selector import numbered
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.vlm.backends import check_setup
from xpose_ray.vlm.base import Request
from xpose_ray.vlm.chat_api import request_body
from xpose_ray.vlm.fitting import fit_images
from xpose_ray.vlm.meter import estimate_tokens
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.web.extract import page_row
from xpose_ray.workspace.units import IMPORT_STAGE, Outcome, Unit

COPY_TOKENS = 120
# The paper describes its prompt and does not print it. This one also lets the server cache what a post's pages share.
COPY_PROMPT = """\
Copy out, word for word, the passages of the article that are directly relevant to the post and its image.

Post: {post}

Article: {page}

Relevant passages:"""
# A request with this schema has its prompt sent unchanged. The schema itself is not sent.
FREE_TEXT = {"properties": {"passages": {"type": "string"}}}
COUNTERS = {"tokens_in": "prompt_tokens", "tokens_cached": "prompt_tokens_cached", "tokens_out": "generation_tokens"}


@dataclass(frozen=True)
class Post:
    text: str
    image: Path
    pages: Sequence[str]

    def unseen_image(self) -> bytes:
        """With a corner of a random colour. The image comes first, so no earlier run has left anything in a cache."""
        image, data = load_image(self.image.read_bytes()), io.BytesIO()
        image.paste(Image.frombytes("RGB", (1, 1), os.urandom(3)).resize((16, 16)))
        image.save(data, "JPEG", quality=95)
        return data.getvalue()


def sample(data: Path, posts: int, pages_per_post: int) -> list[Post]:
    with (data / "verite" / "VERITE.csv").open(newline="", encoding="utf-8") as file:
        captions = {data / "verite" / row["image_path"]: row["caption"] for row in csv.DictReader(file)}
    lines = (data / "wice" / "dev.jsonl").read_text(encoding="utf-8").split("\n")
    pages = sorted({"\n".join(json.loads(line)["evidence"]) for line in lines if line})
    chance = random.Random(0)
    images = chance.sample([image for image in captions if image.exists()], posts)
    pages = chance.sample(pages, posts * pages_per_post)
    return [Post(captions[image], image, pages[number::posts]) for number, image in enumerate(images)]


def call(url: str, body: dict[str, Any] | None = None) -> str:
    request = HttpRequest(url, json.dumps(body).encode() if body else None, {"Content-Type": "application/json"})
    with urlopen(request, timeout=600) as response:
        return response.read().decode()


def measured(server: str, work: Callable[[], Counter[str]]) -> dict[str, Any]:
    """Tokens are as the server counted them, so it must have no other client."""

    def counts() -> dict[str, int]:
        metrics = call(f"{server}/metrics")
        found = {
            name: re.findall(rf"^vllm:{metric}_total\S* (\S+)$", metrics, re.M) for name, metric in COUNTERS.items()
        }
        return {name: round(sum(map(float, values))) for name, values in found.items()}

    before, start = counts(), time.perf_counter()
    endings = work()
    seconds = round(time.perf_counter() - start, 2)
    return {"seconds": seconds, **{name: count - before[name] for name, count in counts().items()}, "endings": endings}


def copying_requests(server: str, posts: Sequence[Post], vlm: VlmSettings) -> list[dict[str, Any]]:
    """Each has the whole page, unless that outgrows the context."""
    room = vlm.context_tokens - vlm.image_tokens - COPY_TOKENS
    bodies = []
    for post in posts:
        images = fit_images([load_image(post.unseen_image())], vlm)
        for page in post.pages:
            prompt = {"model": vlm.model, "prompt": COPY_PROMPT.format(post=post.text, page=page)}
            while (tokens := json.loads(call(f"{server}/tokenize", prompt))["count"]) > room:
                page = page[: len(page) * room // tokens - 100]
                prompt["prompt"] = COPY_PROMPT.format(post=post.text, page=page)
            body = request_body(Request(prompt["prompt"], images, FREE_TEXT, COPY_TOKENS), vlm)
            bodies.append({name: value for name, value in body.items() if name != "response_format"})
    return bodies


def copying(server: str, posts: Sequence[Post], vlm: VlmSettings) -> dict[str, Any]:
    """One request at a time."""
    bodies = copying_requests(server, posts, vlm)

    def work() -> Counter[str]:
        replies = (json.loads(call(f"{vlm.base_url}/chat/completions", body)) for body in bodies)
        return Counter(reply["choices"][0]["finish_reason"] for reply in replies)

    return measured(server, work)


def product(server: str, posts: Sequence[Post], config: Config) -> dict[str, Any]:
    """What an actor of `xpose build` does with its batches, from stored pages to quotes."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = open_workspace(folder, create=True)
        stage = ExcerptsStage(Context(workspace, config, ModelPins({})))
        rows, units = {page: page_row(None, "", page, "full") for post in posts for page in post.pages}, []
        with workspace.writing() as run_id:
            stored = [(Unit(row["page_id"], "", row["page_id"]), Outcome.ok(pages=[row])) for row in rows.values()]
            workspace.publish(run_id, IMPORT_STAGE, stored)
        for post in posts:
            blob = workspace.put_blob(post.unseen_image())
            for page_id in (rows[page]["page_id"] for page in post.pages):
                task = ExcerptTask(blob, page_id, ["text"], post.text, None, (blob,), "words")
                units.append(stage.unit(page_id, page_id, task))
        stage.load()
        batches = stage.batches(units)
        return measured(server, lambda: Counter(o.reason or o.status for b in batches for o in stage.process(b)))


def support_shown(wice: Path, page_tokens: int) -> float:
    """What narrowing costs: the share of WiCE's claims for which a whole supporting set is still shown."""
    kept = []
    for claim in read_claims(wice):
        costs = [estimate_tokens(numbered(number, text) + "\n") for number, text in enumerate(claim.page, 1)]
        shown = set(narrow(claim.text, claim.page, costs, page_tokens))
        kept.append(any(support <= shown for support in claim.supporting_sets))
    return round(sum(kept) / len(kept), 3)


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("url", nargs="?", default="http://127.0.0.1:8000/v1", help="the server's address, with /v1")
    options.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of verite/ and wice/")
    options.add_argument("--posts", type=int, default=1)
    options.add_argument("--pages-per-post", type=int, default=8, help="X-POSE found 7.8")
    options.add_argument("--set", action="append", default=[], help="such as excerpts.vlm.image_tokens=768")
    return options


def server_and_config(options: argparse.ArgumentParser, arguments: argparse.Namespace) -> tuple[str, Config]:
    if not (arguments.data / "wice").is_dir():
        options.error(f"{arguments.data} has no wice/; give --data")
    server = arguments.url.rstrip("/").removesuffix("/v1")
    try:
        model = json.loads(call(f"{server}/v1/models"))["data"][0]["id"]
    except (OSError, ValueError) as error:
        options.exit(1, f"No vLLM server answers at {arguments.url} ({error}).\n\n{__doc__}")
    vlm = {"backend": "endpoint", "base_url": f"{server}/v1", "model": model, "timeout_s": 600}
    settings = ["excerpts.selector=vlm", *(f"excerpts.vlm.{name}={value}" for name, value in vlm.items())]
    config = load_config("cpu", settings + arguments.set)
    # Also warms the server up, which would otherwise slow whichever way goes first.
    check_setup(config.excerpts.vlm)
    return server, config


def main() -> None:
    options = parser(__doc__)
    arguments = options.parse_args()
    server, config = server_and_config(options, arguments)
    posts, page_tokens = sample(arguments.data, arguments.posts, arguments.pages_per_post), config.excerpts.page_tokens
    paper = copying(server, posts, config.excerpts.vlm)
    print("paper", paper, flush=True)
    ours = product(server, posts, config)
    result = {
        "speedup": round(paper["seconds"] / ours["seconds"], 2),
        **ours,
        "page_tokens": page_tokens,
        "support_shown": support_shown(arguments.data / "wice" / "dev.jsonl", page_tokens),
        "paper": paper,
        "pages": arguments.posts * arguments.pages_per_post,
        "model": config.excerpts.vlm.model,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
