"""Excerpts: one unit for each post and page, which gives a row for each route that found the page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xpose_ray.common.model_pins import identity
from xpose_ray.engine.stage import Group, Plan
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts import ExcerptsSettings
from xpose_ray.evidence.excerpts.prompts import selection_recipe, selection_reply_tokens
from xpose_ray.evidence.excerpts.vlm_selector import SelectionTask, select_sentences
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.evidence.snippets.stage import Found, found_pages
from xpose_ray.evidence.vlm_stage import Demand, VlmStage
from xpose_ray.text.sentences import Span, sentence_spans
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.parts import Address
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when a change to sentence splitting or to the ranker should redo stored excerpts.
SELECTION_VERSION = 2
# A longer run of text is not quoted at all, since a part of it could say the opposite of the whole.
MAX_QUOTED_SENTENCE_CHARS = 4000
RANKER_RECIPE = {"shortlist_sentences", "min_relevance"}


@dataclass(frozen=True)
class ExcerptTask:
    post_id: str
    page_id: str
    routes: Sequence[str]
    text: str
    claim: str | None
    images: tuple[str, ...]
    page_address: Address | None = None
    """Actors read the pages themselves, so that no page passes through the driver or the object store."""


class ExcerptsStage(VlmStage):
    name = "excerpts"
    reads = ("claims", "search", "fetch", "snippets")
    serves_imported_evidence = True

    def __init__(self, context: Context) -> None:
        settings = context.settings[ExcerptsSettings]
        self._uses_vlm = settings.selector == "vlm"
        super().__init__(context, settings, settings.vlm if self._uses_vlm else None, self.name)
        self._excluded = context.excluded
        self._most_pages = context.settings[SearchSettings].most_pages
        selector: object = [settings.selector, settings.sentence_limit]
        if self.enabled and self._uses_vlm:
            selector = [self.model_recipe, selection_recipe(), settings.page_tokens, settings.sentence_limit]
        elif self.enabled and settings.selector == "ranker":
            encoder = context.pins.pin(settings.ranker.encoder, "excerpts.ranker.encoder.model")
            settings = settings.model_copy(update={"ranker": settings.ranker.model_copy(update={"encoder": encoder})})
            limits = settings.ranker.model_dump(include=RANKER_RECIPE) | {"max_sentences": settings.sentence_limit}
            selector = [identity(encoder), encoder.recipe(), limits]
        self._settings = settings
        self.recipe = digest(self.name, SELECTION_VERSION, selector)
        self.summary = f"{settings.vlm.model} on {settings.vlm.backend}" if self._uses_vlm else settings.selector

    def plan_inputs(self) -> object:
        return self._settings.use_claim

    def plan(self, group: Group) -> Plan:
        claims, found = group.rows("claims", "claims", ["claim"]), found_pages(group) | self._held_back(group)
        return {
            post["post_id"]: self._units(post, claims[post["post_id"]], found[post["post_id"]]) for post in group.posts
        }

    def _held_back(self, group: Group) -> dict[str, list[Found]]:
        """The pages that an imported data set has no excerpt of because its makers distrusted the source."""
        post_ids = [post["post_id"] for post in group.posts if post["evidence_imported"]]
        found: dict[str, list[Found]] = {post_id: [] for post_id in post_ids}
        if post_ids and not self._excluded.enabled:
            query = """SELECT post_id, route, url, page_id FROM hits
                ANTI JOIN (FROM excerpts WHERE kind = 'imported') USING (post_id, page_id) ORDER BY ALL"""
            for hit in self.workspace.query(query, about={"post_id": post_ids}).to_pylist():
                found[hit["post_id"]].append(Found(hit["route"], hit["url"], hit["page_id"]))
        return found

    def _units(self, post: Row, claims: Sequence[Row], found: Sequence[Found]) -> list[Unit]:
        post_id = post["post_id"]
        claim = claims[0]["claim"] if claims and (self._settings.use_claim or not post["text"]) else None
        images = tuple(post["images"][: self._settings.vlm.max_images] if self._uses_vlm else ())
        units = []
        for page_id, url in {page.page_id: page.url for page in found if page.page_id}.items():
            item_id = f"{post_id} {url or page_id}"
            if reason := self._excluded.filter.reason(url):
                units.append(self.skip(item_id, reason))
                continue
            routes = sorted({page.route for page in found if page.page_id == page_id})
            inputs = (post_id, page_id, routes, post["text"], claim, images)
            units.append(self.unit(item_id, inputs, ExcerptTask(*inputs)))
        return units

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        pages = [Found("text", None, f"page {number}") for number in range(self._most_pages)]
        return [unit for post in posts for unit in self._units(post, [], pages)]

    def demand(self, unit: Unit) -> Demand:
        task, settings = unit.task, self._settings
        reply_tokens = selection_reply_tokens(settings.sentence_limit)
        return Demand(1, f"{task.text} {task.claim or task.text}", settings.page_tokens, len(task.images), reply_tokens)

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        addresses = self.workspace.locate_pages({unit.task.page_id for unit in units})
        located = [replace(unit, task=replace(unit.task, page_address=addresses[unit.task.page_id])) for unit in units]
        return super().batches(located)

    def load(self) -> None:
        super().load()
        if self._settings.selector == "ranker":
            from xpose_ray.evidence.excerpts.ranker.selector import Ranker

            self._ranker = Ranker(self._settings.ranker, self._settings.sentence_limit)

    def answer(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks = [unit.task for unit in units]
        texts = self.workspace.page_texts([task.page_address for task in tasks])
        spans = [sentence_spans(text) for text in texts]
        sentences = [[text[slice(*span)] for span in _quotable(page)] for text, page in zip(texts, spans, strict=True)]
        return list(map(_quote, tasks, texts, spans, self._select(tasks, sentences)))

    def _select(self, tasks: Sequence[ExcerptTask], pages: Sequence[Sequence[str]]) -> Sequence[list[int] | ItemError]:
        settings = self._settings
        if settings.selector == "lead":
            return [list(range(min(len(page), settings.sentence_limit))) for page in pages]
        if settings.selector == "ranker":
            return self._ranker.select([f"{task.text}\n{task.claim or ''}".strip() for task in tasks], pages)
        images = {blobs: self.load_images(blobs) for blobs in {t.images for t in tasks}}
        selections = [
            SelectionTask(t.text, t.claim, images[t.images], page) for t, page in zip(tasks, pages, strict=True)
        ]
        return select_sentences(self.vlm, selections, settings.page_tokens, settings.sentence_limit)


def _quotable(spans: Sequence[Span]) -> list[Span]:
    return [(start, end) for start, end in spans if end - start <= MAX_QUOTED_SENTENCE_CHARS]


def _quote(task: ExcerptTask, page: str, spans: Sequence[Span], chosen: list[int] | ItemError) -> Outcome:
    if isinstance(chosen, ItemError):
        return Outcome.failed(chosen)
    quotable = _quotable(spans)
    if not chosen:
        return Outcome.empty("nothing_relevant" if len(quotable) == len(spans) else "sentence_too_long")
    picked = [quotable[number] for number in chosen]
    quote = {
        "post_id": task.post_id,
        "page_id": task.page_id,
        "kind": "quote",
        "text": " ".join(page[start:end] for start, end in picked),
        "spans": [{"start": start, "end": end} for start, end in picked],
    }
    return Outcome.ok(excerpts=[{**quote, "route": route} for route in task.routes])
