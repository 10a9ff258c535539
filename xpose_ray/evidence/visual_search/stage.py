"""Visual search: one unit for each post, which merges the images that the providers find for its text."""

from dataclasses import replace

from xpose_ray.engine.blocks import SETBACKS
from xpose_ray.engine.stage import Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.evidence.search.hits import Hit, by_tier
from xpose_ray.evidence.search.local import pages_by_text
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.evidence.search.stage import SEARCH_VERSION, SearchTask, recorded_hits
from xpose_ray.evidence.visual_evidence import VisualEvidenceSettings
from xpose_ray.library.collections import ILLUSTRATED_PAGES
from xpose_ray.library.text_search import TextSearch
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

HIT_COLUMNS = ("provider", "query", "url", "title", "image_url", "image", "page_id", "published_at")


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

    def units_for(self, post: Row) -> list[Unit]:
        post_id, text = post["post_id"], post["text"]
        by_text = (row for row in post["recorded_hits"] if row["route"] == "text")
        recorded = recorded_hits(row for row in by_text if row["image"] or row["image_url"])
        calls = [call for call in post["calls"] if call["provider"] in self._providers]
        calls = [call for call in calls if call["query"] == self._live[call["provider"]].query_for(text)]
        local = [text, self._library] if text and self._library else None
        task = SearchTask(post, "text", self._providers, calls, recorded, local)
        if not task.inputs:
            return [self.skip(post_id, task.why_skipped(bool(text)))]
        # Each live provider has made one call.
        inputs = [(name, own[0] if name in self._live else own) for name, own in task.inputs.items()]
        return [self.unit(post_id, [post_id, inputs, task.incomplete], (task, text))]

    def load(self) -> None:
        if self._library:
            self._texts = TextSearch(self._index)

    def outcome_of(self, unit: Unit) -> Outcome:
        task, text = unit.task
        distinct: dict[str, Hit] = {}
        rankings = (self._in_library(text) if name == "local" else task.rankings(name)[0] for name in task.inputs)
        for hit in by_tier(rankings):
            if image := hit.image or hit.image_url:
                distinct.setdefault(image, hit)
        rows = [
            {"post_id": task.post_id, "rank": rank, **{name: getattr(hit, name) for name in HIT_COLUMNS}}
            for rank, hit in enumerate(list(distinct.values())[: self._limit], 1)
        ]
        return Outcome.ok(visual_hits=rows) if rows else task.nothing_found()

    def _in_library(self, text: str) -> list[Hit]:
        hits = pages_by_text(self._texts, text, self._limit)
        pages = stored_pages(self.archive, {str(hit.page_id) for hit in hits})
        return [replace(hit, image=self._main_image(pages[str(hit.page_id)])) for hit in hits]

    def _main_image(self, page: Row) -> str:
        """The largest file, since a page's first image is often its logo."""
        return str(max(page["images"], key=lambda blob: len(self.archive.read_blob(blob))))
