"""Plain facts that stand beside a verdict, whatever a model makes of them."""

from xpose_ray.workspace.units import Row

# Each hit with the page that it came to, if it came to one.
_FOUND = """
    SELECT post_id, route, rank, fact_check_rating AS rating, pages.page_id, is_fact_check,
        regions IS NOT NULL AS is_verified, replaced_text,
        coalesce(pages.url, hits.url, pages.imported_from) AS source, coalesce(pages.title, hits.title) AS title,
        coalesce(pages.published_at, hits.published_at) AS published_at
    FROM hits
    LEFT JOIN (SELECT url, min(page_id) AS fetched FROM fetches GROUP BY url) USING (url)
    LEFT JOIN (
        SELECT url, min(page_id) AS saved FROM pages ANTI JOIN replaced_pages USING (page_id)
        WHERE imported_from IS NOT NULL GROUP BY url) USING (url)
    LEFT JOIN pages ON pages.page_id = coalesce(hits.page_id, fetched, saved)"""

# An earlier copy of the image counts even if its page has no quote: that is what an image out of context looks like.
FACTS = f"""
    WITH found AS ({_FOUND}), matched AS (SELECT *, fact_check_url AS source FROM fact_check_matches)
    SELECT DISTINCT ON (post_id, kind, source, claim) * FROM (
        SELECT post_id, if(confident, 'matched', if(is_self_declared, 'self_declared', 'possible_match')) AS kind,
            source, title, reviewed_at AS published_at, rating, claim, publisher, is_denied,
            if(confident, 0, 20) + rank AS place
        FROM matched
        UNION ALL BY NAME
        SELECT post_id, 'replaced' AS kind, source, title, published_at, replaced_text, 9 AS place
        FROM found WHERE replaced_text IS NOT NULL
        UNION ALL BY NAME
        SELECT post_id, 'rated' AS kind, source, title, published_at, rating, 30 AS place
        FROM found ANTI JOIN matched USING (post_id, source) WHERE rating IS NOT NULL
        UNION ALL BY NAME
        SELECT post_id, 'fact_check_page' AS kind, url AS source, title, published_at, 31 AS place
        FROM excerpts JOIN pages USING (page_id)
        ANTI JOIN (SELECT post_id, source AS url FROM found WHERE rating IS NOT NULL
            UNION SELECT post_id, source FROM matched) USING (post_id, url)
        WHERE is_fact_check AND excerpts.text IS NOT NULL
        UNION ALL BY NAME
        SELECT post_id, if(posted_at IS NULL, 'first_image', 'earlier_image') AS kind, source, title, published_at,
            is_verified, 10 AS place
        FROM found JOIN posts USING (post_id)
        WHERE route = 'image' AND coalesce(published_at::DATE < posted_at::DATE, published_at IS NOT NULL)
        QUALIFY posted_at IS NOT NULL OR row_number() OVER (PARTITION BY post_id ORDER BY published_at, source) = 1
    ) ORDER BY post_id, place, published_at NULLS LAST, source"""
FACT_ORDER = "place, published_at NULLS LAST, source"
PHOTO_FACTS = ("first_image", "earlier_image")
_LEADS = {
    "matched": "Already checked",
    "possible_match": "A possible match, which may be of another claim",
    "self_declared": "Not from a known fact-checker, so it decides nothing",
}


def fact_with_source(fact: Row) -> str:
    return f"{fact_sentence(fact)} ({fact['source'] or fact['title']})"


def fact_sentence(fact: Row) -> str:
    """The fact in words, without its source."""
    day = fact["published_at"] and str(fact["published_at"])[:10]
    if lead := _LEADS.get(fact["kind"]):
        rating = f"rated “{fact['claim']}” as “{fact['rating']}”" if fact["rating"] else f"checked “{fact['claim']}”"
        denial = ". The post seems to deny that claim" if fact["is_denied"] else ""
        return f"{lead}: {fact['publisher'] or 'a fact-checker'} {rating}{f' on {day}' if day else ''}{denial}"
    if fact["kind"] == "replaced":
        return f"A newer version has replaced the page that said “{fact['replaced_text']}”"
    if fact["kind"] == "rated":
        return f"The search found a fact-check that may be of another claim. Its rating is {fact['rating']}"
    if fact["kind"] == "fact_check_page":
        return "One of the quotes is from a fact-check, which may be of another claim"
    says_who = "" if fact["is_verified"] else ", says the image search"
    if fact["kind"] == "first_image":
        return f"The earliest page found with the image is dated {day}{says_who}"
    return f"The image is on a page dated {day}, before the post{says_who}"
