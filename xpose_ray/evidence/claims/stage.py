"""Claims: each post's claim, its context and search queries, in three VLM steps (X-POSE, section 3)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from PIL import Image
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims import ClaimsSettings, prompts
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.vlm_stage import Demand, PostVlmStage, ShownPost, one_row_each
from xpose_ray.vlm.base import Request, Vlm
from xpose_ray.vlm.fitting import cut_to_tokens, spare_tokens
from xpose_ray.vlm.prompts import as_data
from xpose_ray.vlm.replies import ask
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit


def _tidy(value: object) -> object:
    """Null means that there is nothing to say. Half of a surrogate pair, legal in JSON, cannot be stored."""
    if value is None:
        return ""
    return " ".join(value.encode(errors="ignore").decode().split()) if isinstance(value, str) else value


def _distinct(texts: Iterable[str]) -> list[str]:
    firsts: dict[str, str] = {}
    for text in texts:
        if any(character.isalnum() for character in text):
            firsts.setdefault(text.casefold(), text)
    return list(firsts.values())


_Text = Annotated[str, BeforeValidator(_tidy)]
_Texts = Annotated[list[_Text], AfterValidator(_distinct)]


class _Claim(BaseModel):
    claim: Annotated[str, Field(min_length=1), BeforeValidator(_tidy)]


class _Context(BaseModel):
    entities: Annotated[_Texts, BeforeValidator(lambda value: [] if value is None else value)]
    image_description: _Text
    ocr_text: _Text
    who: _Text
    what: _Text
    when: _Text
    where: _Text
    why: _Text


class _Queries(BaseModel):
    queries: _Texts


def write_claims(vlm: Vlm, posts: Sequence[ShownPost], max_queries: int, scale: float = 1) -> list[Row | ItemError]:
    """The columns of `claims` for each post, in order. A post that fails one step is left out of the later ones."""

    def fitted(step: type[BaseModel], text: str, images: Sequence[Image.Image], row: Row) -> Request | ItemError:
        if not (text.strip() or images):
            return ItemError("empty_post", "there is no text and no image to draw a claim from")
        bare = _request(step, "", images, row, max_queries)
        if (room := spare_tokens(vlm, bare.text, len(images), bare.max_tokens)) <= 0:
            return ItemError("vlm_too_long", "context_tokens leaves no room for the post's text")
        request = _request(step, cut_to_tokens(vlm, as_data(text), room), images, row, max_queries)
        return replace(request, schema=_scaled(request.schema, scale))

    rows: list[Row] = [{} for _ in posts]
    errors: dict[int, ItemError] = {}
    for step in (_Claim, _Context, _Queries):
        asked = {n: fitted(step, *posts[n], row) for n, row in enumerate(rows) if n not in errors}
        for n, answer in zip(asked, ask(vlm, list(asked.values()), step), strict=True):
            if isinstance(answer, ItemError):
                errors[n] = answer
            else:
                rows[n] |= answer.model_dump()
    return [errors.get(n) or row | {"queries": row["queries"][:max_queries]} for n, row in enumerate(rows)]


def _request(step: type[BaseModel], text: str, images: Sequence[Image.Image], row: Row, max_queries: int) -> Request:
    """`row` is what the earlier steps wrote."""
    if step is _Claim:
        return prompts.claim_request(text, images)
    if step is _Context:
        return prompts.context_request(text, images, row["claim"])
    details = {name: row[name] for name in _Context.model_fields} | {"entities": "; ".join(row["entities"])}
    return prompts.queries_request(text, images, row["claim"], details, max_queries)


def _scaled(schema: Any, scale: float) -> Any:
    """Shortens its longest string and list. A small model fills every field, and on a CPU each token costs."""
    if not isinstance(schema, dict):
        return schema
    return {
        name: math.ceil(value * scale) if name in ("maxLength", "maxItems") else _scaled(value, scale)
        for name, value in schema.items()
    }


class ClaimsStage(PostVlmStage):
    name = "claims"
    writes = ("claims",)

    def __init__(self, context: Context) -> None:
        self._settings = settings = context.settings[ClaimsSettings]
        super().__init__(context, settings.is_on)
        limits = (settings.max_queries, settings.reply_scale)
        self.recipe = digest(self.name, self.model_recipe, prompts.claims_recipe(), *limits)

    def demand(self, unit: Unit) -> Demand:
        (text, images), reply_tokens = unit.task, prompts.claims_reply_tokens(self._settings.max_queries)
        # The later steps are shown the earlier ones' replies.
        return Demand(3, text, reply_tokens // 2, len(images), reply_tokens)

    def units_at_once(self) -> int | None:
        """Where requests overlap, each post takes its three steps at its own pace and waits for no other."""
        return super().units_at_once() or (self.pool.batch_size if self.is_io_bound else None)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        posts, settings = self.texts_and_images(units), self._settings
        return one_row_each("claims", units, write_claims(self.vlm, posts, settings.max_queries, settings.reply_scale))
