"""Dates that software writes when it has none. Taken at their word, they would pass any past-only filter."""

from datetime import date, datetime

YEARS = range(1602, 2099)
# The zeros and limits of databases, spreadsheets, file systems and Unix time.
_DAYS = (
    *(date(1753, 1, 1), date(1858, 11, 17), date(1899, 12, 31), date(1900, 1, 1), date(1901, 12, 13)),
    *(date(1904, 1, 1), date(1970, 1, 1), date(1980, 1, 1), date(2038, 1, 19)),
)
# A time zone can move any of them by a day.
_ORDINALS = {day.toordinal() + shift for day in _DAYS for shift in (-1, 0, 1)}


def is_placeholder(time: datetime) -> bool:
    return time.year not in YEARS or time.toordinal() in _ORDINALS
