"""Reads ids, times and numbers from cells, as people and spreadsheets write them. What is ambiguous is refused."""

import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from dateutil import parser

from xpose_ray.errors import InputError
from xpose_ray.sources.tables import Record

_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e\+\d+|\d[.,]\d+e\d+", re.IGNORECASE)
_STATUS_URL = re.compile(r"https?://\S+/status(?:es)?/(\d+)")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}")
_NO_VALUE = {"n/a", "na", "#n/a", "nan", "nat", "null", "none", "-"}
_EXCEL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)
# A spreadsheet's number keeps 15 digits.
FIRST_INEXACT_ID = 10**15


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def filled(record: Record, column: str) -> Any:
    """The cell, or None for the ways that tools write "nothing here"."""
    value = record.fields.get(column)
    return None if isinstance(value, str) and value.strip().lower() in _NO_VALUE else value


def read_id(record: Record, column: str, from_spreadsheet: bool = False) -> str | None:
    """Every digit of the id. One that was rounded is taken from a link to the post, or refused."""
    value = record.fields.get(column)
    is_number = isinstance(value, float) or (from_spreadsheet and type(value) is int)
    text = re.sub(r"^(\d+)\.0$", r"\1", as_text(value))
    if not (_SCIENTIFIC.fullmatch(text) or (is_number and float(text) >= FIRST_INEXACT_ID)):
        return text or None
    rounded = float(text.replace(",", "."))
    cells = [*record.others.values(), *(cell for name, cell in record.fields.items() if name != "text")]
    for link in filter(None, (_STATUS_URL.match(as_text(cell)) for cell in cells)):
        if abs(int(link[1]) - rounded) <= 1e-5 * rounded:
            return link[1]
    raise InputError(
        f"{record.where}: the id {value} was saved as a rounded number and has lost digits. "
        "Save the column as text, or add a column with the post's URL."
    )


def read_split(record: Record) -> str | None:
    name = as_text(filled(record, "split")).lower()
    if name and name not in _SPLITS:
        raise InputError(f"{record.where}: the split {name!r} is not train, validation or test.")
    return _SPLITS.get(name)


def read_percentage(record: Record, column: str) -> float | None:
    if not (text := as_text(filled(record, column))):
        return None
    number = text.removesuffix("%").strip().replace(",", ".")
    if not re.fullmatch(r"\d*\.?\d+", number) or float(number) > 100:
        raise InputError(f"{record.where}: {column} is {text!r}, and must be a number from 0 to 100.")
    return float(number)


def read_times(records: Sequence[Record], column: str, day_first: bool | None) -> list[datetime | None]:
    """A column of times in UTC, which is also assumed where no zone is given."""
    if day_first is None:
        day_first = _infer_day_first(records, column)
    times = []
    for record in records:
        value = filled(record, column)
        try:
            times.append(None if value is None else parse_time(value, day_first))
        except (ValueError, OverflowError, OSError, parser.UnknownTimezoneWarning) as error:
            why = "a zone's abbreviation is ambiguous" if isinstance(error, Warning) else error
            raise InputError(
                f"{record.where}: cannot read {column} {value!r} as a time ({why}). Write it as 2024-05-31 14:00-05:00."
            ) from error
    return times


def parse_time(value: Any, day_first: bool = False) -> datetime:
    text = value.isoformat() if isinstance(value, date) else as_text(value)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _EXCEL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{13}", text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    text = re.sub(r"(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3 ", text)
    # dateutil reads GMT+8 the POSIX way, as eight hours behind.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)", " ", text)
    day_first = day_first and bool(_DAY_AND_MONTH.search(text))
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        defaults = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
        time, other = (parser.parse(text, default=default, dayfirst=day_first) for default in defaults)
    if time != other:
        raise ValueError("it lacks the year, month or day")
    return time.astimezone(UTC)


def _infer_day_first(records: Iterable[Record], column: str) -> bool:
    found = [(r, m) for r in records if (m := _DAY_AND_MONTH.search(as_text(r.fields.get(column))))]
    day_first = any(int(match[1]) > 12 for _, match in found)
    month_first = any(int(match[2]) > 12 for _, match in found)
    if day_first == month_first:
        for record, match in found:
            if int(match[1]) != int(match[2]):
                raise InputError(
                    f"{record.where}: {match[0]} could have the day or the month first, and the other dates do not "
                    "settle it. Pass --set imports.day_first=true or false."
                )
    return day_first
