"""Reads a column of times. Whether the day or the month comes first is decided for the whole column, or refused."""

from collections.abc import Sequence
from datetime import date, datetime

from xpose_ray.common.dates import DAY_AND_MONTH, MAX_TIME_CHARS, parse_time
from xpose_ray.common.plain_text import counted
from xpose_ray.errors import InputError
from xpose_ray.sources.tabular.cells import as_text, filled
from xpose_ray.sources.tabular.tables import Record


class TimeColumn:
    """A column of times in UTC, which is also assumed where no zone is given."""

    def __init__(self, records: Sequence[Record], column: str, day_first: bool | None) -> None:
        self._column = column
        self._day_first = day_first
        self._placeholders: dict[str, str] = {}
        if day_first is None:
            dates = list(filter(None, (DAY_AND_MONTH.search(as_text(r.fields.get(column))) for r in records)))
            days_lead, months_lead = (any(int(found[part]) > 12 for found in dates) for part in (1, 2))
            self._day_first = None if days_lead == months_lead else days_lead

    def read(self, record: Record) -> datetime | None:
        if (value := filled(record, self._column)) is None:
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
                f"{record.where}: cannot read {self._column} {as_text(value)[:MAX_TIME_CHARS]!r} as a time ({error}). "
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
