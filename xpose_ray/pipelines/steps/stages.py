"""The steps that run a stage of the build. Each row is shown to the stage as a post."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from io import BytesIO
from typing import Any, Self, cast

import pyarrow as pa
from PIL import Image

from xpose_ray.common.images import load_image
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import Config
from xpose_ray.encoders.towers import resolve_encoder
from xpose_ray.engine.blocks import outcomes_of
from xpose_ray.engine.stage import Stage
from xpose_ray.errors import InputError, ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.embeddings.own_vectors import OwnVectorsStage
from xpose_ray.evidence.stages import STAGE_TABLES
from xpose_ray.pipelines.steps import ERROR, NO_INPUT, Column, Step
from xpose_ray.pipelines.steps.articles import ARTICLE
from xpose_ray.sources.credibility_lists import excluded_sources
from xpose_ray.vlm.meter import SPENDING_CAP
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.schemas import CORE_TABLES
from xpose_ray.workspace.units import Outcome, Row
from xpose_ray.workspace.workspace import well_formed

# The size at which an image is tried, so that a bad one does not break up a model's batch.
TRIAL_PX = 64


class Blob(str):
    """A blob's name that carries its content, which so lives just as long as the row does."""

    content: bytes

    def __new__(cls, content: bytes) -> Self:
        blob = super().__new__(cls, content_id(content))
        blob.content = content
        return blob


class NoWorkspace:
    """The archive of a stage that has nothing stored."""

    put_blob = put_html = Blob

    def read_blob(self, blob: str) -> bytes:
        return cast(Blob, blob).content

    read_html = read_blob

    def versions(self, table: str, column: str, ids: Collection[str], with_text: bool = False) -> list[Row]:
        return []


class StageStep(Step):
    stage: Stage

    def __init__(self, stage: Stage, reads: dict[str, Column], adds: Mapping[str, pa.DataType]) -> None:
        self.stage, self.reads, self.adds, self.batch_size = stage, reads, adds, stage.pool.batch_size

    def load(self) -> None:
        self.stage.load()

    @abstractmethod
    def post(self, row: Row) -> Row:
        """The row as a post, with the columns that the stage reads. Raises ItemError if it is not fit."""

    @abstractmethod
    def cells(self, outcome: Outcome) -> Row: ...

    def results(self, rows: Sequence[Row]) -> list[Row]:
        posts = list(map(self._post_or_error, rows))
        outcomes = iter(self.outcomes([post for post in posts if ERROR not in post]))
        return [post if ERROR in post else self._result(*next(outcomes)) for post in posts]

    def outcomes(self, posts: Sequence[Row]) -> list[list[Outcome | None]]:
        return outcomes_of(self.stage, posts)

    def _post_or_error(self, row: Row) -> Row:
        try:
            post = {"text": "", "images": [], "evidence_imported": False} | self.post(row)
        except ItemError as error:
            return {ERROR: error}
        # Equal rows of a block are worked on once.
        return post | {"post_id": digest(post)}

    def _result(self, outcome: Outcome | None) -> Row:
        if not outcome:
            return {ERROR: ItemError(SPENDING_CAP, "raise spending.cap_usd")}
        error = None if outcome.status == "ok" else next(iter(outcome.errors), ItemError(outcome.reason or ""))
        return (well_formed(self.cells(outcome)) if outcome.rows else {}) | {ERROR: error}


class Fetch(StageStep):
    name = "fetch"

    def __init__(self, settings: Config, url: str) -> None:
        fetched = {name: STAGE_TABLES["fetches"].columns[name] for name in ("final_url", "status", "fetched_at")}
        adds = {"html": pa.large_binary(), **fetched, **ARTICLE}
        super().__init__(_context(settings).stage("fetch"), {"url": Column(url, "text")}, adds)

    def post(self, row: Row) -> Row:
        return {"hits": [{"url": _filled(row["url"]).strip(), "page_id": None, "provider": None}]}

    def cells(self, outcome: Outcome) -> Row:
        (fetch,), pages = outcome.rows["fetches"], outcome.rows.get("pages") or [{}]
        return pages[0] | fetch | {"html": fetch["html"].content if "html" in fetch else None}


