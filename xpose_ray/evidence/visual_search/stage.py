"""Visual search: one unit for each post, which merges the images that the providers find for its text."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import zip_longest

from xpose_ray.engine.blocks import SETBACKS
from xpose_ray.engine.stage import Plan, Stage, grouped
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.local import pages_by_text
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.evidence.search.stage import SEARCH_VERSION, failed_keys, live_hits, recorded_hits
from xpose_ray.evidence.visual_evidence import VisualEvidenceSettings
from xpose_ray.library.collections import ILLUSTRATED_PAGES
from xpose_ray.library.text_search import TextSearch
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

HIT_COLUMNS = ("provider", "query", "url", "title", "image_url", "image", "page_id", "published_at")


@dataclass(frozen=True)
class VisualSearchTask:
    post_id: str
    text: str
    providers: Sequence[str]
    """Those that have something to offer."""
    recorded: Sequence[Hit]
    answers: dict[str, list[Row]]
    """The results of each live provider's call, if it has an answer."""
    incomplete: bool
    """Whether a call failed, so that finding nothing does not mean that there is nothing."""


class VisualSearchStage(Stage):
    name = "visual_search"
    reads = ("calls", "search_results", "recorded_hits", SETBACKS)
    writes = ("visual_hits",)

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, context.settings[SearchSettings])
        self._providers = list(dict.fromkeys(context.settings[SearchSettings].visual_providers))
        self._limit = context.settings[VisualEvidenceSettings].results_per_post
        self._index = context.index_of(ILLUSTRATED_PAGES)
        self._library = self._index.state if self._index.size and "local" in self._providers else None
        self.recipe = digest(self.name, SEARCH_VERSION, self._limit)
        self.summary = f"images by text: {', '.join(self._providers) or 'off'}"
        self._live = context.settings[SearchSettings].offered("text")
        self.plan_inputs, self.searches = self._providers, [self._index] if self._library else []

    def plan(self, posts: Sequence[Row]) -> Plan:
        return {post["post_id"]: [self._unit(post)] for post in posts}

    def _unit(self, post: Row) -> Unit:
        post_id, text, failed = post["post_id"], post["text"], failed_keys(post)
        by_text = (row for row in post["recorded_hits"] if row["route"] == "text")
        recorded = recorded_hits(row for row in by_text if row["image"] or row["image_url"])
        made = {
            name: call["key"]
            for call in post["calls"]
            if (name := call["provider"]) in self._providers and call["query"] == self._live[name].query_for(text)
        }
        answered = {name: key for name, key in made.items() if key not in failed}
        incomplete = len(answered) < len(made)
        local = [text, self._library] if text and self._library else None
        inputs = {**answered, "recorded": [astuple(hit) for hit in recorded], "local": local}
        if not (providers := [name for name in self._providers if inputs.get(name)]):
            reason = "calls_failed" if incomplete else "nothing_to_search" if text else "post_has_no_text"
            return self.skip(post_id, reason)
        results = grouped(post["search_results"], "key")
        answers = {name: results[key] for name, key in answered.items()}
        task = VisualSearchTask(post_id, text, providers, recorded, answers, incomplete)
        return self.unit(post_id, [post_id, [(name, inputs[name]) for name in providers], incomplete], task)

    def load(self) -> None:
        if self._library:
            self._texts = TextSearch(self._index)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        return [self._search(unit.task) for unit in units]

    def _search(self, task: VisualSearchTask) -> Outcome:
        distinct: dict[str, Hit] = {}
        for tier in zip_longest(*(self._ranking(name, task) for name in task.providers)):
            for hit in filter(None, tier):
                if image := hit.image or hit.image_url:
                    distinct.setdefault(image, hit)
        rows = [
            {"post_id": task.post_id, "rank": rank, **{name: getattr(hit, name) for name in HIT_COLUMNS}}
            for rank, hit in enumerate(list(distinct.values())[: self._limit], 1)
        ]
        nothing = Outcome.skipped("calls_failed") if task.incomplete else Outcome.empty("no_results")
        return Outcome.ok(visual_hits=rows) if rows else nothing

    def _ranking(self, provider: str, task: VisualSearchTask) -> Sequence[Hit]:
        if provider in task.answers:
            return live_hits(task.answers[provider])
        if provider == "recorded":
            return task.recorded
        hits = pages_by_text(self._texts, task.text, self._limit)
        pages = stored_pages(self.archive, {str(hit.page_id) for hit in hits})
        return [replace(hit, image=self._main_image(pages[str(hit.page_id)])) for hit in hits]

    def _main_image(self, page: Row) -> str:
        """The largest file, since a page's first image is often its logo."""
        return str(max(page["images"], key=lambda blob: len(self.archive.read_blob(blob))))
