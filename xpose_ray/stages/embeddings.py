"""Embeddings: one unit for each distinct text or image and tower."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from xpose_ray.encoders.settings import EncoderSettings
from xpose_ray.encoders.towers import TowerModel, TowerSpec, load_model, resolve_encoder
from xpose_ray.errors import ItemError
from xpose_ray.models import ModelPins
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Plan, Stage, Wave
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.units import Outcome, Unit

# Twice a usual tower's input, so that decoding a JPEG at reduced size leaves the vector as it is.
DECODE_AT_LEAST_PX = 768
IMAGES_AT_ONCE = 32


def embedding_key(tower_recipe: str, content: str) -> str:
    return digest(tower_recipe, content)


class EmbeddingsStage(Stage):
    name = "embeddings"

    def __init__(
        self, workspace: Workspace, settings: StageSettings, encoder: EncoderSettings, pins: ModelPins
    ) -> None:
        super().__init__(workspace, settings)
        self.encoder = resolve_encoder(encoder, pins) if self.enabled else None
        self.towers = self.encoder.towers if self.encoder else {}
        self.recipe = digest(self.name, list(self.towers))
        self.summary = " and ".join(dict.fromkeys(tower.name for tower in self.towers.values()))
        self._models: dict[TowerModel, Any] = {}

    def plan(self, wave: Wave) -> Plan:
        assert self.encoder, "a stage that is off is not planned"
        excerpts = wave.rows("excerpts", "excerpts", ["text"])
        return {
            post["post_id"]: [
                _unit(self.encoder.post_text, post["text"]),
                *(_unit(self.encoder.image, blob) for blob in post["images"]),
                *self.excerpt_units(row["text"] for row in excerpts[post["post_id"]]),
            ]
            for post in wave.posts
        }

    def excerpt_units(self, texts: Iterable[str]) -> list[Unit]:
        assert self.encoder, "a stage that is off is not planned"
        return [_unit(self.encoder.evidence, text) for text in texts]

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Each batch is of one tower and of like lengths."""
        ordered = sorted(units, key=lambda unit: len(unit.task))
        batches = super().batches
        return [batch for recipe in self.towers for batch in batches([u for u in ordered if u.recipe == recipe])]

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        by_tower = defaultdict(list)
        for unit in units:
            by_tower[unit.recipe].append(unit)
        outcomes = {}
        for recipe, tower_units in by_tower.items():
            tower = self.towers[recipe]
            for unit, vector in zip(tower_units, self._embed(tower, [u.task for u in tower_units]), strict=True):
                row = {"content_id": unit.item_id, **tower.describe().model_dump(exclude={"space"}), "vector": vector}
                finite = np.isfinite(vector).all()
                outcomes[unit.key] = Outcome.ok(embeddings=[row]) if finite else Outcome.failed(ItemError("not_finite"))
        return [outcomes[unit.key] for unit in units]

    def load(self) -> None:
        self._models = {model: load_model(model) for model in {tower.model for tower in self.towers.values()}}

    def _embed(self, tower: TowerSpec, contents: Sequence[str]) -> np.ndarray:
        model = self._models[tower.model]
        if tower.modality == "text":
            return tower.embed(model, contents)
        vectors = []
        for start in range(0, len(contents), IMAGES_AT_ONCE):
            blobs = contents[start : start + IMAGES_AT_ONCE]
            pixels = [model.preprocess(self.load_images([blob], DECODE_AT_LEAST_PX)[0]) for blob in blobs]
            vectors.append(tower.embed(model, pixels))
        return np.concatenate(vectors)


def _unit(tower: TowerSpec, content: str) -> Unit:
    """`content` is a text, or an image's blob."""
    item_id = content_id(content) if tower.modality == "text" else content
    return Unit(embedding_key(tower.recipe, item_id), tower.recipe, item_id, content)
