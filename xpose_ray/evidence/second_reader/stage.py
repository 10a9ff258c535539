"""Second readings: one unit for each post that has quotes."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from xpose_ray.engine.stage import Plan
from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims.post_stage import PostVlmStage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.findings.deciding import name_of
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.second_reader import asking
from xpose_ray.evidence.stances.quotes import Quote, quotes_of
from xpose_ray.evidence.vlm_stage import Demand
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

_PHOTO = {"same": "has the post's photo", "other": "lacks the post's photo"}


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
        super().__init__(context, enabled=True)
        self._excluded = context.excluded
        self.recipe = digest(self.name, self.model_recipe, asking.reading_recipe())

    def plan(self, posts: Sequence[Row]) -> Plan:
        return {post["post_id"]: self._units(post, quotes_of(post, statement(post), self._excluded)) for post in posts}

    def _units(self, post: Row, quotes: Sequence[Quote]) -> list[Unit]:
        if not (quotes and (said := statement(post))):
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
        return Demand(1, unit.task.post, asking.QUOTES_TOKENS, images, asking.REPLY_TOKENS)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        cases = [asking.Case(unit.task.post, self.load_images(unit.task.images), unit.task.lines) for unit in units]
        return list(map(_outcome, units, asking.read(self.vlm, cases)))


def _line(quote: Quote, published_at: datetime | None) -> str:
    return _with_notes(quote.cited, name_of(quote._asdict()), _day(published_at), _PHOTO.get(quote.photo or ""))


def _with_notes(text: str, *notes: str | None) -> str:
    return f"({', '.join(filter(None, notes))}) {text}" if any(notes) else text


def _day(time: datetime | None) -> str | None:
    return f"{time:%Y-%m-%d}" if time else None


def _outcome(unit: Unit, reading: asking.Reading | ItemError) -> Outcome:
    if isinstance(reading, ItemError):
        return Outcome.failed(reading)
    of_post = {"post_id": unit.item_id, "answer": reading.answer}
    quotes = [{"page_id": page_id, "text": text} for page_id, text in unit.task.quotes]
    return Outcome.ok(second_readings=[of_post | quotes[n] | {"is_cited": own} for n, own in reading.cited.items()])
