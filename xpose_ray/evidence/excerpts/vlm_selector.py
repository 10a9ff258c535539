"""Choosing a page's evidence with a VLM, which answers with sentence numbers and so cannot misquote."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image
from pydantic import BaseModel, JsonValue

from xpose_ray.errors import ItemError
from xpose_ray.evidence.excerpts.ranker.overlap import narrow
from xpose_ray.evidence.stances import STANCES
from xpose_ray.vlm.base import Request, Vlm
from xpose_ray.vlm.fitting import cut_to_tokens, spare_tokens
from xpose_ray.vlm.prompts import PREFACE, SAMPLE_TEXT, WRAPPER_TOKENS, as_data, list_of, object_of, request_recipe
from xpose_ray.vlm.replies import ask

_SELECTION = f"""{PREFACE}\
After the post come numbered sentences from a web page; some of the page may be left out. Choose those that a \
fact-checker would quote as evidence about the post.
- Choose sentences that confirm its claim, contradict it, or tell what the image really shows, where and when.
- Include a neighbouring sentence only if a chosen one cannot be understood without it.
- Sharing a topic or a name is not enough. Leave out menus, advertisements and notices.
- The page may be in another language than the post.

<post>
{{post}}
</post>

<claim>
{{claim}}
</claim>

<page>
{{page}}
</page>

Reply with JSON only, with the key "sentences": a list of the numbers of at most {{max_sentences}} sentences, most \
useful first. If no sentence is evidence about this post, give an empty list."""
_STANCE = """ Then give the key "stance": "supports" if those sentences show that all the post asserts is true, \
"refutes" if they show that some of it is false or that its image shows something else, and otherwise "neutral". A \
rumour that the page only repeats is no support, and another person, place or event is no refutation. If in doubt, say \
neutral."""

_TOKENS_PER_NUMBER = 8
_STANCE_TOKENS = 12

POST_TOKENS = 512
"""The most of a post's text, and again of its claim, that is shown beside a page."""


def selection_reply_tokens(max_sentences: int, with_stance: bool) -> int:
    return WRAPPER_TOKENS + _TOKENS_PER_NUMBER * max_sentences + _STANCE_TOKENS * with_stance


def numbered(number: int, sentence: str) -> str:
    # A footnote mark such as [12] would pass for a sentence's number.
    return f"[{number}] " + re.sub(r"\[(\d+)\]", r"(\1)", as_data(sentence))


def numbered_costs(vlm: Vlm, sentences: Sequence[str]) -> list[int]:
    """The tokens of each one's line. Leaving some out can only lower a number, so these are never too low."""
    return vlm.count_tokens([f"{numbered(*each)}\n" for each in enumerate(sentences, 1)])


def selection_request(
    post: str, images: Sequence[Image.Image], claim: str, sentences: Sequence[str], limit: int, with_stance: bool
) -> Request:
    """The sentences are numbered from 1 without gaps, so the schema admits exactly the numbers shown."""
    page = "\n".join(numbered(number, sentence) for number, sentence in enumerate(sentences, start=1))
    text = _SELECTION.format(post=as_data(post), claim=as_data(claim), page=page, max_sentences=limit)
    fields = {"sentences": list_of({"type": "integer", "minimum": 1, "maximum": len(sentences)}, limit)}
    if with_stance:
        text, fields["stance"] = text + _STANCE, {"type": "string", "enum": list(STANCES)}
    return Request(text, images, object_of(**fields), selection_reply_tokens(limit, with_stance))


def selection_recipe(with_stance: bool) -> dict[str, object]:
    request = selection_request(SAMPLE_TEXT, [], SAMPLE_TEXT, [SAMPLE_TEXT, SAMPLE_TEXT], 2, with_stance)
    return {"selection": request_recipe(request), "post_tokens": POST_TOKENS}


class SelectionTask(NamedTuple):
    """One post and the sentences of one page."""

    post: str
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
    vlm: Vlm, tasks: Sequence[SelectionTask], page_tokens: int, limit: int, with_stance: bool = False
) -> list[Selection | ItemError]:
    def prepare(task: SelectionTask) -> tuple[Request | ItemError, list[int]]:
        """The request, and the indices of the sentences that it shows."""
        post, claim = (cut_to_tokens(vlm, as_data(text or ""), POST_TOKENS) for text in (task.post, task.claim))
        bare = selection_request(post, task.images, claim, [], limit, with_stance)
        budget = min(page_tokens, spare_tokens(vlm, bare.text, len(task.images), bare.max_tokens))
        costs = numbered_costs(vlm, task.sentences)
        if budget <= 0 or not (shown := narrow(f"{post} {claim}", task.sentences, costs, budget)):
            return ItemError("vlm_too_long", f"no sentence of the page fits in {max(budget, 0)} tokens"), []
        sentences = [task.sentences[index] for index in shown]
        return selection_request(post, task.images, claim, sentences, limit, with_stance), shown

    asked = {place: prepare(task) for place, task in enumerate(tasks) if any(map(str.strip, task.sentences))}
    answers = ask(vlm, [request for request, _ in asked.values()], _Reply)
    results: list[Selection | ItemError] = [Selection([]) for _ in tasks]
    for (place, (_, shown)), answer in zip(asked.items(), answers, strict=True):
        results[place] = answer if isinstance(answer, ItemError) else _chosen(answer, shown, limit)
    return results


def _chosen(answer: _Reply, shown: Sequence[int], limit: int) -> Selection | ItemError:
    # Looked up as text, 3 and "3" both count, while true, 2.5 and a quoted sentence do not.
    by_number = {str(number): index for number, index in enumerate(shown, start=1)}
    chosen = dict.fromkeys(by_number[str(entry)] for entry in answer.sentences if str(entry) in by_number)
    if answer.sentences and not chosen:
        return ItemError("vlm_unknown_sentence", f"{len(shown)} were shown; it chose {answer.sentences!a:.200}")
    # A server that ignores the schema may give no stance. The inference model then reads the quote.
    stance = str(answer.stance).strip().lower()
    return Selection(sorted(list(chosen)[:limit]), stance if stance in STANCES else None)
