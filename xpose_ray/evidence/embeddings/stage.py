"""Embeddings: one unit for each distinct text or image and tower."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from xpose_ray.common.images import load_image
from xpose_ray.encoders.settings import EncoderSettings
from xpose_ray.encoders.towers import TowerModel, TowerSpec, load_model, resolve_encoder
from xpose_ray.engine.settings import AllSettings
from xpose_ray.engine.stage import Group, Plan, Stage, grouped
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.embeddings import EmbeddingsSettings
from xpose_ray.evidence.texts import EVIDENCE_TEXTS, EvidenceForm, about_evidence
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.units import Outcome, Unit

# Twice a usual tower's input, so that decoding a JPEG at reduced size leaves the vector as it is.
DECODE_AT_LEAST_PX = 768


class TowersStage(Stage):
    """Embeds the units of any towers. Its subclasses say which a post has."""

    name = "embeddings"
    also_runs_alone = True
    seconds_per_post = 0.01

    def __init__(self, workspace: Workspace, settings: AllSettings, towers: Iterable[TowerSpec]) -> None:
        super().__init__(workspace, settings[EmbeddingsSettings])
        self.towers = {tower.recipe: tower for tower in towers if tower.model}
        self.recipe = digest(self.name, list(self.towers))
        self.summary = " and ".join(dict.fromkeys(tower.name for tower in self.towers.values()))
        self._models: dict[TowerModel | None, Any] = {}

    def begin(self, stored: Workspace) -> None:
        described = {recipe: tower.describe() for recipe, tower in self.towers.items()}
        stored.update_manifest(towers=stored.manifest.towers | described)

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Each batch is of one tower and of like lengths. The longest go first, so that no worker is left with them."""
        ordered = sorted(units, key=lambda unit: -len(unit.task))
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
        self._models = {model: load_model(model) for model in {tower.model for tower in self.towers.values()} if model}

    def _embed(self, tower: TowerSpec, contents: Sequence[str]) -> np.ndarray:
        model = self._models[tower.model]
        if tower.modality == "text":
            return tower.embed(model, contents)
        return tower.embed_images(
            model, contents, lambda blob: load_image(self.workspace.read_blob(blob), DECODE_AT_LEAST_PX)
        )


class EmbeddingsStage(TowersStage):
    reads = ("excerpts", "captions", "summaries", "visual_evidence")
    serves_imported_evidence = True

    def __init__(self, context: Context) -> None:
        settings, imported = context.settings, context.workspace.manifest.imported_towers
        self._form, enabled = settings[EvidenceForm].evidence, settings[EmbeddingsSettings].enabled
        self.encoder = resolve_encoder(settings[EncoderSettings], context.pins, imported) if enabled else None
        super().__init__(context.workspace, settings, self.encoder.roles.values() if self.encoder else ())

    def plan_inputs(self) -> object:
        return self._form

    def plan(self, group: Group) -> Plan:
        encoder = self.encoder
        assert encoder, "a stage that is off is not planned"
        query = f"SELECT post_id, text FROM ({EVIDENCE_TEXTS[self._form]}) ORDER BY ALL"
        about = about_evidence(self.workspace, self._form, group.about["post_id"])
        evidence = grouped(self.workspace.query(query, about=about).to_pylist(), "post_id")
        query = "SELECT post_id, image FROM visual_evidence ORDER BY ALL"
        has_images = "visual_evidence" in self.workspace.manifest.plan_digests
        found_images = grouped(self.workspace.query(query, about=about).to_pylist() if has_images else [], "post_id")
        return {
            post["post_id"]: [
                *(embedding_unit(tower, post["text"]) for tower in (encoder.post_text, encoder.query) if tower.model),
                *(embedding_unit(encoder.image, blob) for blob in post["images"] if encoder.image.model),
                *(embedding_unit(encoder.evidence, row["text"]) for row in evidence[post["post_id"]]),
                *(
                    embedding_unit(encoder.image, row["image"])
                    for row in found_images[post["post_id"]]
                    if encoder.image.model
                ),
            ]
            for post in group.posts
        }


def embedding_unit(tower: TowerSpec, content: str) -> Unit:
    """`content` is a text, or an image's blob."""
    item_id = content_id(content) if tower.modality == "text" else content
    return Unit(digest(tower.recipe, item_id), tower.recipe, item_id, content)
