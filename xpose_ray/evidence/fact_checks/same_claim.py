"""Whether a post asserts the claim that a fact-check rated, denies it, or only resembles it."""

import regex

from xpose_ray.evidence.stances.roles import DENIAL, roles_by
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.evidence.stances.statements import statements_of
from xpose_ray.text.key_terms import key_terms
from xpose_ray.workspace.units import Row

MIN_PROBABILITY = 0.5
# A longer post is read by its statements that are most like the claim, and a rating of true cannot cover it.
MAX_STATEMENTS = 3

_OPENING = regex.compile(r"\A([^,，،:：]{1,12})[,，،:：]\s*(.+)", regex.DOTALL)


def same_claim(post: str, claim: str, models: InferenceModels) -> Row:
    """The columns `confident`, `is_denied` and `covers_post` of a match that is close in words and meaning."""
    roles = roles_by(models.encoder)
    # "No, the bridge was not sold" is the fact-check's headline, and the rating is of the opposite.
    headline = _OPENING.match(claim)
    is_turned = bool(headline and roles.role(headline[1]) == DENIAL)
    claim = headline[2] if headline and is_turned else claim
    statements = statements_of(post, roles)
    closest = sorted(statements, key=lambda each: -len(key_terms(each.text) & key_terms(claim)))[:MAX_STATEMENTS]
    if not closest:
        return {"confident": False}
    alike = " ".join(each.text for each in statements if each in closest and each.is_denied == closest[0].is_denied)
    entails, contradicts = (each >= MIN_PROBABILITY for each in models.score([(alike, claim)])[alike, claim])
    # The same story of another town contradicts the claim too, but lacks one of its words.
    if not (entails or (contradicts and key_terms(claim) <= key_terms(post))):
        return {"confident": False}
    is_denied = closest[0].is_denied is None or contradicts ^ is_turned ^ closest[0].is_denied
    if is_denied or is_turned or len(statements) > MAX_STATEMENTS:
        return {"confident": True, "is_denied": is_denied}
    scores = models.score((claim, each.text) for each in statements)
    return {"confident": True, "covers_post": all(entailed >= MIN_PROBABILITY for entailed, _ in scores.values())}
