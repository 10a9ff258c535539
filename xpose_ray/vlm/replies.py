"""Reading a model's answer out of its reply. Not every server honours the schema, so nothing is taken on trust."""

import json
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from xpose_ray.errors import ItemError
from xpose_ray.vlm.base import Reply, Request, Vlm
from xpose_ray.vlm.echoes import echoed_text

Answer = TypeVar("Answer", bound=BaseModel)

_QUOTED_CHARS = 200
_DECODER = json.JSONDecoder(strict=False)  # Models put raw line breaks into strings.


def ask(vlm: Vlm, requests: Sequence[Request | ItemError], shape: type[Answer]) -> list[Answer | ItemError]:
    """One batch of answers, in order. An item that has already failed keeps its error and is not sent."""
    replies = iter(vlm.generate([request for request in requests if isinstance(request, Request)]))
    return [_answer(each, next(replies), shape) if isinstance(each, Request) else each for each in requests]


def _answer(request: Request, reply: Reply | ItemError, shape: type[Answer]) -> Answer | ItemError:
    answer = read_answer(reply, shape) if isinstance(reply, Reply) else reply
    if not isinstance(answer, ItemError) and (echo := echoed_text(request, answer.model_dump())):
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
    try:
        whole, end = _DECODER.raw_decode(text)
        if isinstance(whole, dict) and end == len(text):
            return whole
    except (ValueError, RecursionError):
        pass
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
