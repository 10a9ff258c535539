"""The columns that `check` adds to the user's own."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from xpose_ray.sources.exported import CHECKED_POST_ID
from xpose_ray.workspace.facts import fact_sentence
from xpose_ray.workspace.labels import why_unsure
from xpose_ray.workspace.units import Row

QUOTES = 3
PREFIX = "xpose_"
_OF_A_QUOTE = [f"{kind}_{n}" for n in range(1, QUOTES + 1) for kind in ("quote", "link", "published")]
_TEXTS = ["reason", "review", "facts", *_OF_A_QUOTE]
TYPES = {
    "verdict": pa.string(),
    "probability": pa.float64(),
    "calibrated": pa.bool_(),
    "by_class": pa.string(),
    **dict.fromkeys([*_TEXTS, "problems", "model", CHECKED_POST_ID], pa.string()),
}


def cells_of(post: Row) -> Row:
    """In the order of `TYPES`."""
    cells = post | {
        "reason": why_unsure(post["reason"], bool(post["excerpts"])),
        "by_class": by_class(post) or None,
        "facts": "\n".join(f"{fact_sentence(f)} ({f['source'] or f['title']})" for f in post["facts"]) or None,
        "problems": "\n".join(post["problems"]) or None,
        CHECKED_POST_ID: post["post_id"] or None,
    }
    for number, excerpt in enumerate(post["excerpts"][:QUOTES], 1):
        day = excerpt["published_at"] and f"{excerpt['published_at']:%Y-%m-%d}"
        cells |= {f"quote_{number}": excerpt["cited"], f"link_{number}": excerpt["source"], f"published_{number}": day}
    return {name: cells.get(name) for name in TYPES}


def by_class(post: Row) -> str:
    """Likeliest first. Empty for two classes, where `probability` says it all."""
    chances = sorted(post.get("probabilities") or (), key=lambda each: -each["probability"])
    return ", ".join(f"{each['label']} {each['probability']:.0%}" for each in chances) if len(chances) > 2 else ""


def names_beside(own_names: Collection[str]) -> dict[str, str]:
    """What each of our columns is called in a file that has these."""
    taken = {name.casefold() for name in own_names}

    def free(name: str) -> str:
        return free(PREFIX + name) if name in taken else name

    return {name: free(name) for name in TYPES}


def added_by_check(names: Sequence[str]) -> set[str]:
    """Our columns, if the file still has them as we wrote them. The user may have added more after them."""
    end = names.index(CHECKED_POST_ID) + 1 if CHECKED_POST_ID in names else 0
    start = max(end - len(TYPES), 0)
    return set(names[start:end]) if list(names[start:end]) == list(names_beside(names[:start]).values()) else set()
