"""A build whose claims and vectors cost next to nothing."""

import json
import zlib
from collections.abc import Sequence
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
from xpose_ray.vlm.base import Reply, Request
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id

VECTOR_WIDTH = 32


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
