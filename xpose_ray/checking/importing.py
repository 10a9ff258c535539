"""Brings the posts to be checked into the workspace. Unlike `import posts`, it never changes a post that is there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from xpose_ray.config import Config
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.search.hits import ROUTES
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import MAX_IMAGES_PER_POST, ImageStore, Post, add_posts
from xpose_ray.stages.library import LIBRARY
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest

NO_SOURCE = """\
The workspace {workspace} has nowhere to look for evidence, so nothing was checked. Choose at least one source:
  pages of your own     xpose import pages FOLDER -w {workspace}
  Wikipedia, no key     --set search.text_providers=wikipedia
  your SearXNG          --set search.text_providers=searxng --set search.searxng.base_url=URL
  others, by text       --set search.text_providers=NAME, of {text}
  by image              --set search.image_providers=NAME, of {image}
Those others need a key, and the paid ones also --set spending.cap_usd=DOLLARS; see docs/providers.md."""


def import_for_check(
    importer: Importer, posts: Sequence[Post], folder: File, origin: str, config: Config, for_evidence: bool = True
) -> tuple[list[str], list[list[str]]]:
    """Returns the id of each post, and why any of its images could not be had.

    One with a stored post's text, images and date is that post, with its evidence.
    """
    workspace = importer.workspace
    images = ImageStore(workspace, folder)
    stored = workspace.current("posts", ["post_id", "content_id", "posted_at"]).to_pylist()
    taken = {row["post_id"] for row in stored}
    by_content: dict[str | None, dict[str, datetime | None]] = defaultdict(dict)
    for row in stored:
        by_content[row["content_id"]][row["post_id"]] = row["posted_at"]

    post_ids, new = {}, []
    for post, content in zip(posts, images.content_ids(posts), strict=True):
        if post.post_id in post_ids:
            continue
        same = [known for known, posted_at in by_content[content].items() if _may_be(post, known, posted_at)]
        if same:
            post_ids[post.post_id] = post.post_id if post.post_id in same else same[0]
            continue
        # Yesterday's file may also have counted from 1.
        suffix = f"-{digest(content, str(post.posted_at))[:8]}" if post.post_id in taken else ""
        post_ids[post.post_id] = post.post_id + suffix
        new.append(replace(post, post_id=post.post_id + suffix, source_id=None if suffix else post.source_id))
    if for_evidence:
        require_evidence_source(workspace.location, config, list(post_ids.values()), workspace)
    if for_evidence and new and config.encoder.kind == "imported":
        raise SetupError(
            f"{len(new):,} of these posts are new, and encoder.kind=imported has only the vectors that a data set "
            "brought. Build and train with another encoder to check them."
        )
    add_posts(importer, new, folder, origin, images)
    importer.flush()
    return [post_ids[post.post_id] for post in posts], [_image_problems(post, images) for post in posts]


def _may_be(post: Post, stored_id: str, stored_at: datetime | None) -> bool:
    """Hoaxes recur word for word, so an undated row takes a stored post's date only if it has its id."""
    return post.posted_at == stored_at or (post.posted_at is None and post.source_id == stored_id)


def _image_problems(post: Post, images: ImageStore) -> list[str]:
    sources = post.image_sources[:MAX_IMAGES_PER_POST]
    found = images.store(sources)
    results = {source: images.or_earlier(post.post_id, source, found[source]) for source in sources}
    return [f"{error.reason}: {source}" for source, error in results.items() if isinstance(error, ItemError)]


def require_evidence_source(
    location: str, config: Config, post_ids: Sequence[str] = (), workspace: Workspace | None = None
) -> None:
    search = config.search
    chosen = {name for route in ROUTES for name in search.chosen(route)} if search.enabled else set()
    sources = [
        "SELECT 1 FROM posts SEMI JOIN checked USING (post_id) WHERE evidence_imported",
        *["SELECT 1 FROM recorded_hits SEMI JOIN checked USING (post_id)"] * ("recorded" in chosen),
        *[f"SELECT 1 {LIBRARY}"] * ("local" in chosen),
    ]
    query, checked = f"{' UNION ALL '.join(sources)} LIMIT 1", string_table(post_id=post_ids)
    if not (config.live_providers() or (workspace and len(workspace.query(query, checked=checked)))):
        keyed = {r: [name for name, p in search.offered(r).items() if p.service.api_key_env] for r in ROUTES}
        raise SetupError(NO_SOURCE.format(workspace=location, **{r: ", ".join(keyed[r]) for r in ROUTES}))
