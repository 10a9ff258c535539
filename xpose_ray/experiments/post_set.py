"""Posts with their labels, splits and the ids of their vectors, from which arrays are read as needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from xpose_ray.config import Config
from xpose_ray.detectors.cues import CUES
from xpose_ray.detectors.widths import Widths
from xpose_ray.encoders.towers import resolve_encoder
from xpose_ray.errors import SetupError
from xpose_ray.evidence.cues import cues
from xpose_ray.experiments.labels import labelled
from xpose_ray.experiments.splits import assign_splits, split_method
from xpose_ray.experiments.view import visible_evidence, visible_images
from xpose_ray.models import ModelPins
from xpose_ray.stages.scope import posts_with_content
from xpose_ray.training.examples import Examples, VisualEvidence
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.labels import BINARY_CLASSES
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import retry_if_compacted

POSTS_AT_ONCE = 8192
VECTORS_AT_ONCE = 8192
NO_IMAGES_WIDTH = 1
EVIDENCE_ROLES = ("by_text", "by_image")

_POSTS = """
    SELECT post_id, source_id, text, images, image_hashes, posted_at, language, label, split, helpfulness, group_id,
        extra, content_id, post_id IN (FROM unfinished_posts) AS unfinished
    FROM posts {among} WHERE text IS NOT NULL ORDER BY post_id"""
_VECTORS = "SELECT row, role, vector FROM wanted JOIN all_embeddings USING (recipe, content_id) ORDER BY row, place"

# A post's vectors by role: `post_text`, `image`, `query`, `visual`, and the two EVIDENCE_ROLES.
Vectors = dict[str, list[np.ndarray]]


class PostSet:
    def __init__(self, workspace: Workspace, config: Config, only: Sequence[str] | None = None) -> None:
        posts_with_content(workspace)
        self.workspace = workspace
        self.config = config
        query = _POSTS.format(among="" if only is None else "SEMI JOIN chosen USING (post_id)")
        self.posts = workspace.query(query, chosen=string_table(post_id=only or ())).to_pylist()
        self._cues: dict[int, np.ndarray] = {}
        self._scored: dict[tuple[int, ...], Examples] = {}
        if unfinished := sum(post["unfinished"] for post in self.posts):
            raise SetupError(
                f"{unfinished:,} posts are not built yet. Run `xpose build -w {workspace.location}` first."
            )
        manifest = workspace.manifest
        self.encoder = resolve_encoder(config.encoder, ModelPins(manifest.revisions), manifest.imported_towers)
        self.evidence = visible_evidence(workspace, config, only)
        self.found_images = visible_images(workspace, config, only)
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

    def _leave_out_failed_vectors(self) -> None:
        """They are counted in `failures`, and no `xpose embed` would bring them."""
        query = "SELECT recipe, item_id FROM latest_outcomes WHERE stage = 'embeddings' AND status = 'failed'"
        if not (failed := {(row["recipe"], row["item_id"]) for row in self.workspace.query(query).to_pylist()}):
            return
        encoder = self.encoder
        for items in self.evidence.values():
            items[:] = [item for item in items if (encoder.evidence.recipe, item["content_id"]) not in failed]
        for blobs in self.found_images.values():
            blobs[:] = [blob for blob in blobs if (encoder.image.recipe, blob) not in failed]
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
            "encoder": {r: {"recipe": t.recipe, **t.describe().model_dump()} for r, t in self.encoder.roles.items()},
            "text_and_image_share_a_space": self.encoder.shares_space,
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
        return self.examples([0]).widths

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
        for done, vectors in enumerate(self._vectors(rows), 1):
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

    def wanted(self, row: int) -> list[tuple[str, str, str]]:
        """The role, tower recipe and content id of each of the post's vectors."""
        post, towers = self.posts[row], self.encoder.roles
        limit = 1 if self.config.data.images == "first" else None
        own = [
            (r, towers[r].recipe, c) for r in ("post_text", "query", "image") for c in towers[r].contents(post)[:limit]
        ]
        own += [("visual", towers["image"].recipe, blob) for blob in self.found_images.get(post["post_id"], ())]
        evidence = self.evidence.get(post["post_id"], ())
        return own + [(f"by_{item['route']}", self.encoder.evidence.recipe, item["content_id"]) for item in evidence]

    def _vectors(self, rows: Sequence[int]) -> Iterator[Vectors]:
        wanted = [self.wanted(row) for row in rows]
        names = ("row", "place", "role", "recipe", "content_id")
        flat = [(number, place, *item) for number, items in enumerate(wanted) for place, item in enumerate(items)]
        table = pa.table(dict(zip(names, zip(*flat, strict=True), strict=True)))
        self._refuse_missing(table)
        vectors: Vectors = defaultdict(list)
        current = 0
        for batch in self.workspace.stream(_VECTORS, VECTORS_AT_ONCE, wanted=table):
            lengths = batch["vector"].value_lengths().to_numpy()
            values = np.split(batch["vector"].flatten().to_numpy(), np.cumsum(lengths)[:-1])
            for number, role, vector in zip(batch["row"].to_pylist(), batch["role"].to_pylist(), values, strict=True):
                if number != current:
                    yield vectors
                    vectors, current = defaultdict(list), number
                vectors[role].append(vector)
        yield vectors

    def _refuse_missing(self, wanted: pa.Table) -> None:
        query = (
            "SELECT recipe, count(*) AS n FROM wanted ANTI JOIN all_embeddings USING (recipe, content_id) GROUP BY ALL"
        )
        names = {tower.recipe: tower.name for tower in self.encoder.roles.values()}
        for missing in self.workspace.query(query, wanted=wanted).to_pylist():
            raise SetupError(
                f"{missing['n']:,} texts or images have no vector from {names[missing['recipe']]}. Run `xpose embed` "
                "with the same --config and --set first."
            )

    @cached_property
    def _image_width(self) -> int:
        """Posts without an image get zeros of this width."""
        recipe = pa.table({"recipe": [self.encoder.image.recipe]})
        query = "SELECT len(vector) AS width FROM stored_embeddings SEMI JOIN tower USING (recipe) LIMIT 1"
        return int(next(iter(self.workspace.query(query, tower=recipe)["width"].to_pylist()), NO_IMAGES_WIDTH))

    def _cues_of(self, row: int) -> np.ndarray:
        if row not in self._cues:
            noted = cues(self.posts[row]["text"], self.pooled(row))
            self._cues[row] = np.array(noted, np.float32).reshape(-1, len(CUES))
        return self._cues[row]

    def _assemble(self, posts: Sequence[Vectors], rows: list[int]) -> Examples:
        no_image = np.zeros(self._image_width, np.float32)
        has_image = np.array([bool(post["image"]) for post in posts])
        image = np.stack([np.mean(post["image"], axis=0) if post["image"] else no_image for post in posts])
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
        cosines = _cosines(text, image) if self.encoder.shares_space and has_image.any() else np.zeros(len(posts))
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
            visual=self._visual(posts) if self.config.visual_evidence.enabled else None,
        )

    def _visual(self, posts: Sequence[Vectors]) -> VisualEvidence:
        vectors = np.zeros((len(posts), max(len(post["visual"]) for post in posts), self._image_width), np.float32)
        for own, post in zip(vectors, posts, strict=True):
            if post["visual"]:
                own[: len(post["visual"])] = post["visual"]
        return VisualEvidence(vectors, self.encoder.image.space == self.encoder.evidence.space)


def _cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left * right).sum(1) / (np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)).clip(1e-12)
