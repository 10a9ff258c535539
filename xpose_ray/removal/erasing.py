"""Reports what is to go, and erases it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xpose_ray.errors import InputError, SetupError
from xpose_ray.library.outdated import EVIDENCE, mark
from xpose_ray.removal import library, posts
from xpose_ray.removal.doomed import Doomed, values_of
from xpose_ray.workspace import Workspace, erasure
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.model_files import model_cards, short_id
from xpose_ray.workspace.outages import naming_storage_faults
from xpose_ray.workspace.schemas import BOOKKEEPING_TABLES

# For each kind, the query that finds what was named, and the function that adds what goes with it.
KINDS = {
    "posts": (posts.NAMED_POSTS, posts.add_posts),
    "pages": (library.NAMED_PAGES, library.add_pages),
    "fact-checks": (library.NAMED_FACT_CHECKS, library.add_fact_checks),
}

_PLANS_WITHOUT = """
    SELECT post_id, content_id, stage, basis, coalesce(list(key ORDER BY place) FILTER (NOT is_gone), []) AS units
    FROM (SELECT *, key IN (FROM gone) AS is_gone
        FROM (SELECT *, unnest(units) AS key, generate_subscripts(units, 1) AS place FROM plans))
    GROUP BY ALL HAVING bool_or(is_gone)"""
_CONTENTS = "SELECT content_id FROM stored_posts WHERE post_id IN (FROM touched) AND {}"


@dataclass(frozen=True)
class RemovalReport:
    items: dict[str, str] = field(default_factory=dict)
    """The opening words of each post, page or fact-check, by its id or address."""
    rows: dict[str, int] = field(default_factory=dict)
    """How many go from each table, with those of earlier versions and settings."""
    files: int = 0
    """Stored images and copies of pages."""
    indexes: int = 0
    outdated_posts: int = 0
    """They rested on what goes, and lose their findings and verdicts until they are checked again."""
    derived: list[str] = field(default_factory=list)
    """The workspace's models and reports that were made with what goes. They stay."""

    @property
    def is_empty(self) -> bool:
        return not (self.items or self.rows or self.files or self.indexes)


def remove(workspace: Workspace, kind: str, names: Sequence[str], dry_run: bool) -> RemovalReport:
    if kind not in KINDS:
        raise SetupError(f"Cannot remove {kind!r}. Choose one of: {', '.join(KINDS)}.")
    if not names:
        raise SetupError(f"Name what to remove: xpose remove {kind} ID-OR-URL...")
    request = digest(kind, sorted(set(names)))

    def work_out() -> Doomed:
        doomed, (query, add) = Doomed(workspace), KINDS[kind]
        found = workspace.query(query, names=string_table(id=set(names))).to_pylist()
        # After a kill, the same command may find that they have already gone.
        if (unknown := set(names) - {row["name"] for row in found}) and request != workspace.manifest.last_removal:
            listed = ", ".join(map(repr, sorted(unknown)))
            others = " or ".join(name for name in KINDS if name != kind)
            raise InputError(f"The workspace's {kind} have no {listed}. Nothing was removed. Did you mean {others}?")
        add(doomed, found)
        if kind == "posts" and doomed.ids(_CONTENTS.format("label IS NOT NULL"), touched=doomed.touched_posts):
            # A training run that was killed leaves its examples there.
            doomed.erasure.folders.add("runs")
        return doomed

    def prepare(doomed: Doomed, run_id: str) -> None:
        changes = workspace.manifest.library_removals + (kind != "posts")
        workspace.update_manifest(last_removal=request, library_removals=changes)
        if kind != "posts":
            mark(workspace, run_id, _remaining(doomed), EVIDENCE)
            plans = workspace.query(_PLANS_WITHOUT, gone=string_table(key=doomed.keys))
            workspace.append(run_id, "plans", plans.to_pylist())

    return erase(workspace, work_out, dry_run, prepare)


@naming_storage_faults()
def erase(
    workspace: Workspace,
    work_out: Callable[[], Doomed],
    dry_run: bool,
    prepare: Callable[[Doomed, str], None] = lambda doomed, run_id: None,
) -> RemovalReport:
    if dry_run and not erasure.is_pending(workspace.store):
        return _report(work_out())
    with workspace.writing() as run_id:
        report = _report(doomed := work_out())
        if not (dry_run or report.is_empty):
            workspace.update_manifest(finished_builds={})
            prepare(doomed, run_id)
            erasure.begin(workspace.store, doomed.erasure)
            erasure.finish(workspace.store)
    return report


def _report(doomed: Doomed) -> RemovalReport:
    workspace, gone = doomed.workspace, doomed.erasure
    tables = [name for name in workspace.tables if name in gone.rows and name not in BOOKKEEPING_TABLES]
    rows = {name: workspace.count_stored(name, gone.condition(name, workspace.schema(name))) for name in tables}
    return RemovalReport(
        doomed.items,
        {name: number for name, number in rows.items() if number},
        len(gone.files),
        sum(name.startswith("index/") for name in {*gone.folders, *gone.rows}),
        len(_remaining(doomed)),
        _derived(doomed),
    )


def _remaining(doomed: Doomed) -> set[str]:
    left = doomed.workspace.without(doomed.erasure)
    return values_of(left, "SELECT post_id FROM posts WHERE post_id IN (FROM touched)", touched=doomed.touched_posts)


def _derived(doomed: Doomed) -> list[str]:
    """A model lists the posts that it was trained on. Reports and trials do not, so any labelled post names them."""
    store, touched = doomed.workspace.store, doomed.touched_posts
    contents = set(map(short_id, doomed.ids(_CONTENTS.format("true"), touched=touched)))
    is_labelled = bool(doomed.ids(_CONTENTS.format("label IS NOT NULL"), touched=touched))
    models = [
        f"models/{name}"
        for name, card in (model_cards(doomed.workspace) if touched else {}).items()
        if (contents & set(card["trained_on"].split()) if "trained_on" in card else is_labelled)
    ]
    if not (models or is_labelled):
        return []
    reports = [f"reports/{info.base_name}" for info in store.list("reports")]
    return [*models, *reports, *["trials"] * bool(store.list("trials"))]
