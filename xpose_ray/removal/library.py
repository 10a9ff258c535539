"""What goes with a page or a fact-check: its copies, the search results that lead to it, and what was made of it."""

from collections.abc import Sequence

from xpose_ray.evidence.texts import MAX_ARTICLE_CHARS
from xpose_ray.library.collections import COLLECTIONS
from xpose_ray.removal.doomed import Doomed, index_folders, opening
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.newest import RATING_SITE, address_of
from xpose_ray.workspace.units import Row

# A unit of these has many results, of which the others stay. A paid search is therefore not made again.
_RESULTS = {"search_results", "recorded_hits", "hits", "visual_hits"}
_ANSWERS = ("findings", "verdicts", "judgements", "second_readings")

NAMED_PAGES = f"""
    SELECT id AS name, source, page_id, words FROM (
        SELECT unnest([{address_of("source")}, page_id, {address_of("asked")}]) AS wanted, * FROM (
            SELECT coalesce(url, imported_from, page_id) AS source, page_id, title AS words,
                if(imported_from ILIKE 'http%://%', imported_from, NULL) AS asked FROM stored_pages
            UNION SELECT unnest([url, final_url]), NULL, NULL, NULL FROM stored_fetches
            UNION SELECT url, NULL, NULL, NULL FROM stored_saved_pages))
    JOIN names ON wanted = {address_of("id")} ORDER BY words NULLS FIRST"""
NAMED_FACT_CHECKS = f"""
    SELECT id AS name, fact_check_url AS source, claim AS words FROM stored_fact_checks
    JOIN names ON {address_of("fact_check_url")} = {address_of("id")} ORDER BY commit_id"""
# A page that was downloaded would only be downloaded again, unless the results with its addresses go too.
_ADDRESSES = """
    SELECT unnest([url, final_url]) FROM stored_fetches ANTI JOIN import_outcomes USING (key)
    WHERE page_id IN (FROM pages_named) OR url IN (FROM urls) OR final_url IN (FROM urls)
    UNION SELECT url FROM stored_pages WHERE page_id IN (FROM pages_named) AND imported_from IS NULL UNION FROM urls"""
# One file can have been extracted in several ways.
_EVERY_EXTRACTION = """
    SELECT page_id FROM stored_pages WHERE page_id IN (FROM pages_named) OR url IN (FROM urls)
        OR key IN (SELECT key FROM stored_fetches WHERE page_id IN (FROM pages_named))"""
# A data set brings all of a post's evidence as one unit.
_OF_DATA_SETS = "SELECT key FROM stored_hits WHERE recipe = 'import'"
_WITHOUT_ROWS = """
    SELECT key FROM stored_outcomes WHERE stage NOT IN ('import', 'calls', 'search')
        AND regexp_extract(item_id, '[^ ]*$') IN (FROM names) AND item_id NOT IN (SELECT post_id FROM stored_posts)
    UNION SELECT key FROM stored_hits WHERE provider = 'recorded' AND page_id IN (FROM names)"""
_RESTING_ON_PAGES = """
    SELECT post_id FROM (
        SELECT post_id, page_id FROM stored_excerpts UNION SELECT post_id, page_id FROM stored_findings
        UNION SELECT post_id, unnest(excerpts).page_id FROM stored_verdicts
        UNION SELECT post_id, unnest([page_id, replaced_page_id]) FROM stored_hits
        WHERE regions IS NOT NULL OR replaced_text IS NOT NULL OR provider = 'recorded')
    WHERE page_id IN (FROM pages_named)"""
_WITH_MARKUP = """
    SELECT page_id FROM stored_fetches
    SEMI JOIN (FROM stored_fact_checks WHERE fact_check_url IN (FROM urls)) USING (key)"""
_NO_LONGER_VOUCHED_FOR = f"""
    SELECT fact_check_url FROM stored_fact_checks WHERE key IS NOT NULL AND {RATING_SITE} IN (
        SELECT {RATING_SITE} FROM stored_fact_checks WHERE key IS NULL
        GROUP BY ALL HAVING bool_and(fact_check_url IN (FROM urls)))"""