class Claims(StageStep):
    name = "claims"

    def __init__(self, settings: Config, post: str, image: str) -> None:
        adds = {name: kind for name, kind in STAGE_TABLES["claims"].columns.items() if name != "post_id"}
        super().__init__(_context(settings).stage("claims"), _post_columns(post, image), adds)

    def post(self, row: Row) -> Row:
        return _text_and_images(row)

    def cells(self, outcome: Outcome) -> Row:
        return outcome.rows["claims"][0]


class Excerpts(StageStep):
    name = "excerpts"

    def __init__(self, settings: Config, post: str, text: str, image: str) -> None:
        context = _context(settings)
        optional = {name: Column(name, "text", is_required=False) for name in ("url", "claim")}
        reads = {**_post_columns(post, image), "text": Column(text, "text"), **optional}
        adds = {"excerpt": pa.string(), "spans": CORE_TABLES["excerpts"].columns["spans"]}
        super().__init__(context.stage("excerpts"), reads, adds)
        # A VLM reads the images for itself.
        self._image_text = context.stage("image_text") if settings.excerpts.selector == "ranker" else None

    def post(self, row: Row) -> Row:
        page = {"page_id": content_id(_filled(row["text"])), "text": row["text"]}
        found = {"page_id": page["page_id"], "url": row["url"], "route": "text", "is_brought": False}
        claims = [{"claim": row["claim"]}] if row["claim"] else []
        return _text_and_images(row) | {"pages": [page], "found": [found], "claims": claims}

    def outcomes(self, posts: Sequence[Row]) -> list[list[Outcome | None]]:
        if any(post["images"] for post in posts) and self._ocr:
            for post, own in zip(posts, outcomes_of(self._ocr, posts), strict=True):
                post["image_texts"] = [row for each in own if each for row in each.rows.get("image_texts", ())]
        return super().outcomes(posts)

    def cells(self, outcome: Outcome) -> Row:
        (quote,) = outcome.rows["excerpts"]
        return {"excerpt": quote["text"], "spans": quote["spans"]}

    @cached_property
    def _ocr(self) -> Stage | None:
        if self._image_text and self._image_text.enabled:
            self._image_text.load()
        return self._image_text


class Embed(StageStep):
    name = "embed"
    useful_threads = 8

    def __init__(self, settings: Config, text: str | None, image: str | None, into: str) -> None:
        if (text is None) == (image is None):
            raise InputError("embed takes one column, as text= or as image=. For both, call it twice with into=.")
        if into == ERROR:
            raise InputError(f"embed says in {ERROR!r} why a row has no vector. Give into= another name.")
        encoder, self._into = resolve_encoder(settings.encoder, ModelPins({})), into
        stage = OwnVectorsStage(NoWorkspace(), settings, [encoder.image if text is None else encoder.evidence])
        reads = {"image": Column(image or "", "an image")} if text is None else {"text": Column(text, "text")}
        super().__init__(stage, reads, {into: pa.null()})

    def load(self) -> None:
        """Learns the width, which a block of only bad rows must have too."""
        super().load()
        Image.new("RGB", (TRIAL_PX, TRIAL_PX)).save(blank := BytesIO(), "PNG")
        (result,) = self.results([{"text": "a", "image": blank.getvalue()}])
        self.adds = {self._into: pa.list_(pa.float32(), len(result[self._into]))}

    def post(self, row: Row) -> Row:
        if "text" in self.reads:
            return {"text": _filled(row["text"])}
        return {"images": _filled(_blobs(row["image"]))}

    def cells(self, outcome: Outcome) -> Row:
        return {self._into: outcome.rows["embeddings"][0]["vector"]}


def _context(settings: Config) -> Context:
    excluded = excluded_sources(None, settings.credibility)
    return Context(cast(Workspace, NoWorkspace()), settings, ModelPins({}), excluded)


def _post_columns(post: str, image: str) -> dict[str, Column]:
    return {"post": Column(post, "text"), "image": Column(image, "images", is_required=image != "image")}


def _text_and_images(row: Row) -> Row:
    text, images = (row["post"] or "").strip(), _blobs(row["image"])
    for blob in images:
        load_image(blob.content, TRIAL_PX)
    _filled(text or images)
    return {"text": text, "images": images}


def _blobs(cell: Any) -> list[Blob]:
    cells = cell if isinstance(cell, list) else [cell]
    return [Blob(image) for each in cells if (image := each["bytes"] if isinstance(each, dict) else each)]


def _filled(cell: Any) -> Any:
    if not (cell.strip() if isinstance(cell, str) else cell):
        raise ItemError(NO_INPUT)
    return cell
