"""Reads texts, ids, labels, numbers and times from cells, as people and spreadsheets write them."""

import json
import re
import unicodedata
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from xpose_ray.common.dates import DAY_AND_MONTH, MAX_TIME_CHARS, parse_time
from xpose_ray.common.plain_text import counted
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.tabular.columns import is_blank
from xpose_ray.workspace.table_files import XLSX_FIRST_INEXACT
from xpose_ray.workspace.units import Row

# An InputError is a row that cannot be read, and stops an import. An ItemError is one to leave out.
Fault = InputError | ItemError

IMAGE_COLUMN = ("image", "images", "image_path", "image_paths", "image_url", "image_urls", "image_file", "img", "photo")

_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e\+\d+|\d[.,]\d+e\d+", re.IGNORECASE)
# As pandas writes a column with a gap, and as people keep a spreadsheet from rounding. `25.000` may be thousands.
_DRESSED_NUMBER = re.compile(r"""(\d+)[.,](?!000$)0+|'(\d+)|="(\d+)\"""")
_STATUS_URL = re.compile(r"https?://\S+/(?:status(?:es)?|posts|video|@[\w.@-]+)/(\d+)")
_IMAGE_SEPARATOR = re.compile(
    r"(?<=\.jpg|\.png|\.gif|\.bmp|\.tif|jpeg|jfif|webp|heic|heif|avif|tiff|\.mp4|\.mov|\.mkv|\.m4v|\.3gp|webm)"
    r"\s*[,;]\s*|\s*[|\n]\s*|[,;\s]+(?=https?://)",
    re.IGNORECASE,
)
_NO_VALUE = {"n/a", "na", "#n/a", "<na>", "nan", "nat", "null", "\\n", "none", "-"}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # Parquet from some databases has its strings as bytes, and fixed-width exports pad with NUL.
    text = value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
    return text.replace("\0", "").strip()


def as_label(value: Any) -> str:
    """The same for `fake` and `Fake.`, and for 1 and 1.0."""
    words = unicodedata.normalize("NFKC", as_text(value)).casefold().split()
    return _undressed(" ".join(words).rstrip(". "))


@dataclass(frozen=True, slots=True)
class Record:
    """A row. Its methods read one of the wanted columns, and raise InputError for a cell that does not fit."""

    where: str
    """The file and row, for messages."""
    fields: Row
    """The wanted columns that are filled in, under our names."""
    others: Row = field(default_factory=dict)
    """The other columns, under the file's names."""
    cells: Row = field(default_factory=dict)
    """The whole row, in the file's order and under its names."""
    number: int = 1
    fault: Fault | None = None

    @property
    def extra(self) -> Row:
        return {name: None if is_blank(cell) else cell for name, cell in self.others.items()}

    def require_single_values(self) -> None:
        for column, cell in self.fields.items():
            if isinstance(cell, list | dict) and column != "image":
                raise InputError(f"{self.where}: the {column} is a list or an object, not one value.")

    def filled(self, column: str) -> Any:
        """The cell, or None for the ways that tools write "nothing here"."""
        value = self.fields.get(column)
        return None if isinstance(value, str) and value.strip().lower() in _NO_VALUE else value

    def text(self, column: str) -> str:
        return as_text(self.fields.get(column))

    def filled_text(self, column: str) -> str | None:
        return as_text(self.filled(column)) or None

    def paragraphs(self, column: str) -> str:
        return re.sub(r"\r\n?", "\n", self.text(column))

    def label(self, column: str) -> str | None:
        return as_label(self.filled(column)) or None

    def id(self, column: str) -> str | None:
        """Every digit of the id. One that was rounded is taken from a link to the post, or refused."""
        value = self.filled(column)
        text = _undressed(as_text(value))
        is_rounded = _SCIENTIFIC.fullmatch(text) or (isinstance(value, float) and value >= XLSX_FIRST_INEXACT)
        # A spreadsheet writes zeros after the 15 digits that it keeps, but a true id can end in zeros too.
        if not (is_rounded or re.fullmatch(r"[0-9]{15}0{1,9}", text)):
            return text or None
        rounded = float(text.replace(",", "."))
        cells = [*self.others.values(), *(cell for name, cell in self.fields.items() if name != "text")]
        for link in filter(None, (_STATUS_URL.match(as_text(cell)) for cell in cells)):
            if abs(float(link[1]) / rounded - 1) <= (1e-5 if is_rounded else 2e-14):
                return link[1]
        if not is_rounded:
            return text
        raise InputError(
            f"{self.where}: the id {value} was saved as a rounded number and has lost digits. "
            "Save the column as text, or add a column with the post's URL."
        )

    def split(self) -> str | None:
        if (name := self.label("split")) and name not in _SPLITS:
            raise InputError(f"{self.where}: the split {name!r} is not train, validation or test.")
        return name and _SPLITS[name]

    def score(self, column: str, highest: int) -> float | None:
        """From 0 to `highest`, of which a percentage is a share."""
        if not (text := self.filled_text(column)):
            return None
        digits = unicodedata.normalize("NFKC", text).replace(",", ".")
        if found := re.fullmatch(r"(\d*\.?\d+(?:e[+-]?\d+)?)\s*(%?)", digits, re.IGNORECASE):
            number = float(found[1]) / (100 / highest if found[2] else 1)
            if number <= highest:
                return number
        raise InputError(f"{self.where}: {column} is {text!r}, and must be a number from 0 to {highest}.")


