"""What goes with a post: every version of it, and all the work that no other post needs."""

from collections.abc import Sequence

from xpose_ray.removal.doomed import Doomed, opening
from xpose_ray.workspace.units import Row

# Its link, or an address in one of the user's own columns, names a post, if no other post has it.
NAMED_POSTS = """
    SELECT id AS name, post_id, arg_max(coalesce(text, ''), commit_id) AS words FROM (
        SELECT id, stored_posts.* FROM names JOIN stored_posts ON id = post_id
        UNION ALL SELECT id, stored_posts.*
        FROM (FROM names WHERE id LIKE '%://%' AND id NOT IN (SELECT post_id FROM stored_posts))
        JOIN stored_posts ON link = id OR contains(extra, '"' || id || '"'))
    GROUP BY id, post_id QUALIFY count(*) OVER (PARTITION BY id) = 1"""
_ONLY_THEIRS = """
    SELECT key FROM (
        SELECT unnest(units) AS key, post_id IN (FROM doomed) AS is_theirs FROM stored_plans WHERE {stage}
    ) GROUP BY key HAVING bool_and(is_theirs)"""
# Such as an import that left the post out, or a judge that failed. A page's units are named by URL, as a post can be.
_NAMED_AFTER_THEM = """
    SELECT key FROM stored_outcomes WHERE item_id IN (FROM doomed) AND stage IN ('import', 'judge')
    EXCEPT SELECT key FROM stored_pages WHERE imported_from IS NOT NULL EXCEPT SELECT key FROM stored_fetches"""
_THEIR_SAVED_PAGES = """
    SELECT key FROM stored_saved_pages
    WHERE url IN (SELECT url FROM stored_recorded_hits GROUP BY url HAVING bool_and(post_id IN (FROM doomed)))"""


def add_posts(doomed: Doomed, found: Sequence[Row]) -> None:
    doomed.items = {row["post_id"]: opening(row["words"]) for row in found}
    doomed.touched_posts = ids = set(doomed.items)
    doomed.add_rows("post_id", ids)
    doomed.add_units(doomed.keys_of_rows(doomed.tables_with("post_id") - {"plans"}, "post_id", ids))
    for sql in (_ONLY_THEIRS.format(stage="stage != 'embeddings'"), _NAMED_AFTER_THEM, _THEIR_SAVED_PAGES):
        doomed.add_units(doomed.ids(sql, doomed=ids))
    doomed.add_unused(embedding_keys=doomed.ids(_ONLY_THEIRS.format(stage="stage = 'embeddings'"), doomed=ids))
