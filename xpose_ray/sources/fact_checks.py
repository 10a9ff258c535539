"""`import fact-checks`: published fact-checks, from ClaimReview JSON-LD, the Fact Check API's replies or a table."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from yarl import URL

from xpose_ray.common.event_loop import run_to_end
from xpose_ray.config import Config
from xpose_ray.engine.scope import in_groups
from xpose_ray.errors import InputError, ItemError
from xpose_ray.evidence.search.service import CallError
from xpose_ray.evidence.search.services.factcheck import as_claim_review, reviews_in
from xpose_ray.library.collections import IMPORTED
from xpose_ray.library.ratings import is_rated_true
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.limits import MAX_TABLE_MIB
from xpose_ray.sources.links.pages import is_feed
from xpose_ray.sources.tabular.cells import Record, TimeColumn
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.json_rows import dig, json_values
from xpose_ray.sources.tabular.tables import TABLE_SUFFIXES, read_table
from xpose_ray.web.crawl.crawler import HTML_TYPES
from xpose_ray.web.crawl.visitor import Visitor, why_not_opened
from xpose_ray.web.fact_checks import claim_reviews, fact_check_row, site_of
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace.newest import RATED_CLAIM, SAVED_MARKUP, newest_ratings
from xpose_ray.workspace.store import resolve
from xpose_ray.workspace.units import IMPORT_STAGE, Row
from xpose_ray.workspace.workspace import to_arrow, well_formed

COLUMNS = Columns(
    {
        "url": ("url", "fact_check_url", "link"),
        "claim": ("claim", "claim_reviewed", "statement"),
        "rating": ("rating", "textual_rating", "verdict"),
        "title": ("title", "headline"),
        "summary": ("summary", "subtitle", "description"),
        "publisher": ("publisher", "fact_checker"),
        "date": ("date", "reviewed_at", "review_date", "published_at", "date_published"),
    },
    required=("url", "claim"),
)
ROWS_AT_ONCE = 50_000
NO_CLAIM = "no_claim_or_url"

# A rating that so far came only from a page or a search is stored again, since the user now vouches for it.
_CHANGES = f"""
    WITH kept AS (SELECT *, [{RATED_CLAIM}] AS rated FROM fact_checks
        WHERE coalesce(recipe, '') NOT IN ('{IMPORT_STAGE}', '{SAVED_MARKUP}')),
    newest AS (SELECT [{RATED_CLAIM}] AS rated, *
        FROM ({newest_ratings("SELECT * EXCLUDE (rated) FROM kept UNION ALL BY NAME FROM incoming")}))
    SELECT own.position, CASE
        WHEN kept.key IS NULL AND (own.claim, own.rating, own.title, own.summary, own.publisher, own.reviewed_at)
            IS NOT DISTINCT FROM (kept.claim, kept.rating, kept.title, kept.summary, kept.publisher, kept.reviewed_at)
            THEN 'unchanged'
        WHEN (newest.commit_id, newest.position) != (own.commit_id, own.position) THEN 'replaced by a newer rating'
        WHEN kept.claim IS NULL THEN 'added' ELSE 'updated' END AS change
    FROM (SELECT *, [{RATED_CLAIM}] AS rated FROM incoming) AS own
    JOIN newest USING (rated) LEFT JOIN kept USING (rated) ORDER BY own.position"""


def import_fact_checks(importer: Importer, sources: Sequence[File], config: Config) -> None:
    workspace, counts = importer.workspace, importer.report.counts["fact-checks"]
    read = [row for file in sources for row in _read(importer, file, config)]
    # Commit ids begin with their run's, so this one sorts after all that are stored.
    stamped = [row | {"run_id": importer.run_id, "commit_id": "~", "position": n} for n, row in enumerate(read)]
    changes = workspace.query(_CHANGES, about=IMPORTED, incoming=to_arrow(stamped, workspace.schema("fact_checks")))
    counts.update(changes["change"].to_pylist())
    new = [read[row["position"]] for row in changes.to_pylist() if row["change"] in ("added", "updated")]
    for rows in in_groups(new, ROWS_AT_ONCE):
        workspace.append(importer.run_id, "fact_checks", rows)
    if unclear := sum(is_rated_true(row["rating"]) is None for row in read):
        importer.report.notes.append(f"{unclear:,} have no clear rating. They will be shown, and decide no finding.")


def downloaded_table(url: str, folder: Path, settings: FetchSettings) -> File:
    """JSON or another table, in a file whose name says which."""
    (got,) = run_to_end(Visitor(settings).visit([url], lambda got: got, MAX_TABLE_MIB))
    if got.error:
        raise InputError(f"{why_not_opened(url, got.error)}. Download it yourself, and name the file.")
    is_json = got.body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    if not is_json and (got.content_type in HTML_TYPES or is_feed(got.body)):
        raise InputError("That address is a web page or a news feed. `xpose import pages` reads those.")
    file = folder / (PurePosixPath(URL(got.final_url).raw_path).name.strip(".")[-100:] or "download")
    if File(*resolve(file)).suffix not in (*TABLE_SUFFIXES, ".jsonld"):
        file = file.with_name(f"{file.name}{'.json' if is_json else '.csv'}")
    file.write_bytes(got.body)
    return File.existing(file)


def _read(importer: Importer, file: File, config: Config) -> Iterator[Row]:
    if file.is_folder():
        raise InputError(f"{file.name} is a folder. Name its files, or import saved pages with `xpose import pages`.")
    if (reviews := _json_ld(file)) is None:
        yield from _table(importer, file, config)
        return
    for number, review in enumerate(reviews, 1):
        if row := fact_check_row(review):
            yield well_formed(row)
        else:
            importer.report.problems[NO_CLAIM].append(f"{file.name}, review {number:,}")


def _json_ld(file: File) -> list[Row] | None:
    """None for a table, which may be JSON too."""
    if file.suffix not in (".json", ".jsonld", ".jsonl", ".ndjson"):
        return None
    documents = list(json_values(file.read_text(), file))
    if fault := next((value for value in documents if isinstance(value, Exception)), None):
        raise InputError(f"{file.name} is not valid JSON: {fault}")
    if reviews := _from_the_api(documents, file):
        return reviews
    reviews = list(claim_reviews(documents))
    is_table = file.suffix != ".jsonld" and not any("reviewRating" in r or "@type" in r for r in reviews)
    return None if is_table else reviews


def _from_the_api(documents: list[object], file: File) -> list[Row]:
    """People save a reply, the replies of several pages, or only their claims."""
    items = [item for each in documents for item in (each if isinstance(each, list) else [each])]
    replies = [{"claims": [item]} if "claimReview" in item else item for item in items if isinstance(item, dict)]
    lists = (each for reply in replies for name in ("claims", "results") if isinstance(each := reply.get(name), list))
    if not any(dig(claim, "claimReview") or dig(claim, "claim.claimReview") for claims in lists for claim in claims):
        return []
    with refusing(f"{file.name} is not all replies of the Fact Check API", CallError):
        filled = [reply for reply in replies if not reply.keys() <= {"nextPageToken"}]
        return [as_claim_review(review) for reply in filled for review in reviews_in(reply)]


def _table(importer: Importer, file: File, config: Config) -> list[Row]:
    table = read_table(file, COLUMNS, config.imports)
    dates = TimeColumn(table.records, "date", config.imports.day_first)

    def read(record: Record) -> Row:
        record.require_single_values()
        texts = {name: record.filled_text(name) for name in COLUMNS.names if name != "date"}
        if not ((url := texts.pop("url")) and texts["claim"]):
            raise ItemError(NO_CLAIM, record.where)
        row = {"fact_check_url": url, "reviewed_at": dates.read(record)}
        return row | texts | {"publisher": texts["publisher"] or site_of(url)}

    rows = table.kept(read, importer.report.problems)
    importer.report.notes.append(table.summary + dates.note)
    return rows