class TimeColumn:
    """Times in UTC, unless a zone is given. Whether the day comes first is decided for all of them, or refused."""

    def __init__(self, records: Sequence[Record], column: str, day_first: bool | None) -> None:
        self._column = column
        self._day_first = day_first
        self._placeholders: dict[str, str] = {}
        if day_first is None:
            dates = list(filter(None, (DAY_AND_MONTH.search(r.text(column)) for r in records)))
            days_lead, months_lead = (any(int(found[part]) > 12 for found in dates) for part in (1, 2))
            self._day_first = None if days_lead == months_lead else days_lead

    def read(self, record: Record) -> datetime | None:
        if (value := record.filled(self._column)) is None:
            return None
        found = DAY_AND_MONTH.search(as_text(value))
        if found and self._day_first is None and 0 != int(found[1]) != int(found[2]) != 0:
            raise InputError(
                f"{record.where}: {found[0]} could have the day or the month first, and the other dates do not "
                "settle it. Pass --set imports.day_first=true or false."
            )
        try:
            time = parse_time(value.isoformat() if isinstance(value, date) else as_text(value), bool(self._day_first))
        except ValueError as error:
            raise InputError(
                f"{record.where}: cannot read {as_text(value)[:MAX_TIME_CHARS]!r} as a date ({error}). "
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


def listed_images(cell: Any) -> list[str]:
    """A cell that is a list, a list written out, or paths or URLs with a separator between them."""
    if isinstance(cell, str) and re.fullmatch(r"\s*\[.*\]\s*", cell, re.DOTALL):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            quoted = [single or double for single, double in re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)]
            cell = quoted or cell.strip()[1:-1]
    if isinstance(cell, str) and not cell.startswith("data:"):
        cell = _IMAGE_SEPARATOR.split(cell)
    return list(dict.fromkeys(filter(None, map(_image_source, cell if isinstance(cell, list) else [cell]))))


def _image_source(item: Any) -> str:
    """An image may be an object, as in the APIs of platforms and in Hugging Face's data sets, which embed its bytes."""
    if isinstance(item, dict):
        item = next(filter(None, map(item.get, ("bytes", "url", "path"))), item if any(item.values()) else None)
    if isinstance(item, bytes):
        return f"data:;base64,{b64encode(item).decode()}"
    # Windows copies a path with quotes round it.
    return as_text(item).strip('"')


def _undressed(text: str) -> str:
    found = _DRESSED_NUMBER.fullmatch(text)
    return "".join(found.groups("")) if found else text
