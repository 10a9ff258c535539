"""Search: one unit for each post and route, which merges what the providers find."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from xpose_ray.common.dates import is_placeholder
from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.common.routes import ROUTES, Route
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.stage import Group, Plan, Stage, grouped
from xpose_ray.evidence.calls.caller import Call
from xpose_ray.evidence.calls.presigned_copies import delete_leftover_copies
from xpose_ray.evidence.calls.stage import RESULT_COLUMNS, queries_of
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.search.hits import Hit, interleave
from xpose_ray.evidence.search.local import pages_by_photo, pages_by_text
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.library.collections import PAGES, PHOTOS
from xpose_ray.library.text_search import TextSearch
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

if TYPE_CHECKING:
    from xpose_ray.library.photo_search import PhotoSearch

# Part of the recipe: raise it when the stored answers should be merged again. No search is repeated.
SEARCH_VERSION = 2
RECORDED_COLUMNS = ("query", "url", "title", "snippet", "image_url", "image", "page_id")


@dataclass(frozen=True)
class SearchTask:
    route: Route
    providers: Sequence[str]
    """Those that have something to offer."""
    queries: Sequence[str]
    """Texts, or the blobs of images."""
    recorded: Sequence[Hit]
    answered: Mapping[str, Sequence[str]]
    """The keys of each live provider's calls that have an answer."""
    incomplete: bool
    """Whether a call failed, so that finding nothing does not mean that there is nothing."""
    answers: Mapping[str, Sequence[Hit]] = field(default_factory=dict)
    """By those keys. They are read only for the units that are missing."""


def recorded_hits(rows: Iterable[Row]) -> list[Hit]:
    by_rank = sorted(rows, key=lambda row: row["rank"])
    return [Hit("recorded", **{name: row[name] for name in RECORDED_COLUMNS}) for row in by_rank]


def stored_answers(workspace: Workspace, keys: set[str]) -> dict[str, list[Hit]]:
    """The results of the calls with these keys."""
    answers: dict[str, list[Hit]] = {key: [] for key in keys}
    if keys:
        for row in workspace.current("search_results", ["key", *RESULT_COLUMNS], keys=keys).to_pylist():
            # Release 0.1.0 stored whatever date a service gave.
            if row["published_at"] and is_placeholder(row["published_at"]):
                row["published_at"] = None
            answers[row.pop("key")].append(Hit(**row))
    return answers


