"""The columns that `check` adds to the user's own in CSV, JSON Lines and Parquet, and how they are known again."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from xpose_ray.assessing.facts import fact_with_source
from xpose_ray.assessing.post_reports import STAGE_COLUMNS
from xpose_ray.reviewing.sheet import HEADINGS
from xpose_ray.sources.exported import CHECKED_POST_ID
from xpose_ray.workspace.labels import by_class, why_unsure
from xpose_ray.workspace.schemas import FLAG, NUMBER, TEXT, texts
from xpose_ray.workspace.units import Row

QUOTES = 3
PREFIX = "xpose_"
_OF_A_QUOTE = [f"{kind}_{n}" for n in range(1, QUOTES + 1) for kind in ("quote", "stance", "link", "published")]
_TYPES = {"probability": NUMBER, "calibrated": FLAG}
_TYPES |= texts("by_class", "reason", "review", "reviewer", "facts", *_OF_A_QUOTE, "duplicates", "search_by_hand")
_TYPES |= texts("problems", "model", CHECKED_POST_ID)
CHECK_COLUMNS = ["verdict", *STAGE_COLUMNS, *_TYPES]


def column_types(posts: Sequence[Row]) -> dict[str, pa.DataType]:
    found = {name: pa.array([post[name] for post in posts]).type for name in STAGE_COLUMNS if name in posts[0]}
    return {"verdict": TEXT} | {name: TEXT if pa.types.is_null(kind) else kind for name, kind in found.items()} | _TYPES


def cells_of(post: Row) -> Row:
    cells = post | {
        "reason": why_unsure(post["reason"], bool(post["excerpts"])),
        "by_class": by_class(post) or None,
        "facts": "\n".join(map(fact_with_source, post["facts"])) or None,
        "duplicates": ", ".join(post.get("duplicates", ())) or None,
        "search_by_hand": next(iter(post["search_links"].values()), None),
        "problems": "\n".join(post["problems"]) or None,
        CHECKED_POST_ID: post["post_id"] or None,
    }
    for number, excerpt in enumerate(post["excerpts"][:QUOTES], 1):
        cells |= {
            f"quote_{number}": excerpt["cited"],
            f"stance_{number}": excerpt["stance"],
            f"link_{number}": excerpt["source"],
            f"published_{number}": excerpt["published_at"] and excerpt["published_at"][:10],
        }
    return cells


def names_beside(own_names: Collection[str], ours: Collection[str]) -> dict[str, str]:
    """What each of our columns is called in a file that has the user's."""
    taken = {name.casefold() for name in own_names}

    def free(name: str) -> str:
        return free(PREFIX + name) if name.casefold() in taken else name

    return {name: free(name) for name in ours}


def added_by_check(names: Sequence[str]) -> set[str]:
    """Our columns, if the file still has them side by side and in our order. Some may have been deleted."""
    end = names.index(CHECKED_POST_ID) + 1 if CHECKED_POST_ID in names else 0
    for start in range(end):
        written = list(names[start:end])
        for layout in (HEADINGS, CHECK_COLUMNS):
            ours = list(names_beside(names[:start], layout).values())
            if written[0] == ours[0] and written == [name for name in ours if name in written]:
                return set(written)
    return set()
