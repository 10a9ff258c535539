"""Reading a model's answer out of its reply. Not every server honours the schema, so nothing is taken on trust."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from xpose_ray.errors import ItemError
from xpose_ray.vlm.base import Reply, Request, Vlm

Answer = TypeVar("Answer", bound=BaseModel)

_QUOTED_CHARS = 200
_DECODER = json.JSONDecoder(strict=False)  # Models put raw line breaks into strings.
# Shorter runs of words are shared by chance.
RUN_WORDS = 3
MIN_ECHOED_SHARE = 0.75
# Outside text cannot hold these tags, because `as_data` changes its angle brackets.
_MATERIAL = re.compile(r"<(\w+)>\n(.*?)\n</\1>", re.DOTALL)


def ask(vlm: Vlm, requests: Sequence[Request | ItemError], shape: type[Answer]) -> list[Answer | ItemError]:
    """One batch of answers, in order. An item that has already failed keeps its error and is not sent."""
    replies = iter(vlm.generate([request for request in requests if isinstance(request, Request)]))
    return [_answer(each, next(replies), shape) if isinstance(each, Request) else each for each in requests]


def _answer(request: Request, reply: Reply | ItemError, shape: type[Answer]) -> Answer | ItemError:
    answer = read_answer(reply, shape) if isinstance(reply, Reply) else reply
    if not isinstance(answer, ItemError) and (echo := _echoed_text(request, answer.model_dump())):
        return ItemError("vlm_echo", ascii(echo[:_QUOTED_CHARS]))
    return answer


def read_answer(reply: Reply, shape: type[Answer]) -> Answer | ItemError:
    # A reasoning parser files the whole reply under thinking when the schema keeps the model from closing its thoughts.
    text = reply.text.strip() or reply.reasoning.strip()
    quoted = ascii(text[:_QUOTED_CHARS])
    found = _final_object(text, reply.cut_off)
    if found is not None:
        try:
            return shape.model_validate(found)
        except ValidationError as error:
            fault = error.errors()[0]
            return ItemError("vlm_wrong_shape", f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}, in {quoted}")
    if reply.cut_off:
        return ItemError("vlm_cut_off", quoted)
    if not text:
        # The one fault here that greedy decoding need not repeat: hosted models answer with nothing while warming up.
        return ItemError("vlm_empty_reply", retryable=True)
    return ItemError("vlm_not_json", quoted)


def _final_object(text: str, cut_off: bool) -> dict[str, Any] | None:
    """The JSON object that the model settled on, as opposed to a draft among its thoughts."""
    with suppress(ValueError, RecursionError):
        whole, end = _DECODER.raw_decode(text)
        if isinstance(whole, dict) and end == len(text):
            return whole
    if cut_off:
        return None  # Any whole object in an unfinished reply may be a draft.
    thoughts, _, answer = text.rpartition("</think>")
    return _last_object(answer if answer.strip() else thoughts)


def _last_object(text: str) -> dict[str, Any] | None:
    """The last object among prose or code fences; none if any is broken, since that one may be the answer."""
    found, end = None, 0
    while (start := text.find("{", end)) >= 0:
        try:
            found, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            if text[start + 1 :].lstrip()[:1] in ('"', ""):
                return None
            end = start + 1
    return found


def _echoed_text(request: Request, answer: dict[str, Any]) -> str | None:
    """The first of the answer's texts that is mostly copied from the instructions and not from the post or page.

    A small model does that when it has nothing to say.
    """
    material = _MATERIAL.findall(request.text)
    instructions = set(_runs(_words(_MATERIAL.sub(" ", request.text))))
    instructions -= set(_runs(_words(" ".join(text for _, text in material))))
    for text in _free_texts(answer, request.schema):
        words = _words(text)
        starts = [start for start, run in enumerate(_runs(words)) if run in instructions]
        copied = {start + offset for start in starts for offset in range(RUN_WORDS)}
        if (copied and len(copied) >= MIN_ECHOED_SHARE * len(words)) or any(f"<{tag}>" in text for tag, _ in material):
            return text
    return None


def _free_texts(value: Any, schema: dict[str, Any]) -> Iterator[str]:
    """Leaves out a choice from a list, which the instructions are bound to name."""
    if isinstance(value, dict):
        for name, own in schema.get("properties", {}).items():
            yield from _free_texts(value.get(name), own)
    elif isinstance(value, list):
        for item in value:
            yield from _free_texts(item, schema.get("items", {}))
    elif isinstance(value, str) and "enum" not in schema:
        yield value


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return (tuple(words[start : start + RUN_WORDS]) for start in range(len(words) - RUN_WORDS + 1))
