"""Claims: each post's claim, its context and search queries, in three VLM steps (X-POSE, section 3)."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from PIL import Image
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.claims.prompts import (
    claim_request,
    claims_recipe,
    claims_reply_tokens,
    context_request,
    queries_request,
)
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
    # Each step makes its request from the post's text and images, and from what the earlier ones wrote.
    steps: dict[type[BaseModel], Callable[[str, Sequence[Image.Image], Row], Request]] = {
        _Claim: lambda text, images, row: claim_request(text, images),
        _Context: lambda text, images, row: context_request(text, images, row["claim"]),
        _Queries: lambda text, images, row: queries_request(text, images, row["claim"], _details(row), max_queries),
    }

    def request(shape: type[BaseModel], text: str, images: Sequence[Image.Image], row: Row) -> Request | ItemError:
        if not (text.strip() or images):
            return ItemError("empty_post", "there is no text and no image to draw a claim from")
        bare = steps[shape]("", images, row)
        if (room := spare_tokens(vlm, bare.text, len(images), bare.max_tokens)) <= 0:
            return ItemError("vlm_too_long", "context_tokens leaves no room for the post's text")
        whole = steps[shape](cut_to_tokens(vlm, as_data(text), room), images, row)
        return replace(whole, schema=_scaled(whole.schema, scale))

    rows: dict[int, Row] = {number: {} for number in range(len(posts))}
    errors: dict[int, ItemError] = {}
    for shape in steps:
        asked = {number: request(shape, *posts[number], row) for number, row in rows.items() if number not in errors}
        for number, answer in zip(asked, ask(vlm, list(asked.values()), shape), strict=True):
            if isinstance(answer, ItemError):
                errors[number] = answer
            else:
                rows[number] |= answer.model_dump()
    return [errors.get(number) or row | {"queries": row["queries"][:max_queries]} for number, row in rows.items()]


def _details(row: Row) -> dict[str, str]:
    return {name: row[name] for name in _Context.model_fields} | {"entities": "; ".join(row["entities"])}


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
        self.recipe = digest(self.name, self.model_recipe, claims_recipe(), settings.max_queries, settings.reply_scale)

    def demand(self, unit: Unit) -> Demand:
        (text, images), reply_tokens = unit.task, claims_reply_tokens(self._settings.max_queries)
        # The later steps are shown the earlier ones' replies.
        return Demand(3, text, reply_tokens // 2, len(images), reply_tokens)

    def units_at_once(self) -> int | None:
        """Where requests overlap, each post takes its three steps at its own pace and waits for no other."""
        return super().units_at_once() or (self.pool.batch_size if self.is_io_bound else None)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        posts, settings = self.texts_and_images(units), self._settings
        return one_row_each("claims", units, write_claims(self.vlm, posts, settings.max_queries, settings.reply_scale))
