"""The evidence that a detector may see: filtered when read, so that no experiment repeats a search."""

from collections import defaultdict
from collections.abc import Sequence

from xpose_ray.config import Config
from xpose_ray.config.experiments import DataSettings
from xpose_ray.config.loading import config_from
from xpose_ray.datasets.labelled_set import rows_among
from xpose_ray.errors import SetupError
from xpose_ray.evidence.excluded import ExcludedSources
from xpose_ray.evidence.findings import NOT_ENOUGH
from xpose_ray.evidence.findings.deciding import decide
from xpose_ray.evidence.stances import NEUTRAL
from xpose_ray.evidence.texts import EVIDENCE_TEXTS, FOUND_IMAGES
from xpose_ray.sources.credibility_lists import excluded_sources
from xpose_ray.text.duplicates import is_copy
from xpose_ray.text.languages import is_other_language
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

# Of a whole article, this much is kept beside its vector.
MAX_TEXT_CHARS = 4000
ITEM_COLUMNS = ("route", "page_id", "content_id", "text", "url", "is_fact_check", "days_earlier", "stance")

# A page's place in the search is that of the hit which named its id, or else its URL (without one, its title).
_EVIDENCE = """
    WITH found AS (
        SELECT post_id, route, rank, hits.page_id, coalesce(final_url, url, trim(title)) AS name,
            fact_check_rating IS NOT NULL AS rated, provider = 'recorded' AND hits.page_id IS NOT NULL AS brought
        FROM hits LEFT JOIN (SELECT url, any_value(final_url) AS final_url FROM fetches GROUP BY url) USING (url)),
    by_id AS (SELECT post_id, route, page_id, min(rank) AS rank, bool_or(brought) AS brought FROM found GROUP BY ALL),
    by_name AS (SELECT post_id, route, name, min(rank) AS rank, bool_or(rated) AS rated FROM found GROUP BY ALL)
    SELECT e.post_id, e.route, e.page_id, sha256(e.text) AS content_id, left(e.text, {max_chars}) AS text,
        e.kind, pages.url, pages.title, posts.text AS post_text, posts.language, brought,
        coalesce(is_fact_check OR by_name.rated, false) AS is_fact_check,
        posts.evidence_imported AND NOT EXISTS (
            FROM excerpts AS own WHERE own.post_id = e.post_id AND own.page_id = e.page_id AND own.kind = 'imported'
        ) AS held_back,
        posted_at::DATE - ({date})::DATE AS days_earlier, weighed.stance, readings
    FROM ({texts}) AS e
    {among} JOIN posts USING (post_id) JOIN pages USING (page_id)
    LEFT JOIN (
        SELECT DISTINCT ON (post_id, page_id, text) post_id, page_id, text AS quote, readings, stance
        FROM stances ORDER BY stance
    ) AS weighed ON (weighed.post_id, weighed.page_id, quote) = (e.post_id, e.page_id, e.text)
    LEFT JOIN by_id ON (by_id.post_id, by_id.route, by_id.page_id) = (e.post_id, e.route, e.page_id)
    LEFT JOIN by_name ON (by_name.post_id, by_name.route) = (e.post_id, e.route)
        AND by_name.name = coalesce(pages.url, pages.title)
    ORDER BY coalesce(by_id.rank, by_name.rank) NULLS LAST, e.route, e.page_id, content_id"""
_IMAGES = """
    SELECT post_id, image, source, image_url, final_image_url, is_fact_check,
        posted_at::DATE - ({date})::DATE AS days_earlier
    FROM ({images}) {among} JOIN posts USING (post_id) ORDER BY rank"""


