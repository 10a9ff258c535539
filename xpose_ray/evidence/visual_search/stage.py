"""Visual search: one unit for each post, which merges the images that the providers find for its text."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from itertools import zip_longest

from xpose_ray.common.progress import Progress
from xpose_ray.engine.runner import Runner
from xpose_ray.engine.stage import Group, Plan, Stage, grouped
from xpose_ray.evidence.calls.caller import Call
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.local import pages_by_text
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.evidence.search.stage import SEARCH_VERSION, recorded_hits, stored_answers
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
    answered: dict[str, str]
    """The key of each live provider's call, if it has an answer."""
    incomplete: bool
    """Whether a call failed, so that finding nothing does not mean that there is nothing."""
    answers: dict[str, list[Hit]] = field(default_factory=dict)
    """By provider. The driver adds them, since it has an index and a worker would read the whole table."""


class VisualSearchStage(Stage):
    name = "visual_search"
    reads = ("calls",)

    def __init__(self, context: Context) -> None:
        super().__init__(context.workspace, context.settings[SearchSettings])
        self._providers = list(dict.fromkeys(context.settings[SearchSettings].visual_providers))
        self._limit = context.settings[VisualEvidenceSettings].results_per_post
        self._index = context.index_of(ILLUSTRATED_PAGES)
        self._library = self._index.state if self._index.size and "local" in self._providers else None
        self.recipe = digest(self.name, SEARCH_VERSION, self._limit)
        self.summary = f"images by text: {', '.join(self._providers) or 'off'}"

    def plan_inputs(self) -> object:
        return self._providers

    def library_state(self) -> object:
        return self._library

    def plan(self, group: Group) -> Plan:
        hits = self.workspace.current("recorded_hits", where={"route": ["text"]}, about=group.about).to_pylist()
        recorded, calls = grouped(hits, "post_id"), group.memo.get("calls", {})
        outcomes = group.rows("calls", "outcomes", ["status"]) if calls else {}
        statuses = {row["key"]: row["status"] for rows in outcomes.values() for row in rows}
        return {
            post["post_id"]: [self._unit(post, recorded[post["post_id"]], calls.get(post["post_id"], ()), statuses)]
            for post in group.posts
        }

    def _unit(self, post: Row, recorded_rows: Sequence[Row], calls: Sequence[Unit], statuses: dict[str, str]) -> Unit:
        post_id, text = post["post_id"], post["text"]
        recorded = recorded_hits(row for row in recorded_rows if row["image"] or row["image_url"])
        made = {
            call.provider.name: unit.key
            for unit in calls
            if isinstance(call := unit.task, Call)
            and call.provider.name in self._providers
            and call.query == call.provider.query_for(text)
        }
        answered = {name: key for name, key in made.items() if statuses[key] != "failed"}
        incomplete = len(answered) < len(made)
        local = [text, self._library] if text and self._library else None
        inputs = {**answered, "recorded": [astuple(hit) for hit in recorded], "local": local}
        if not (providers := [name for name in self._providers if inputs.get(name)]):
            reason = "calls_failed" if incomplete else "nothing_to_search" if text else "post_has_no_text"
            return self.skip(post_id, reason)
        task = VisualSearchTask(post_id, text, providers, recorded, answered, incomplete)
        return self.unit(post_id, [post_id, [(name, inputs[name]) for name in providers], incomplete], task)

    def prepare(self, runner: Runner, run_id: str, progress: Progress) -> None:
        if self._library:
            self._index.update(runner, run_id, progress)

    def load(self) -> None:
        if self._library:
            self._texts = TextSearch(self._index)
            pages = self.workspace.query("SELECT page_id, images FROM library_pages WHERE len(images) > 0").to_pylist()
            self._images = {page["page_id"]: page["images"] for page in pages}

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        answers = stored_answers(self.workspace, {key for unit in units for key in unit.task.answered.values()})

        def answered(task: VisualSearchTask) -> VisualSearchTask:
            return replace(task, answers={name: answers[key] for name, key in task.answered.items()})

        return super().batches([replace(unit, task=answered(unit.task)) for unit in units])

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
        if provider in task.answered:
            return task.answers[provider]
        if provider == "recorded":
            return task.recorded
        return [replace(hit, image=self._main_image(hit)) for hit in pages_by_text(self._texts, task.text, self._limit)]

    def _main_image(self, page: Hit) -> str:
        """The largest file, since a page's first image is often its logo."""
        return str(max(self._images[page.page_id], key=lambda blob: len(self.workspace.read_blob(blob))))
