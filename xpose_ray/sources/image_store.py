"""Copies the images that a table names into the workspace. Of a clip, only the keyframes are kept."""

import binascii
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from xpose_ray.common.api_keys import REDACTED, without_secrets
from xpose_ray.common.clip_frames import ClipFrame, frame_of
from xpose_ray.common.event_loop import run_to_end
from xpose_ray.common.images import perceptual_hash
from xpose_ray.engine.scope import in_groups
from xpose_ray.errors import InputError, ItemError, SetupError
from xpose_ray.sources.clip_files import GIF, container_format, digest_of_clip, frame_files
from xpose_ray.sources.files import File, Speller, TooLarge, is_url
from xpose_ray.sources.limits import MAX_IMAGE_MIB, MAX_IMAGES_PER_POST
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.outages import is_outage
from xpose_ray.workspace.store import is_uri, resolve, split_uri
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import imported
from xpose_ray.workspace.workspace import blob_name

if TYPE_CHECKING:
    from xpose_ray.sources.post_rows import Post

POSTS_AT_ONCE = 64
PRIVATE_ADDRESS = "image_private_address"
_TO_ALLOW = "set fetch.allow_private_addresses=true to allow it"
# Arrow has no guard, and a URI of these kinds can name the host to connect to, as `?endpoint_override=` does.
_REMOTE_STORE = re.compile(r"(s3|gs|gcs|abfss?|hdfs|viewfs|hf|fsspec\+.*)://", re.IGNORECASE)
_NAMES_NO_HOST = re.compile(
    r"((s3|gs|gcs|hf)://[\w.-]+|abfss?://[\w-]+@\w+\.(dfs|blob)\.core\.windows\.net)/[^?]*(\?region=[a-z0-9-]+)?"
)

# For each image, under the name that is stored: its blob, or why it has none.
Images = dict[str, str | ItemError]
# What one source gives: an image's blob, a clip's frames, or why it gives neither.
Stored = str | Images | ItemError
# The file that an image was downloaded to, a clip's frames as `frame_files` gives them, or why there is neither.
Downloaded = Path | dict[float, bytes] | ItemError
Downloads = Mapping[str, Downloaded]


@dataclass(frozen=True)
class ExportedImage:
    """An image that an export names by its digest, so that no other file of its name can be taken for it."""

    blob: str
    paths: Sequence[str]
    """Where it may lie, from the export's folder."""


def blobs_of(images: Images) -> dict[str, str]:
    return {name: blob for name, blob in images.items() if isinstance(blob, str)}


def errors_of(images: Images) -> list[ItemError]:
    return [error for error in images.values() if isinstance(error, ItemError)]


def is_lost_image(problem: str) -> bool:
    """Whether a post's problem, which opens with its reason, is that it was kept without an image."""
    return problem.startswith(("image_", "too_many_images"))


def short_name(source: str) -> str:
    return f"embedded-{content_id(source)[:12]}" if source.startswith("data:") else source


def stored_name(source: str) -> str:
    """An address loses its password or token. Two images may differ only in `?key=`, so the query's digest is added."""
    name = short_name(source)
    if not is_uri(name) or _NAMES_NO_HOST.fullmatch(name) or (shown := without_secrets(name)) == name:
        return name
    query = name.partition("#")[0].partition("?")[2]
    address, mark, fragment = shown.partition("#")
    return f"{address}#{REDACTED}-{content_id(query)[:12]}{mark}{fragment}"


def _clip_name(source: str) -> str:
    """A link to a moment of a clip still gives all of it. In a path, `#` is a letter like any other."""
    return re.sub(f"#(?!{REDACTED}).*", "", stored_name(source)) if is_url(source) else stored_name(source)


def origins(workspace: Workspace, images: Images) -> set[str | None]:
    """The digests of the files that these stored images came from: for a frame, its clip's."""
    blobs = blobs_of(images).items()
    return {digest_of_clip(workspace, blob) if frame_of(name) else blob for name, blob in blobs}


async def download_images(urls: Sequence[str], folder: Path, allow_private_addresses: bool) -> Downloads:
    from xpose_ray.web.download import download_each

    fetch = FetchSettings(allow_private_addresses=allow_private_addresses, concurrency=8, max_page_mib=MAX_IMAGE_MIB)
    return dict(zip(urls, await download_each(urls, fetch, lambda got: got.saved_in(folder)), strict=True))