class SearchStage(Stage):
    name = "search"
    reads = ("image_text", "claims", "calls")

    def __init__(self, context: Context) -> None:
        self._settings = settings = context.settings[SearchSettings]
        super().__init__(context.workspace, settings)
        self._providers = {route: settings.chosen(route) for route in ROUTES}
        self._indexes = {
            route: context.index_of(PAGES if route == "text" else PHOTOS)
            for route in ROUTES
            if self.enabled and "local" in self._providers[route]
        }
        self.recipe = digest(self.name, SEARCH_VERSION, settings.results_per_route)
        self.summary = "; ".join(f"by {route}: {', '.join(self._providers[route]) or 'off'}" for route in ROUTES)
        if "text" in self._indexes:
            self.summary += f"; {counted(self._indexes['text'].size, 'page')} in the library"

    def plan_inputs(self) -> object:
        return [self._providers, self._settings.use_post_text, self._settings.generated_queries]

    def library_state(self) -> object:
        return [index.state for index in self._indexes.values()]

    def begin(self, stored: Workspace) -> None:
        """Not in the calls stage, which is no part of a build once its providers are turned off."""
        delete_leftover_copies(self._settings.presign, stored.store)

    def plan(self, group: Group) -> Plan:
        by_text = queries_of(group, self._settings)
        post_ids = [post["post_id"] for post in group.posts]
        recorded = grouped(self.workspace.current("recorded_hits", about=group.about).to_pylist(), "post_id")
        calls = group.memo.get("calls", {})
        outcomes = group.rows("calls", "outcomes", ["status"]) if calls else {}
        plan = {}
        for post_id, post in zip(post_ids, group.posts, strict=True):
            queries = {"text": by_text[post_id], "image": post["images"]}
            statuses = {row["key"]: row["status"] for row in outcomes.get(post_id, ())}
            made = [(unit, statuses[unit.key]) for unit in calls.get(post_id, ()) if isinstance(unit.task, Call)]
            plan[post_id] = [self._unit(post_id, route, queries[route], recorded[post_id], made) for route in ROUTES]
        return plan

    def _unit(
        self,
        post_id: str,
        route: Route,
        queries: Sequence[str],
        recorded_rows: Sequence[Row],
        calls: Sequence[tuple[Unit, str]],
    ) -> Unit:
        recorded = recorded_hits(row for row in recorded_rows if row["route"] == route)
        index = self._indexes.get(route)
        answered: dict[str, list[str]] = {}
        incomplete = False
        for call, status in calls:
            if not self._asks(call.task, route, queries):
                continue
            if status == "failed":
                incomplete = True
            else:
                answered.setdefault(call.task.provider.name, []).append(call.key)
        inputs = {
            **answered,
            "recorded": [tuple(vars(hit).values()) for hit in recorded],
            "local": [queries, self.library_state()] if queries and index and index.size else None,
        }
        providers = [name for name in self._providers[route] if inputs.get(name)]
        item_id = f"{post_id} ({route})"
        if not providers and incomplete:
            return self.skip(item_id, "calls_failed")
        if not providers:
            return self.skip(item_id, "nothing_to_search" if queries else f"post_has_no_{route}")
        task = SearchTask(route, providers, queries, recorded, answered, incomplete)
        identity = [post_id, route, [(name, inputs[name]) for name in providers]]
        return self.unit(item_id, [*identity, "incomplete"] if incomplete else identity, (post_id, task))

    def _asks(self, call: Call, route: Route, queries: Sequence[str]) -> bool:
        """Whether the call is this route's, and not one made only for visual evidence."""
        provider = call.provider
        if provider.route != route or provider.name not in self._providers[route]:
            return False
        return provider.kind != "images" or call.query in map(provider.query_for, queries)

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        def keys_of(unit: Unit) -> list[str]:
            return [key for keys in unit.task[1].answered.values() for key in keys]

        def answered(unit: Unit) -> Unit:
            post_id, task = unit.task
            return replace(unit, task=(post_id, replace(task, answers={key: answers[key] for key in keys_of(unit)})))

        answers = stored_answers(self.workspace, {key for unit in units for key in keys_of(unit)})
        return super().batches(list(map(answered, units)) if answers else units)

    def prepare(self, runner: Runner, run_id: str, progress: Progress) -> None:
        for index in self._indexes.values():
            if index.size:
                index.update(runner, run_id, progress)

    @cached_property
    def _texts(self) -> TextSearch:
        return TextSearch(self._indexes["text"])

    @cached_property
    def _photos(self) -> "PhotoSearch":
        from xpose_ray.library.photo_search import PhotoSearch

        return PhotoSearch(self._indexes["image"])

    @cached_property
    def _brought_pages(self) -> set[str]:
        query = "SELECT DISTINCT page_id FROM recorded_hits WHERE page_id IS NOT NULL"
        return set(self.workspace.query(query)["page_id"].to_pylist())

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        outcomes = []
        for post_id, task in (unit.task for unit in units):
            rankings = [interleave(self._rankings(name, task)) for name in task.providers]
            # Every page that the user brought is read, even if several have one URL.
            brought = [hit for hit in task.recorded if hit.page_id and "recorded" in task.providers]
            # A post that has its own evidence does not get what was brought for others.
            known = self._brought_pages if brought else set()
            others = [hit for hit in interleave(rankings) if hit.page_id not in known]
            hits = brought + others[: max(self._settings.results_per_route - len(brought), 0)]
            rows = [{"post_id": post_id, "route": task.route, "rank": n, **vars(hit)} for n, hit in enumerate(hits, 1)]
            nothing = Outcome.skipped("calls_failed") if task.incomplete else Outcome.empty("no_results")
            outcomes.append(Outcome.ok(hits=rows) if rows else nothing)
        return outcomes

    def _rankings(self, provider: str, task: SearchTask) -> list[Sequence[Hit]]:
        if provider in task.answered:
            return [task.answers[key] for key in task.answered[provider]]
        if provider == "recorded":
            return [task.recorded]
        if task.route == "text":
            return [pages_by_text(self._texts, query, self._settings.results_per_route) for query in task.queries]
        return [pages_by_photo(self._photos, blob, self.workspace.read_blob(blob)) for blob in task.queries]
