"""The templates, which escape every value, and the helpers that they use."""

from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2

from xpose_ray.assessing.facts import fact_sentence
from xpose_ray.common.clip_frames import SPEECH_IS_NOT_READ
from xpose_ray.common.plain_text import counted
from xpose_ray.evidence.stages import FOLDER
from xpose_ray.library.ratings import is_rated_true
from xpose_ray.reviewing import timeline, wording
from xpose_ray.reviewing.post_details import MAX_TITLE_CHARS
from xpose_ray.reviewing.queue import NO_VERDICT
from xpose_ray.reviewing.reviews import MAX_NAME_CHARS, MAX_NOTE_CHARS
from xpose_ray.reviewing.sources import source_name, web_link
from xpose_ray.workspace.labels import why_unsure

STATIC = Path(__file__).parent / "static"


def url(path: str, **query: object) -> str:
    """Ids go in the query, where a slash or `..` means nothing."""
    return f"{path}?{urlencode(query)}" if query else path


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _percent(probability: float) -> str:
    """Rounding never makes a model look certain."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader([Path(__file__).parent / "templates", FOLDER]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    day=_day,
    duration=timeline.duration,
    percent=_percent,
    counted=counted,
    number="{:,}".format,
    quoted=quote,
    web_link=web_link,
    source_name=source_name,
    reason=wording.reason_in_words,
    fact_sentence=fact_sentence,
)
_TEMPLATES.globals.update(
    url=url,
    zip=zip,
    side=timeline.side,
    relative_to_post=timeline.relative_to_post,
    wording=wording,
    rating_tone=lambda rating: {True: "good", False: "bad", None: "unsure"}[is_rated_true(rating)],
    why_unsure=why_unsure,
    NO_VERDICT=NO_VERDICT,
    SPEECH_IS_NOT_READ=SPEECH_IS_NOT_READ,
    MAX_NAME_CHARS=MAX_NAME_CHARS,
    MAX_NOTE_CHARS=MAX_NOTE_CHARS,
    MAX_TITLE_CHARS=MAX_TITLE_CHARS,
)


def compile_templates() -> None:
    """Spares the first visitor the wait."""
    for name in _TEMPLATES.list_templates(["html"]):
        _TEMPLATES.get_template(name)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
