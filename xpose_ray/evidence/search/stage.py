"""Search: one unit for each post and route, which merges what the providers find."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from xpose_ray.common.dates import is_placeholder
from xpose_ray.common.plain_text import counted
from xpose_ray.common.routes import ROUTES, Route
from xpose_ray.engine.blocks import SETBACKS
from xpose_ray.engine.stage import Stage, grouped
from xpose_ray.evidence.calls.image_access import PresignedCopies
from xpose_ray.evidence.calls.stage import RESULT_COLUMNS, queries_of
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.evidence.search.hits import Hit, interleave
from xpose_ray.evidence.search.local import pages_by_photo, pages_by_text, withdrawn_sentence
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.library.collections import PAGES, PHOTOS, replaced_pages
from xpose_ray.library.text_search import TextSearch
from xpose_ray.web.credibility import is_same_page
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit, imported

if TYPE_CHECKING:
    from xpose_ray.library.photo_search import PhotoSearch

# Part of the recipe: raise it when the stored answers should be merged again. No search is repeated.
SEARCH_VERSION = 2
RECORDED_COLUMNS = ("query", "url", "title", "snippet", "image_url", "image", "page_id")


class SearchTask:
    """What the `chosen` providers have for one post and route."""

    def __init__(
        self, post: Row, route: Route, chosen: Sequence[str], calls: Sequence[Row], recorded: list[Hit], local: object
    ) -> None:
        """`local` is what decides the library's results, or None if the library is not searched."""
        self.post_id, self.route, self.recorded = post["post_id"], route, recorded
        failed = {setback["key"] for setback in post[SETBACKS] if setback["status"] == "failed"}
        self.incomplete = any(call["key"] in failed for call in calls)
        """Whether a call failed, so that finding nothing does not mean that there is nothing."""
        answered = grouped([call for call in calls if call["key"] not in failed], "provider")
        keys = {name: [call["key"] for call in own] for name, own in answered.items()}
        inputs = {**keys, "recorded": [tuple(vars(hit).values()) for hit in recorded], "local": local}
        self.inputs: dict[str, Any] = {name: inputs[name] for name in chosen if inputs.get(name)}
        """For each provider that has something to offer, what decides its results."""
        results = grouped(post["search_results"], "key")
        self._answers = {name: [results[key] for key in own] for name, own in keys.items()}

    def why_skipped(self, has_queries: bool) -> str:
        reason = "nothing_to_search" if has_queries else f"post_has_no_{self.route}"
        return "calls_failed" if self.incomplete else reason

    def rankings(self, provider: str) -> list[list[Hit]]:
        """Of any but `local`."""
        return [self.recorded] if provider == "recorded" else list(map(_live_hits, self._answers[provider]))

    def nothing_found(self, **rows: list[Row]) -> Outcome:
        return Outcome("skipped", "calls_failed", rows) if self.incomplete else Outcome.empty("no_results", **rows)


def recorded_hits(rows: Iterable[Row]) -> list[Hit]:
    by_rank = sorted(rows, key=lambda row: row["rank"])
    return [Hit("recorded", **{name: row[name] for name in RECORDED_COLUMNS}) for row in by_rank]


def _live_hits(results: Iterable[Row]) -> list[Hit]:
    hits = [Hit(**{name: row[name] for name in RESULT_COLUMNS}) for row in results]
    # Release 0.1.0 stored whatever date a service gave.
    return [replace(h, published_at=None) if h.published_at and is_placeholder(h.published_at) else h for h in hits]


