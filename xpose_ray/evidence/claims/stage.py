"""Claims: each post's claim, its context and search queries, in three VLM steps (X-POSE, section 3)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from PIL import Image
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.vlm_stage import Demand, PostVlmStage, ShownPost, one_row_each, request_about
from xpose_ray.vlm.base import Request, Vlm
from xpose_ray.vlm.prompts import (
    PREFACE,
    SAMPLE_TEXT,
    WRAPPER_TOKENS,
    as_data,
    list_of,
    object_of,
    request_recipe,
    string_of,
)
from xpose_ray.vlm.replies import ask
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# xgrammar allows no escapes in a string of bounded length, so a model that opened a double quote would end the string.
_WRITING = """\
Write in the language of the post. Reply with JSON only. Keep quotation marks and line breaks out of its values.

"""

_CLAIM = f"""{PREFACE}\
State what the post asserts, as one or two sentences that can be checked without seeing the post.
- Replace pronouns and words such as "here" with what they refer to, where the post or its image makes that clear.
- If the post presents its image as showing some event or person, make that part of the claim.
- If the post has no text, state what its image asserts.
- Keep names, numbers, places and dates exactly. Leave out emoji, links, insults and calls to share.
- Report the assertion even if you think it false. Do not judge it, correct it, or add facts of your own.
{_WRITING}\
<post>
{{post}}
</post>

Give the post's "claim"."""

_CONTEXT = f"""{PREFACE}\
Note briefly the details that would help to trace the post's claim. Use only what the post and its image give, and do \
not name anyone from their face alone. Where they give nothing, leave the value empty. The keys are:
- "entities": a list of the people, organisations, places and events that are named
- "image_description": what the image shows, in one or two sentences
- "ocr_text": the words that can be read in the image, exactly as written
- "who": who is involved
- "what": what is said to have happened
- "when": when it is said to have happened
- "where": where it is said to have happened
- "why": the cause or motive that is given
{_WRITING}\
<post>
{{post}}
</post>

<claim>
{{claim}}
</claim>

Give the details."""

_QUERIES = f"""{PREFACE}\
Write up to {{max_queries}} web search queries that would find reports confirming or refuting the post's claim.
- The first query covers the main assertion. Each further one takes another angle, such as the origin of the image, a \
quotation or a figure.
- Use 4 to 12 words, among them the most distinctive names, places, dates and numbers.
- Stay neutral: add no words such as "fake" or "true", and no hashtags or search operators.
{_WRITING}\
<post>
{{post}}
</post>

<details>
{{details}}
</details>

<claim>
{{claim}}
</claim>

Give a list of search "queries" about this claim."""

_CLAIM_TOKENS = 384
_CONTEXT_TOKENS = 1280
_TOKENS_PER_QUERY = 128

FIVE_WS = ("who", "what", "when", "where", "why")


def claim_request(post: str, images: Sequence[Image.Image]) -> Request:
    schema = object_of(claim=string_of(360, min_chars=1))
    return Request(_CLAIM.format(post=as_data(post)), images, schema, _CLAIM_TOKENS)


def context_request(post: str, images: Sequence[Image.Image], claim: str) -> Request:
    # With no image, a model that is allowed to describe one invents it.
    about_image = string_of(300) if images else {"type": "string", "enum": [""]}
    schema = object_of(
        entities=list_of(string_of(48, min_chars=1), 6),
        image_description=about_image,
        ocr_text=about_image,
        **dict.fromkeys(FIVE_WS, string_of(100)),
    )
    text = _CONTEXT.format(post=as_data(post), claim=as_data(claim))
    return Request(text, images, schema, _CONTEXT_TOKENS)


def queries_request(
    post: str, images: Sequence[Image.Image], claim: str, details: dict[str, str], max_queries: int
) -> Request:
    lines = "\n".join(f"{name}: {as_data(value)}" for name, value in details.items() if value)
    text = _QUERIES.format(post=as_data(post), claim=as_data(claim), details=lines, max_queries=max_queries)
    schema = object_of(queries=list_of(string_of(120, min_chars=1), max_queries, min_items=1))
    return Request(text, images, schema, WRAPPER_TOKENS + _TOKENS_PER_QUERY * max_queries)


def claims_recipe() -> dict[str, object]:
    images = [Image.new("RGB", (1, 1))]
    samples = {
        "claim": claim_request(SAMPLE_TEXT, images),
        "context": context_request(SAMPLE_TEXT, images, SAMPLE_TEXT),
        "context_without_image": context_request(SAMPLE_TEXT, [], SAMPLE_TEXT),
        "queries": queries_request(SAMPLE_TEXT, images, SAMPLE_TEXT, {"who": SAMPLE_TEXT}, max_queries=2),
    }
    return {name: request_recipe(request) for name, request in samples.items()}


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

    def request(step: type[BaseModel], images: Sequence[Image.Image], row: Row, text: str) -> Request:
        """`row` is what the earlier steps wrote."""
        if step is _Claim:
            whole = claim_request(text, images)
        elif step is _Context:
            whole = context_request(text, images, row["claim"])
        else:
            details = {name: row[name] for name in _Context.model_fields} | {"entities": "; ".join(row["entities"])}
            whole = queries_request(text, images, row["claim"], details, max_queries)
        return replace(whole, schema=_scaled(whole.schema, scale))

    rows: list[Row] = [{} for _ in posts]
    errors: dict[int, ItemError] = {}
    for step in (_Claim, _Context, _Queries):
        asked = {
            n: request_about(vlm, text, partial(request, step, images, rows[n]))
            for n, (text, images) in enumerate(posts)
            if n not in errors
        }
        for n, answer in zip(asked, ask(vlm, list(asked.values()), step), strict=True):
            if isinstance(answer, ItemError):
                errors[n] = answer
            else:
                rows[n] |= answer.model_dump()
    return [errors.get(n) or row | {"queries": row["queries"][:max_queries]} for n, row in enumerate(rows)]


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
        self.recipe = digest(self.name, self.model_recipe, claims_recipe(), *limits)

    def demand(self, unit: Unit) -> Demand:
        text, images = unit.task
        reply_tokens = _CLAIM_TOKENS + _CONTEXT_TOKENS + WRAPPER_TOKENS + _TOKENS_PER_QUERY * self._settings.max_queries
        # The later steps are shown the earlier ones' replies.
        return Demand(3, text, reply_tokens // 2, len(images), reply_tokens)

    def units_at_once(self) -> int | None:
        """Where requests overlap, each post takes its three steps at its own pace and waits for no other."""
        return super().units_at_once() or (self.pool.batch_size if self.is_io_bound else None)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        posts, settings = self.texts_and_images(units), self._settings
        return one_row_each("claims", units, write_claims(self.vlm, posts, settings.max_queries, settings.reply_scale))
