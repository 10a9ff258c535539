"""Plain facts that stand beside a verdict, whatever a model makes of them."""

from xpose_ray.workspace.units import Row

# Each hit with the page that it came to, if it came to one.
_FOUND = """
    SELECT post_id, route, rank, fact_check_rating AS rating, pages.page_id, is_fact_check,
        coalesce(pages.url, hits.url, pages.imported_from) AS source, coalesce(pages.title, hits.title) AS title,
        coalesce(pages.published_at, hits.published_at) AS published_at
    FROM hits
    LEFT JOIN (SELECT url, min(page_id) AS fetched FROM fetches GROUP BY url) USING (url)
    LEFT JOIN (SELECT url, min(page_id) AS saved FROM pages WHERE imported_from IS NOT NULL GROUP BY url) USING (url)
    LEFT JOIN pages ON pages.page_id = coalesce(hits.page_id, fetched, saved)"""

# An earlier copy of the image counts even if its page has no quote: that is what an image out of context looks like.
FACTS = f"""
    WITH found AS ({_FOUND})
    SELECT DISTINCT ON (post_id, kind, source) * FROM (
        SELECT post_id, 'rated' AS kind, source, title, published_at, rating FROM found WHERE rating IS NOT NULL
        UNION ALL
        SELECT post_id, 'fact_check_page', url, title, published_at, NULL
        FROM excerpts JOIN pages USING (page_id)
        ANTI JOIN (SELECT post_id, source AS url FROM found WHERE rating IS NOT NULL) USING (post_id, url)
        WHERE is_fact_check AND excerpts.text IS NOT NULL
        UNION ALL
        SELECT post_id, 'earlier_image', source, title, published_at, NULL
        FROM found JOIN posts USING (post_id) WHERE route = 'image' AND published_at::DATE < posted_at::DATE
    ) ORDER BY post_id, kind DESC, published_at NULLS LAST, source"""


def fact_sentence(fact: Row) -> str:
    """The fact in words, without its source. Nothing has compared a fact-check's claim with the post."""
    if fact["kind"] == "rated":
        return f"The search found a fact-check that may be of another claim. Its rating is {fact['rating']}"
    if fact["kind"] == "fact_check_page":
        return "One of the quotes is from a fact-check, which may be of another claim"
    return f"The image is on a page dated {fact['published_at']:%Y-%m-%d}, before the post, says the image search"
