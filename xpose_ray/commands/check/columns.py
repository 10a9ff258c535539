"""The columns that `check` adds to the user's own."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from xpose_ray.evidence.stages import STAGES
from xpose_ray.judging.facts import fact_sentence
from xpose_ray.sources.exported import CHECKED_POST_ID
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.labels import why_unsure
from xpose_ray.workspace.schemas import FLAG, NUMBER, TEXT, texts
from xpose_ray.workspace.table_files import Link
from xpose_ray.workspace.units import Row

QUOTES = 3
PREFIX = "xpose_"
_OF_A_QUOTE = [f"{kind}_{n}" for n in range(1, QUOTES + 1) for kind in ("quote", "stance", "link", "published")]
_LEADING = {"verdict": TEXT}
_TYPES = {"probability": NUMBER, "calibrated": FLAG}
_TYPES |= texts("by_class", "reason", "review", "facts", *_OF_A_QUOTE, "duplicates", "search_by_hand")
_TYPES |= texts("problems", "model")
STAGE_COLUMNS = {name: (stage, sql) for stage, declared in STAGES.items() for name, sql in declared.columns.items()}
CHECK_COLUMNS = [*_LEADING, *STAGE_COLUMNS, *_TYPES, CHECKED_POST_ID]


def column_types(posts: Sequence[Row]) -> dict[str, pa.DataType]:
    found = {name: pa.array([post[name] for post in posts]).type for name in STAGE_COLUMNS if name in posts[0]}
    of_stages = {name: TEXT if pa.types.is_null(kind) else kind for name, kind in found.items()}
    return {**_LEADING, **of_stages, **_TYPES, CHECKED_POST_ID: TEXT}


def stage_columns(workspace: Workspace, post_ids: Collection[str]) -> dict[str, pa.Table]:
    """The post ids and values of each column whose stage is part of the workspace's build."""
    built = {name: sql for name, (stage, sql) in STAGE_COLUMNS.items() if stage in workspace.manifest.plan_digests}
    checked = string_table(post_id=post_ids)
    return {
        name: workspace.query(f"FROM ({sql}) SEMI JOIN checked USING (post_id)", checked=checked)
        for name, sql in built.items()
    }


def cells_of(post: Row) -> Row:
    cells = post | {
        "reason": why_unsure(post["reason"], bool(post["excerpts"])),
        "by_class": by_class(post) or None,
        "facts": "\n".join(f"{fact_sentence(f)} ({f['source'] or f['title']})" for f in post["facts"]) or None,
        "duplicates": ", ".join(post["duplicates"]) or None,
        "search_by_hand": Link.of(next(iter(post["search_links"].values()), None)),
        "problems": "\n".join(post["problems"]) or None,
        CHECKED_POST_ID: post["post_id"] or None,
    }
    for number, excerpt in enumerate(post["excerpts"][:QUOTES], 1):
        day = excerpt["published_at"] and excerpt["published_at"][:10]
        cells |= {
            f"quote_{number}": excerpt["cited"],
            f"link_{number}": Link.of(excerpt["source"]),
            f"published_{number}": day,
        }
        cells[f"stance_{number}"] = excerpt["stance"]
    return cells


def by_class(post: Row) -> str:
    """Likeliest first. Empty for two classes, where `probability` says it all."""
    chances = sorted(post.get("probabilities") or (), key=lambda each: -each["probability"])
    return ", ".join(f"{each['label']} {each['probability']:.0%}" for each in chances) if len(chances) > 2 else ""


def names_beside(own_names: Collection[str]) -> dict[str, str]:
    """What each of our columns is called in a file that has these."""
    taken = {name.casefold() for name in own_names}

    def free(name: str) -> str:
        return free(PREFIX + name) if name in taken else name

    return {name: free(name) for name in CHECK_COLUMNS}


def added_by_check(names: Sequence[str]) -> set[str]:
    """Our columns, if the file still has them side by side and in our order. An earlier release wrote fewer."""
    end = names.index(CHECKED_POST_ID) + 1 if CHECKED_POST_ID in names else 0
    for start in range(end):
        written = list(names[start:end])
        ours = list(names_beside(names[:start]).values())
        if written[0] == ours[0] and written == [name for name in ours if name in written]:
            return set(written)
    return set()
