"""The table that turns fact-checkers' ratings into three classes."""

from collections import Counter
from collections.abc import Iterable

from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError
from xpose_ray.library.ratings import RATINGS_FILE, plain_rating
from xpose_ray.sources.corpora.mr2 import CLASSES
from xpose_ray.sources.files import File
from xpose_ray.sources.tabular.cells import as_text
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import read_table

LEAVE_OUT = "leave_out"
COLUMNS = Columns(
    {"rating": ("rating", "textual_rating"), "label": ("label", "class")}, required=("rating", "label"), mappable=False
)
UNKNOWN_SHOWN = 20


class Ratings:
    def __init__(self, settings: ImportSettings) -> None:
        self._labels = _read(File.existing(RATINGS_FILE))
        if own := settings.fact_check_set.ratings_file:
            self._labels |= _read(File.existing(own), settings.encoding)

    def label(self, rating: str | None) -> str | None:
        """A class, LEAVE_OUT, or None. Only a whole rating matches, since "not true" holds "true"."""
        return self._labels.get(plain_rating(rating)) if rating else LEAVE_OUT

    def unknown_note(self, ratings: Iterable[str | None], of_what: str) -> list[str]:
        """A line that names the ratings which the table lacks, commonest first, if there are any."""
        unknown = [rating for rating in ratings if rating and self.label(rating) is None]
        if not unknown:
            return []
        spelling = {plain_rating(rating): rating for rating in sorted(unknown, reverse=True)}
        counts = Counter(sorted(map(plain_rating, unknown)))
        shown = ", ".join(f'"{spelling[rating]}" ({n:,})' for rating, n in counts.most_common(UNKNOWN_SHOWN))
        rest = f" and {len(counts) - UNKNOWN_SHOWN:,} more" if len(counts) > UNKNOWN_SHOWN else ""
        return [
            f"Unknown ratings of {of_what}: {shown}{rest}. List them in a table of `rating` and `label`, and pass "
            "--set imports.fact_check_set.ratings_file=FILE."
        ]


def _read(file: File, encoding: str | None = None) -> dict[str, str]:
    names = {plain_rating(label): label for label in (*CLASSES, LEAVE_OUT)}
    labels: dict[str, str] = {}
    # The other settings, such as the columns' names, describe the file of posts.
    for record in read_table(file, COLUMNS, ImportSettings(encoding=encoding)).whole():
        rating, given = as_text(record.fields.get("rating")), as_text(record.fields.get("label"))
        if not given:
            continue
        if not rating:
            raise InputError(f"{record.where} has a label but no rating.")
        if not (label := names.get(plain_rating(given).replace("rumor", "rumour"))):
            raise InputError(f"{record.where}: the label {given!r} is not one of {', '.join(names.values())}.")
        if labels.setdefault(plain_rating(rating), label) != label:
            raise InputError(
                f"{record.where}: an earlier row gives {rating!r} the label {labels[plain_rating(rating)]}."
            )
    return labels
