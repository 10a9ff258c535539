"""Second readings: one unit for each post that has quotes. The model cites them by number, and so cannot misquote."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from PIL import Image
from pydantic import BaseModel, BeforeValidator

from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts.vlm_selector import numbered, numbered_costs
from xpose_ray.evidence.findings import NOT_ENOUGH, REFUTED, SUPPORTED
from xpose_ray.evidence.findings.deciding import name_of
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances.quotes import Quote, quotes_of
from xpose_ray.evidence.vlm_stage import Demand, PostVlmStage
from xpose_ray.vlm.base import Request
from xpose_ray.vlm.fitting import spare_tokens
from xpose_ray.vlm.prompts import PREFACE, SAMPLE_TEXT, as_data, list_of, object_of, request_recipe
from xpose_ray.vlm.replies import ask
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

_PROMPT = f"""{PREFACE}\
Judge the post only by the numbered quotes, which a search found. Many are beside the point.
- "supported": they show that all it asserts is true.
- "refuted": they show that some of it is false, or that its image shows something else.
- "not_enough": anything else. A rumour that a page only repeats is no support. Another person, place, year or measure \
is no refutation.

<post>
{{post}}
</post>

<quotes>
{{quotes}}
</quotes>

Reply with JSON only: "quotes", the numbers of those that decide, and then "finding"."""
MAX_CITED, QUOTES_TOKENS, REPLY_TOKENS = 3, 3000, 64

_PHOTO = {"same": "has the post's photo", "other": "lacks the post's photo"}


class _Reply(BaseModel):
    quotes: list[int]
    finding: Annotated[
        Literal["supported", "refuted", "not_enough"],
        BeforeValidator(lambda said: "_".join(str(said).lower().split())),
    ]


class ReadingTask(NamedTuple):
    post: str
    images: Sequence[str]
    quotes: Sequence[tuple[str, str]]
    """The page and the text of each."""
    lines: Sequence[str]
    """The same quotes as the model is shown them."""


class SecondReaderStage(PostVlmStage):
    name = "second_reader"
    reads = ("image_texts", "found", "excerpts")
    writes = ("second_readings",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._excluded = context.excluded
        sample = request_recipe(_request(SAMPLE_TEXT, [], [SAMPLE_TEXT]))
        self.recipe = digest(self.name, self.model_recipe, [sample, QUOTES_TOKENS])

    def units_for(self, post: Row) -> list[Unit]:
        quotes = quotes_of(post, said := statement(post), self._excluded)
        if not (quotes and said):
            return []
        # The photo's history is the last thing to leave out of a full prompt.
        quotes = sorted(quotes, key=lambda quote: quote.photo != "same")
        dates = {page["page_id"]: page["published_at"] for page in post["found"]}
        task = ReadingTask(
            _with_notes(said, _day(post["posted_at"])),
            post["images"][: self.vlm_settings.max_images],
            [(quote.page_id, quote.text) for quote in quotes],
            [_line(quote, dates[quote.page_id]) for quote in quotes],
        )
        return [self.unit(post["post_id"], [post["post_id"], task], task)]

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        tasks = {post["post_id"]: ReadingTask(statement(post), post["images"], [], []) for post in posts}
        return [self.unit(post_id, post_id, task) for post_id, task in tasks.items()]

    def demand(self, unit: Unit) -> Demand:
        images = min(len(unit.task.images), self.vlm_settings.max_images)
        return Demand(1, unit.task.post, QUOTES_TOKENS, images, REPLY_TOKENS)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        requests, shown = zip(*(self._prepare(unit.task) for unit in units), strict=True)
        return list(map(_outcome, units, shown, ask(self.vlm, requests, _Reply)))

    def _prepare(self, task: ReadingTask) -> tuple[Request | ItemError, list[int]]:
        """With the indices of the quotes that fit. None is cut short, since its end could reverse the rest."""
        vlm, images, post = self.vlm, self.load_images(task.images), as_data(task.post)
        budget = min(QUOTES_TOKENS, spare_tokens(vlm, _request(post, images, []).text, len(images), REPLY_TOKENS))
        shown = []
        for index, cost in enumerate(numbered_costs(vlm, task.lines)):
            if cost <= budget:
                shown.append(index)
                budget -= cost
        if not shown:
            return ItemError("vlm_too_long", "no quote fits beside the post"), []
        return _request(post, images, [task.lines[index] for index in shown]), shown


def _request(post: str, images: Sequence[Image.Image], quotes: Sequence[str]) -> Request:
    text = _PROMPT.format(post=post, quotes="\n".join(numbered(*each) for each in enumerate(quotes, 1)))
    schema = object_of(
        quotes=list_of({"type": "integer", "minimum": 1, "maximum": len(quotes)}, MAX_CITED),
        finding={"type": "string", "enum": [SUPPORTED, REFUTED, NOT_ENOUGH]},
    )
    return Request(text, images, schema, REPLY_TOKENS)


def _line(quote: Quote, published_at: datetime | None) -> str:
    return _with_notes(quote.cited, name_of(quote._asdict()), _day(published_at), _PHOTO.get(quote.photo or ""))


def _with_notes(text: str, *notes: str | None) -> str:
    return f"({', '.join(filter(None, notes))}) {text}" if any(notes) else text


def _day(time: datetime | None) -> str | None:
    return f"{time:%Y-%m-%d}" if time else None


def _outcome(unit: Unit, shown: Sequence[int], reply: _Reply | ItemError) -> Outcome:
    if isinstance(reply, ItemError):
        return Outcome.failed(reply)
    quotes = [
        {"page_id": page_id, "text": text, "is_cited": number in reply.quotes[:MAX_CITED]}
        for number, (page_id, text) in enumerate((unit.task.quotes[index] for index in shown), 1)
    ]
    # An answer that cites none of the quotes comes from the model's memory, and is no evidence.
    answer = reply.finding if any(quote["is_cited"] for quote in quotes) else NOT_ENOUGH
    return Outcome.ok(second_readings=[{"post_id": unit.item_id, "answer": answer, **quote} for quote in quotes])
