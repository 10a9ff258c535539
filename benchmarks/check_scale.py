"""The time to check one new post in a large workspace, beside a small one: python -m benchmarks.check_scale

Both hold the same library, and posts that have been checked against it. A warm process then calls `xpose_ray.check`
for one new post at a time, in each workspace in turn. No model is timed: quotes are a page's first sentences, there are
no vectors, and the inference model gives a fixed answer.
"""

import argparse
import json
import multiprocessing
import os
import random
import secrets
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean, median

import xpose_ray
from benchmarks.black_box.invented import sentences, write_lines
from benchmarks.black_box.product import Product

# Short pages make as many rows as long ones, and their quotes take less time to weigh while a workspace is filled.
PAGES, SITES, SENTENCES_PER_PAGE = 500, 50, 2
WARMING_CHECKS = 2
FILLED_TABLES = ("hits", "excerpts", "stances", "findings", "verdicts")
SETTINGS = {
    "excerpts.selector": "lead",
    "search.results_per_route": 4,
    "library.vectors": False,
    "embeddings.enabled": False,
}
# Large groups fill a workspace sooner, and change no result. The checks that are timed have the default ones.
FILLING = {
    f"{stage}.pool.batch_size": 256
    for stage in ("image_text", "claims", "search", "fetch", "excerpts", "captions", "stances", "embeddings")
}


def fill(product: Product, workspace: Path, posts: int, folder: Path) -> None:
    """Goes on from where an earlier run was stopped, since importing and checking repeat nothing."""
    chance, done = random.Random(0), workspace.with_suffix(".filled")
    if not done.exists():
        pages = [
            {"url": f"https://n{number % SITES}.example/{number}", "text": sentences(chance, SENTENCES_PER_PAGE)}
            for number in range(PAGES)
        ]
        product.run("import", "pages", write_lines(folder / "pages.jsonl", pages), "-w", workspace)
        file = write_lines(folder / "posts.jsonl", ({"text": sentences(chance)} for _ in range(posts)))
        config, out = product.config("cpu", SETTINGS | FILLING), folder / "checked.jsonl"
        product.run("check", file, "-w", workspace, "--config", config, "--out", out)
    product.require_built(workspace, posts, FILLED_TABLES)
    done.touch()


def time_checks(workspaces: Sequence[Path], config: Path, checks: int) -> list[list[float]]:
    """The seconds of each check, for each workspace."""
    # A workspace that is kept has the posts of earlier runs, and these must be new.
    chance, seconds = random.Random(secrets.token_bytes()), [list[float]() for _ in workspaces]
    for _ in range(WARMING_CHECKS + checks):
        text = sentences(chance)
        for workspace, own in zip(workspaces, seconds, strict=True):
            started = time.perf_counter()
            (post,) = xpose_ray.check(workspace=workspace, text=text, config=config, quiet=True).posts
            own.append(time.perf_counter() - started)
            if post["problems"] or not post["verdict"]:
                raise RuntimeError(f"A post was not checked in {workspace}: {post}")
    return [own[WARMING_CHECKS:] for own in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--posts", type=int, nargs=2, default=[500, 50_000], metavar=("SMALL", "LARGE"))
    parser.add_argument("--checks", type=int, default=16, help="the new posts that are timed in each workspace")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the workspaces here, or use those that are")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, product = Path(name), Product(Path(name))
        workspaces = [(arguments.keep or folder).absolute() / f"posts-{posts}" for posts in arguments.posts]
        started = time.monotonic()
        for workspace, posts in zip(workspaces, arguments.posts, strict=True):
            fill(product, workspace, posts, folder)
        filling_s = time.monotonic() - started
        # The stand-ins are put in place as a process starts, so the timing has a process of its own.
        os.environ.clear()
        os.environ.update(product.environment)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            small, large = child.submit(
                time_checks, workspaces, product.config("cpu", SETTINGS), arguments.checks
            ).result()
        for workspace, posts in zip(workspaces, arguments.posts, strict=True):
            product.require_built(workspace, posts + WARMING_CHECKS + arguments.checks, FILLED_TABLES)
    result = {
        # Of the means, so that the checks that happen to merge a table's files count too.
        "time_ratio": round(mean(large) / mean(small), 3),
        "median_ratio": round(median(large) / median(small), 3),
        "mean_s": [round(mean(own), 3) for own in (small, large)],
        "median_s": [round(median(own), 3) for own in (small, large)],
        "posts": arguments.posts,
        "filling_s": round(filling_s),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
