"""Reads dates as people, pages and services write them. A part that is missing or ambiguous is never guessed."""

import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from dateutil import parser

MAX_TIME_CHARS = 100
DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(?<!\d{4}\. )(\d{1,2})[./-] ?(\d{1,2})[./-] ?\d{2,4}")

# Many pages give no language, or their template's. No month's name means another month in any of these.
_LANGUAGES = ["es", "fr", "de", "pt", "it", "nl", "ro", "ru", "uk", "tr", "id", "ar", "th"]
# Only names that stand for one offset. CST, IST, BST and AST each stand for several.
_ZONES_BY_HOURS: dict[float, str] = {
    **{-10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "MDT", -5: "EST CDT COT PET", -4: "EDT VET"},
    **{-3: "BRT ART", 0: "WET", 1: "CET WEST WAT", 2: "CEST EET SAST CAT", 3: "EEST MSK EAT TRT IDT", 3.5: "IRST"},
    **{5: "PKT", 5.75: "NPT", 7: "WIB ICT", 8: "WITA AWST HKT SGT MYT PHT", 9: "JST KST WIT", 9.5: "ACST"},
    **{10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT"},
}
_ZONES = {name: int(hours * 3600) for hours, names in _ZONES_BY_HOURS.items() for name in names.split()}
# Thailand counts its years from 543 BC, and has the same months and days.
_THAI_YEAR = re.compile(r"(?:พ\.ศ\. ?)?(?<!\d)(?<!:\d\d\.)(25[3-9]\d)(?!\d)")
_HIJRI_YEAR = re.compile(r"(?<![\d:+.-])(?:1[34]\d\d[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]1[34]\d\d(?!\d))")
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})\s?[-/.年년]\s?(\d\d?)\s?[-/.月월]\s?(\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d.])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?!\d)")
_MONTH = r"[^\W\d][^\s\d.,]{2,14}\.?"
_NAMED_MONTH = (
    re.compile(rf"(?<![\d:])\d\d?(?:st|nd|rd|th|er|\.)?[ -](?:de |of )?{_MONTH},?[ -](?:de )?\d{{4}}(?!\d)"),
    re.compile(r"(?<![\d:])\d\d? [ก-์.]{3,12} \d{4}(?!\d)"),
    re.compile(rf"{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}(?!\d)"),
)
# The ways to write "not set" that no parser takes for the date that they stand for.
_NOT_SET = re.compile(
    r"[0\s./:TZ+-]*0[0\s./:TZ+-]*|-1(\.0)?|-62135\d{6,9}|253402\d{6,9}|(000\d|9999)[./-].*|1900-01-00.*"
    r"|(0?1[./-]0?1[./-]0001|(0?1[./-]0?0|0?0[./-]0?1)[./-]1900)\b.*"
)
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
# The zeros and limits of databases, spreadsheets, file systems and Unix time.
_PLACEHOLDERS = (
    *(date(1753, 1, 1), date(1858, 11, 17), date(1899, 12, 31), date(1900, 1, 1), date(1901, 12, 13)),
    *(date(1904, 1, 1), date(1970, 1, 1), date(1980, 1, 1), date(2038, 1, 19)),
)


def is_placeholder(time: datetime) -> bool:
    """Whether software writes it when it has no date. A time zone can move such a date by a day."""
    return not 1602 <= time.year < 2099 or any(abs((time.date() - day).days) <= 1 for day in _PLACEHOLDERS)


def parse_time(text: str, day_first: bool = False) -> datetime | None:
    """A text that is nothing but a time, in UTC. None for a placeholder. Raises ValueError with the cause."""
    if len(text := unicodedata.normalize("NFKC", text)) > MAX_TIME_CHARS:
        raise ValueError("it is too long")
    if _NOT_SET.fullmatch(text):
        return None
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _unless_placeholder(_EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400)))
    if re.fullmatch(r"(\d{9,10}|\d{13})(\.\d+)?", text):
        return _unless_placeholder(datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC))
    if _HIJRI_YEAR.search(text):
        raise ValueError("its year is of the Persian or the Islamic calendar")
    try:
        return _unless_placeholder(_written_time(_gregorian(text), day_first).astimezone(UTC))
    except (ArithmeticError, OSError) as error:
        raise ValueError("it is out of range") from error


def read_time(value: object, language: str | None = None) -> datetime | None:
    """A stranger's value that is meant to hold a date, or None. It keeps its own offset; without one it is UTC."""
    if not isinstance(value, str) or len(text := _gregorian(value.strip())) > MAX_TIME_CHARS:
        return None
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return _unless_placeholder(time.replace(tzinfo=time.tzinfo or UTC))
    day = find_day(text, language)
    if day and re.search(r"\d:\d\d", text):
        with suppress(ValueError, ArithmeticError):
            if (time := _written_time(text)).date() == day.date():
                return time
    return day


def find_day(text: str, language: str | None = None) -> datetime | None:
    """Midnight UTC of the whole date in a short text, whose month may be named in `language` or a common one."""
    text = _gregorian(text)
    with suppress(ValueError):
        if match := _YEAR_FIRST.search(text):
            return _unless_placeholder(datetime(int(match[1]), int(match[2]), int(match[3]), tzinfo=UTC))
        if match := _YEAR_LAST.search(text):
            first, second, year = int(match[1]), int(match[3]), int(match[4])
            if match[2] != "." and first != second and max(first, second) <= 12:
                return None
            month, day = (first, second) if second > 12 else (second, first)
            return _unless_placeholder(datetime(year, month, day, tzinfo=UTC))
    for match in filter(None, (pattern.search(text) for pattern in _NAMED_MONTH)):
        with suppress(ValueError, ArithmeticError):
            return _unless_placeholder(_written_time(match[0], language=language))
    return None


def _gregorian(text: str) -> str:
    return _THAI_YEAR.sub(lambda year: str(int(year[1]) - 543), text)


def _unless_placeholder(time: datetime) -> datetime | None:
    return None if is_placeholder(time) else time


def _written_time(text: str, day_first: bool = False, language: str | None = None) -> datetime:
    # Most times are written in ISO's way, and dateutil is slow.
    with suppress(ValueError):
        if text[4:8:3] == "--":
            time = datetime.fromisoformat(text)
            return time.replace(tzinfo=time.tzinfo or UTC)
    text = re.sub(r"(\d{4}) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]", r"\1-\2-\3 ", text).replace("·", " ")
    text = re.sub(r"^(\d{4})\. (\d+)\. (\d+)\.", r"\1-\2-\3", text)
    # dateutil reads GMT+8 the POSIX way, as eight hours behind. JavaScript adds the zone's name in brackets.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)|(?<=[+-]\d{4}) \(.*\)$", " ", text)
    day_first = day_first and bool(DAY_AND_MONTH.search(text))
    defaults = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
    try:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            time, other = (parser.parse(text, default=each, dayfirst=day_first, tzinfos=_ZONES) for each in defaults)
    except parser.UnknownTimezoneWarning as error:
        raise ValueError("a zone's abbreviation is ambiguous") from error
    except parser.ParserError:
        if re.search(r"[^\W\d]{3}.*\d{4}", text) and (translated := _in_another_language(text, language)):
            return translated
        raise
    if time != other:
        raise ValueError("it lacks the year, month or day")
    return time


def _in_another_language(text: str, language: str | None) -> datetime | None:
    from dateparser import parse
    from dateparser.data import language_order

    languages = list(dict.fromkeys([language, *_LANGUAGES])) if language in language_order else _LANGUAGES
    time = parse(text, languages=languages, settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]})
    return time and time.replace(tzinfo=time.tzinfo or UTC)