class SearchStage(Stage):
    name = "search"
    reads = ("image_texts", "claims", "calls", "search_results", "recorded_hits", SETBACKS)
    writes = ("hits", "photo_views", "photo_comparisons")

    def __init__(self, context: Context) -> None:
        self._settings = settings = context.settings[SearchSettings]
        super().__init__(context.workspace, settings)
        self._providers = {route: settings.chosen(route) for route in ROUTES}
        self._live, self._replaced = settings.offered("text"), replaced_pages(context.workspace)
        self._indexes = {
            route: context.index_of(PAGES if route == "text" else PHOTOS)
            for route in ROUTES
            if self.enabled and "local" in self._providers[route]
        }
        self.recipe = digest(self.name, SEARCH_VERSION, settings.results_per_route)
        self.summary = "; ".join(f"by {route}: {', '.join(self._providers[route]) or 'off'}" for route in ROUTES)
        if "text" in self._indexes:
            self.summary += f"; {counted(self._indexes['text'].size, 'page')} in the library"
        self.searches = list(self._indexes.values())
        self.plan_inputs = [self._providers, settings.use_post_text, settings.generated_queries]
        self._store = context.workspace.store

    def begin(self) -> Mapping[str, Row]:
        """Not in the calls stage, which is no part of a build once its providers are turned off."""
        PresignedCopies(self._settings.presign, self._store).delete_leftovers()
        return {}

    def units_for(self, post: Row) -> list[Unit]:
        return [self._unit(post, "text", queries_of(post, self._settings)), self._unit(post, "image", post["images"])]

    def _unit(self, post: Row, route: Route, queries: Sequence[str]) -> Unit:
        item_id, index, link = f"{post['post_id']} ({route})", self._indexes.get(route), post.get("link")
        recorded = self._up_to_date(recorded_hits(row for row in post["recorded_hits"] if row["route"] == route))
        calls = [call for call in post["calls"] if self._asks(call, route, queries)]
        local = [queries, index.state] if queries and index and index.size else None
        task = SearchTask(post, route, self._providers[route], calls, recorded, local)
        if not task.inputs:
            return self.skip(item_id, task.why_skipped(bool(queries)))
        inputs = [task.post_id, route, list(task.inputs.items()), *filter(None, [link])]
        return self.unit(item_id, [*inputs, "incomplete"] if task.incomplete else inputs, (task, queries, link))

    def _up_to_date(self, recorded: Sequence[Hit]) -> list[Hit]:
        """What was brought for another post may be another passage of the page, and so replaces nothing here."""
        newer = {self._replaced.get(hit.page_id or "", "") for hit in recorded} - {""}
        for_others = self._brought_among(newer - {hit.page_id for hit in recorded})
        hits = [hit if self._replaced.get(hit.page_id or "") in for_others else self._newest(hit) for hit in recorded]
        return list({hit.page_id or number: hit for number, hit in enumerate(hits)}.values()) if newer else hits

    def _brought_among(self, page_ids: Collection[str]) -> set[str]:
        return {row["page_id"] for row in imported(self.archive.versions("recorded_hits", "page_id", page_ids))}

    def _newest(self, hit: Hit) -> Hit:
        if not (newest := self._replaced.get(hit.page_id or "")):
            return hit
        page = stored_pages(self.archive, [newest])[newest]
        return replace(hit, page_id=newest, url=page["url"], title=page["title"], snippet=None)

    def _asks(self, call: Row, route: Route, queries: Sequence[str]) -> bool:
        """Whether the call is this route's, and not one made only for visual evidence."""
        if call["route"] != route or call["provider"] not in self._providers[route]:
            return False
        return call["kind"] != "images" or call["query"] in map(self._live[call["provider"]].query_for, queries)

    @cached_property
    def _older(self) -> dict[str, list[str]]:
        """The ids of each page's earlier versions."""
        older = defaultdict(list)
        for old, newest in self._replaced.items():
            older[newest].append(old)
        return older

    @cached_property
    def _texts(self) -> TextSearch:
        return TextSearch(self._indexes["text"])

    @cached_property
    def _photos(self) -> "PhotoSearch":
        from xpose_ray.library.photo_search import PhotoSearch

        return PhotoSearch(self._indexes["image"])

    def outcome_of(self, unit: Unit) -> Outcome:
        task, queries, link = unit.task
        learnt: dict[str, list[Row]] = {"photo_views": [], "photo_comparisons": []}
        others = interleave(
            interleave(self._in_library(task.route, queries, learnt) if name == "local" else task.rankings(name))
            for name in task.inputs
        )
        # The page that the post was read from is no evidence for it.
        others = [hit for hit in others if not (link and hit.url and is_same_page(link, hit.url))]
        # Every page that the user brought is read, even if several have one URL.
        if brought := [hit for hit in task.recorded if hit.page_id and "recorded" in task.inputs]:
            # A post that has its own evidence does not get what was brought for others.
            known = {hit.page_id for hit in brought}
            known |= self._brought_among({hit.page_id for hit in others if hit.page_id} - known)
            others = [hit for hit in others if hit.page_id not in known]
        hits = brought + others[: max(self._settings.results_per_route - len(brought), 0)]
        rows = [{"post_id": task.post_id, "route": task.route, "rank": n, **vars(hit)} for n, hit in enumerate(hits, 1)]
        for row in rows:
            if task.route == "text" and (older := self._older.get(row["page_id"])):
                row |= withdrawn_sentence(self.archive, row["page_id"], older, queries)
        return Outcome.ok(hits=rows, **learnt) if rows else task.nothing_found(**learnt)

    def _in_library(self, route: Route, queries: Sequence[str], learnt: dict[str, list[Row]]) -> list[list[Hit]]:
        if route == "image":
            return [pages_by_photo(self._photos, self.archive, blob, learnt) for blob in queries]
        found = (pages_by_text(self._texts, query, self._settings.results_per_route) for query in queries)
        return [list(map(self._newest, hits)) for hits in found]
