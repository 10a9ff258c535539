"""Posts as a detector sees them that reads no evidence: by its own encoders, or as words, replies and pixels."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa
from PIL import Image

from xpose_ray.common.images import load_image
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config.experiments import DataSettings
from xpose_ray.datasets.examples import Examples
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.datasets.stored_vectors import Vectors, Wanted, failed_vectors
from xpose_ray.datasets.threads import THREAD_SCHEMA, author, read_replies, reply_summaries, thread
from xpose_ray.detectors.inputs import Reads
from xpose_ray.detectors.registry import detector_class, section_key
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.encoders.towers import pin_model, tower_of
from xpose_ray.errors import SetupError
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row

# MR2's section 5.1 scales an image's shorter side to this before it crops.
SHORT_SIDE_PX = 256
JPEG_BYTES = 40_000


def pin_encoders(posts: PostSet, detector: DetectorSettings) -> DetectorSettings:
    """With the encoders that it reads held at the commits where the workspace first used them.

    Settings about evidence are dropped from a detector that reads none, so that they make no new trial.
    """
    kind, workspace = detector_class(detector.name), posts.workspace
    if not (reads := kind.reads(detector)):
        return detector
    own, key, pins = detector.own(kind.Settings), section_key(detector.name), ModelPins(workspace.manifest.revisions)
    used = {name: value for name, value in own if value is not None and value in (reads.text, reads.image)}
    pinned = {name: pin_model(model, pins, f"detector.{key}.{name}") for name, model in used.items()}
    if pins.revisions != workspace.manifest.revisions:
        with workspace.writing():
            workspace.update_manifest(revisions=pins.revisions | workspace.manifest.revisions)
    section = own.model_copy(update=pinned).model_dump(mode="json")
    return DetectorSettings.model_validate({"name": detector.name, "use_image": detector.use_image, key: section})


def inputs_for(posts: PostSet, detector: DetectorSettings) -> PostSet:
    """The same posts in the same order, with a pinned detector's inputs. Any vectors that it lacks are made now."""
    whole = posts.whole if isinstance(posts, ContentSet) else posts
    if not (reads := detector_class(detector.name).reads(detector)):
        return whole
    if reads not in whole.views:
        whole.views[reads] = ContentSet(whole, reads)
    return whole.views[reads]


class ContentSet(PostSet):
    # It reads none of the build's.
    _has_vectors = True

    def __init__(self, whole: PostSet, reads: Reads) -> None:
        super().__init__(whole.workspace, whole.config, whole.only, whole.embedder)
        self.whole, self.reads = whole, reads
        self.evidence, self.found_images = defaultdict(list), defaultdict(list)
        frozen = Reads() if reads.fine_tune else reads
        self.towers = {"post_text": tower_of(frozen.text, "text")} if frozen.text else {}
        self.towers |= {"image": tower_of(frozen.image, "image")} if frozen.image else {}
        self.embedder.embed(self.workspace, self.config, self.towers.values(), self.posts)
        self._failed = failed_vectors(self.workspace)
        self.replies = reply_summaries(self.workspace, self.posts) if reads.replies else {}
        """A summary for each post that has any."""

    def has_input(self, row: int) -> bool:
        post = self.posts[row]
        images = post["images"] if self.reads.fine_tune else [item for item in self.wanted(row) if item[0] == "image"]
        return bool({"text": post["text"].strip(), "image": images, None: True}[self.reads.needs])

    @cached_property
    def rows(self) -> dict[str, list[int]]:
        if not any(map(self.has_input, self.whole.rows["train"])):
            raise SetupError(f"This detector reads the post's {self.reads.needs}, and no training post has one.")
        return self.whole.rows

    @cached_property
    def recipe(self) -> str:
        """An encoder in a folder can change under its name."""
        tuned = [self.reads.text, self.reads.image] if self.reads.fine_tune else []
        spaces = [tower_of(model, "text").space for model in tuned if model]
        return digest(super().recipe, spaces) if spaces else super().recipe

    @property
    def shares_space(self) -> bool:
        return self.reads.text is not None and self.reads.text == self.reads.image

    def wanted(self, row: int) -> Wanted:
        return [item for item in super().wanted(row) if item[1:] not in self._failed]

    def seen(self, row: int) -> object:
        post, data = self.posts[row], self.config.data
        own = [post["content_id"], self.wanted(row)]
        if not self.reads.replies:
            return own
        limits = [data.max_replies, data.replies_within_minutes, str(post["posted_at"])]
        return [*own, author(post), self.replies.get(post["post_id"], {}).get("digest"), limits]

    def size_gib(self, rows: Sequence[int]) -> float:
        posts = [self.posts[row] for row in rows]
        replies = [self.replies[post["post_id"]] for post in posts if post["post_id"] in self.replies]
        characters = sum(len(post["text"]) for post in posts) + sum(each["characters"] or 0 for each in replies)
        pixels = JPEG_BYTES * len(posts) if self.reads.fine_tune and self.reads.image else 0
        numbers = characters + 4 * sum(each["replies"] for each in replies) + sum(self.widths) * len(rows)
        return (4 * numbers + pixels) / 2**30

    def _assemble(self, posts: Sequence[Vectors], rows: list[int]) -> Examples:
        own = [self.posts[row] for row in rows]
        replies = read_replies(self.workspace, own) if self.reads.replies else {}
        return replace(super()._assemble(posts, rows), content=self.content(own, replies, self.config.data))

    def content(self, posts: Sequence[Row], replies: Mapping[str, list[Row]], data: DataSettings) -> pa.Table | None:
        reads, columns = self.reads, dict[str, Any]()
        if reads.words:
            threads = [thread(post, replies.get(post["post_id"], ()), data) for post in posts]
            columns = dict(zip(THREAD_SCHEMA.names, pa.Table.from_pylist(threads, THREAD_SCHEMA).columns, strict=True))
        if reads.fine_tune and reads.text:
            columns["text"] = pa.array([post["text"] for post in posts], pa.large_string())
        if reads.fine_tune and reads.image:
            small = lru_cache(maxsize=None)(lambda blob: _small_jpeg(self.workspace.read_blob(blob)))
            files = [small(post["images"][0]) if post["images"] else None for post in posts]
            columns["image"] = pa.array(files, pa.large_binary())
        return pa.table(columns) if columns else None


def _small_jpeg(data: bytes) -> bytes:
    image, file = load_image(data, 2 * SHORT_SIDE_PX), io.BytesIO()
    scale = min(1, SHORT_SIDE_PX / min(image.size))
    size = round(image.width * scale), round(image.height * scale)
    image.resize(size, Image.Resampling.BICUBIC).save(file, "JPEG", quality=92)
    return file.getvalue()