def clips_among(sources: Iterable[str], downloads: Downloads) -> list[tuple[str, Path | bytes]]:
    """Of those that were downloaded or are `data:` URLs."""
    clips: list[tuple[str, Path | bytes]] = []
    for source in dict.fromkeys(sources):
        if isinstance(file := downloads.get(source), Path):
            with file.open("rb") as stream:
                # A GIF's header does not tell whether it has a second frame.
                head = stream.read(256)
                clips += [(source, file)] * bool(container_format(head + stream.read() if head[:4] == GIF else head))
        elif source.startswith("data:"):
            with suppress(ValueError):
                clips += [(source, data)] if container_format(data := b64decode(source.partition(",")[2])) else []
    return clips


def decoded(clip: Path | bytes) -> Downloaded:
    try:
        return frame_files(clip.read_bytes() if isinstance(clip, Path) else clip)
    except ItemError as error:
        return error


class ImageStore:
    """Stores each image once, after checking that it can be read."""

    def __init__(
        self,
        workspace: Workspace,
        folder: File,
        allow_private_addresses: bool = False,
        reads_files: bool = True,
        downloads: Downloads = MappingProxyType({}),
    ) -> None:
        self._workspace, self.folder, self._downloads = workspace, folder, downloads
        self._allow_private_addresses, self._reads_files = allow_private_addresses, reads_files
        self._speller = Speller()
        # Each new client looks up its keys and opens connections of its own.
        self._bucket = cache(lambda uri: File(*resolve(uri)))
        self._results: dict[str, Stored] = {}
        # By post and by clip or image, what that post has from an earlier import.
        self._earlier: dict[tuple[str, str], Images] = {}
        self._earlier_clips: dict[str, Images] = {}
        self._earlier_photos: dict[str, str] = {}
        self.hashes: dict[str, str | None] = {}

    def _recall(self, column: str, ids: Sequence[str]) -> None:
        """What these posts, or those with these sources, have. An address is not asked twice."""
        for post in imported(self._workspace.versions("posts", column, ids)):
            lists = (post[name] or () for name in ("image_sources", "images", "image_hashes"))
            for stored, blob, looks in zip(*lists, strict=False):
                # Earlier releases stored an address with its token.
                source = stored_name(stored or "")
                name = frame.clip if (frame := frame_of(source)) else source
                own = self._earlier.setdefault((post["post_id"], name), {})
                own[source], self.hashes[blob] = blob, looks
                if frame:
                    self._earlier_clips[name] = own
                else:
                    self._earlier_photos.setdefault(source, blob)

    def of_posts(self, posts: Sequence["Post"]) -> Iterator[Images]:
        """A clip gives its keyframes. A post keeps the image that it has when the file has since been moved away."""
        for batch in in_groups(posts, POSTS_AT_ONCE):
            # A clip's frames are stored under other names than its own, so they are found through their post.
            self._recall("post_id", [post.post_id for post in batch if post.image_sources])
            self._load([s for post in batch for s in post.image_sources if s not in post.exported_images], True)
            yield from map(self._of_post, batch)

    def _of_post(self, post: "Post") -> Images:
        images: Images = {}
        room = MAX_IMAGES_PER_POST - len(post.image_sources)
        for source in post.image_sources:
            name, exported = stored_name(source), post.exported_images.get(source)
            result = self.find(source, exported) if exported else self._results[source]
            if isinstance(result, ItemError) and result.reason == "image_missing":
                result = self._earlier.get((post.post_id, name), result)
            found = result if isinstance(result, dict) else {name: result}
            if len(found) - 1 > max(room, 0):
                detail = f"{name} (its {len(found)} frames would give the post over {MAX_IMAGES_PER_POST} images)"
                found = {name: ItemError("too_many_images", detail)}
            images, room = images | found, room - len(found) + 1
        return images

    def unknown(self, sources: Sequence[str]) -> list[str]:
        """Those that must be read or downloaded."""
        self._recall("image_sources", [stored_name(source) for source in sources if source not in self._results])
        for url in filter(is_url, sources):
            if earlier := self._earlier_photos.get(stored_name(url)) or self._earlier_clips.get(_clip_name(url)):
                self._results.setdefault(url, earlier)
        return [source for source in dict.fromkeys(sources) if source not in self._results]

    def store(self, sources: Sequence[str]) -> Images:
        """A page's images, among which a clip is not read."""
        self._load(sources, reads_clips=False)
        results = {stored_name(source): self._results[source] for source in sources}
        return {name: result for name, result in results.items() if not isinstance(result, dict)}

    def _load(self, sources: Sequence[str], reads_clips: bool) -> None:
        if new := self.unknown(sources):
            with TemporaryFolder("images") as folder, ThreadPoolExecutor(4) as threads:
                downloads = dict(self._downloads)
                if urls := [source for source in new if is_url(source) and source not in downloads]:
                    downloads |= run_to_end(download_images(urls, folder, self._allow_private_addresses))
                stored = threads.map(lambda source: self._store(source, downloads.get(source), reads_clips), new)
                self._results.update(zip(new, stored, strict=True))

    def find(self, name: str, image: ExportedImage) -> str | ItemError:
        """In this workspace, in a copy of the old one's `blobs`, or where it first came from."""
        self._recall("image_sources", [name])
        in_blobs = blob_name(image.blob)
        own = File(self._workspace.store.filesystem, self._workspace.store.path(in_blobs))
        if image.blob not in self.hashes and own.is_file():
            self._store(name, own.read(), reads_clips=False)
        for path in (in_blobs, *image.paths):
            if image.blob not in self.hashes:
                frame = frame_of(path)
                self._load([frame.clip if frame else path], reads_clips=bool(frame))
        if image.blob in self.hashes:
            return image.blob
        return ItemError("image_missing", f"{name} (copy its workspace's blobs folder to {self.folder.path})")

    def _store(self, source: str, given: bytes | Downloaded | None, reads_clips: bool) -> Stored:
        try:
            if isinstance(given, ItemError) and given.reason == "private_address":
                raise ItemError(PRIVATE_ADDRESS, f"it leads to a private address; {_TO_ALLOW}")
            if isinstance(given, ItemError):
                is_of_clip = given.reason.startswith("image_")
                raise given if is_of_clip else ItemError("image_not_downloaded", str(given), given.retryable)
            if isinstance(given, dict):
                return self._put_frames(_clip_name(source), given)
            data = self._read(source) if given is None else given.read_bytes() if isinstance(given, Path) else given
            return self._frames(_clip_name(source), data) if reads_clips and container_format(data) else self._put(data)
        except ItemError as error:
            return ItemError(error.reason, f"{stored_name(source)} ({error.detail})", error.retryable)

    def _frames(self, name: str, clip: bytes) -> Images:
        """The file is decoded again only if it has changed."""
        if (earlier := self._earlier_clips.get(name)) and content_id(clip) in origins(self._workspace, earlier):
            return earlier
        return self._put_frames(name, frame_files(clip))

    def _put_frames(self, name: str, frames: Mapping[float, bytes]) -> Images:
        return {ClipFrame(name, time_s).source: self._put(jpeg) for time_s, jpeg in frames.items()}

    def _put(self, image: bytes) -> str:
        looks, blob = perceptual_hash(image), self._workspace.put_blob(image)
        self.hashes[blob] = looks
        return blob

    def _read(self, source: str) -> bytes:
        try:
            if source.startswith("data:"):
                return b64decode(source.partition(",")[2])
            if not self._reads_files or (self.folder.is_upload and is_uri(source)):
                raise ItemError("image_is_a_path", "its file was not sent along")
            return self._file(source).read(MAX_IMAGE_MIB)
        except binascii.Error as error:
            raise ItemError("image_unreadable", str(error)) from error
        except TooLarge as error:
            raise ItemError("image_too_large", f"over {MAX_IMAGE_MIB} MiB") from error
        except (InputError, ValueError) as error:
            is_absent = isinstance(error.__cause__, FileNotFoundError) and not is_uri(source)
            detail = f"no such file under {self.folder.path}" if is_absent else str(error)
            raise ItemError("image_missing", detail) from error

    def _file(self, source: str) -> File:
        if not is_uri(source):
            return self._speller.as_saved(self.folder / source)
        may_name_host = _REMOTE_STORE.match(source) and not _NAMES_NO_HOST.fullmatch(source)
        if may_name_host and not self._allow_private_addresses:
            raise ItemError(PRIVATE_ADDRESS, f"it may name a server at a private address; {_TO_ALLOW}")
        bucket, path = split_uri(source)
        try:
            return File(*resolve(source)) if source.startswith("file:") else self._bucket(bucket) / path
        except SetupError as error:
            if is_outage(error):
                raise
            raise InputError(str(error)) from error
