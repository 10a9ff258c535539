"""Brings the posts to be checked into the workspace. Unlike `import posts`, it never replaces a post that is there."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from xpose_ray.commands.check.inputs import Asked, RecheckedRow, StoredPost, UnreadRow
from xpose_ray.config import Config
from xpose_ray.engine.stage import grouped
from xpose_ray.errors import ItemError
from xpose_ray.library.collections import IMPORTED
from xpose_ray.sources.image_store import PRIVATE_ADDRESS, Images, ImageStore, blobs_of, errors_of
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, add_posts, content_id_of
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Row

_WITH_OWN_PAGES = "SELECT DISTINCT post_id FROM recorded_hits WHERE page_id IS NOT NULL"
_LOST_IMAGES = "SELECT item_id FROM failures WHERE reason LIKE 'image%'"
# Only posts that are no part of the training data may be mended.
_MENDABLE = """
    SELECT post_id, source_id, text, images, posted_at, imported_from FROM posts
    WHERE label IS NULL AND split IS NULL AND evidence_imported IS NOT TRUE"""


def import_for_check(
    importer: Importer, asked: Asked, config: Config, approve: Callable[[Collection[str], int], None]
) -> tuple[list[str], list[list[str]]]:
    """Returns the id of each post, and why it or any of its images could not be had.

    Before any is stored, `approve` is given their ids and how many are new, and may refuse.
    """
    workspace, posts, folder, origin = importer.workspace, asked.posts, asked.folder, asked.origin
    store = ImageStore(workspace, folder, config.fetch.allow_private_addresses, asked.reads_files, asked.downloads)
    distinct = {post.post_id: post for post in posts if not isinstance(post, UnreadRow | StoredPost)}
    images = dict(zip(distinct, store.of_posts(list(distinct.values())), strict=True))
    post_ids, new = _placed(workspace, list(distinct.values()), images, asked)
    checked = [post_ids.get(post.post_id, post.post_id) for post in posts]
    approve(checked, len(new))
    problems = []
    for post in posts:
        if isinstance(post, UnreadRow):
            importer.report.problems[post.reason].append(post.problem)
            problems.append([post.problem])
        else:
            found = images.get(post.post_id, {}).items()
            problems.append([_problem(name, error) for name, error in found if isinstance(error, ItemError)])
    add_posts(importer, new, folder, origin, store)
    importer.flush()
    return checked, problems


def _problem(name: str, error: ItemError) -> str:
    """A refused address keeps its detail, which names the setting that allows it."""
    return str(error) if error.reason == PRIVATE_ADDRESS else f"{error.reason}: {name}"


def _placed(
    workspace: Workspace, posts: Sequence[Post], images: dict[str, Images], asked: Asked
) -> tuple[dict[str, str], list[Post]]:
    """Each post's id in the workspace, and the posts to store, under those ids.

    One with a stored post's text, images and date is that post, with its evidence, unless pages await its own id or
    it came over the network with an id. Such a client knows nothing of the others, and will ask for it by that id.
    """
    contents, own = [content_id_of(post, images[post.post_id]) for post in posts], {"post_id": list(images)}
    stored = workspace.current("posts", ["post_id", "content_id", "posted_at", "link"], about={"content_id": contents})
    by_content = grouped(stored.to_pylist(), "content_id")
    taken = set(workspace.current("posts", ["post_id"], about=own)["post_id"].to_pylist())
    with_own_pages = set(workspace.query(_WITH_OWN_PAGES, about=own)["post_id"].to_pylist()) - taken
    post_ids, unknown = _checked_with_more_images(workspace, posts, images), []
    for post, content in zip(posts, contents, strict=True):
        alike = (row for row in by_content[content] if post.link in (None, row["link"]))
        same = [row["post_id"] for row in alike if _may_be(post, row)]
        keeps_its_id = post.post_id in with_own_pages or (post.source_id and not asked.reads_files)
        if post.post_id in same or (same and not keeps_its_id):
            post_ids.setdefault(post.post_id, post.post_id if post.post_id in same else same[0])
        elif post.post_id not in post_ids:
            unknown.append((post, content))

    matched, lacking = set(post_ids.values()), defaultdict(list)
    lost = workspace.query(_LOST_IMAGES, about=IMPORTED)["item_id"].to_pylist() if unknown else []
    for row in workspace.query(_MENDABLE, about={"post_id": lost}).to_pylist() if lost else ():
        if row["post_id"] not in matched:
            lacking[row["text"]].append(row)
    new = []
    for post, content in unknown:
        if mended := next((r for r in lacking[post.text] if _mends(post, images[post.post_id], asked, r)), None):
            lacking[post.text].remove(mended)
            new.append(replace(post, **{name: mended[name] for name in ("post_id", "source_id", "posted_at")}))
        elif post.post_id in taken:
            # Yesterday's file may also have counted from 1.
            suffix = digest(content, str(post.posted_at))[:8]
            new.append(replace(post, post_id=f"{post.post_id}-{suffix}", source_id=None))
        else:
            new.append(post)
        post_ids[post.post_id] = new[-1].post_id
    return post_ids, new


def _checked_with_more_images(workspace: Workspace, posts: Sequence[Post], images: dict[str, Images]) -> dict[str, str]:
    """A sheet travels without its photos, and its rows must still find their posts and reviews."""
    rows = [post for post in posts if isinstance(post, RecheckedRow) and errors_of(images[post.post_id])]
    if not rows:
        return {}
    about = {"post_id": [row.checked_as for row in rows]}
    stored = {post["post_id"]: post for post in workspace.current("posts", about=about).to_pylist()}
    return {
        row.post_id: row.checked_as
        for row in rows
        if (post := stored.get(row.checked_as))
        and (row.text, row.posted_at) == (post["text"], post["posted_at"])
        and set(blobs_of(images[row.post_id]).values()) < set(post["images"])
    }


def _may_be(post: Post, stored: Row) -> bool:
    """Hoaxes recur word for word, so an undated row takes a stored post's date only if it has its id."""
    return post.posted_at == stored["posted_at"] or (post.posted_at is None and post.source_id == stored["post_id"])


def _mends(post: Post, images: Images, asked: Asked, stored: Row) -> bool:
    """Whether it is the stored post, which has its text, with an image that could not be had at the time."""
    is_same_file = asked.reads_files and asked.origin == stored["imported_from"]
    is_same_row = post.post_id == stored["post_id"] or (is_same_file and post.source_id in (None, stored["source_id"]))
    return is_same_row and _may_be(post, stored) and set(stored["images"]) < set(blobs_of(images).values())
