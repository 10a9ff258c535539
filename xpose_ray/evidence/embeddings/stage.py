"""Embeddings: one unit for each distinct text or image and tower."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from xpose_ray.common.images import load_image
from xpose_ray.encoders.settings import EncoderSettings
from xpose_ray.encoders.towers import TowerModel, TowerSpec, load_model, resolve_encoder
from xpose_ray.engine.plans import STORED_PLANS, keys_of, plan_mark
from xpose_ray.engine.settings import AllSettings
from xpose_ray.engine.stage import Archive, Plan, Stage
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.embeddings import EmbeddingsSettings
from xpose_ray.evidence.texts import EvidenceForm, excerpts_of, quoted_articles
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Twice a usual tower's input, so that decoding a JPEG at reduced size leaves the vector as it is.
DECODE_AT_LEAST_PX = 768
DEFERRED = "no_detector"


class TowersStage(Stage):
    """Embeds the units of any towers. Its subclasses say which a post has."""

    name = "embeddings"
    writes = ("embeddings",)
    also_runs_alone = True

    def __init__(self, archive: Archive, settings: AllSettings, towers: Iterable[TowerSpec]) -> None:
        super().__init__(archive, settings[EmbeddingsSettings])
        self.towers = {tower.recipe: tower for tower in towers if tower.model}
        self.recipe = digest(self.name, list(self.towers))
        self.summary = " and ".join(dict.fromkeys(tower.name for tower in self.towers.values()))
        self._models: dict[TowerModel | None, Any] = {}

    def begin(self) -> Mapping[str, Mapping[str, Any]]:
        return {"towers": {recipe: tower.describe() for recipe, tower in self.towers.items()}}

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        """Each batch is of one tower and of like lengths. The longest go first, so that no worker is left with them."""
        ordered = sorted(units, key=lambda unit: -len(unit.task))
        batches = super().batches
        return [batch for recipe in self.towers for batch in batches([u for u in ordered if u.recipe == recipe])]

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tower = self.towers[units[0].recipe]
        described = tower.describe().model_dump(exclude={"space"})
        vectors = zip(units, self._embed(tower, [unit.task for unit in units]), strict=True)
        return [_outcome({"content_id": unit.item_id, **described}, vector) for unit, vector in vectors]

    def load(self) -> None:
        self._models = {model: load_model(model) for model in {tower.model for tower in self.towers.values()} if model}

    def _embed(self, tower: TowerSpec, contents: Sequence[str]) -> Iterable[np.ndarray | ItemError]:
        model = self._models[tower.model]
        if tower.modality == "text":
            return tower.embed(model, contents)
        return tower.embed_images(
            model, contents, lambda blob: load_image(self.archive.read_blob(blob), DECODE_AT_LEAST_PX)
        )


class EmbeddingsStage(TowersStage):
    serves_imported_evidence = True

    def __init__(self, context: Context) -> None:
        settings, imported = context.settings, context.workspace.manifest.imported_towers
        self._form, enabled = settings[EvidenceForm].evidence, settings[EmbeddingsSettings].enabled
        self.encoder = resolve_encoder(settings[EncoderSettings], context.pins, imported) if enabled else None
        super().__init__(context.workspace, settings, self.encoder.roles.values() if self.encoder else ())
        self.reads = ["excerpts", "visual_evidence", *["pages"] * (self._form == "articles")]
        self.plan_inputs, self.defers = self._form, context.defers_vectors and enabled
        if self.defers:
            self.summary = "left until a detector needs them"

    def plan(self, posts: Sequence[Row]) -> Plan:
        encoder, plan = self.encoder, {}
        assert encoder, "a stage that is off is not planned"
        articles = quoted_articles(self.archive, posts) if self._form == "articles" else {}
        for post in posts:
            evidence = {articles[row["page_id"]] if articles else row["text"] for row in excerpts_of(post, self._form)}
            found_images = sorted(row["image"] for row in post["visual_evidence"])
            plan[post["post_id"]] = [
                *(embedding_unit(tower, post["text"]) for tower in (encoder.post_text, encoder.query) if tower.model),
                *(embedding_unit(encoder.image, blob) for blob in post["images"] if encoder.image.model),
                *(embedding_unit(encoder.evidence, text) for text in sorted(evidence)),
                *(embedding_unit(encoder.image, blob) for blob in found_images if encoder.image.model),
            ]
            # A post that has its vectors keeps them.
            if self.defers and plan_mark(self.name, keys_of(plan[post["post_id"]])) not in post[STORED_PLANS]:
                plan[post["post_id"]] = [self.skip(post["post_id"], DEFERRED)]
        return plan


def _outcome(row: Row, vector: np.ndarray | ItemError) -> Outcome:
    if isinstance(vector, ItemError):
        return Outcome.failed(vector)
    if not np.isfinite(vector).all():
        return Outcome.failed(ItemError("not_finite"))
    return Outcome.ok(embeddings=[row | {"vector": vector}])


def embedding_unit(tower: TowerSpec, content: str) -> Unit:
    """`content` is a text, or an image's blob."""
    item_id = content_id(content) if tower.modality == "text" else content
    return Unit(digest(tower.recipe, item_id), tower.recipe, item_id, content)
