"""The files that the manual's commands name, made from the demo's, and the settings that keep those commands quick."""

import csv
import gzip
import shutil

from openpyxl import Workbook

import xpose_ray
from tests.helpers import DEMO, SMALL_INFERENCE_MODEL, build_inline, train_inline, write_csv
from tests.manual.pages import REPOSITORY

BUILT = "built-workspace"  # Copied for a page that starts from a workspace which it has not made.
SMALL = {
    "excerpts.ranker.encoder.model": "sentence-transformers/all-MiniLM-L6-v2",
    "excerpts.ranker.shortlist_sentences": 4,
    "stances.english.model": SMALL_INFERENCE_MODEL,
    "stances.multilingual.model": SMALL_INFERENCE_MODEL,
    "encoder.text.model": "intfloat/e5-small-v2",
    "search.results_per_route": 2,
    "detector.trent.width": 16,
    "train.epochs": 2,
    "tune.space": {"detector": {"m": [1, 3]}, "train": {"learning_rate": [0.001]}},
    "evaluate.seeds": [0],
    "evaluate.m_values": [0, 1],
    "evaluate.detectors": ["trent-plus", "muse"],
}
# Labels that are also fact-checkers' ratings, so that `import fact-check-set` takes the same file.
LABELS = {"misleading": "false", "accurate": "true"}
NEW_POSTS = [
    ("text", "image", "posted_at"),
    ("The Tarn dam burst and Port Quillon is flooded.", "flood.jpg", "2025-03-14"),
    ("A purple whale lies on Gullhaven beach.", None, "2025-07-22"),
]


def write_samples(folder, settings):
    shutil.copytree(DEMO / "images", folder / "images")
    shutil.copytree(DEMO / "pages", folder / "saved-pages")
    shutil.copytree(REPOSITORY / "configs", folder / "configs")
    shutil.copy(DEMO / "images" / "flood.jpg", folder)
    with (DEMO / "posts.csv").open(encoding="utf-8") as stream:
        posts = [[LABELS.get(cell, cell) for cell in row] for row in csv.reader(stream)]
    for name, table in (("posts", posts), ("new", NEW_POSTS)):
        write_csv(folder / f"{name}.csv", *table)
        _write_xlsx(folder / f"{name}.xlsx", table)
    whale = ("https://checks.example/whale", "A purple whale lies on Gullhaven beach.", "False")
    write_csv(folder / "fact-checks.csv", ("url", "claim", "rating"), whale)
    write_csv(folder / "replies.csv", ("post_id", "reply_id", "text"), ("flood", "1", "That photo is from 2019."))
    write_warc(folder / "crawl.warc.gz", "https://archive.example/dam", (DEMO / "pages" / "dam.html").read_bytes())

    xpose_ray.import_data("posts", folder / "posts.csv", folder / BUILT)
    xpose_ray.import_data("pages", folder / "saved-pages", folder / BUILT)
    build_inline(folder / BUILT, SMALL | settings)
    train_inline(folder / BUILT, "sample")


def _write_xlsx(file, table):
    book = Workbook()
    for row in table:
        book.active.append(row)
    book.save(file)


def write_warc(file, url, html):
    reply = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + html
    header = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(reply)}\r\n\r\n"
    )
    file.write_bytes(gzip.compress(header.encode() + reply + b"\r\n\r\n"))
