"""Which tower embeds what, and what identifies its vectors. Only loading one imports torch."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from xpose_ray.common.kept_models import kept
from xpose_ray.common.model_pins import ModelPins, files_digest, identity
from xpose_ray.encoders.clip_weights import GELU, pin_clip, training_of
from xpose_ray.encoders.settings import ClipModel, EncoderSettings, ImageModel, TextModel, precision_recipe
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.manifest import Tower
from xpose_ray.workspace.units import Row

Modality = Literal["text", "image"]
TowerModel = TextModel | ImageModel | ClipModel

IMAGES_AT_ONCE = 32
DECODING_THREADS = 4

_URL = re.compile(r"\s*https?://\S+")


@dataclass(frozen=True)
class TowerSpec:
    model: TowerModel | None
    """None for vectors that came with a data set."""
    modality: Modality
    name: str
    space: str
    unit_length: bool
    strip_urls: bool = False

    @classmethod
    def imported(cls, tower: Tower) -> "TowerSpec":
        return cls(None, "text" if tower.modality == "text" else "image", tower.encoder, tower.space, tower.unit_length)

    def contents(self, post: Row) -> list[str]:
        """The ids under which the post's vectors are stored. Imported ones go by the post: its image may be absent."""
        if self.model is None:
            return [content_id(post["post_id"])]
        return [content_id(post["text"])] if self.modality == "text" else list(post["images"])

    @cached_property
    def recipe(self) -> str:
        return digest("embeddings", self.space, self.modality, self.unit_length, self.strip_urls)

    def describe(self) -> Tower:
        return Tower(encoder=self.name, modality=self.modality, space=self.space, unit_length=self.unit_length)

    def embed(self, loaded: Any, inputs: Sequence[Any]) -> np.ndarray:
        """Float32 [inputs, width], from texts or from what `loaded.preprocess` gave."""
        if self.modality == "image":
            vectors = loaded.embed_pixels(inputs)
        else:
            vectors = loaded.embed_texts([_URL.sub("", text).strip() if self.strip_urls else text for text in inputs])
        return np.asarray(unit_vectors(vectors) if self.unit_length else vectors, np.float32)

    def embed_images(
        self, loaded: Any, blobs: Sequence[str], read: Callable[[str], Image.Image]
    ) -> list[np.ndarray | ItemError]:
        """Threads read and decode the next few images meanwhile, so that a GPU waits for neither."""

        def prepared(blob: str) -> Any:
            try:
                return loaded.preprocess(read(blob))
            except ItemError as error:
                return error

        chunks = [blobs[start : start + IMAGES_AT_ONCE] for start in range(0, len(blobs), IMAGES_AT_ONCE)]
        results: list[np.ndarray | ItemError] = []
        with ThreadPoolExecutor(DECODING_THREADS) as threads:
            started = (threads.map(prepared, chunk) for chunk in chunks)
            # Pairing a chunk with the next one starts that one too.
            for chunk, _ in pairwise(chain(started, [()])):
                pixels = list(chunk)
                good = [each for each in pixels if not isinstance(each, ItemError)]
                vectors = iter(self.embed(loaded, good) if good else ())
                results += [each if isinstance(each, ItemError) else next(vectors) for each in pixels]
        return results


@dataclass(frozen=True)
class Encoder:
    post_text: TowerSpec
    image: TowerSpec
    evidence: TowerSpec
    query: TowerSpec
    """Puts the post's text in the evidence's space, for reranking. Often the same as `post_text`."""

    @property
    def shares_space(self) -> bool:
        """Whether a text's vector may be compared with an image's by cosine."""
        return self.post_text.space == self.image.space

    @property
    def roles(self) -> dict[str, TowerSpec]:
        return {"post_text": self.post_text, "image": self.image, "evidence": self.evidence, "query": self.query}


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis. Zeros stay."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def resolve_encoder(settings: EncoderSettings, pins: ModelPins, imported: Mapping[str, Tower] | None = None) -> Encoder:
    """`imported` has the `text` and `image` towers that came with the workspace's data, if any did."""

    def tower(setting: str, modality: Modality = "text") -> TowerSpec:
        model = pin_model(models.get(setting) or getattr(settings, setting), pins, f"encoder.{setting}")
        return tower_of(model, modality, settings.unit_length)

    models = settings.models()
    if "clip" in models:
        text = tower("clip")
        image = replace(text, modality="image")
    elif "image" in models:
        text, image = tower("text"), tower("image", "image")
    elif imported:
        text, image = TowerSpec.imported(imported["text"]), TowerSpec.imported(imported["image"])
    else:
        raise SetupError("encoder.kind is `imported`, but no vectors were imported into this workspace.")
    text = tower("post_text") if settings.post_text else text
    like_the_post = settings.post_text or "image" in models or "text" not in models
    evidence = tower("evidence") if settings.evidence else text if like_the_post else tower("text")
    post_text = replace(text, strip_urls=settings.strip_urls) if text.model else text
    return Encoder(post_text, image, evidence, query=replace(evidence, strip_urls=settings.strip_urls))


def pin_model(model: TowerModel, pins: ModelPins, setting: str) -> TowerModel:
    return pin_clip(model, pins, setting) if isinstance(model, ClipModel) else pins.pin(model, f"{setting}.model")


def tower_of(model: TowerModel, modality: Modality, unit_length: bool = True) -> TowerSpec:
    """Of a model that is pinned."""
    rounding = precision_recipe(model.precision)
    if isinstance(model, ClipModel):
        file, architecture = Path(model.weights), model.architecture.removesuffix(GELU)
        weights: object = model.weights
        if file.is_absolute():
            preprocessing = training_of(model.architecture, file).preprocessing
            weights = [files_digest(file), preprocessing] if preprocessing else files_digest(file)
        name, space = f"{architecture}/{file.name}", digest(architecture, weights, model.revision, *rounding)
    else:
        name = Path(model.model).name if Path(model.model).is_absolute() else model.model
        space = digest(identity(model), model.recipe() if isinstance(model, TextModel) else rounding or None)
    return TowerSpec(model, modality, f"{name} (int8)" if rounding else name, space, unit_length)


@kept
def load_model(model: TowerModel) -> Any:
    if isinstance(model, ClipModel):
        from xpose_ray.encoders.clip import ClipTowers

        return ClipTowers(model)
    from xpose_ray.encoders.pretrained import HfImageTower, HfTextTower

    return HfImageTower(model) if isinstance(model, ImageModel) else HfTextTower(model)
