"""Choosing a page's evidence with a VLM, which answers with sentence numbers and so cannot misquote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image
from pydantic import BaseModel, JsonValue

from xpose_ray.errors import ItemError
from xpose_ray.evidence.excerpts import prompts
from xpose_ray.evidence.excerpts.narrowing import narrow
from xpose_ray.evidence.stances import STANCES
from xpose_ray.vlm.base import Request, Vlm
from xpose_ray.vlm.fitting import cut_to_tokens, fit_images, spare_tokens
from xpose_ray.vlm.prompts import as_data
from xpose_ray.vlm.replies import ask


@dataclass(frozen=True)
class SelectionTask:
    """One post and the sentences of one page."""

    post_text: str
    claim: str | None
    images: Sequence[Image.Image]
    sentences: Sequence[str]


class Selection(NamedTuple):
    sentences: list[int]
    """Ascending indices. An empty list means that none is relevant."""
    stance: str | None = None


class _Reply(BaseModel):
    sentences: list[JsonValue]
    stance: JsonValue = None


def select_sentences(
    vlm: Vlm, tasks: Sequence[SelectionTask], page_tokens: int, max_sentences: int, with_stance: bool = False
) -> list[Selection | ItemError]:
    results: list[Selection | ItemError] = [Selection([]) for _ in tasks]
    shown: dict[int, list[int]] = {}
    requests = []
    fitted: dict[tuple[int, ...], list[Image.Image]] = {}  # A post's pages share its images.
    for position, task in enumerate(tasks):
        if not any(sentence.strip() for sentence in task.sentences):
            continue
        try:
            identity = tuple(map(id, task.images))
            if identity not in fitted:
                fitted[identity] = fit_images(task.images, vlm.settings)
            request, shown[position] = _prepare(vlm, task, fitted[identity], page_tokens, max_sentences, with_stance)
            requests.append(request)
        except ItemError as error:
            results[position] = error
    for (position, indices), answer in zip(shown.items(), ask(vlm, requests, _Reply), strict=True):
        results[position] = answer if isinstance(answer, ItemError) else _chosen(answer, indices, max_sentences)
    return results


def _prepare(
    vlm: Vlm, task: SelectionTask, images: list[Image.Image], page_tokens: int, max_sentences: int, with_stance: bool
) -> tuple[Request, list[int]]:
    """The request, and the indices of the sentences that it shows."""
    post, claim = (
        cut_to_tokens(vlm, as_data(text), prompts.SELECTION_POST_TOKENS) for text in (task.post_text, task.claim or "")
    )
    bare = prompts.selection_request(post, images, claim, [], max_sentences, with_stance)
    budget = min(page_tokens, spare_tokens(vlm, bare.text, len(images), bare.max_tokens))
    # Narrowing can only lower a sentence's number, so these costs are never too low.
    costs = vlm.count_tokens([prompts.numbered(number, text) + "\n" for number, text in enumerate(task.sentences, 1)])
    indices = narrow(f"{post} {claim}", task.sentences, costs, budget) if budget > 0 else []
    if not indices:
        raise ItemError("vlm_too_long", f"no sentence of the page fits in {max(budget, 0)} tokens")
    sentences = [task.sentences[index] for index in indices]
    return prompts.selection_request(post, images, claim, sentences, max_sentences, with_stance), indices


def _chosen(answer: _Reply, shown: Sequence[int], max_sentences: int) -> Selection | ItemError:
    # Looked up as text, 3 and "3" both count, while true, 2.5 and a quoted sentence do not.
    by_number = {str(number): index for number, index in enumerate(shown, start=1)}
    chosen = dict.fromkeys(by_number[str(entry)] for entry in answer.sentences if str(entry) in by_number)
    if answer.sentences and not chosen:
        return ItemError("vlm_unknown_sentence", f"{len(shown)} were shown; it chose {answer.sentences!a:.200}")
    # A server that ignores the schema may give no stance. The inference model then reads the quote.
    stance = str(answer.stance).strip().lower()
    return Selection(sorted(list(chosen)[:max_sentences]), stance if stance in STANCES else None)
