"""Reads times from cells, as people and spreadsheets write them. What is ambiguous is refused."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from dateutil import parser

from xpose_ray.errors import InputError
from xpose_ray.evidence.date_text import COMMON_LANGUAGES, ZONE_HOURS
from xpose_ray.evidence.placeholder_dates import is_placeholder
from xpose_ray.plurals import counted
from xpose_ray.sources.cells import as_text, filled
from xpose_ray.sources.tables import Record

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(?<!\d{4}\. )(\d{1,2})[./-] ?(\d{1,2})[./-] ?\d{2,4}")
_NAMED_MONTH = re.compile(r"\d.{0,5}[^\W\d]{3}.*\d{4}")
# The ways to write "not set" that no parser takes for the date that they stand for.
_NOT_SET = re.compile(
    r"[0\s./:TZ+-]*0[0\s./:TZ+-]*|-1(\.0)?|-62135\d{6,9}|253402\d{6,9}|(000\d|9999)[./-].*|1900-01-00.*"
    r"|(0?1[./-]0?1[./-]0001|(0?1[./-]0?0|0?0[./-]0?1)[./-]1900)\b.*"
)
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_MAX_CHARS = 100


class TimeColumn:
    """A column of times in UTC, which is also assumed where no zone is given."""

    def __init__(self, records: Sequence[Record], column: str, day_first: bool | None) -> None:
        self._column = column
        self._day_first = day_first
        self._placeholders: dict[str, str] = {}
        if day_first is None:
            dates = list(filter(None, (_DAY_AND_MONTH.search(as_text(r.fields.get(column))) for r in records)))
            days_lead, months_lead = (any(int(found[part]) > 12 for found in dates) for part in (1, 2))
            self._day_first = None if days_lead == months_lead else days_lead

    def read(self, record: Record) -> datetime | None:
        if (value := filled(record, self._column)) is None:
            return None
        found = _DAY_AND_MONTH.search(as_text(value))
        if found and self._day_first is None and 0 != int(found[1]) != int(found[2]) != 0:
            raise InputError(
                f"{record.where}: {found[0]} could have the day or the month first, and the other dates do not "
                "settle it. Pass --set imports.day_first=true or false."
            )
        try:
            time = parse_time(value, bool(self._day_first))
        except ValueError as error:
            raise InputError(
                f"{record.where}: cannot read {self._column} {as_text(value)[:_MAX_CHARS]!r} as a time ({error}). "
                "Write it as 2024-05-31 14:00-05:00."
            ) from error
        if time is None:
            self._placeholders[record.where] = as_text(value)
        return time

    @property
    def note(self) -> str:
        """About the records read so far, to follow a table's summary."""
        if not self._placeholders:
            return ""
        where, value = next(iter(self._placeholders.items()))
        rows = counted(len(self._placeholders), "row")
        return f' {self._column} is left empty in {rows}, where it stands for "not set" ({where}: {value}).'


def read_times(records: Sequence[Record], column: str, day_first: bool | None) -> list[datetime | None]:
    return list(map(TimeColumn(records, column, day_first).read, records))


def parse_time(value: Any, day_first: bool = False) -> datetime | None:
    """None for a placeholder such as 1970-01-01. Raises ValueError with the cause."""
    text = value.isoformat() if isinstance(value, date) else unicodedata.normalize("NFKC", as_text(value))
    if len(text) > _MAX_CHARS:
        raise ValueError("it is too long")
    if _NOT_SET.fullmatch(text):
        return None
    time = _time_of(text, day_first)
    return None if is_placeholder(time) else time


def _time_of(text: str, day_first: bool) -> datetime:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"(\d{9,10}|\d{13})(\.\d+)?", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    try:
        return (_iso_time(text) or _written_time(text, day_first)).astimezone(UTC)
    except parser.UnknownTimezoneWarning as error:
        raise ValueError("a zone's abbreviation is ambiguous") from error
    except (ArithmeticError, OSError) as error:
        raise ValueError("it is out of range") from error


def _iso_time(text: str) -> datetime | None:
    """Most times are written so, and dateutil is slow."""
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC) if text[4:8:3] == "--" else None
    return None


def _written_time(text: str, day_first: bool) -> datetime:
    text = re.sub(r"(\d{4}) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]", r"\1-\2-\3 ", text).replace("·", " ")
    text = re.sub(r"^(\d{4})\. (\d+)\. (\d+)\.", r"\1-\2-\3", text)
    # dateutil reads GMT+8 the POSIX way, as eight hours behind. JavaScript adds the zone's name in brackets.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)|(?<=[+-]\d{4}) \(.*\)$", " ", text)
    day_first = day_first and bool(_DAY_AND_MONTH.search(text))
    zones = {name: hours * 3600 for name, hours in ZONE_HOURS.items()}
    defaults = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
    try:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            time, other = (parser.parse(text, default=each, dayfirst=day_first, tzinfos=zones) for each in defaults)
    except parser.ParserError:
        if _NAMED_MONTH.search(text) and (translated := _in_another_language(text)):
            return translated
        raise
    if time != other:
        raise ValueError("it lacks the year, month or day")
    return time


def _in_another_language(text: str) -> datetime | None:
    from dateparser import parse

    languages = [language for language in COMMON_LANGUAGES if language != "en"]
    time = parse(text, languages=languages, settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]})
    return time and time.replace(tzinfo=time.tzinfo or UTC)
