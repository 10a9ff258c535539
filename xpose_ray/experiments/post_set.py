"""Posts with their labels, splits and the ids of their vectors, from which arrays are read as needed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from xpose_ray.config import Config, with_overrides
from xpose_ray.detectors.cues import CUES
from xpose_ray.detectors.reads import Reads
from xpose_ray.detectors.widths import Widths
from xpose_ray.encoders.towers import Encoder, TowerSpec, resolve_encoder
from xpose_ray.errors import SetupError
from xpose_ray.evidence.cues import cues
from xpose_ray.experiments.labels import labelled
from xpose_ray.experiments.splits import assign_splits, split_method
from xpose_ray.experiments.stored_vectors import Vectors, Wanted, failed_vectors, read_vectors, stored_width
from xpose_ray.experiments.view import visible_evidence, visible_images
from xpose_ray.models import ModelPins
from xpose_ray.stages.own_vectors import Embedder
from xpose_ray.stages.scope import posts_with_content
from xpose_ray.training.examples import Examples, VisualEvidence
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.labels import BINARY_CLASSES
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import retry_if_compacted

POSTS_AT_ONCE = 8192
NO_IMAGES_WIDTH = 1
EVIDENCE_ROLES = ("by_text", "by_image")

_POSTS = """
    SELECT post_id, source_id, text, images, image_hashes, posted_at, language, label, split, helpfulness, group_id,
        extra, content_id, post_id IN (FROM unfinished_posts) AS unfinished
    FROM posts {among} WHERE text IS NOT NULL ORDER BY post_id"""


class PostSet:
    """Evidence is read when it is first asked for, so a detector that reads none needs no build."""

    def __init__(
        self, workspace: Workspace, config: Config, only: Sequence[str] | None = None, embedder: Embedder | None = None
    ) -> None:
        posts_with_content(workspace)
        self.workspace, self.config, self.only = workspace, config, only
        self.embedder = embedder or Embedder()
        self.views: dict[Reads, PostSet] = {}
        """These posts as detectors see them that read something else; `inputs_for` fills it."""
        query = _POSTS.format(among="" if only is None else "SEMI JOIN chosen USING (post_id)")
        self.posts = workspace.query(query, chosen=string_table(post_id=only or ())).to_pylist()
        self._cues: dict[int, np.ndarray] = {}
        self._scored: dict[tuple[int, ...], Examples] = {}
        self._failed = failed_vectors(workspace)
        if self._failed and workspace.manifest.bases:
            self._leave_out_failed_vectors()

        # What is misleading comes last, so that with two classes the single logit is its.
        classes, misleading = labelled(workspace, self.posts, config.data)
        present = {post["label"] for post in self.posts}
        names = sorted((name for name in classes if name in present), key=misleading.__contains__)
        binary = config.data.classes == "binary"
        self.classes = BINARY_CLASSES if binary else names
        self.misleading = BINARY_CLASSES[1:] if binary else [name for name in names if name in misleading]
        number = {name: int(name in misleading) if binary else n for n, name in enumerate(names)}
        self.labels = np.array([number.get(post["label"], -1) for post in self.posts], np.int64)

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
        if unfinished := sum(post["unfinished"] for post in self.posts if post["label"]):
            raise SetupError(
                f"{unfinished:,} posts are not built yet. Run `xpose build -w {self.workspace.location}` first."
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

    def with_evidence(self) -> Self:
        """Reads it now, for a caller that wants any SetupError here."""
        _ = self.evidence, self.found_images
        return self

    def has_input(self, row: int) -> bool:
        """Whether the post itself has what the detector must read."""
        return True

    def _leave_out_failed_vectors(self) -> None:
        encoder, failed = self.encoder, self._failed
        for post in self.posts:
            post["images"] = [blob for blob in post["images"] if (encoder.image.recipe, blob) not in failed]
        texts = (encoder.post_text, encoder.query)
        self.posts = [p for p in self.posts if not any((t.recipe, t.contents(p)[0]) in failed for t in texts)]

    @cached_property
    def split_method(self) -> str:
        return split_method([post for post in self.posts if post["label"]], self.config.data)

    @cached_property
    def rows(self) -> dict[str, list[int]]:
        """The places in `posts` of each split. Raises SetupError if no detector could be trained on them."""
        if len(set(self.labels) - {-1}) < 2:
            raise SetupError(
                "Training needs posts of at least two classes. Import posts with a `label` column, or give verdicts in "
                "`xpose review` and pass --set data.reviews=true."
            )
        if not self.misleading:
            raise SetupError(
                f"None of the classes ({', '.join(self.classes)}) is known to mean misleading. Import the posts again "
                "with --set imports.misleading=LABEL."
            )
        splits = assign_splits([post for post in self.posts if post["label"]], self.config.data)
        rows: dict[str, list[int]] = {"train": [], "validation": [], "test": []}
        for row, post in enumerate(self.posts):
            split = splits.get(post["post_id"])
            if split and (split != "train" or (post["helpfulness"] or 0) >= self.config.data.min_train_helpfulness):
                rows[split].append(row)
        for name in ("train", "validation"):
            if not rows[name]:
                raise SetupError(f"The {self.split_method} split leaves no {name} posts. Check the `data` settings.")
        return rows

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
        chunk: list[Vectors] = []
        wanted = [self.wanted(row) for row in rows]
        for done, vectors in enumerate(read_vectors(self.workspace, wanted, self.towers.values()), 1):
            chunk.append(vectors)
            if len(chunk) == size or done == len(rows):
                yield self._assemble(chunk, list(rows[done - len(chunk) : done]))
                chunk = []

    def pooled(self, row: int) -> list[Row]:
        """The post's evidence as it lies in the pool of `Examples`: the text route, and then the image route."""
        return sorted(self.evidence.get(self.posts[row]["post_id"], ()), key=lambda item: item["route"] != "text")

    def seen(self, row: int) -> object:
        """All that a detector's inputs for this post are made from."""
        sources = [(item["url"], item["days_earlier"]) for item in self.pooled(row)]
        return [self.posts[row]["content_id"], self.wanted(row), sources]

    def wanted(self, row: int) -> Wanted:
        """In the roles `post_text`, `query`, `image`, `visual`, and the two EVIDENCE_ROLES."""
        post, evidence, towers = self.posts[row], self.evidence.get(self.posts[row]["post_id"], ()), self.towers
        limit = 1 if self.config.data.images == "first" else None
        own = [
            (r, towers[r].recipe, c) for r in ("post_text", "query", "image") for c in towers[r].contents(post)[:limit]
        ]
        own += [("visual", towers["image"].recipe, blob) for blob in self.found_images.get(post["post_id"], ())]
        return own + [(f"by_{item['route']}", self.encoder.evidence.recipe, item["content_id"]) for item in evidence]

    def _width(self, role: str) -> int:
        """Posts without such a vector get zeros of this width."""
        return stored_width(self.workspace, self.towers[role]) or NO_IMAGES_WIDTH

    def _cues_of(self, row: int) -> np.ndarray:
        if row not in self._cues:
            noted = cues(self.posts[row]["text"], self.pooled(row))
            self._cues[row] = np.array(noted, np.float32).reshape(-1, len(CUES))
        return self._cues[row]

    def _assemble(self, posts: Sequence[Vectors], rows: list[int]) -> Examples:
        has_image = np.array([bool(post["image"]) for post in posts])
        image = mean_vectors(posts, "image", self._width("image"))
        query = np.stack([post["query"][0] for post in posts])
        comparable = self.encoder.image.space == self.encoder.evidence.space and has_image.any()

        pool: list[np.ndarray] = []
        slots = np.full(
            (len(posts), 2, max(len(post[role]) for post in posts for role in EVIDENCE_ROLES)), -1, np.int32
        )
        for number, post in enumerate(posts):
            for route, role in enumerate(EVIDENCE_ROLES):
                slots[number, route, : len(post[role])] = range(len(pool), len(pool) + len(post[role]))
                pool += post[role]
        text = np.stack([post["post_text"][0] for post in posts])
        cosines = _cosines(text, image) if self.shares_space and has_image.any() else np.zeros(len(posts))
        return Examples(
            text=text,
            text_image_cosine=cosines.astype(np.float32),
            cues=np.concatenate([self._cues_of(row) for row in rows]),
            image=image,
            has_image=has_image,
            text_query=query,
            image_query=np.where(has_image[:, None], image, query) if comparable else query,
            evidence=np.stack(pool) if pool else np.zeros((0, query.shape[1]), np.float32),
            slots=slots,
            labels=self.labels[rows],
            visual=self._visual(posts, image.shape[1]) if self.config.visual_evidence.enabled else None,
        )

    def _visual(self, posts: Sequence[Vectors], width: int) -> VisualEvidence:
        vectors = np.zeros((len(posts), max(len(post["visual"]) for post in posts), width), np.float32)
        for own, post in zip(vectors, posts, strict=True):
            if post["visual"]:
                own[: len(post["visual"])] = post["visual"]
        return VisualEvidence(vectors, self.encoder.image.space == self.encoder.evidence.space)


def mean_vectors(posts: Sequence[Vectors], role: str, width: int) -> np.ndarray:
    return np.stack([np.mean(post[role], axis=0) if post[role] else np.zeros(width, np.float32) for post in posts])


def _cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left * right).sum(1) / (np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)).clip(1e-12)
