"""What a sentence does, and so what a post asserts.

A role is told by the nearest of some examples. Unlike a list of words, they serve many languages.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
import yaml

from xpose_ray.common.kept_models import kept
from xpose_ray.encoders.settings import TextModel
from xpose_ray.text.posts import is_question, sentences_of

STATEMENT, ASIDE, DENIAL, DISOWNING = "statement", "aside", "denial", "disowning"
# A sentence is a statement unless it is this near an aside, and this much nearer than to any statement.
MIN_COSINE, MIN_LEAD = 0.48, 0.1
# There are few ways to say "That is false", so a real one is very near an example.
MIN_DENIAL_COSINE = 0.8
MIN_DISOWNING_COSINE = 0.55
# A phrase frames its sentence not at all at the first of these cosines, and surely at the second.
FRAME_COSINES = (0.55, 0.8)
# A sentence tells of a scene not at all, and surely, if it is this much nearer to one than to any other subject.
SCENE_LEADS = (0.0, 0.15)
PHRASE_WORDS, MAX_PHRASES = 4, 32
# A frame counts from this strength where only yes or no will do.
FRAMED = 0.5
MAX_STATEMENTS_PER_QUOTE = 6

_WORD = regex.compile(r"[\p{Han}\p{Hira}\p{Kana}]{1,2}|\p{Thai}{1,4}|[^\s\p{Han}\p{Hira}\p{Kana}\p{Thai}]+")
_LEAD_IN = regex.compile(r"\A[\[【(]?(?P<words>[^:：!！|\]】)–—]{1,30}?)\s*(?:[:：!！|\]】)–—]+|\s-\s)\s*(?=\w)")

# Gives vectors of length 1.
Embed = Callable[[Sequence[str]], np.ndarray]


class Frames(NamedTuple):
    """How surely, from 0 to 1, some phrase of a sentence does each of these. `roles.yaml` says what they mean."""

    hearsay: float
    debunk: float
    imitation: float
    depiction: float
    order: float


class Roles:
    def __init__(self, embed: Embed) -> None:
        self.embed = embed
        self.frames = lru_cache(4096)(self._frames)
        self._examples = cache(lambda kind: {role: embed(texts) for role, texts in _examples()[kind].items()})

    def role(self, sentence: str) -> str:
        """A sentence with a figure always has something to check."""
        if regex.search(r"\d", sentence):
            return STATEMENT
        near = self._nearest_examples(sentence)
        if near[DENIAL] >= max(MIN_DENIAL_COSINE, near[STATEMENT], near[ASIDE]):
            return DENIAL
        return ASIDE if near[ASIDE] >= max(MIN_COSINE, near[STATEMENT] + MIN_LEAD) else STATEMENT

    def disowns(self, sentence: str) -> bool:
        """Whether it makes a rumour of the sentence before it, as "Or so they say" does."""
        near = self._nearest_examples(sentence)
        return near[DISOWNING] >= max(MIN_DISOWNING_COSINE, near[STATEMENT])

    def scene(self, sentence: str) -> float:
        """How surely, from 0 to 1, it tells of something that a picture beside it would be taken to show."""
        near = self._nearness("subjects", [sentence])
        return float(np.interp(near["scene"][0] - near["other"][0], SCENE_LEADS, (0, 1)))

    def _nearest_examples(self, sentence: str) -> dict[str, float]:
        return {role: float(cosines[0]) for role, cosines in self._nearness("sentences", [sentence]).items()}

    def _frames(self, sentence: str) -> Frames:
        """A sentence's own vector is mostly its subject, so it is read a few words at a time."""
        words = list(_WORD.finditer(sentence))
        starts = range(0, max(len(words) - PHRASE_WORDS // 2, 1), PHRASE_WORDS // 2)[:MAX_PHRASES]
        openings = [words[:length] for length in range(2, PHRASE_WORDS)]
        runs = filter(None, (*openings, *(words[start : start + PHRASE_WORDS] for start in starts)))
        near = self._nearness("phrases", [sentence[run[0].start() : run[-1].end()] for run in runs] or [sentence])
        nearest = np.max(list(near.values()), axis=0)
        cosines = (np.max(near[role] * (near[role] == nearest)) for role in Frames._fields)
        return Frames(*(float(np.interp(cosine, FRAME_COSINES, (0, 1))) for cosine in cosines))

    def _nearness(self, kind: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
        vectors = self.embed(texts)
        return {role: (vectors @ examples.T).max(1) for role, examples in self._examples(kind).items()}


@kept
def roles_by(encoder: TextModel) -> Roles:
    from xpose_ray.encoders.sentence_vectors import sentence_vectors

    return Roles(sentence_vectors(encoder).embed)


@cache
def _examples() -> dict[str, dict[str, list[str]]]:
    return dict(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")))


class Statement(NamedTuple):
    text: str
    is_denied: bool | None = False
    """Whether the post asserts the opposite. None if a "That is false" may or may not be about it."""


@lru_cache(maxsize=4096)
def statements_of(post: str, roles: Roles) -> tuple[Statement, ...]:
    """Its sentences, less the asides, and with a rumour that it denies reversed."""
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
