"""Reads one written date. A part that is missing, or could be read in two ways, is never guessed."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from xpose_ray.evidence.placeholder_dates import is_placeholder

MAX_CHARS = 80
# No web page was published earlier.
FIRST_YEAR = 1995

# Many pages give no language, or their template's. No month's name means another month in any of these.
COMMON_LANGUAGES = ["en", "es", "fr", "de", "pt", "it", "nl", "ro", "ru", "uk", "tr", "id", "ar"]
ZONE_HOURS = {
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
    "JST": 9,
}
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})\s?[-/.年년]\s?(\d\d?)\s?[-/.月월]\s?(\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d.])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?!\d)")
_MONTH = r"[^\W\d][^\s\d.,]{2,14}\.?"
_NAMED_MONTH = (
    re.compile(rf"(?<![\d:])\d\d?(?:st|nd|rd|th|er|\.)?[ -](?:de |of )?{_MONTH},?[ -](?:de )?\d{{4}}(?!\d)"),
    re.compile(rf"{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}(?!\d)"),
)


def read_time(value: object, language: str | None = None) -> datetime | None:
    """A value that is meant to be a date. It keeps its own offset; without one it is UTC."""
    if not isinstance(value, str) or len(text := value.strip()) > MAX_CHARS:
        return None
    with suppress(ValueError):
        return _checked(datetime.fromisoformat(text))
    day = find_day(text, language)
    if day and re.search(r"\d:\d\d", text):
        with suppress(ValueError, OverflowError):
            # dateutil reads "GMT+2" as POSIX does, with the sign turned round.
            time = parser.parse(re.sub(r"(GMT|UTC)(?=[+-])", "", text), tzinfos=_offset_s)
            if time.date() == day.date():
                return _checked(time)
    return day


def find_day(text: str, language: str | None = None) -> datetime | None:
    """Midnight UTC of the whole date in a short text, whose month may be named in `language` or a common one."""
    with suppress(ValueError):
        if match := _YEAR_FIRST.search(text):
            return _checked(datetime(int(match[1]), int(match[2]), int(match[3]), tzinfo=UTC))
        if match := _YEAR_LAST.search(text):
            first, second, year = int(match[1]), int(match[3]), int(match[4])
            if match[2] != "." and first != second and max(first, second) <= 12:
                return None
            month, day = (first, second) if second > 12 else (second, first)
            return _checked(datetime(year, month, day, tzinfo=UTC))
    written = (match[0] for pattern in _NAMED_MONTH if (match := pattern.search(text)))
    return next(filter(None, (_with_named_month(date, language) for date in written)), None)


def _with_named_month(text: str, language: str | None) -> datetime | None:
    from dateparser import parse
    from dateparser.data import language_order

    languages = list(dict.fromkeys([language, *COMMON_LANGUAGES])) if language in language_order else COMMON_LANGUAGES
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    time = parse(text, languages=languages, settings=settings)
    return _checked(time) if time else None


def _offset_s(zone: str | None, offset_s: int | None) -> int:
    return offset_s or ZONE_HOURS.get(zone or "", 0) * 3600


def _checked(time: datetime) -> datetime | None:
    if time.year < FIRST_YEAR or is_placeholder(time):
        return None
    return time if time.utcoffset() is not None else time.replace(tzinfo=UTC)
