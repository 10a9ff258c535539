"""Stores posts with their images, whichever format they were read from."""

import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from functools import cache
from typing import Any

from xpose_ray.errors import InputError, ItemError, SetupError
from xpose_ray.evidence.fetch_settings import FetchSettings
from xpose_ray.evidence.languages import detect_language
from xpose_ray.images import perceptual_hash
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.outages import is_outage
from xpose_ray.workspace.store import is_uri, resolve, split_uri

POSTS_AT_ONCE = 64
MAX_TEXT_CHARS = 100_000
MAX_IMAGES_PER_POST = 50
# These URLs are the user's own, and may well be on their network.
OWN_IMAGES = FetchSettings(allow_private_addresses=True, concurrency=8, max_page_mib=64)


@dataclass(frozen=True)
class Post:
    post_id: str
    text: str | None
    """None for a post that is known only by its id."""
    image_sources: Sequence[str] = ()
    """URLs, or paths relative to the folder given to `add_posts`."""
    source_id: str | None = None
    posted_at: datetime | None = None
    language: str | None = None
    label: str | None = None
    split: str | None = None
    helpfulness: float | None = None
    group_id: str | None = None
    evidence_imported: bool = False
    """Whether the data set brings the excerpts, so that no search is made for this post."""
    extra: Mapping[str, Any] = field(default_factory=dict)


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def extra_json(extra: Mapping[str, Any]) -> str | None:
    return json.dumps(extra, ensure_ascii=False, default=_json_value) if extra else None


def add_posts(
    importer: Importer, posts: Sequence[Post], folder: File, origin: str, images: "ImageStore | None" = None
) -> None:
    """A post whose image cannot be had is kept without it, and the image is a counted failure."""
    images = images or ImageStore(importer.workspace, folder)
    for start in range(0, len(posts), POSTS_AT_ONCE):
        batch = posts[start : start + POSTS_AT_ONCE]
        blobs = images.store([source for post in batch for source in post.image_sources[:MAX_IMAGES_PER_POST]])
        for post in batch:
            if len(post.text or "") > MAX_TEXT_CHARS or len(post.image_sources) > MAX_IMAGES_PER_POST:
                error = ItemError("post_too_large", f"over {MAX_TEXT_CHARS} characters or {MAX_IMAGES_PER_POST} images")
                importer.add("oversized posts", post.post_id, [error])
                continue
            results = {source: images.or_earlier(post.post_id, source, blobs[source]) for source in post.image_sources}
            stored = {source: blob for source, blob in results.items() if isinstance(blob, str)}
            row = {
                **asdict(post),
                "images": list(stored.values()),
                "image_sources": list(stored),
                "image_hashes": [images.hashes[blob] for blob in stored.values()],
                "language": post.language or detect_language(post.text or ""),
                "extra": extra_json(post.extra),
                "imported_from": origin,
                "content_id": _content_id(post, stored.values()),
            }
            errors = [result for result in results.values() if isinstance(result, ItemError)]
            importer.add("posts", post.post_id, errors, posts=[row])


class ImageStore:
    """Copies images into the workspace, once each, after checking that they can be read."""

    def __init__(self, workspace: Workspace, folder: File) -> None:
        self._workspace = workspace
        self._folder = folder
        # Each new client looks up its keys and opens connections of its own.
        self._bucket = cache(lambda uri: File(*resolve(uri)))
        earlier = workspace.query(
            """SELECT post_id, unnest(image_sources) AS source, unnest(images) AS blob, unnest(image_hashes) AS hash
            FROM posts"""
        ).to_pylist()
        self._earlier = {(row["post_id"], row["source"]): row["blob"] for row in earlier}
        self._results: dict[str, str | ItemError] = {r["source"]: r["blob"] for r in earlier if is_url(r["source"])}
        self.hashes: dict[str, str | None] = {row["blob"]: row["hash"] for row in earlier}

    def store(self, sources: Sequence[str]) -> Mapping[str, str | ItemError]:
        """Each source's blob, or why it has none."""
        new = [source for source in dict.fromkeys(sources) if source not in self._results]
        downloads = {}
        if urls := list(filter(is_url, new)):
            from xpose_ray.evidence.download import download_all

            downloads = {
                url: got.error or got.body for url, got in zip(urls, download_all(urls, OWN_IMAGES), strict=True)
            }
        with ThreadPoolExecutor(4) as threads:
            self._results.update(zip(new, threads.map(self._store, new, map(downloads.get, new)), strict=True))
        return self._results

    def content_ids(self, posts: Sequence[Post]) -> list[str]:
        """What each post's `content_id` would be."""
        ids = []
        for start in range(0, len(posts), POSTS_AT_ONCE):
            batch = [(post, post.image_sources[:MAX_IMAGES_PER_POST]) for post in posts[start : start + POSTS_AT_ONCE]]
            blobs = self.store([source for _, sources in batch for source in sources])
            for post, sources in batch:
                results = (self.or_earlier(post.post_id, source, blobs[source]) for source in sources)
                ids.append(_content_id(post, (blob for blob in results if isinstance(blob, str))))
        return ids

    def or_earlier(self, post_id: str, source: str, result: str | ItemError) -> str | ItemError:
        """A post keeps the image that it has when the file has since been moved away."""
        is_missing = isinstance(result, ItemError) and result.reason == "image_missing"
        return self._earlier.get((post_id, source), result) if is_missing else result

    def _store(self, source: str, downloaded: bytes | ItemError | None) -> str | ItemError:
        try:
            if isinstance(downloaded, ItemError):
                raise ItemError("image_not_downloaded", str(downloaded), downloaded.retryable)
            data = self._read(source) if downloaded is None else downloaded
            looks = perceptual_hash(data)
        except ItemError as error:
            return ItemError(error.reason, f"{source} ({error.detail})", error.retryable)
        blob = self._workspace.put_blob(data)
        self.hashes[blob] = looks
        return blob

    def _read(self, source: str) -> bytes:
        try:
            return self._file(source).read()
        except (InputError, ValueError) as error:
            is_absent = isinstance(error.__cause__, FileNotFoundError) and not is_uri(source)
            detail = f"no such file under {self._folder.path}" if is_absent else str(error)
            raise ItemError("image_missing", detail) from error

    def _file(self, source: str) -> File:
        if not is_uri(source):
            return self._folder / source
        bucket, path = split_uri(source)
        try:
            return File(*resolve(source)) if source.startswith("file:") else self._bucket(bucket) / path
        except SetupError as error:
            if is_outage(error):
                raise
            raise InputError(str(error)) from error


def _content_id(post: Post, blobs: Iterable[str]) -> str:
    return digest(post.text, list(blobs))


def _json_value(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)
