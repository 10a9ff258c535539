"""Joins the user's posts to the fact-checks of their claims, and turns the ratings into three classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import unquote

from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError, ItemError
from xpose_ray.library.ratings import RATINGS_FILE, plain_rating
from xpose_ray.sources.corpora.mr2 import CLASSES
from xpose_ray.sources.files import File
from xpose_ray.sources.image_store import ImageStore
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post
from xpose_ray.sources.posts import COLUMNS as POST_COLUMNS
from xpose_ray.sources.posts import PostTable
from xpose_ray.sources.tabular.cells import Record
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import read_table
from xpose_ray.text.terms import terms
from xpose_ray.workspace.units import Row

_TIES = {"fact_check_url": ("fact_check_url", "review_url"), "claim": ("claim",)}
# The import makes the split, so a column of that name is only kept.
COLUMNS = replace(POST_COLUMNS, names={**POST_COLUMNS.names, **_TIES}).without("split")
LEAVE_OUT = "leave_out"
_RATING_COLUMNS = Columns(
    {"rating": ("rating", "textual_rating"), "label": ("label", "class")}, required=("rating", "label"), mappable=False
)
UNKNOWN_SHOWN = 20
_TRACKING = ("utm_", "fbclid=", "gclid=")


@dataclass(frozen=True)
class Candidate:
    post: Post
    """Its label, if it has one, is the user's own rating."""
    images: ImageStore
    """The same for all files of one folder."""
    url: str | None
    claim: str | None


def read_candidates(files: Sequence[File], settings: ImportSettings, importer: Importer) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    stores: dict[str, ImageStore] = {}
    for file in files:
        posts = PostTable.open(file, settings, COLUMNS)
        images = ImageStore(importer.workspace, file.parent, importer.allow_private_addresses)
        importer.report.notes.append(posts.summary)
        add = partial(_add_candidate, found, posts, stores.setdefault(file.parent.path, images))
        posts.table.kept(add, importer.report.problems)
    return list(found.values())


def _add_candidate(found: dict[str, Candidate], posts: PostTable, images: ImageStore, record: Record) -> None:
    candidate = Candidate(posts.read(record), images, *map(record.filled_text, _TIES))
    if found.setdefault(candidate.post.post_id, candidate) != candidate:
        raise InputError(
            f"{record.where}: another row is the same post, or has its id ({candidate.post.post_id}), and differs in "
            "its fact-check, content or folder. Keep one, or give them distinct ids."
        )


class Ratings:
    def __init__(self, settings: ImportSettings) -> None:
        self._labels = _read_ratings(File.existing(RATINGS_FILE))
        if own := settings.fact_check_set.ratings_file:
            self._labels |= _read_ratings(File.existing(own), settings.encoding)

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


def _read_ratings(file: File, encoding: str | None = None) -> dict[str, str]:
    names = {plain_rating(label): label for label in (*CLASSES, LEAVE_OUT)}
    labels: dict[str, str] = {}
    # The other settings, such as the columns' names, describe the file of posts.
    for record in read_table(file, _RATING_COLUMNS, ImportSettings(encoding=encoding)).whole():
        rating, given = record.text("rating"), record.text("label")
        if not given:
            continue
        if not rating:
            raise InputError(f"{record.where} has a label but no rating.")
        if not (label := names.get(plain_rating(given).replace("rumor", "rumour"))):
            raise InputError(f"{record.where}: the label {given!r} is not one of {', '.join(names.values())}.")
        if (earlier := labels.setdefault(plain_rating(rating), label)) != label:
            raise InputError(f"{record.where}: an earlier row gives {rating!r} the label {earlier}.")
    return labels


class Labeller:
    def __init__(self, fact_checks: Iterable[Row], ratings: Ratings) -> None:
        self._ratings = ratings
        self._by_article: dict[str, list[Row]] = defaultdict(list)
        self._by_claim: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(fact_checks, key=lambda row: (row["fact_check_url"], row["claim"] or "")):
            self._by_article[article_of(row["fact_check_url"])].append(row)
            if words := _words(row["claim"]):
                self._by_claim[words].append(row)

    def ratings_of(self, candidate: Candidate) -> list[str | None]:
        own = candidate.post.label
        return [own] if own else [row["rating"] for row in self._fact_checks(candidate)]

    def labelled(self, candidate: Candidate) -> Post:
        """The post with its class, and its fact-checks in `extra`. Raises ItemError with why it has none."""
        labels = set(map(self._ratings.label, self.ratings_of(candidate)))
        if not labels:
            raise ItemError("fact_check_not_listed" if candidate.url else "no_fact_check")
        if None in labels:
            raise ItemError("rating_unknown")
        if len(labels) > 1:
            raise ItemError("ratings_disagree")
        if labels == {LEAVE_OUT}:
            raise ItemError("rating_left_out")
        found = list(self._fact_checks(candidate))
        return replace(candidate.post, label=labels.pop(), extra={**candidate.post.extra, "fact_checks": found})

    def _fact_checks(self, candidate: Candidate) -> Sequence[Row]:
        """Claims match word for word only: a near match could be the claim's denial."""
        words = _words(candidate.claim or candidate.post.text)
        if not candidate.url:
            return self._by_claim.get(words, ())
        of_article = self._by_article.get(article_of(candidate.url), [])
        return [row for row in of_article if _words(row["claim"]) == words] or of_article


def article_of(url: str) -> str:
    """The address without what differs between two links to one article."""
    address, _, query = url.partition("#")[0].partition("?")
    host, _, path = address.split("://", 1)[-1].partition("/")
    fields = sorted(field for field in query.split("&") if field and not field.startswith(_TRACKING))
    return f"{host.lower().removeprefix('www.')}/{unquote(path).rstrip('/')}?{'&'.join(fields)}"


def _words(text: str | None) -> str:
    return " ".join(terms(text or ""))
