"""Search: one unit for each post and route, which merges what the providers find."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from xpose_ray.common.dates import is_placeholder
from xpose_ray.common.plain_text import counted
from xpose_ray.common.routes import ROUTES, Route
from xpose_ray.engine.blocks import SETBACKS
from xpose_ray.engine.stage import Plan, Stage, grouped
from xpose_ray.evidence.calls.presigned_copies import delete_leftover_copies
from xpose_ray.evidence.calls.stage import RESULT_COLUMNS, queries_of
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.evidence.search.hits import Hit, interleave
from xpose_ray.evidence.search.local import pages_by_photo, pages_by_text
from xpose_ray.evidence.search.replaced import withdrawn_sentence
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


@dataclass(frozen=True)
class SearchTask:
    route: Route
    providers: Sequence[str]
    """Those that have something to offer."""
    queries: Sequence[str]
    """Texts, or the blobs of images."""
    recorded: Sequence[Hit]
    answers: Mapping[str, Sequence[Sequence[Row]]]
    """The results of each live provider's calls that have an answer."""
    incomplete: bool
    """Whether a call failed, so that finding nothing does not mean that there is nothing."""
    link: str | None
    """The page that the post was read from, which is no evidence for it."""


def recorded_hits(rows: Iterable[Row]) -> list[Hit]:
    by_rank = sorted(rows, key=lambda row: row["rank"])
    return [Hit("recorded", **{name: row[name] for name in RECORDED_COLUMNS}) for row in by_rank]


def live_hits(results: Iterable[Row]) -> list[Hit]:
    hits = [Hit(**{name: row[name] for name in RESULT_COLUMNS}) for row in results]
    # Release 0.1.0 stored whatever date a service gave.
    return [replace(h, published_at=None) if h.published_at and is_placeholder(h.published_at) else h for h in hits]


def failed_keys(post: Row) -> set[str]:
    return {setback["key"] for setback in post[SETBACKS] if setback["status"] == "failed"}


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
        self._delete_leftover_copies = partial(delete_leftover_copies, settings.presign, context.workspace.store)

    def begin(self) -> Mapping[str, Row]:
        """Not in the calls stage, which is no part of a build once its providers are turned off."""
        self._delete_leftover_copies()
        return {}

    def plan(self, posts: Sequence[Row]) -> Plan:
        return {post["post_id"]: [self._unit(post, route) for route in ROUTES] for post in posts}

    def _unit(self, post: Row, route: Route) -> Unit:
        post_id, index = post["post_id"], self._indexes.get(route)
        queries = queries_of(post, self._settings) if route == "text" else post["images"]
        recorded = self._up_to_date(recorded_hits(row for row in post["recorded_hits"] if row["route"] == route))
        calls, failed = [call for call in post["calls"] if self._asks(call, route, queries)], failed_keys(post)
        incomplete = any(call["key"] in failed for call in calls)
        by_provider = grouped([call for call in calls if call["key"] not in failed], "provider")
        answered = {name: [call["key"] for call in own] for name, own in by_provider.items()}
        inputs = {
            **answered,
            "recorded": [tuple(vars(hit).values()) for hit in recorded],
            "local": [queries, index.state] if queries and index and index.size else None,
        }
        providers = [name for name in self._providers[route] if inputs.get(name)]
        item_id = f"{post_id} ({route})"
        if not providers and incomplete:
            return self.skip(item_id, "calls_failed")
        if not providers:
            return self.skip(item_id, "nothing_to_search" if queries else f"post_has_no_{route}")
        results = grouped(post["search_results"], "key")
        answers = {name: [results[key] for key in keys] for name, keys in answered.items()}
        task = SearchTask(route, providers, queries, recorded, answers, incomplete, post.get("link"))
        identity = [post_id, route, [(name, inputs[name]) for name in providers], *filter(None, [task.link])]
        return self.unit(item_id, [*identity, "incomplete"] if incomplete else identity, (post_id, task))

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

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        return [self._search(*unit.task) for unit in units]

    def _search(self, post_id: str, task: SearchTask) -> Outcome:
        learnt: dict[str, list[Row]] = {"photo_views": [], "photo_comparisons": []}
        others = interleave(interleave(self._rankings(name, task, learnt)) for name in task.providers)
        others = [hit for hit in others if not (task.link and hit.url and is_same_page(task.link, hit.url))]
        # Every page that the user brought is read, even if several have one URL.
        if brought := [hit for hit in task.recorded if hit.page_id and "recorded" in task.providers]:
            # A post that has its own evidence does not get what was brought for others.
            known = {hit.page_id for hit in brought}
            known |= self._brought_among({hit.page_id for hit in others if hit.page_id} - known)
            others = [hit for hit in others if hit.page_id not in known]
        hits = brought + others[: max(self._settings.results_per_route - len(brought), 0)]
        rows = [{"post_id": post_id, "route": task.route, "rank": n, **vars(hit)} for n, hit in enumerate(hits, 1)]
        for row in rows:
            if task.route == "text" and (older := self._older.get(row["page_id"])):
                row |= withdrawn_sentence(self.archive, row["page_id"], older, task.queries)
        if rows:
            return Outcome.ok(hits=rows, **learnt)
        return Outcome("skipped", "calls_failed", learnt) if task.incomplete else Outcome.empty("no_results", **learnt)

    def _rankings(self, provider: str, task: SearchTask, learnt: dict[str, list[Row]]) -> list[Sequence[Hit]]:
        if provider in task.answers:
            return list(map(live_hits, task.answers[provider]))
        if provider == "recorded":
            return [task.recorded]
        if task.route == "text":
            found = (pages_by_text(self._texts, query, self._settings.results_per_route) for query in task.queries)
            return [list(map(self._newest, hits)) for hits in found]
        return [pages_by_photo(self._photos, self.archive, blob, learnt) for blob in task.queries]