_MATCHED = "SELECT post_id FROM stored_fact_check_matches WHERE fact_check_url IN (FROM urls) AND {}"


def add_pages(doomed: Doomed, found: Sequence[Row]) -> None:
    """An id names one version of a page, and an address all of them."""
    doomed.items = _listed(found)
    urls = {row["source"] for row in found if row["name"] != row["page_id"]}
    articles = _add_copies(doomed, {row["page_id"] for row in found} - {None}, urls)
    of_markup = doomed.keys_of_rows(["fetches"], "key", doomed.keys)
    doomed.erasure.add_rows("fact_checks", "key", of_markup)
    rated = "SELECT fact_check_url FROM stored_fact_checks WHERE key IN (FROM markup)"
    _add_matches(doomed, doomed.ids(rated, markup=of_markup))
    _add_index(doomed, articles)


def add_fact_checks(doomed: Doomed, found: Sequence[Row]) -> None:
    """A page goes too if it has the fact-check as markup, or was not imported."""
    doomed.items = {row["source"]: opening(row["words"]) for row in found}
    urls = set(doomed.items)
    doomed.erasure.add_rows("fact_checks", "fact_check_url", urls)
    doomed.erasure.add_rows("search_results", "url", urls)
    with_markup = doomed.ids(_WITH_MARKUP, urls=urls)
    articles = _add_copies(doomed, with_markup, urls - doomed.ids("SELECT url FROM library_pages"))
    _add_matches(doomed, urls | doomed.ids(_NO_LONGER_VOUCHED_FOR, urls=urls))
    _add_index(doomed, articles)


def _listed(found: Sequence[Row]) -> dict[str, str]:
    """Each version, and each address that gave no page."""
    pages = {row["page_id"]: f"{row['source']}  {opening(row['words'])}".strip() for row in found if row["page_id"]}
    with_pages = {row["source"] for row in found if row["page_id"]}
    return pages | {row["source"]: "" for row in found if row["source"] not in with_pages}


def _add_copies(doomed: Doomed, named: set[str], urls: set[str]) -> set[str]:
    """Returns the content ids of their texts."""
    urls = doomed.ids(_ADDRESSES, pages_named=named, urls=urls)
    page_ids = doomed.ids(_EVERY_EXTRACTION, pages_named=named, urls=urls)
    for column, ids in {"page_id": page_ids, "replaced_page_id": page_ids, "url": urls}.items():
        doomed.add_rows(column, ids)
    keys = doomed.keys_of_rows(doomed.tables_with("url") - _RESULTS, "url", urls)
    keys |= doomed.keys_of_rows(doomed.tables_with("page_id") - {"hits", "visual_hits"}, "page_id", page_ids)
    doomed.add_units((keys | doomed.ids(_WITHOUT_ROWS, names=urls | page_ids)) - doomed.ids(_OF_DATA_SETS))
    _add_answers(doomed, doomed.ids(_RESTING_ON_PAGES, pages_named=page_ids))
    pages = doomed.workspace.stored("pages", "page_id", page_ids, with_text=True)
    return {content_id(page["text"][:MAX_ARTICLE_CHARS]) for page in pages}


def _add_matches(doomed: Doomed, urls: set[str]) -> None:
    doomed.erasure.add_rows("fact_check_matches", "fact_check_url", urls)
    doomed.touched_posts |= doomed.ids(_MATCHED.format("true"), urls=urls)
    _add_answers(doomed, doomed.ids(_MATCHED.format("confident"), urls=urls))


def _add_answers(doomed: Doomed, post_ids: set[str]) -> None:
    """They cite or rest on what goes."""
    doomed.touched_posts |= post_ids
    doomed.add_units(doomed.keys_of_rows(_ANSWERS, "post_id", post_ids))


def _add_index(doomed: Doomed, articles: set[str]) -> None:
    """Tantivy only marks a document as deleted, so its whole index goes. The next search makes it again."""
    doomed.add_unused(embedded=articles)
    for collection in COLLECTIONS:
        doomed.erasure.folders.update(index_folders(doomed.workspace, f"{collection.name}-words-"))
