"""`check`, as `xpose serve` calls it for each batch of posts."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from xpose_ray.commands.check.inputs import NO_POST, Asked, StoredPost, opened
from xpose_ray.commands.check.request import prepare
from xpose_ray.commands.check.run import check
from xpose_ray.common.event_loop import gather
from xpose_ray.common.progress import OnProgress, Progress
from xpose_ray.config import load_config
from xpose_ray.config.loading import Overrides
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.library.outdated import outdated_posts
from xpose_ray.reviewing.review_state import WAIT_FOR_WRITER_S
from xpose_ray.sources.files import File, is_url
from xpose_ray.sources.image_store import Downloads, ImageStore, clips_among, decoded, download_images
from xpose_ray.sources.links.posts import Links
from xpose_ray.sources.post_rows import Post
from xpose_ray.training.models import ZERO_SHOT, open_model
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row


class WarmChecker:
    def __init__(
        self, location: str | Path, model: str | Path | None, source: str | Path | None, overrides: Overrides
    ) -> None:
        """Refuses wrong settings now, and not at the first request."""
        self._request = model, source, overrides
        remembered = open_workspace(location).manifest.settings if Workspace.exists(location) else None
        config = load_config(source, overrides, remembered)
        self._location, self._imports = location, config.imports
        self._allow_private_addresses = config.fetch.allow_private_addresses
        self.workspace, self._links = open_workspace(location, create=True), Links(config.fetch)
        self._decoding = ThreadPoolExecutor(1)
        if model and model != ZERO_SHOT:
            open_model(self.workspace, model, config)

    def read_rows(self, rows: Sequence[Row]) -> list[Post]:
        """A row with a `link` stands for the post there."""
        written = [{n: row[n] for n in row if n != "link"} | {"text": row["link"] or row["text"]} for row in rows]
        posts = Asked.in_rows(written, self._imports.model_copy(update={"columns": {}})).posts
        return [
            replace(post, text=None, link=row["link"]) if row["link"] and post.post_id else post
            for row, post in zip(rows, posts, strict=True)
        ]

    def read_file(self, file: Path) -> list[Post]:
        """A reader may have looked for an image on this machine, so where it ended up is not passed on."""
        return [
            replace(
                post,
                image_sources=[s if is_url(s) or s.startswith("data:") else "a file" for s in post.image_sources],
                exported_images={},
            )
            for post in Asked.in_file(file, self._imports).posts
        ]

    def outdated_posts(self) -> list[Post]:
        return [StoredPost(post_id, None) for post_id in outdated_posts(self.workspace)]

    def missing(self, post_ids: Sequence[str]) -> set[str]:
        stored = self.workspace.versions("posts", "post_id", post_ids)
        return set(post_ids) - {NO_POST, *(post["post_id"] for post in stored)}

    def require_setup(self) -> None:
        prepare(self._location, lambda _: self._asked(()), *self._request)

    async def download(self, posts: Sequence[Post], folder: Path) -> tuple[list[Post], Downloads]:
        """The posts with their links opened, and their images. A clip is decoded here, so that it holds up no check."""
        read = await gather(opened(self._links, post, folder) for post in posts)
        downloads = {url: file for _, own in read for url, file in own.items()}
        if urls := [source for post in posts for source in post.image_sources if is_url(source)]:
            new = await asyncio.to_thread(ImageStore(self.workspace, File.existing(folder)).unknown, urls)
            downloads |= await download_images(new, folder, self._allow_private_addresses)
        posts = [post for post, _ in read]
        sources = (source for post in posts for source in post.image_sources)
        for source, clip in await asyncio.to_thread(clips_among, sources, downloads):
            downloads[source] = await asyncio.wrap_future(self._decoding.submit(decoded, clip))
        return posts, downloads

    def check(self, posts: Sequence[Post], downloads: Downloads, on_progress: OnProgress) -> list[Row]:
        asked = replace(self._asked(posts), downloads=downloads)
        workspace, asked, model, settings = prepare(self._location, lambda _: asked, *self._request)
        workspace.wait_s = WAIT_FOR_WRITER_S
        return check(workspace, asked, model, settings, Progress(True, on_progress)).posts

    def _asked(self, posts: Sequence[Post]) -> Asked:
        return replace(Asked.alone("-", (), None, self._imports), posts=list(posts), origin="serve", reads_files=False)
