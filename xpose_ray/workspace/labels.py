"""The names that verdicts and reviews use beside a workspace's own classes."""

from collections.abc import Mapping
from typing import Any

UNSURE = "unsure"
MISLEADING = "misleading"
NOT_MISLEADING = "not misleading"
BINARY_CLASSES = [NOT_MISLEADING, MISLEADING]
# Where a verdict without a probability stands among those that have one.
RISK_OF_VERDICT = {MISLEADING: 0.9, NOT_MISLEADING: 0.1}

# Why a verdict is `unsure`, by its `reason`.
_UNSURE_BECAUSE = {
    "no_evidence": "No usable quote was found.",
    "nothing_to_read": "The model needs a text or an image that this post lacks.",
    "uncertain": "The probability is in the uncertain band.",
    "not_enough": "The quotes do not settle it.",
    "conflicting": "The sources disagree.",
    "no_judge": "No model or judge was set.",
    "judge_failed": "The judge gave no usable answer.",
    "not_built": "A step failed for this post, or reached the spending cap, so its evidence is not known.",
    "unreadable": "The row could not be read as a post.",
}
_NONE_WAS_READ = "The model was given none of the quotes: it may not read fact-checks or later pages, for example."


def why_unsure(reason: str | None, has_quotes: bool) -> str | None:
    if reason == "no_evidence" and has_quotes:
        return _NONE_WAS_READ
    return _UNSURE_BECAUSE.get(reason, reason) if reason else None


def by_class(post: Mapping[str, Any]) -> str:
    """Likeliest first. Empty for two classes, where `probability` says it all."""
    chances = sorted(post.get("probabilities") or (), key=lambda each: -each["probability"])
    return ", ".join(f"{each['label']} {each['probability']:.0%}" for each in chances) if len(chances) > 2 else ""
