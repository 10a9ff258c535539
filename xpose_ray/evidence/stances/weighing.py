"""From an inference model's scores to a quote's stance.

Such a model takes an unrelated sentence for a contradiction, so it is asked only about claims that the quote is about.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xpose_ray.evidence.stances import NEUTRAL, REFUTES, SUPPORTS
from xpose_ray.evidence.stances.disagreement import disagreement, has_another_number, names_others
from xpose_ray.evidence.stances.quotes import WHEN, Quote
from xpose_ray.text.denials import is_hearsay, is_question, rejects
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.languages import detect_language

MIN_ENTAILMENT = 0.5
MIN_CONTRADICTION = 0.5
# Of a claim's key terms, a quote that the user did not bring must hold this share.
MIN_SHARED_TERMS = 0.4
MAX_CLAIMS_PER_QUOTE = 6


class Stance(NamedTuple):
    stance: str = NEUTRAL
    confidence: float | None = None
    claims: Sequence[str] = ()
    post_says: str | None = None
    quote_says: str | None = None


def claims_to_ask(claims: Sequence[str], quote: Quote) -> list[str]:
    if quote.age == "old":
        return []
    shares = {claim: share(key_terms(claim), key_terms(quote.text)) for claim in claims}
    closest = sorted(claims, key=lambda claim: -shares[claim])[:MAX_CLAIMS_PER_QUOTE]
    if quote.tie == "user":
        return closest[:1] + [claim for claim in closest[1:] if shares[claim]]
    # A translation shares only names and numbers, but it must share those.
    is_foreign = len({detect_language(" ".join(claims)), detect_language(quote.text)} - {None}) == 2
    return [claim for claim in closest if shares[claim] >= MIN_SHARED_TERMS or (is_foreign and shares[claim])]


def hypothesis(claim: str, quote: Quote) -> str:
    """A page of the post's own days says "on Saturday" for "today", which no model can tell to be the same."""
    return " ".join(WHEN.sub("", claim).split()).replace(" .", ".") if quote.age == "fresh" else claim


def stance_from_scores(quote: Quote, scores: Mapping[str, Sequence[float]]) -> Stance:
    """`scores` are each claim's probabilities of being entailed and of being contradicted."""
    refuted = {
        claim: contradicted
        for claim, (_, contradicted) in scores.items()
        if contradicted >= MIN_CONTRADICTION and (quote.tie == "user" or _may_refute(claim, quote.text))
    }
    if refuted:
        claims = sorted(refuted, key=lambda claim: -refuted[claim])
        return Stance(REFUTES, refuted[claims[0]], claims, *(disagreement(claims[0], quote.text) or ()))
    supported = {
        claim: entailed
        for claim, (entailed, _) in scores.items()
        if entailed >= MIN_ENTAILMENT and not has_another_number(claim, quote.text)
    }
    return Stance(SUPPORTS, min(supported.values()), list(supported)) if supported and quote.may_support else Stance()


def stance_from_selector(claims: Sequence[str], quote: Quote) -> Stance:
    """A VLM was asked about the whole post."""
    if quote.selector_stance == REFUTES and quote.age != "old":
        return Stance(REFUTES, None, claims, *(disagreement(" ".join(claims), quote.text) or ()))
    is_support = quote.selector_stance == SUPPORTS and quote.may_support and quote.age != "old"
    return Stance(SUPPORTS, None, claims) if is_support else Stance()


def _may_refute(claim: str, quote: str) -> bool:
    only_passes_on = (is_question(quote) or (is_hearsay(quote) and not is_hearsay(claim))) and not rejects(quote)
    return not (only_passes_on or names_others(claim, quote))
