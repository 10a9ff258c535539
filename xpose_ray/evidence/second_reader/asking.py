"""The second reader's prompt. It cites quotes by number, and so cannot misquote."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from PIL import Image
from pydantic import BaseModel, BeforeValidator

from xpose_ray.errors import ItemError
from xpose_ray.evidence.excerpts.prompts import numbered
from xpose_ray.evidence.findings import NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.vlm.base import Request, Vlm
from xpose_ray.vlm.fitting import fit_images, spare_tokens
from xpose_ray.vlm.prompts import PREFACE, SAMPLE_TEXT, as_data, list_of, object_of, request_recipe
from xpose_ray.vlm.replies import ask

_PROMPT = f"""{PREFACE}\
Judge the post only by the numbered quotes, which a search found. Many are beside the point.
- "supported": they show that all it asserts is true.
- "refuted": they show that some of it is false, or that its image shows something else.
- "not_enough": anything else. A rumour that a page only repeats is no support. Another person, place, year or measure \
is no refutation.

<post>
{{post}}
</post>

<quotes>
{{quotes}}
</quotes>

Reply with JSON only: "quotes", the numbers of those that decide, and then "finding"."""
MAX_CITED, QUOTES_TOKENS, REPLY_TOKENS = 3, 3000, 64


class Case(NamedTuple):
    post: str
    images: Sequence[Image.Image]
    quotes: Sequence[str]


class Reading(NamedTuple):
    answer: str
    cited: dict[int, bool]
    """By the index of each quote that was shown."""


class _Reply(BaseModel):
    quotes: list[int]
    finding: Annotated[
        Literal["supported", "refuted", "not_enough"],
        BeforeValidator(lambda said: "_".join(str(said).lower().split())),
    ]


def read(vlm: Vlm, cases: Sequence[Case]) -> list[Reading | ItemError]:
    prepared = [_prepare(vlm, case) for case in cases]
    replies = ask(vlm, [request for request, _ in prepared], _Reply)
    return [
        reply if isinstance(reply, ItemError) else _reading(reply, shown)
        for reply, (_, shown) in zip(replies, prepared, strict=True)
    ]


def _prepare(vlm: Vlm, case: Case) -> tuple[Request | ItemError, list[int]]:
    """With the indices of the quotes that fit. None is cut short, since its end could reverse the rest."""
    images, post = fit_images(case.images, vlm.settings), as_data(case.post)
    budget = min(QUOTES_TOKENS, spare_tokens(vlm, _request(post, images, []).text, len(images), REPLY_TOKENS))
    shown = []
    for index, cost in enumerate(vlm.count_tokens([f"{numbered(*each)}\n" for each in enumerate(case.quotes, 1)])):
        if cost <= budget:
            shown.append(index)
            budget -= cost
    if not shown:
        return ItemError("vlm_too_long", "no quote fits beside the post"), []
    return _request(post, images, [case.quotes[index] for index in shown]), shown


def _request(post: str, images: Sequence[Image.Image], quotes: Sequence[str]) -> Request:
    text = _PROMPT.format(post=post, quotes="\n".join(numbered(*each) for each in enumerate(quotes, 1)))
    schema = object_of(
        quotes=list_of({"type": "integer", "minimum": 1, "maximum": len(quotes)}, MAX_CITED),
        finding={"type": "string", "enum": [SUPPORTED, REFUTED, NOT_ENOUGH]},
    )
    return Request(text, images, schema, REPLY_TOKENS)


def _reading(reply: _Reply, shown: Sequence[int]) -> Reading:
    """An answer that cites none of the quotes comes from the model's memory, and is no evidence."""
    cited = {index: number in reply.quotes[:MAX_CITED] for number, index in enumerate(shown, 1)}
    return Reading(reply.finding if any(cited.values()) else NOT_ENOUGH, cited)


def reading_recipe() -> list[object]:
    return [request_recipe(_request(SAMPLE_TEXT, [], [SAMPLE_TEXT])), QUOTES_TOKENS]
