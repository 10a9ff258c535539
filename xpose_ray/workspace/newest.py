"""Which version of a page or of a rating counts, in SQL. Dates decide, and the order of import only where they tie."""

from xpose_ray.workspace.units import IMPORT_STAGE


def address_of(url: str) -> str:
    """One page is written with and without `www.`, and may be saved from the Wayback Machine."""
    return rf"regexp_replace({url}, '^(https?://web\.archive\.org/web/[^/]+/)?https?://(www\.)?|/$', '', 'g')"


def _by_recency(rows: str, identity: str, dates: list[str], imported: str) -> str:
    """Adds `recency`, which is 1 for the newest. An undated version is as new as any that was imported before it."""
    known = (f"coalesce({date}, max({date}) OVER (PARTITION BY {identity} ORDER BY run_id))" for date in dates)
    order = ", ".join(f"dates[{number}] DESC NULLS LAST" for number in range(1, len(dates) + 1))
    return f"""
        SELECT * EXCLUDE (dates), rank() OVER (PARTITION BY {identity} ORDER BY {order}, {imported}) AS recency
        FROM (SELECT *, [{", ".join(known)}] AS dates FROM ({rows}))"""


# An address with no path names a site, and not a page. Extracting a page again does not make it newer.
_COPIES = f"""
    SELECT key, page_id, {address_of("url")} AS address, published_at, modified_at, captured_at, first_run AS run_id
    FROM (SELECT *, min(run_id) OVER (PARTITION BY key) AS first_run FROM stored_pages WHERE imported_from IS NOT NULL)
    SEMI JOIN page_imports USING (key, commit_id) WHERE regexp_matches(url, '://[^/]+/.')
    QUALIFY count(*) OVER (PARTITION BY address) > 1"""
# Rows of one import that no date tells apart are passages of one page, and all count.
REPLACED_PAGES = f"""
    SELECT page_id, any_value(newest) AS replaced_by, list(key) AS keys FROM (
        SELECT *, min(page_id) FILTER (recency = 1) OVER (PARTITION BY address) AS newest
        FROM ({_by_recency(_COPIES, "address", ["greatest(published_at, modified_at)", "captured_at"], "run_id DESC")}))
    GROUP BY page_id HAVING min(recency) > 1"""

RATED_CLAIM = rf"{address_of('fact_check_url')}, regexp_replace(lower(claim), '[^\pL\pM\pN]', '', 'g')"
RATING_SITE = f"lower(split_part({address_of('fact_check_url')}, '/', 1))"


def newest_ratings(rows: str) -> str:
    """One for each address and claim."""
    ranked = _by_recency(rows, RATED_CLAIM, ["reviewed_at"], "commit_id DESC, position DESC")
    return f"SELECT * EXCLUDE (recency) FROM ({ranked}) WHERE recency = 1"


# A page's markup goes when the page is replaced or extracted again. An import's markup under the plain recipe was
# stored under whichever address it gave, so it stands in for no other rating while it awaits that extraction.
_STANDING = """
    FROM stored_fact_checks WHERE key IS NULL OR key NOT IN (SELECT unnest(keys) FROM replaced_pages)
    QUALIFY key IS NULL OR commit_id = max(commit_id) OVER (PARTITION BY key)"""
FACT_CHECKS = f"""
    ({newest_ratings(f"FROM ({_STANDING}) WHERE recipe IS DISTINCT FROM '{IMPORT_STAGE}'")})
    UNION ALL BY NAME FROM ({_STANDING}) WHERE recipe = '{IMPORT_STAGE}'"""
