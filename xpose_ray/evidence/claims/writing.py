"""From a post to a checkable claim, its context and search queries, in three VLM steps (X-POSE, section 3)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from PIL import Image
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims import prompts
from xpose_ray.vlm.base import Request, Vlm
from xpose_ray.vlm.fitting import cut_to_tokens, fit_images, spare_tokens
from xpose_ray.vlm.prompts import as_data
from xpose_ray.vlm.replies import Answer, ask


@dataclass(frozen=True)
class Claim:
    claim: str
    entities: list[str]
    image_description: str
    ocr_text: str
    who: str
    what: str
    when: str
    where: str
    why: str
    queries: list[str]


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


class _Statement(BaseModel):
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


@dataclass(frozen=True)
class _Draft:
    """A post, and its claim as far as it is written."""

    text: str
    images: list[Image.Image]
    claim: Claim


def write_claims(
    vlm: Vlm, posts: Sequence[tuple[str, Sequence[Image.Image]]], max_queries: int
) -> list[Claim | ItemError]:
    """A claim for each `(text, images)`, in order. A post that fails one step is left out of the later ones."""
    drafts = [_start(vlm, text, images) for text, images in posts]
    drafts = _step(vlm, drafts, _Statement, lambda text, draft: prompts.claim_request(text, draft.images))
    drafts = _step(
        vlm, drafts, _Context, lambda text, draft: prompts.context_request(text, draft.images, draft.claim.claim)
    )
    if max_queries > 0:
        drafts = _step(vlm, drafts, _Queries, lambda text, draft: _queries_request(text, draft, max_queries))
    return [
        draft if isinstance(draft, ItemError) else replace(draft.claim, queries=draft.claim.queries[:max_queries])
        for draft in drafts
    ]


def _start(vlm: Vlm, text: str, images: Sequence[Image.Image]) -> _Draft | ItemError:
    try:
        shown = fit_images(images, vlm.settings)
    except ItemError as error:
        return error
    if not text.strip() and not shown:
        return ItemError("empty_post", "there is no text and no image to draw a claim from")
    return _Draft(as_data(text), shown, Claim("", [], "", "", "", "", "", "", "", []))


def _queries_request(text: str, draft: _Draft, max_queries: int) -> Request:
    claim = draft.claim
    details = {name: getattr(claim, name) for name in _Context.model_fields} | {"entities": "; ".join(claim.entities)}
    return prompts.queries_request(text, draft.images, claim.claim, details, max_queries)


def _step(
    vlm: Vlm, drafts: Sequence[_Draft | ItemError], shape: type[Answer], build: Callable[[str, _Draft], Request]
) -> list[_Draft | ItemError]:
    """Asks about every live draft in one batch, and writes the answers' fields into the claims."""

    def fitted(draft: _Draft) -> Request | ItemError:
        bare = build("", draft)
        room = spare_tokens(vlm, bare.text, len(bare.images), bare.max_tokens)
        if room <= 0:
            return ItemError("vlm_too_long", "context_tokens leaves no room for the post's text")
        return build(cut_to_tokens(vlm, draft.text, room), draft)

    answers = ask(vlm, [fitted(draft) if isinstance(draft, _Draft) else draft for draft in drafts], shape)
    written: list[_Draft | ItemError] = []
    for draft, answer in zip(drafts, answers, strict=True):
        if isinstance(draft, ItemError):
            written.append(draft)
        elif isinstance(answer, ItemError):
            written.append(answer)
        else:
            written.append(replace(draft, claim=replace(draft.claim, **answer.model_dump())))
    return written
