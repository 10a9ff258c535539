"""When the sources were published, beside the post. Days are compared, since most pages state no hour."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise

DAYS_PER_MONTH, DAYS_PER_YEAR = 30.44, 365.25


@dataclass(frozen=True)
class Stop:
    day: date
    side: str | None
    is_post: bool
    numbers: list[int]
    """The sources of that day."""
    gap: str
    """How long it is since the stop before."""


def side(published_at: datetime | None, posted_at: datetime | None) -> str | None:
    """`before`, `same` or `after`; None without both dates."""
    if not (published_at and posted_at):
        return None
    days = (published_at.date() - posted_at.date()).days
    return "before" if days < 0 else "after" if days else "same"


def relative_to_post(published_at: datetime, posted_at: datetime) -> str:
    days = abs((published_at.date() - posted_at.date()).days)
    return f"{duration(days)} {side(published_at, posted_at)} the post" if days else "same day as the post"


def timeline(posted_at: datetime | None, published: Sequence[datetime | None]) -> list[Stop]:
    """A stop for each day, not to scale: one source from years ago would squeeze the rest into a point."""
    numbers, sides = defaultdict(list), {}
    for number, time in enumerate(published, 1):
        if time:
            numbers[time.date()].append(number)
            sides[time.date()] = side(time, posted_at)
    if not numbers:
        return []
    post_day = posted_at.date() if posted_at else None
    days = sorted({*numbers, post_day} if post_day else numbers)
    gaps = ["", *(duration((later - earlier).days) for earlier, later in pairwise(days))]
    return [Stop(day, sides.get(day), day == post_day, numbers[day], gap) for day, gap in zip(days, gaps, strict=True)]


def duration(days: int) -> str:
    if days >= 2 * DAYS_PER_YEAR:
        return f"{int(days / DAYS_PER_YEAR)} years"
    if days >= 2 * DAYS_PER_MONTH:
        return f"{int(days / DAYS_PER_MONTH)} months"
    return "1 day" if days == 1 else f"{days} days"
