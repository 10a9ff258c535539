"""Labelled claims with the pages to check them against. Each set has a tuning half and a half that is reported."""

import csv
import gzip
import json
import random
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import xpose_ray
from xpose_ray.evidence.findings import NOT_ENOUGH
from xpose_ray.web.extract import extract_article
from xpose_ray.workspace.units import Row

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "data"
OWN_FOLDER = Path(__file__).with_name("data")


class ClaimSet(NamedTuple):
    claims: list[Row]
    """Each has an `id`, a `text` and a `label`."""
    pages: list[Row]
    """As `import pages` reads them."""

    def check(self, folder: Path, overrides: Row | None = None) -> list[Row]:
        """As a user would, with the default settings. The workspace is `work` in the folder."""
        posts = [{name: claim.get(name) for name in ("id", "text", "image")} for claim in self.claims]
        for name, rows in (("posts", posts), ("pages", self.pages)):
            (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        xpose_ray.import_data("pages", folder / "pages.jsonl", folder / "work")
        settings = {"run.in_process_posts": len(posts), **(overrides or {})}
        return xpose_ray.check(folder / "posts.jsonl", folder / "work", overrides=settings, quiet=True).posts


def half(rows: Iterable[Row], tuning: bool, by: str = "id") -> list[Row]:
    """In a seeded order. The tuning half has the rows whose value has an even CRC-32."""
    kept = [row for row in rows if (zlib.crc32(row[by].encode()) % 2 == 0) == tuning]
    random.Random(1).shuffle(kept)
    return kept


def read_claims(data: Path, name: str) -> list[Row]:
    with gzip.open(data / "claims" / name / "claims.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [{"text": claim.get("claim"), **claim} for claim in map(json.loads, lines)]


def pages_of(claims: Sequence[Row], tied: bool) -> list[Row]:
    """Only the evidence's text and address are given."""
    return [
        {"url": page["url"], "text": page["text"], "post_id": claim["id"] if tied else None}
        for claim in claims
        for page in claim["evidence"]
    ]


def retrieved(data: Path, tuning: bool, count: int) -> ClaimSet:
    """With the pages of both halves in one library."""
    claims = read_claims(data, "averitec-retrieved")
    return ClaimSet(half(claims, tuning)[:count], pages_of(claims, tied=False))


def other_claims(data: Path, tuning: bool, count: int) -> ClaimSet:
    """With only the other half's pages."""
    claims = read_claims(data, "averitec-retrieved")
    ours = [claim | {"label": NOT_ENOUGH} for claim in half(claims, tuning)[:count]]
    return ClaimSet(ours, pages_of(half(claims, not tuning), tied=False))


def rumour_pages(data: Path, tuning: bool, count: int) -> ClaimSet:
    claims = half(read_claims(data, "fnc-pages"), tuning, by="story")
    parts = ([claim for claim in claims if claim["stance"] == stance] for stance in ("agree", "disagree", "discuss"))
    # One library could give a headline the article of another row, whose stance is not its label.
    chosen = [claim for part in parts for claim in part[: count // 3]]
    return ClaimSet(chosen, pages_of(chosen, tied=True))


def everyday(data: Path, tuning: bool, count: int) -> ClaimSet:
    """Model-written and model-labelled posts, with all of the news pages in one library."""
    with (OWN_FOLDER / "everyday_posts.csv").open(encoding="utf-8", newline="") as lines:
        posts = [{"id": f"post-{number}", **row} for number, row in enumerate(csv.DictReader(lines))]
    pages = []
    for url, known in json.loads((data / "news-pages/eval_mediacloud_2020.json").read_text(encoding="utf-8")).items():
        article = extract_article(gzip.decompress((data / "news-pages/html" / f"{known['file']}.gz").read_bytes()), url)
        pages.append({"url": url, "title": article.title, "text": article.text})
    return ClaimSet(half(posts, tuning, by="page")[:count], [page for page in pages if page["text"]])


def photos(data: Path, tuning: bool, count: int) -> ClaimSet:
    """VERITE's three kinds of post, against an archive of its photos with their true captions."""
    with (data / "verite/VERITE.csv").open(encoding="utf-8", newline="") as lines:
        rows = [
            {"id": f"row-{row['']}", "text": row["caption"], "kind": row["label"], "image": str(image)}
            | {"article": image.stem.partition("_")[2]}
            for row in csv.DictReader(lines)
            if (image := data.resolve() / "verite" / row["image_path"]).exists()
        ]
    ours = half(rows, tuning, by="article")
    labels = {"true": "supported", "miscaptioned": "refuted", "out-of-context": NOT_ENOUGH}
    archive = [row for row in ours if row["kind"] == "true"]
    known = [row for row in ours if row["article"] in {each["article"] for each in archive}]
    claims = [
        row | {"label": label}
        for kind, label in labels.items()
        for row in [row for row in known if row["kind"] == kind][: count // 3]
    ]
    pages = [
        {
            "url": f"https://archive.example/{row['id']}",
            "title": row["text"],
            "text": row["text"],
            "image": row["image"],
        }
        for row in archive
    ]
    return ClaimSet(claims, pages)


def with_own_evidence(name: str) -> Callable[[Path, bool, int], ClaimSet]:
    def read(data: Path, tuning: bool, count: int) -> ClaimSet:
        claims = half(read_claims(data, name), tuning)[:count]
        return ClaimSet(claims, pages_of(claims, tied=True))

    return read
