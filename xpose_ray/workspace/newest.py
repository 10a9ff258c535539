"""Which version of a page or of a rating counts, in SQL. Dates decide, and the order of import only where they tie."""

from xpose_ray.workspace.units import IMPORT_STAGE

# In turn: a fragment that is no route, tracking parameters, and what is then left before the host and at the end.
_NOT_OF_THE_PAGE = (
    r"#([^!/].*)?$",
    r"\b(utm_\w+|fbclid|gclid|igshid|mc_[ce]id)=[^&]*&?",
    r"^(https?://web\.archive\.org/web/[^/]+/)?https?://(www\.)?|/?[?&]?$",
)


def address_of(url: str) -> str:
    """SQL for what the spellings of one page's URL have in common. The host comes first, in lower case."""
    plain = f"coalesce(try(url_decode({url})), {url})"
    for pattern in _NOT_OF_THE_PAGE:
        plain = f"regexp_replace({plain}, '{pattern}', '', 'gi')"
    parts = f"regexp_extract({plain}, '^([^/?]*)(.*)', ['host', 'rest'])"
    return f"list_transform([{parts}], lambda part: lower(part.host) || part.rest)[1]"


def _by_recency(rows: str, identity: str, date: str, order: str) -> str:
    """Adds `recency`, which is 1 for the newest. `order` has a place, `{dates}`, for the day and time.

    A version with no date, or with a day but no time, is as new as any that was imported before it.
    """
    parts = (f"date_trunc('day', {date})", f"nullif({date}, date_trunc('day', {date}))")
    day, time = (f"coalesce({part}, max({part}) OVER (PARTITION BY {identity} ORDER BY run_id))" for part in parts)
    order = order.format(dates="known_day DESC NULLS LAST, known_time DESC NULLS LAST")
    return f"""
        SELECT * EXCLUDE (known_day, known_time), rank() OVER (PARTITION BY {identity} ORDER BY {order}) AS recency
        FROM (SELECT *, {day} AS known_day, {time} AS known_time FROM ({rows}))"""


# An address with no path names a site, and not a page. Extracting a page again does not make it newer.
_COPIES = f"""
    SELECT key, page_id, address, greatest(published_at, modified_at) AS dated, saved_at, first_run AS run_id,
        if(bool_and(captured_at IS NOT NULL) OVER (PARTITION BY address), captured_at, NULL) AS captured
    FROM (
        SELECT *, {address_of("url")} AS address, min(run_id) OVER (PARTITION BY key) AS first_run
        FROM stored_pages WHERE imported_from IS NOT NULL AND url LIKE '%://%')
    SEMI JOIN page_imports USING (key, commit_id) WHERE regexp_matches(address, '[/?]')
    QUALIFY count(*) OVER (PARTITION BY address) > 1"""
# Rows of one table that no date tells apart are passages of one page, and all count.
REPLACED_PAGES = f"""
    SELECT page_id, any_value(newest) AS replaced_by, list(key) AS keys FROM (
        SELECT *, min(page_id) FILTER (recency = 1) OVER (PARTITION BY address) AS newest
        FROM ({_by_recency(_COPIES, "address", "dated", "captured DESC, {dates}, run_id DESC, saved_at DESC")}))
    GROUP BY page_id HAVING min(recency) > 1"""

# Marks before a digit are kept, since "1.5%" is not "15%".
RATED_CLAIM = rf"{address_of('fact_check_url')}, regexp_replace(lower(claim), '[^\pL\pM\pN%]+(\pL|$)', '\1', 'g')"
RATING_SITE = f"split_part({address_of('fact_check_url')}, '/', 1)"


def newest_ratings(rows: str) -> str:
    """One for each address and claim."""
    ranked = _by_recency(rows, RATED_CLAIM, "reviewed_at", "{dates}, commit_id DESC, position DESC")
    return f"SELECT * EXCLUDE (recency) FROM ({ranked}) WHERE recency = 1"


# The recipe of a saved page's markup. An earlier release stored that under any address, with the imports' own recipe.
SAVED_MARKUP = "saved_markup"
# Markup goes when its page is replaced or extracted again.
_STANDING = """(
    FROM stored_fact_checks WHERE key IS NULL OR key NOT IN (SELECT unnest(keys) FROM replaced_pages)
    QUALIFY key IS NULL OR commit_id = max(commit_id) OVER (PARTITION BY key))"""
# A saved file gives its own address, so its rating can stand beside another but never in its place.
FACT_CHECKS = f"""
    WITH standing AS MATERIALIZED {_STANDING}
    ({newest_ratings(f"FROM standing WHERE coalesce(recipe, '') NOT IN ('{IMPORT_STAGE}', '{SAVED_MARKUP}')")})
    UNION ALL FROM ({newest_ratings(f"FROM standing WHERE recipe IS DISTINCT FROM '{IMPORT_STAGE}'")})
        WHERE recipe = '{SAVED_MARKUP}'
    UNION ALL FROM standing WHERE recipe = '{IMPORT_STAGE}'"""
