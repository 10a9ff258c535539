"""Finds a reply that repeats the prompt's instructions, as a small model does when it has nothing to say."""

import re
from collections.abc import Iterator
from typing import Any

from xpose_ray.vlm.base import Request

# Shorter runs of words are shared by chance.
RUN_WORDS = 3
MIN_ECHOED_SHARE = 0.75

# Outside text cannot hold these tags, because `as_data` changes its angle brackets.
_MATERIAL = re.compile(r"<(\w+)>\n(.*?)\n</\1>", re.DOTALL)


def echoed_text(request: Request, answer: dict[str, Any]) -> str | None:
    """The first of the answer's texts that is mostly copied from the instructions and not from the post or page."""
    material = _MATERIAL.findall(request.text)
    instructions = _runs(_words(_MATERIAL.sub(" ", request.text)))
    instructions -= _runs(_words(" ".join(text for _, text in material)))
    for text in _free_texts(answer, request.schema):
        words = _words(text)
        starts = [start for start, run in enumerate(_in_runs(words)) if run in instructions]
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


def _in_runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return (tuple(words[start : start + RUN_WORDS]) for start in range(len(words) - RUN_WORDS + 1))


def _runs(words: list[str]) -> set[tuple[str, ...]]:
    return set(_in_runs(words))
