"""Ranks fact-checks for a post, and says whether it asserts each one's claim, denies it or only resembles it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import regex

from xpose_ray.evidence.stances.roles import DENIAL, roles_by, statements_of
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.library.index import embed_texts
from xpose_ray.library.text_search import TextSearch
from xpose_ray.text.differences import difference
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.languages import detect_language
from xpose_ray.text.posts import plain_query
from xpose_ray.workspace.units import Row

MAX_MATCHES = 5
BY_WORDS, BY_MEANING = 10, 6
# A score is the cosine, plus this much for the best BM25 score and less in proportion for the others.
_WORDS_WEIGHT = 0.6
# A fact-check in another language cannot share the post's words, so it is credited with this share of the best score.
_FOREIGN_WORDS = 0.7
# Closeness is the cosine plus the shared terms. A match is shown if it has this closeness, or if it is in another
# language and has this cosine.
_MIN_CLOSENESS, _MIN_COSINE = 0.75, 0.5
# What scores this much less than the best match is of another claim.
_FAR_BEHIND = 0.2
# Either of these makes it confident. Between languages, only the cosine can be reached.
_SURE_CLOSENESS, _SURE_COSINE = 1.25, 0.85
# So does this sum of closeness and lead. The lead is over the fourth best, since several may have checked one claim.
_SURE_WITH_LEAD, _MAX_LEAD, _USUAL_LEAD = 1.4, 0.4, 0.3
_NEAR_BEST = 0.1

MIN_PROBABILITY = 0.5
# A longer post is read by its statements that are most like the claim, and a rating of true cannot cover it.
MAX_STATEMENTS = 3

_OPENING = regex.compile(r"\A([^,，،:：]{1,12})[,，،:：]\s*(.+)", regex.DOTALL)


class FactCheckMatch(NamedTuple):
    fact_check: Row
    score: float
    cosine: float
    closeness: float
    is_related: bool
    confident: bool = False


def match_fact_checks(
    search: TextSearch, post: str, is_doubted: Callable[[Row], bool] = lambda fact_check: False
) -> list[FactCheckMatch]:
    """The best first. Those that are doubted are ranked apart and follow, so that they take no other's place."""
    by_words, by_meaning = search.by_words(post, 4 * BY_WORDS), search.by_meaning(post, 4 * BY_MEANING)
    doubted = {item for item in {*by_words, *by_meaning} if is_doubted(search.words.fields(item))}

    def among(is_wanted: Callable[[str], bool]) -> list[FactCheckMatch]:
        scores = {item: score for item, score in by_words.items() if is_wanted(item)}
        return _ranked(search, plain_query(post), scores, list(filter(is_wanted, by_meaning)))

    others = [match._replace(confident=False) for match in among(doubted.__contains__)] if doubted else []
    return [*among(lambda item: item not in doubted), *others][:MAX_MATCHES]


def _ranked(search: TextSearch, query: str, by_words: dict[str, float], by_meaning: list[str]) -> list[FactCheckMatch]:
    ids = list(dict.fromkeys([*list(by_words)[:BY_WORDS], *by_meaning[:BY_MEANING]]))
    candidates, best_words = list(map(search.words.fields, ids)), max(by_words.values(), default=1)
    language, found = detect_language(query), []
    for item, fact_check, cosine in zip(ids, candidates, _cosines(search, query, candidates), strict=True):
        words = by_words.get(item, 0) / best_words
        is_translated = cosine >= _MIN_COSINE and len({language, detect_language(fact_check["claim"])} - {None}) == 2
        score = round(cosine + _WORDS_WEIGHT * max(words, _FOREIGN_WORDS * is_translated), 4)
        closeness = cosine + _shared_terms(query, fact_check)
        is_related = is_translated or closeness >= _MIN_CLOSENESS
        found.append(FactCheckMatch(fact_check, score, cosine, closeness, is_related))
    found.sort(key=lambda candidate: -candidate.score)
    related = [each for each in found if each.is_related]
    shown = [each for each in related if each.score >= related[0].score - _FAR_BEHIND]
    return [each._replace(confident=_is_confident(each, found, query)) for each in shown]


def _is_confident(candidate: FactCheckMatch, ranked: list[FactCheckMatch], query: str) -> bool:
    lead = min(candidate.score - ranked[3].score, _MAX_LEAD) if len(ranked) > 3 else _USUAL_LEAD
    is_close = candidate.closeness >= min(_SURE_CLOSENESS, _SURE_WITH_LEAD - lead) or candidate.cosine >= _SURE_COSINE
    is_near_best = candidate.score >= ranked[0].score - _NEAR_BEST
    # The same hoax is told of other places and with other figures, and each is checked by itself.
    return is_close and is_near_best and not difference(candidate.fact_check["claim"], query)


def _cosines(search: TextSearch, query: str, candidates: list[Row]) -> list[float]:
    """With each one's claim and title together. With no encoder, the share of key terms in common stands in."""
    if not (search.encoder and candidates):
        pairs = [(key_terms(query), key_terms(each["claim"])) for each in candidates]
        return [min(share(ours, theirs), share(theirs, ours)) for ours, theirs in pairs]
    texts = [text for each in candidates for text in (each["claim"], each["title"] or each["claim"])]
    vectors = embed_texts(search.encoder, [query, *texts])
    together = vectors[1::2] + vectors[2::2]
    return list((together @ vectors[0] / np.linalg.norm(together, axis=1)).tolist())


def _shared_terms(query: str, fact_check: Row) -> float:
    """From 0 to 1. Unlike BM25, it does not depend on which other fact-checks the library has."""
    held, claim = key_terms(query), key_terms(fact_check["claim"])
    title = key_terms(fact_check["title"] or "") or claim
    return min(len((claim | title) & held), 10) / 20 + (share(claim, held) + share(title, held)) / 4


def same_claim(post: str, claim: str, models: InferenceModels) -> Row:
    """The columns `confident`, `is_denied` and `covers_post` of a match that is close in words and meaning."""
    roles = roles_by(models.encoder)
    # "No, the bridge was not sold" is the fact-check's headline, and the rating is of the opposite.
    headline = _OPENING.match(claim)
    is_negated = bool(headline and roles.role(headline[1]) == DENIAL)
    claim = headline[2] if headline and is_negated else claim
    statements = statements_of(post, roles)
    closest = sorted(statements, key=lambda each: -len(key_terms(each.text) & key_terms(claim)))[:MAX_STATEMENTS]
    if not closest:
        return {"confident": False}
    alike = " ".join(each.text for each in statements if each in closest and each.is_denied == closest[0].is_denied)
    entails, contradicts = (each >= MIN_PROBABILITY for each in models.score([(alike, claim)])[alike, claim])
    # The same story of another town contradicts the claim too, but lacks one of its words.
    if not (entails or (contradicts and key_terms(claim) <= key_terms(post))):
        return {"confident": False}
    is_denied = closest[0].is_denied is None or contradicts ^ is_negated ^ closest[0].is_denied
    if is_denied or is_negated or len(statements) > MAX_STATEMENTS:
        return {"confident": True, "is_denied": is_denied}
    scores = models.score((claim, each.text) for each in statements)
    return {"confident": True, "covers_post": all(entailed >= MIN_PROBABILITY for entailed, _ in scores.values())}
