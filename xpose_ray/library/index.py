"""One collection's kept index: what it lacks, and how that is embedded and added."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from xpose_ray.common.images import load_image
from xpose_ray.common.kept_models import kept
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.progress import Progress
from xpose_ray.encoders.settings import ImageModel, TextModel
from xpose_ray.encoders.towers import tower_of
from xpose_ray.engine.coordinator import Job
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.stage import Deliver, Stage, isolating_faults
from xpose_ray.library.collections import Collection
from xpose_ray.library.settings import LibrarySettings
from xpose_ray.library.vector_index import VectorIndex, Vectors
from xpose_ray.library.word_index import WordIndex
from xpose_ray.settings import Pool, StageSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.units import Outcome, Unit

# About a minute's work on a laptop. If more lack a vector, `check` leaves them all to `build`.
MOST_TEXTS_IN_A_HURRY, MOST_PHOTOS_IN_A_HURRY = 2000, 400
PHOTOS_AT_ONCE = 32
if TYPE_CHECKING:
    from xpose_ray.encoders.pretrained import HfImageTower

PHOTO_SIDE_PX = 256


class LibraryIndex:
    def __init__(
        self, workspace: Workspace, collection: Collection, settings: LibrarySettings, pins: ModelPins, in_a_hurry: bool
    ) -> None:
        self.workspace, self._collection, self._settings, self._pins = workspace, collection, settings, pins
        self.name = collection.name
        self._most_new = (MOST_TEXTS_IN_A_HURRY if collection.read else MOST_PHOTOS_IN_A_HURRY) if in_a_hurry else None
        self.encoder: TextModel | ImageModel | None = None
        self._vectors: VectorIndex | None = None
        self._look()

    def refresh(self) -> None:
        """Looks at what the build has added to the collection."""
        if not self._collection.is_imported:
            self._look()

    def _look(self) -> None:
        ids = self._collection.ids(self.workspace)
        self.size, self._left_out, recipe = len(ids), 0, None
        if self.size and self._settings.vectors:
            setting = "text_encoder" if self._collection.read else "image_encoder"
            self.encoder = encoder = self._pins.pin(getattr(self._settings, setting), f"library.{setting}.model")
            recipe = tower_of(encoder, "text" if self._collection.read else "image").recipe
            self._vectors = VectorIndex(self.workspace.store, self.name, recipe)
            if self._most_new and (missing := len(self._vectors.missing(ids))) > self._most_new:
                self._left_out = missing
        has_more = self.size and self._collection.contents_sql
        contents = self._collection.ids(self.workspace, self._collection.contents_sql) if has_more else ids
        self.vectors_recipe = recipe
        self.vectors_folder = self._vectors and self._vectors.folder
        # A removal takes rows out of earlier searches, which must not be reused if the item is imported again.
        removals = filter(None, [self.workspace.manifest.library_removals])
        self.state = [content_id("".join(contents.to_pylist())), recipe, self._left_out, *removals]
        """All that decides what a search finds once `update` has run."""

    def update(self, runner: Runner, run_id: str, progress: Progress) -> None:
        name, ids = self.name, self._collection.ids(self.workspace)
        if read := self._collection.read:
            words = self.words()
            new, added = len(words.missing(ids)), words.update(ids, partial(read, self.workspace))
            progress.follow(f"indexing {name}", new, added) if new else list(added)
        if self._left_out:
            found = "their words" if read else "near-exact copies"
            progress.note(f"{self._left_out:,} {name} are found only by {found} until you run `xpose build`.")
        elif self.encoder and self._vectors and (missing := self._vectors.missing(ids)):
            inputs = {d.id: d.fields["gist"] for d in read(self.workspace, missing)} if read else {}
            stage = _Embedding(self.workspace, self._settings.pool, self.encoder, self._vectors)
            units = [stage.unit(item, item, inputs.get(item)) for item in missing]
            runner.do(Job(self.workspace, [stage], run_id, runner.settings), units, progress, f"embedding {name}")
            self._vectors.compact()

    def words(self) -> WordIndex:
        return WordIndex(self.workspace.store, self.name)

    def vectors(self) -> Vectors | None:
        return self._vectors.load(self._collection.ids(self.workspace)) if self._vectors else None


class _Embedding(Stage):
    """It belongs to no post, and stores its vectors in the index, so that deleting the index loses only time."""

    name = recipe = "library"

    def __init__(self, workspace: Workspace, pool: Pool, encoder: TextModel | ImageModel, index: VectorIndex) -> None:
        super().__init__(workspace, StageSettings(pool=pool))
        self._encoder, self._index = encoder, index

    def plan(self, posts: object) -> dict[str, list[Unit]]:
        return {}

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        if isinstance(self._encoder, TextModel):
            return super().batches(sorted(units, key=lambda unit: len(unit.task)))
        return [units[start : start + PHOTOS_AT_ONCE] for start in range(0, len(units), PHOTOS_AT_ONCE)]

    def stream(self, units: Sequence[Unit], deliver: Deliver) -> None:
        isolating_faults(self._add, units)

    def _add(self, units: Sequence[Unit]) -> list[Outcome]:
        ids = [unit.item_id for unit in units]
        if isinstance(self._encoder, TextModel):
            vectors = embed_texts(self._encoder, [unit.task for unit in units])
        else:
            vectors = embed_photos(self._encoder, (load_image(self.archive.read_blob(i), PHOTO_SIDE_PX) for i in ids))
        self._index.add(ids, vectors)
        return [Outcome.ok()] * len(units)


def embed_texts(encoder: TextModel, texts: Sequence[str]) -> np.ndarray:
    from xpose_ray.encoders.sentence_vectors import sentence_vectors

    return sentence_vectors(encoder).embed(texts)


def embed_photos(encoder: ImageModel, images: Iterable[Image.Image]) -> np.ndarray:
    """Each is made square first, or the model's own cropping would cut off its sides."""
    tower = _image_tower(encoder)
    vectors = tower.embed_pixels([tower.preprocess(image.resize((PHOTO_SIDE_PX,) * 2)) for image in images])
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9))


@kept
def _image_tower(encoder: ImageModel) -> "HfImageTower":
    from xpose_ray.encoders.pretrained import HfImageTower

    return HfImageTower(encoder, prefer_int8=True)
