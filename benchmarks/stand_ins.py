"""Invented posts, and a build whose models cost next to nothing, so that all that is left to time is the build."""

import json
import random
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xpose_ray.commands.build import plan_build, plan_embedding
from xpose_ray.config import Config
from xpose_ray.engine.build import Build
from xpose_ray.engine.stage import Stage
from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims.stage import ClaimsStage
from xpose_ray.evidence.embeddings.stage import EmbeddingsStage
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.vlm.base import Reply, Request
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.web.extract import page_row
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.units import IMPORT_STAGE, Outcome, Row, Unit

VECTOR_WIDTH = 32
POSTS_PER_LIBRARY_PAGE = 10
POSTS_PER_COMMIT = 2000
WORDS = [
    f"{a}{b}{c}" for a in ("har", "bri", "sto", "vel", "dun") for b in "aeiou" for c in ("mere", "ton", "dge", "l")
]


class StandInVlm:
    def __init__(self, settings: VlmSettings) -> None:
        self.settings = settings

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(text) // 4 for text in texts]

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        def answer(request: Request) -> dict[str, Any]:
            fields, words = request.schema["properties"], f"claim {zlib.crc32(request.text.encode())}"
            return {name: [words] if field["type"] == "array" else words for name, field in fields.items()}

        return [Reply(json.dumps(answer(request))) for request in requests]


class StandInTower:
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        digests = b"".join(bytes.fromhex(content_id(text)) for text in texts)
        return np.frombuffer(digests, np.int8).reshape(-1, VECTOR_WIDTH).astype(np.float32)


class StandInClaims(ClaimsStage):
    def check_setup(self) -> None:
        """There is no endpoint to ask."""

    def units_at_once(self) -> None:
        """It has no reply to wait for."""

    def load(self) -> None:
        super().load()
        self.vlm = StandInVlm(self.vlm_settings)


class StandInEmbeddings(EmbeddingsStage):
    def load(self) -> None:
        self._models = {tower.model: StandInTower() for tower in self.towers.values()}


def stand_in_build(workspace: Workspace, config: Config, embed: bool = False) -> Build:
    """The real stages, apart from the models that they load."""
    build = plan_embedding(workspace, config) if embed else plan_build(workspace, config)
    stand_ins: dict[str, type[Stage]] = {"claims": StandInClaims, "embeddings": StandInEmbeddings}
    for stage in build.stages:
        stage.__class__ = stand_ins.get(stage.name, type(stage))
    return build


def stand_in_settings(empty_folder: Path) -> dict[str, Any]:
    stages = ("claims", "search", "excerpts", "captions", "embeddings")
    return {
        "claims.vlm": {"backend": "endpoint", "model": "stand-in", "base_url": "http://127.0.0.1:1/v1"},
        "search": {"text_providers": ["recorded"], "image_providers": ["recorded"]},
        "excerpts.selector": "lead",
        "image_text.enabled": False,
        "stances.enabled": False,
        "encoder": {"text": {"model": str(empty_folder)}, "image": {"model": str(empty_folder)}},
        **{f"{stage}.pool": {"batch_size": 1024, "memory_gib": 1} for stage in stages},
    }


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
