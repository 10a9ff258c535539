"""Excerpts: one unit for each post and page, which gives a row for each route that found the page."""

from collections.abc import Sequence
from typing import NamedTuple

from xpose_ray.common.model_pins import identity
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts import ExcerptsSettings, Tie
from xpose_ray.evidence.excerpts.vlm_selector import (
    Selection,
    SelectionTask,
    select_sentences,
    selection_recipe,
    selection_reply_tokens,
)
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.pages import page_texts, texts_in
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.evidence.snippets.stage import tie_of
from xpose_ray.evidence.stances import StancesSettings
from xpose_ray.evidence.vlm_stage import Demand, VlmStage
from xpose_ray.text.sentences import Span, sentence_spans
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise one when a change to sentence splitting, or to the ranker, should redo stored excerpts.
SELECTION_VERSION = 2
RANKER_VERSION = 2
# A longer run of text is not quoted at all, since a part of it could say the opposite of the whole.
MAX_QUOTED_SENTENCE_CHARS = 4000
RANKER_RECIPE = {"shortlist_sentences", "min_relevance"}


class ExcerptTask(NamedTuple):
    post_id: str
    page_id: str
    routes: Sequence[str]
    text: str
    claim: str | None
    images: tuple[str, ...]
    tie: Tie
    page_text: str | None = None
    """If the block has it."""


