"""Measures a quote against each statement of its post. What the measurements come to is for `findings` to say."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from statistics import fmean

from xpose_ray.evidence.excerpts import RANKER_SENTENCES
from xpose_ray.evidence.stances import DOUBTS, FRAMING, REFUTES, SUPPORTS
from xpose_ray.evidence.stances.quotes import WHEN, Quote
from xpose_ray.evidence.stances.roles import DENIAL, FRAMED, MAX_STATEMENTS_PER_QUOTE, Roles, Statement, statements_of
from xpose_ray.evidence.stances.scoring import Pair
from xpose_ray.text.differences import details, difference
from xpose_ray.text.figures import respelt
from xpose_ray.text.key_terms import is_headline, key_terms, names, share
from xpose_ray.text.posts import is_question
from xpose_ray.text.sentences import sentence_spans
from xpose_ray.workspace.units import Row

# The inference model is slow, and takes an unrelated sentence for a contradiction. A page that a search found needs
# one of these.
MIN_SHARED_TERMS, MIN_COSINE = 0.4, 0.5
# What a VLM's stance stands for, as an inference model's probability.
SELECTOR_SURE = 0.98

Score = Callable[[Iterable[Pair]], dict[Pair, list[float]]]


def measure(cases: Sequence[tuple[str, Quote]], roles: Roles, score: Score) -> list[list[Row]]:
    """For each post's text and quote, a reading of each statement, with the fields of `stances.readings`."""
    compared = [[_Comparison(each, quote, roles) for each in statements_of(post, roles)] for post, quote in cases]
    for own in compared:
        for comparison in sorted(own, key=lambda each: -each.cosine)[MAX_STATEMENTS_PER_QUOTE:]:
            comparison.unread = "unrelated"
    scores = score(pair for own in compared for comparison in own for pair in comparison.pairs)
    return [[comparison.reading(scores) for comparison in own] for own in compared]


@lru_cache(maxsize=256)
def _sentences_of(quote: str) -> list[str]:
    return [quote[start:end] for start, end in sentence_spans(quote)] or [quote]


class _Comparison:
    def __init__(self, statement: Statement, quote: Quote, roles: Roles) -> None:
        self._statement, self._quote, self._roles = statement, quote, roles
        self._sentences = _sentences_of(quote.text)
        cosines = roles.embed(self._sentences) @ roles.embed([statement.text])[0]
        self.cosine, self._closest = float(cosines.max()), self._sentences[int(cosines.argmax())]
        self._is_of_photo = bool(quote.photo) and roles.frames(statement.text).depiction >= FRAMED
        # Both are then about the one photo, however little else they have in common.
        self._has_subject = self._is_of_photo and quote.photo == "same"
        self.unread: str | None = None
        if not self._has_subject and quote.age == "old":
            self.unread = "too_old"
        elif not (self._has_subject or quote.selector_stance or quote.is_brought or self._is_related):
            self.unread = "unrelated"
        elif self._is_framed("order"):
            self.unread = "order"
        elif self._is_of_photo and quote.photo == "other" and not (quote.is_fact_check or quote.is_brought):
            # The inference model takes the caption of any other picture for a contradiction.
            self.unread = "other_picture"

    def _is_framed(self, frame: str) -> bool:
        """Whether the closest sentence has that frame, and the statement does not."""
        theirs, ours = (getattr(self._roles.frames(text), frame) for text in (self._closest, self._statement.text))
        return bool(theirs >= FRAMED > ours)

    @property
    def _is_related(self) -> bool:
        held = key_terms(f"{self._quote.title or ''}\n{self._quote.text}")
        return share(key_terms(self._statement.text), held) >= MIN_SHARED_TERMS or self.cosine >= MIN_COSINE

    @cached_property
    def _respelt(self) -> str:
        """The inference model loses a sentence in a long quote, so of that only the closest and the next are taken."""
        place, is_long = self._sentences.index(self._closest), len(self._sentences) > RANKER_SENTENCES
        text = " ".join(self._sentences[place : place + 2]) if is_long else self._quote.text
        return respelt(text, self._statement.text)

    @cached_property
    def _hypothesis(self) -> str:
        """A page of the post's own days says "on Saturday" for "today", which no model can tell to be the same."""
        text = self._statement.text.replace("?", ".") if self._statement.is_denied else self._statement.text
        return " ".join(WHEN.sub("", text).split()).replace(" .", ".") if self._quote.age == "fresh" else text

    @property
    def pairs(self) -> list[Pair]:
        """Respelling can help with "about 84" and harm "over 80", so the quote is also read as it stands."""
        if self.unread or self._quote.selector_stance:
            return []
        framed = [self._closest] * bool(self._hearsay)
        return [(premise, self._hypothesis) for premise in (self._quote.text, self._respelt, *framed)]

    def reading(self, scores: dict[Pair, list[float]]) -> Row:
        statement, quote = self._statement, self._quote
        row: Row = {"statement": statement.text, "is_denied": statement.is_denied, "is_of_photo": self._is_of_photo}
        if self.unread:
            return row | {"unread": self.unread}
        own = [scores[pair] for pair in self.pairs]
        by_selector = [SELECTOR_SURE * (quote.selector_stance == side) for side in (SUPPORTS, REFUTES)]
        row["entailment"], row["contradiction"] = max(own[:2], default=by_selector)
        row["cannot_vouch"] = self._cannot_vouch
        row |= dict.fromkeys((*DOUBTS, *FRAMING), 0.0) | ({} if self._has_subject else self._doubts_of_subject())
        if changed := difference(statement.text, self._respelt):
            row |= {"changed_detail": 1.0, **changed._asdict()}
        for entailed, contradicted in own[2:]:
            row |= {"hearsay": self._hearsay, "echo": entailed / (entailed + contradicted or 1)}
        return row

    @property
    def _cannot_vouch(self) -> str | None:
        """Why the quote cannot support the statement, whatever it says."""
        # A fact-check sets out a claim in plain words, and its rating may be nowhere near.
        if (quote := self._quote).is_fact_check:
            return "fact_check"
        if self._is_of_photo and quote.photo == "other":
            return "other_picture"
        if self._is_framed("imitation"):
            return "imitation"
        return "repost" if quote.is_repost else "too_old" if quote.age == "old" else None

    def _doubts_of_subject(self) -> dict[str, float]:
        text, context = self._statement.text, f"{self._quote.title or ''}\n{self._quote.text}"
        missing = [not detail.is_in(context) for detail in details(text) if detail.kind == "name"]
        # "A fire killed 12" need not be the one in Lisbon.
        if not (missing or is_headline(text)):
            missing = [not key_terms(name) & key_terms(text) for name in names(self._closest)]
        years = [detail for detail in details(self._closest) if detail.kind == "year"]
        return {
            "other_names": fmean(missing or [0]),
            "other_time": float(bool(years) and not any(year.is_in(text) for year in years)),
        }

    @cached_property
    def _hearsay(self) -> float:
        """How surely the page holds its closest sentence without vouching for it."""
        roles, closest, place = self._roles, self._closest, self._sentences.index(self._closest)
        following = self._sentences[place + 1 : place + 3]
        if is_question(closest):
            # The inference model reads the answer too.
            return float(not following)
        if any(roles.role(sentence) == DENIAL for sentence in following) or any(map(roles.disowns, following[:1])):
            return 1
        # Under a title that rejects something, a plain sentence may be the rumour.
        return max(roles.frames(closest).hearsay, roles.frames(self._quote.title).debunk if self._quote.title else 0)
