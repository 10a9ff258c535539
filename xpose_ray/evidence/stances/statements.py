"""What a post asserts: its sentences, less the asides, and with a rumour that it denies reversed."""

from functools import lru_cache
from typing import NamedTuple

import regex

from xpose_ray.evidence.stances.roles import ASIDE, DENIAL, STATEMENT, Roles
from xpose_ray.text.posts import is_question, sentences_of

# A frame counts from this strength where only yes or no will do.
FRAMED = 0.5
MAX_STATEMENTS_PER_QUOTE = 6

_LEAD_IN = regex.compile(r"\A[\[【(]?(?P<words>[^:：!！|\]】)–—]{1,30}?)\s*(?:[:：!！|\]】)–—]+|\s-\s)\s*(?=\w)")


class Statement(NamedTuple):
    text: str
    is_denied: bool | None = False
    """Whether the post asserts the opposite. None if a "That is false" may or may not be about it."""


@lru_cache(maxsize=4096)
def statements_of(post: str, roles: Roles) -> tuple[Statement, ...]:
    found: dict[str, bool | None] = {}
    previous = None
    for sentence in (_without_lead_in(whole, roles) for whole in sentences_of(post)):
        role = roles.role(sentence)
        if role == DENIAL and previous:
            found[previous] = is_question(previous) or roles.frames(previous).hearsay >= FRAMED or None
        elif role == STATEMENT and not is_question(sentence):
            found[sentence] = False
        previous = sentence if role == STATEMENT or is_question(sentence) else None
    return tuple(Statement(*each) for each in found.items())


def _without_lead_in(sentence: str, roles: Roles) -> str:
    """Such as "BREAKING:". A speaker's name, or "FALSE:", is part of what is said."""
    while (lead_in := _LEAD_IN.match(sentence)) and roles.role(lead_in["words"]) == ASIDE:
        sentence = sentence[lead_in.end() :]
    return sentence