class ExcerptsStage(VlmStage):
    name = "excerpts"
    reads = ("image_texts", "claims", "hits", "found", "pages", "excerpts")
    writes = ("excerpts",)
    serves_imported_evidence = True

    def __init__(self, context: Context) -> None:
        settings = context.settings[ExcerptsSettings]
        self._uses_vlm = settings.selector == "vlm"
        super().__init__(context, settings, settings.vlm if self._uses_vlm else None, self.name)
        self._excluded = context.excluded
        self._most_pages = context.settings[SearchSettings].most_pages
        self._asks_stance = context.settings[StancesSettings].enabled
        selector: object = [settings.selector, settings.sentence_limit]
        if self.enabled and self._uses_vlm:
            prompt = selection_recipe(self._asks_stance)
            # A model on vLLM that had not been shown the compact form chose nothing. No paid reply is asked for again.
            shown_form = ["compact"] if settings.vlm.backend == "vllm" else []
            selector = [self.model_recipe, prompt, settings.page_tokens, settings.sentence_limit, *shown_form]
        elif self.enabled and settings.selector == "ranker":
            encoder = context.pins.pin(settings.ranker.encoder, "excerpts.ranker.encoder.model")
            settings = settings.model_copy(update={"ranker": settings.ranker.model_copy(update={"encoder": encoder})})
            limits = settings.ranker.model_dump(include=RANKER_RECIPE) | {"max_sentences": settings.max_sentences}
            selector = [RANKER_VERSION, identity(encoder), encoder.recipe(), limits]
        self._settings = settings
        self.recipe = digest(self.name, SELECTION_VERSION, selector)
        self.summary = self.summary if self._uses_vlm else settings.selector
        self.plan_inputs = settings.use_claim

    def units_for(self, post: Row) -> list[Unit]:
        # A VLM reads the images for itself.
        said = post if self._uses_vlm else post | {"text": statement(post)}
        return self._units(said, self._held_back(post) if post["evidence_imported"] else post["found"])

    def _held_back(self, post: Row) -> list[Row]:
        """The pages that an imported data set has no excerpt of because its makers distrusted the source."""
        quoted = {excerpt["page_id"] for excerpt in post["excerpts"]}
        hits = [hit | {"is_brought": False} for hit in post["hits"] if hit["page_id"] not in quoted]
        return [] if self._excluded.enabled else sorted(hits, key=lambda h: (h["route"], h["url"] or "", h["page_id"]))

    def _units(self, post: Row, found: Sequence[Row]) -> list[Unit]:
        post_id, claims, texts = post["post_id"], post["claims"], texts_in(post)
        claim = claims[0]["claim"] if claims and (self._settings.use_claim or not post["text"]) else None
        images = tuple(post["images"][: self._settings.vlm.max_images] if self._uses_vlm else ())
        units = []
        for page_id, url in {page["page_id"]: page["url"] for page in found if page["page_id"]}.items():
            item_id, tie = f"{post_id} {url or page_id}", tie_of(page_id, found)
            if reason := self._excluded.reason(url, is_brought=tie == "user"):
                units.append(self.skip(item_id, reason))
                continue
            routes = sorted({page["route"] for page in found if page["page_id"] == page_id})
            inputs = (post_id, page_id, routes, post["text"], claim, images)
            task = ExcerptTask(*inputs, tie, texts.get(page_id))
            units.append(self.unit(item_id, [*inputs, tie] if tie == "user" else inputs, task))
        return units

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        pages = [
            {"route": "text", "url": None, "page_id": f"page {n}", "is_brought": False} for n in range(self._most_pages)
        ]
        return [unit for post in posts for unit in self._units(post | {"claims": []}, pages)]

    def demand(self, unit: Unit) -> Demand:
        task, settings = unit.task, self._settings
        reply_tokens = selection_reply_tokens(settings.sentence_limit, self._asks_stance)
        return Demand(1, f"{task.text} {task.claim or task.text}", settings.page_tokens, len(task.images), reply_tokens)

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        # The ranker splits and embeds a page once for all of its posts. A VLM's cache serves a post's pages instead.
        return super().batches(units if self._uses_vlm else sorted(units, key=lambda unit: unit.task.page_id))

    def load(self) -> None:
        super().load()
        if self._settings.selector == "ranker":
            from xpose_ray.evidence.excerpts.ranker.selector import Ranker

            self._ranker = Ranker(self._settings.ranker, self._settings.max_sentences)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks = [unit.task for unit in units]
        texts = page_texts(self.archive, [(task.page_id, task.page_text) for task in tasks])
        spans_of = {text: sentence_spans(text) for text in set(texts)}
        spans = [spans_of[text] for text in texts]
        sentences = [[text[slice(*span)] for span in _quotable(page)] for text, page in zip(texts, spans, strict=True)]
        return list(map(_quote, tasks, texts, spans, self._select(tasks, sentences)))

    def _select(self, tasks: Sequence[ExcerptTask], pages: Sequence[Sequence[str]]) -> Sequence[Selection | ItemError]:
        settings, limit = self._settings, self._settings.sentence_limit
        if settings.selector == "lead":
            return [Selection(list(range(min(len(page), limit)))) for page in pages]
        if settings.selector == "ranker":
            posts = [f"{task.text}\n\n{task.claim or ''}".strip() for task in tasks]
            return list(map(Selection, self._ranker.select(posts, pages, [task.tie for task in tasks])))
        images = {blobs: self.load_images(blobs) for blobs in {t.images for t in tasks}}
        asked = [SelectionTask(t.text, t.claim, images[t.images], page) for t, page in zip(tasks, pages, strict=True)]
        return select_sentences(self.vlm, asked, settings.page_tokens, limit, self._asks_stance)


def _quotable(spans: Sequence[Span]) -> list[Span]:
    return [(start, end) for start, end in spans if end - start <= MAX_QUOTED_SENTENCE_CHARS]


def _quote(task: ExcerptTask, page: str, spans: Sequence[Span], chosen: Selection | ItemError) -> Outcome:
    if isinstance(chosen, ItemError):
        return Outcome.failed(chosen)
    quotable = _quotable(spans)
    if not chosen.sentences:
        return Outcome.empty("nothing_relevant" if len(quotable) == len(spans) else "sentence_too_long")
    picked = [quotable[number] for number in chosen.sentences]
    quote = {
        "post_id": task.post_id,
        "page_id": task.page_id,
        "kind": "quote",
        "text": " ".join(page[start:end] for start, end in picked),
        "spans": [{"start": start, "end": end} for start, end in picked],
        "selector_stance": chosen.stance,
    }
    return Outcome.ok(excerpts=[{**quote, "route": route} for route in task.routes])
