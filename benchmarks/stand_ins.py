"""Invented posts and pages, put straight into a workspace."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from xpose_ray.evidence.stages import open_workspace
from xpose_ray.web.extract import page_row
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import IMPORT_STAGE, Outcome, Row, Unit

POSTS_PER_LIBRARY_PAGE = 10
POSTS_PER_COMMIT = 2000
WORDS = [
    f"{a}{b}{c}" for a in ("har", "bri", "sto", "vel", "dun") for b in "aeiou" for c in ("mere", "ton", "dge", "l")
]


def import_items(workspace: Workspace, run_id: str, table: str, items: Mapping[str, Sequence[Row]]) -> None:
    """As an importer would, without its look at each item's language and images."""
    units = [
        (Unit(digest(table, name), IMPORT_STAGE, name), Outcome.ok(**{table: rows})) for name, rows in items.items()
    ]
    workspace.publish(run_id, IMPORT_STAGE, units)


def post_row(post_id: str, text: str) -> Row:
    return {"post_id": post_id, "text": text, "images": [], "content_id": digest(text), "evidence_imported": False}


def invent_workspace(location: Path, posts: int) -> None:
    """Each post finds a snippet of its own by text, and by image a library page that others, far apart, find too."""
    chance, pages = random.Random(0), max(1, posts // POSTS_PER_LIBRARY_PAGE)

    def sentences(count: int) -> str:
        return " ".join(f"{' '.join(chance.choices(WORDS, k=12)).capitalize()}." for _ in range(count))

    def hits(number: int) -> list[Row]:
        hit = {"post_id": f"p{number}", "rank": 1, "title": sentences(1)}
        return [
            {**hit, "route": "text", "url": f"https://news{number % 500}.example/{number}", "snippet": sentences(2)},
            {**hit, "route": "image", "url": f"https://library.example/{chance.randrange(pages)}"},
        ]

    def page(number: int) -> list[Row]:
        row = page_row(f"https://library.example/{number}", sentences(1), sentences(8), "full")
        return [{**row, "imported_from": "invented"}]

    workspace = open_workspace(location, create=True)
    with workspace.writing() as run_id:
        for start in range(0, posts, POSTS_PER_COMMIT):
            numbers = range(start, min(start + POSTS_PER_COMMIT, posts))
            import_items(workspace, run_id, "posts", {f"p{n}": [post_row(f"p{n}", sentences(2))] for n in numbers})
            import_items(workspace, run_id, "recorded_hits", {f"p{n}": hits(n) for n in numbers})
            import_items(workspace, run_id, "pages", {str(n): page(n) for n in numbers if n < pages})
