"""Lays posts' vectors, which are read by role, out as `Examples`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from xpose_ray.common.routes import ROUTES
from xpose_ray.datasets.examples import Examples, VisualEvidence
from xpose_ray.datasets.stored_vectors import Vectors
from xpose_ray.detectors.inputs import CUES
from xpose_ray.encoders.towers import Encoder

EVIDENCE_ROLES = tuple(f"by_{route}" for route in ROUTES)


def evidence_examples(
    posts: Sequence[Vectors], labels: np.ndarray, cues: np.ndarray, encoder: Encoder, image_width: int, visual: bool
) -> Examples:
    """`cues` are in the order of the pool: post after post, the text route and then the image route."""
    text, query = (np.stack([post[role][0] for post in posts]) for role in ("post_text", "query"))
    image, has_image = _mean_vectors(posts, "image", image_width), _have_images(posts)
    images_among_texts = encoder.image.space == encoder.evidence.space
    cosines = _cosines(text, image) if encoder.shares_space and has_image.any() else np.zeros(len(posts))
    pool, slots = _pooled(posts)
    return Examples(
        text=text,
        image=image,
        has_image=has_image,
        text_query=query,
        image_query=np.where(has_image[:, None], image, query) if images_among_texts and has_image.any() else query,
        text_image_cosine=cosines.astype(np.float32),
        evidence=np.stack(pool) if pool else np.zeros((0, query.shape[1]), np.float32),
        cues=cues,
        slots=slots,
        labels=labels,
        visual=VisualEvidence(_found_images(posts, image.shape[1]), images_among_texts) if visual else None,
    )


def content_examples(
    posts: Sequence[Vectors], labels: np.ndarray, widths: dict[str, int], content: pa.Table | None
) -> Examples:
    """For a detector that reads no evidence. `widths` has those of `post_text` and `image` that it takes vectors of."""
    blank = np.zeros((len(posts), 1), np.float32)
    vectors = {role: _mean_vectors(posts, role, width) for role, width in widths.items()}
    return Examples(
        text=vectors.get("post_text", blank),
        image=vectors.get("image", blank),
        has_image=_have_images(posts),
        text_query=blank,
        image_query=blank,
        text_image_cosine=blank[:, 0],
        evidence=blank[:0],
        cues=np.zeros((0, len(CUES)), np.float32),
        slots=np.zeros((len(posts), len(ROUTES), 0), np.int32),
        labels=labels,
        content=content,
    )


def _pooled(posts: Sequence[Vectors]) -> tuple[list[np.ndarray], np.ndarray]:
    pool: list[np.ndarray] = []
    most = max(len(post[role]) for post in posts for role in EVIDENCE_ROLES)
    slots = np.full((len(posts), len(ROUTES), most), -1, np.int32)
    for number, post in enumerate(posts):
        for axis, role in enumerate(EVIDENCE_ROLES):
            slots[number, axis, : len(post[role])] = range(len(pool), len(pool) + len(post[role]))
            pool += post[role]
    return pool, slots


def _found_images(posts: Sequence[Vectors], width: int) -> np.ndarray:
    vectors = np.zeros((len(posts), max(len(post["visual"]) for post in posts), width), np.float32)
    for own, post in zip(vectors, posts, strict=True):
        if post["visual"]:
            own[: len(post["visual"])] = post["visual"]
    return vectors


def _have_images(posts: Sequence[Vectors]) -> np.ndarray:
    return np.array([bool(post["image"]) for post in posts])


def _mean_vectors(posts: Sequence[Vectors], role: str, width: int) -> np.ndarray:
    return np.stack([np.mean(post[role], axis=0) if post[role] else np.zeros(width, np.float32) for post in posts])


def _cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left * right).sum(1) / (np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)).clip(1e-12)