def visible_evidence(workspace: Workspace, config: Config, only: Sequence[str] | None = None) -> dict[str, list[Row]]:
    """The evidence of each post, or of `only` some, in the search's order, with the ITEM_COLUMNS and a `finding`."""
    settings, excluded = config.data, excluded_sources(workspace, config.credibility)
    _refuse_unbuilt(workspace, config, excluded)
    evidence = defaultdict(list)
    texts = EVIDENCE_TEXTS[settings.evidence]
    for row in rows_among(workspace, _EVIDENCE, only, texts=texts, date=_date(settings), max_chars=MAX_TEXT_CHARS):
        distrusted = excluded.reason(row["url"], row["brought"]) or (row["held_back"] and excluded.enabled)
        repeats_post = not settings.copies and is_copy(row["post_text"] or "", row["text"])
        foreign = not settings.other_languages and is_other_language(row["title"] or row["text"], row["language"])
        turned_off = row["kind"] == "caption" and not config.captions.enabled
        if admits(settings, row) and not (distrusted or repeats_post or foreign or turned_off):
            evidence[row["post_id"]].append(row)
    return defaultdict(list, {post_id: _with_finding(rows) for post_id, rows in evidence.items()})


def _with_finding(rows: Sequence[Row]) -> list[Row]:
    """A stored finding also rests on fact-checks and later pages, which give labels away, so it is made again."""
    quotes = [row | {"source": row["url"], "cited": "", "claims": ()} for row in rows if row["readings"]]
    takes_a_side = any(quote["stance"] != NEUTRAL for quote in quotes)
    finding = decide("", quotes).finding if takes_a_side else NOT_ENOUGH if quotes else None
    return [{name: row[name] for name in ITEM_COLUMNS} | {"finding": finding} for row in rows]


def visible_images(workspace: Workspace, config: Config, only: Sequence[str] | None = None) -> dict[str, list[str]]:
    """The blobs of each post's visual evidence, in the search's order; none while that is off."""
    images: dict[str, list[str]] = defaultdict(list)
    if not config.visual_evidence.enabled:
        return images
    if "visual_evidence" not in workspace.manifest.plan_digests:
        raise SetupError("No visual evidence is built. Run `xpose build --set visual_evidence.enabled=true` first.")
    excluded = excluded_sources(workspace, config.credibility).filter
    for row in rows_among(workspace, _IMAGES, only, images=FOUND_IMAGES, date=_date(config.data)):
        distrusted = any(excluded.reason(row[name]) for name in ("source", "image_url", "final_image_url"))
        if admits(config.data, row) and not distrusted:
            images[row["post_id"]].append(row["image"])
    return images


def _date(settings: DataSettings) -> str:
    counts_edits = settings.past_only if settings.use_modified_date is None else settings.use_modified_date
    if counts_edits:
        return "CASE WHEN published_at IS NOT NULL THEN greatest(published_at, modified_at) END"
    return "published_at"


def admits(settings: DataSettings, row: Row) -> bool:
    """By its page's date, and by whether that page is a fact-check."""
    days = row["days_earlier"]
    if settings.past_only:
        too_late = days is None or days < (0 if settings.same_day_is_past else 1)
    else:
        too_late = not settings.later_pages and days is not None and days < 0
    return not too_late and (settings.fact_checks or not row["is_fact_check"])


def _refuse_unbuilt(workspace: Workspace, config: Config, excluded: ExcludedSources) -> None:
    """A view that admits what the build skipped would quietly equal the filtered one."""
    remembered = config_from(workspace.manifest.settings or {})
    built = excluded_sources(workspace, remembered.credibility, as_built=True)
    skipped = workspace.query("SELECT DISTINCT reason FROM outcomes WHERE status = 'skipped'")["reason"].to_pylist()
    admits_sites = built.sites - excluded.sites and {"social_platform", "low_credibility"} & set(skipped)
    admits_held_back = built.enabled and not excluded.enabled and "evidence_imported" in skipped
    if admits_sites or admits_held_back:
        raise SetupError(
            "These credibility settings admit sources that the build skipped. Run `xpose build` with them first, as "
            "in `xpose build --set credibility.enabled=false`; only the missing pages are done."
        )
    if config.data.evidence == "summaries" and "summaries" not in workspace.manifest.plan_digests:
        raise SetupError("No summaries are built. Run `xpose build --set data.evidence=summaries` first.")
