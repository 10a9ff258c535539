"""`import posts`: a table of posts in any supported format."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from xpose_ray.common.plain_text import counted
from xpose_ray.config import Config
from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.image_store import origins
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.limits import MAX_IMAGE_MIB
from xpose_ray.sources.platforms.telegram import CHAT
from xpose_ray.sources.post_rows import Post, add_posts, post_row
from xpose_ray.sources.post_tables import PostTable
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.units import Outcome

MIN_EDIT_SIMILARITY = 0.6

Files = list[tuple[File, Sequence[Post]]]


def import_posts(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """Reads every file before it stores anything, so that a refused one changes nothing."""
    files, exports = [], set()
    for file in sources:
        table = PostTable.open(file, config.imports)
        files.append((file, table.posts(importer.report.problems)))
        importer.report.notes.append(table.summary)
        exports |= {file.path} if table.is_export else set()
        # Its records take more memory than its posts.
        del table
    files = _without_id_clashes(importer, files, exports, config.imports.replace)
    new = {post.post_id: post.label for _, posts in files for post in posts}
    stored = importer.workspace.current("posts", ["post_id", "label", "imported_from"]).to_pylist()
    paths = {file.path for file in sources}
    gone = [row["post_id"] for row in stored if row["imported_from"] in paths and row["post_id"] not in new]
    withdrawn = set(gone if config.imports.withdraw_missing else ())
    kept = {row["label"] for row in stored if row["post_id"] not in new and row["post_id"] not in withdrawn}
    unused = {row["label"] for row in stored} - kept - set(new.values())

    importer.add_classes(new.values(), config.imports.misleading, without=unused)
    for file, posts in files:
        changed = _changed_since_export(importer, posts) if file.path in exports else posts
        add_posts(importer, changed, file.parent, origin=file.path)
    for post_id in withdrawn:
        importer.publish(importer.unit("posts", post_id, post_id, None), Outcome.empty("no_longer_in_file"))
    if gone and not withdrawn:
        importer.report.notes.append(
            f"{counted(len(gone), 'earlier post is', 'earlier posts are')} no longer in the file (without an id "
            "column, an edited post is a new one), but kept. --set imports.withdraw_missing=true hides such posts."
        )


def _changed_since_export(importer: Importer, posts: Sequence[Post]) -> list[Post]:
    """The others stay as they are, with their failures and the source that may update them."""
    stored = {row["post_id"]: row for row in importer.workspace.current("posts").to_pylist()}
    changed = []
    for post in posts:
        row = post_row(post, {source: image.blob for source, image in post.exported_images.items()})
        # Not every import fills in `evidence_imported`.
        known = stored.get(post.post_id, {})
        if row.items() <= (known | {"evidence_imported": bool(known.get("evidence_imported"))}).items():
            importer.report.counts["posts"]["unchanged"] += 1
        else:
            changed.append(post)
    return changed


def is_edit(old: str, new: str) -> bool:
    """An edit keeps most of the text. A new day's posts under the old ids do not."""
    return old == new or SequenceMatcher(None, old[:2000], new[:2000], False).ratio() >= MIN_EDIT_SIMILARITY


def _without_id_clashes(importer: Importer, files: Files, exports: set[str], may_replace: bool) -> Files:
    """Two files that both count from 1, or that both have a `1.jpg`, would otherwise overwrite each other's posts."""
    stored = importer.workspace.current("posts", ["post_id", "imported_from", "text", "images", "image_sources"])
    owners = {row["post_id"]: row for row in stored.to_pylist()}

    def local_images(folder: File, sources: Sequence[str]) -> set[str | None]:
        return {content_id(data) for name in sources if (data := (folder / name).read_if_fit(MAX_IMAGE_MIB))}

    def clashes(post: Post, file: File) -> bool:
        owner = owners.get(post.post_id)
        if owner is None or owner["text"] is None:
            return False
        if owner["imported_from"] == file.path or file.path in exports:
            return not is_edit(owner["text"], post.text or "")
        if "folder" in owner:
            theirs = local_images(owner["folder"], owner["image_sources"])
        else:
            theirs = origins(importer.workspace, dict(zip(owner["image_sources"], owner["images"], strict=True)))
        ours = local_images(file.parent, post.image_sources)
        return bool(owner["text"] != post.text or (ours and theirs and not ours & theirs))

    def placed(post: Post, file: File) -> Post:
        # A made-up id can be made up again.
        while post.source_id is None and file.path not in exports and clashes(post, file):
            post = replace(post, post_id=digest(post.post_id, "elsewhere")[:16])
        if (
            CHAT in post.extra
            and owners.get(post.post_id, {}).get("imported_from") != file.path
            and clashes(post, file)
        ):
            post = replace(post, post_id=f"{post.extra[CHAT]}-{post.post_id}")
        if not may_replace and clashes(post, file):
            raise InputError(
                f"{file.name}: the id {post.post_id} already belongs to a different post, from "
                f"{owners[post.post_id]['imported_from']}. Give the posts distinct ids, or pass "
                "--set imports.replace=true to replace it."
            )
        content = {"text": post.text, "image_sources": post.image_sources, "folder": file.parent}
        owners[post.post_id] = {"imported_from": file.path, **content}
        return post

    return [(file, [placed(post, file) for post in posts]) for file, posts in files]
