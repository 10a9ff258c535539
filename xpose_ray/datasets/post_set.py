"""A labelled set with its evidence and the ids of its vectors, from which arrays are read as needed."""

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Any, Self

import numpy as np

from xpose_ray.common.model_pins import ModelPins
from xpose_ray.common.plain_text import counted
from xpose_ray.common.routes import ROUTES
from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.datasets.cues import cues
from xpose_ray.datasets.examples import Examples, slots_in_order
from xpose_ray.datasets.labelled_set import LabelledSet, read_posts, require_posts, with_text
from xpose_ray.datasets.stored_vectors import Vectors, Wanted, failed_vectors, read_vectors, stored_width
from xpose_ray.datasets.view import visible_evidence, visible_images
from xpose_ray.detectors.inputs import CUES, Reads, Widths
from xpose_ray.encoders.towers import Encoder, TowerSpec, resolve_encoder
from xpose_ray.engine.scope import in_groups
from xpose_ray.errors import SetupError
from xpose_ray.evidence.embeddings.own_vectors import Embedder
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.parts import retry_if_compacted
from xpose_ray.workspace.units import Row

POSTS_AT_ONCE = 8192
NO_IMAGES_WIDTH = 1


class PostSet(LabelledSet):
    """Evidence is read when it is first asked for, so a detector that reads none needs no build."""

    _has_vectors = False
    """Whether the posts that `check` left without vectors have been embedded."""

    def __init__(
        self, workspace: Workspace, config: Config, only: Sequence[str] | None = None, embedder: Embedder | None = None
    ) -> None:
        require_posts(workspace)
        self.workspace, self.config = workspace, config
        posts = with_text(read_posts(workspace, only))
        self._failed = failed_vectors(workspace)
        if self._failed and workspace.manifest.plan_digests:
            posts = _without_failed_vectors(posts, self.encoder, self._failed)
        super().__init__(workspace, config, posts)
        self.only, self.embedder = only, embedder or Embedder()
        self.views: dict[Reads, PostSet] = {}
        """These posts as detectors see them that read something else; `inputs_for` fills it."""
        self._cues: dict[int, np.ndarray] = {}
        self._scored: dict[tuple[int, ...], Examples] = {}

    def under(self, changes: Mapping[str, Any]) -> "PostSet":
        """The same posts under other settings."""
        return PostSet(self.workspace, with_overrides(self.config, changes), self.only, self.embedder)

    @cached_property
    def encoder(self) -> Encoder:
        manifest = self.workspace.manifest
        return resolve_encoder(self.config.encoder, ModelPins(manifest.revisions), manifest.imported_towers)

    @cached_property
    def towers(self) -> dict[str, TowerSpec]:
        """By role."""
        return self.encoder.roles

    @property
    def shares_space(self) -> bool:
        return self.encoder.shares_space

    @cached_property
    def evidence(self) -> dict[str, list[Row]]:
        """Raises SetupError if the build has not made what these settings show of the labelled posts."""
        if unfinished := sum(post["unfinished"] for post in self.labelled):
            raise SetupError(
                f"{counted(unfinished, 'post is', 'posts are')} not built yet. "
                f"Run `xpose build -w {self.workspace.location}` first."
            )
        evidence, recipe = visible_evidence(self.workspace, self.config, self.only), self.encoder.evidence.recipe
        for items in evidence.values():
            items[:] = [item for item in items if (recipe, item["content_id"]) not in self._failed]
        return evidence

    @cached_property
    def found_images(self) -> dict[str, list[str]]:
        found = visible_images(self.workspace, self.config, self.only)
        for blobs in found.values():
            blobs[:] = [blob for blob in blobs if (self.encoder.image.recipe, blob) not in self._failed]
        return found

    @cached_property
    def image_texts(self) -> dict[str, str]:
        """By post id. Cues take them as a set of words, and their order only keeps the recipe from changing."""
        query = "SELECT post_id, string_agg(text, ' ' ORDER BY image) AS text FROM image_texts GROUP BY post_id"
        rows = self.workspace.query(query, about=None if self.only is None else {"post_id": self.only}).to_pylist()
        return {row["post_id"]: row["text"] for row in rows}

    def with_evidence(self) -> Self:
        """Reads it now, for a caller that wants any SetupError here."""
        _ = self.evidence, self.found_images
        return self

    def has_input(self, row: int) -> bool:
        """Whether the post itself has what the detector must read."""
        return True

    @cached_property
    def recipe(self) -> str:
        """A digest of all that training sees. The test posts are no part of it."""
        seen = [
            [(int(self.labels[row]), self.seen(row)) for row in self.rows[name]] for name in ("train", "validation")
        ]
        return digest(self.classes, seen)

    def describe(self) -> dict[str, Any]:
        """What a saved model records about its data."""
        return {
            "classes": self.classes,
            "misleading": self.misleading,
            "encoder": {r: {"recipe": t.recipe, **t.describe().model_dump()} for r, t in self.towers.items()},
            "text_and_image_share_a_space": self.shares_space,
            "revisions": self.workspace.manifest.revisions,
            "data": {
                "recipe": self.recipe,
                "build_recipes": self.workspace.manifest.recipes,
                "split": self.split_method,
                "posts": {name: len(rows) for name, rows in self.rows.items()},
            },
        }

    @cached_property
    def widths(self) -> Widths:
        return self.examples(self.rows["train"][:1]).widths

    def size_gib(self, rows: Sequence[int]) -> float:
        post_ids = (self.posts[row]["post_id"] for row in rows)
        vectors = sum(4 + len(self.evidence.get(p, ())) + len(self.found_images.get(p, ())) for p in post_ids)
        return vectors * max(self.widths) * 4 / 2**30

    @retry_if_compacted
    def examples(self, rows: Sequence[int]) -> Examples:
        return next(self.chunks(rows, len(rows)))

    def to_score(self, rows: Sequence[int]) -> Iterator[Examples]:
        """Like `chunks`, but a small split is read once for all the models that are scored on it."""
        if len(rows) > POSTS_AT_ONCE:
            return self.chunks(rows, POSTS_AT_ONCE)
        if tuple(rows) not in self._scored:
            self._scored[tuple(rows)] = self.examples(rows)
        return iter([self._scored[tuple(rows)]])

    def chunks(self, rows: Sequence[int], size: int) -> Iterator[Examples]:
        """The rows' examples, in order and `size` at a time, from one pass over the embeddings."""
        if not self._has_vectors:
            self.embedder.embed_deferred(self.workspace, self.config)
            self._has_vectors = True
        vectors = read_vectors(self.workspace, [self.wanted(row) for row in rows], self.towers.values())
        for some in in_groups(rows, size):
            yield self._assemble([next(vectors) for _ in some], some)

    def pooled(self, row: int) -> list[Row]:
        """The post's evidence as it lies in the pool of `Examples`: the text route, and then the image route."""
        return sorted(self.evidence.get(self.posts[row]["post_id"], ()), key=lambda item: item["route"] != "text")

    def seen(self, row: int) -> object:
        """All that a detector's inputs for this post are made from."""
        post, items = self.posts[row], self.pooled(row)
        sources = [(item["url"], item["days_earlier"]) for item in items]
        # Only where there are any, so that a model that was trained without them still knows its data.
        stances, findings = ([item[name] for item in items if item[name]] for name in ("stance", "finding"))
        read = stances, self.image_texts.get(post["post_id"]), findings[:1]
        return [post["content_id"], self.wanted(row), sources, *filter(None, read)]

    def wanted(self, row: int) -> Wanted:
        """In the roles `post_text`, `query`, `image`, `visual`, `by_text` and `by_image`."""
        post, towers, limit = self.posts[row], self.towers, 1 if self.config.data.images == "first" else None
        roles = [role for role in ("post_text", "query", "image") if role in towers]
        own: Wanted = [(role, towers[role].recipe, id) for role in roles for id in towers[role].contents(post)[:limit]]
        own += [("visual", towers["image"].recipe, blob) for blob in self.found_images.get(post["post_id"], ())]
        evidence = self.evidence.get(post["post_id"], ())
        return own + [(f"by_{item['route']}", towers["evidence"].recipe, item["content_id"]) for item in evidence]

    def _assemble(self, posts: Sequence[Vectors], rows: list[int]) -> Examples:
        text, query, image = (self._means(posts, role) for role in ("post_text", "query", "image"))
        has_image, towers = np.array([bool(post["image"]) for post in posts]), self.towers
        images_among_texts = "evidence" in towers and towers["image"].space == towers["evidence"].space
        cosines = _cosines(text, image) if self.shares_space and has_image.any() else np.zeros(len(posts))
        pool = [vector for post in posts for route in ROUTES for vector in post[f"by_{route}"]]
        found = _found_images(posts, image.shape[1]) if self.config.visual_evidence.enabled else None
        return Examples(
            text=text,
            image=image,
            has_image=has_image,
            text_query=query,
            image_query=np.where(has_image[:, None], image, query) if images_among_texts and has_image.any() else query,
            text_image_cosine=cosines.astype(np.float32),
            evidence=np.array(pool, np.float32).reshape(-1, query.shape[1]),
            cues=np.concatenate([self._cues_of(row) for row in rows]),
            slots=slots_in_order(np.array([[len(post[f"by_{route}"]) for route in ROUTES] for post in posts])),
            labels=self.labels[rows],
            visual=found,
            visual_comparable_with_texts=found is not None and images_among_texts,
        )

    def _means(self, posts: Sequence[Vectors], role: str) -> np.ndarray:
        """[posts, width], with zeros for a post that has no vector in this role."""
        lacking = not all(post[role] for post in posts)
        width = stored_width(self.workspace, self.towers[role]) if lacking and role in self.towers else None
        blank = np.zeros(width or NO_IMAGES_WIDTH, np.float32)
        return np.stack([np.mean(post[role], axis=0) if post[role] else blank for post in posts])

    def _cues_of(self, row: int) -> np.ndarray:
        if row not in self._cues:
            post, items = self.posts[row], self.pooled(row)
            noted = cues(post["text"], items, self.image_texts.get(post["post_id"], "")) if items else []
            self._cues[row] = np.array(noted, np.float32).reshape(-1, len(CUES))
        return self._cues[row]


def _found_images(posts: Sequence[Vectors], width: int) -> np.ndarray:
    vectors = np.zeros((len(posts), max(len(post["visual"]) for post in posts), width), np.float32)
    for own, post in zip(vectors, posts, strict=True):
        if post["visual"]:
            own[: len(post["visual"])] = post["visual"]
    return vectors


def _cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left * right).sum(1) / (np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)).clip(1e-12)


def _without_failed_vectors(posts: Sequence[Row], encoder: Encoder, failed: Set[tuple[str, str]]) -> list[Row]:
    """A post can do without an image, but not without its text."""
    return [
        post | {"images": [blob for blob in post["images"] if (encoder.image.recipe, blob) not in failed]}
        for post in posts
        if not any((tower.recipe, tower.contents(post)[0]) in failed for tower in (encoder.post_text, encoder.query))
    ]
