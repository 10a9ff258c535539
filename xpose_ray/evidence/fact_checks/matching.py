"""Ranks fact-checks for a post, and says of each whether it is surely about the same claim."""

from typing import NamedTuple

import numpy as np

from xpose_ray.evidence.stances.disagreement import disagreement
from xpose_ray.library.embedding import embed_texts
from xpose_ray.library.text_search import TextSearch
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.languages import detect_language
from xpose_ray.text.posts import plain_query
from xpose_ray.workspace.units import Row

MAX_MATCHES = 5
BY_WORDS, BY_MEANING = 12, 4
# A score is the cosine, plus this much for the best BM25 score and less in proportion for the others.
_WORDS_WEIGHT = 0.6
# A fact-check in another language cannot share the post's words, so it is credited with this share of the best score.
_FOREIGN_WORDS = 0.7
_MIN_CLOSENESS, _CONFIDENT_CLOSENESS = 0.65, 1.09
# Either of these cosines will do instead, as it must between languages.
_MIN_COSINE, _CONFIDENT_COSINE = 0.5, 0.85
# Several publishers may have checked one claim. Those that score this little below the best can be confident too.
_NEAR_BEST = 0.1


class FactCheckMatch(NamedTuple):
    fact_check: Row
    score: float
    confident: bool


def match_fact_checks(search: TextSearch, post: str) -> list[FactCheckMatch]:
    """The best first."""
    query, by_words = plain_query(post), search.by_words(post, 4 * BY_WORDS)
    ids = list(dict.fromkeys([*list(by_words)[:BY_WORDS], *search.by_meaning(post, BY_MEANING)]))
    candidates, best_words = list(map(search.words.fields, ids)), max(by_words.values(), default=1)
    language, found = detect_language(query), []
    for item, fact_check, cosine in zip(ids, candidates, _cosines(search, query, candidates), strict=True):
        words = by_words.get(item, 0) / best_words
        if len({language, detect_language(fact_check["claim"])} - {None}) == 2:
            words = max(words, _FOREIGN_WORDS)
        closeness = cosine + _shared_terms(query, fact_check)
        if closeness >= _MIN_CLOSENESS or cosine >= _MIN_COSINE:
            is_close = closeness >= _CONFIDENT_CLOSENESS or cosine >= _CONFIDENT_COSINE
            # The same hoax is told of other places and with other figures, and each is checked by itself.
            confident = is_close and not disagreement(fact_check["claim"], query)
            found.append(FactCheckMatch(fact_check, round(cosine + _WORDS_WEIGHT * words, 4), confident))
    ranked = sorted(found, key=lambda match: -match.score)[:MAX_MATCHES]
    return [m._replace(confident=m.confident and m.score >= ranked[0].score - _NEAR_BEST) for m in ranked]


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
