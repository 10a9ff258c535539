"""Opens links to posts, and downloads their photos."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from xpose_ray.common.api_keys import without_secrets
from xpose_ray.errors import ItemError
from xpose_ray.sources.image_store import Downloads, stored_name
from xpose_ray.sources.limits import MAX_PAGE_MIB
from xpose_ray.sources.links.markup import NO_POST, PagePost, post_on_page
from xpose_ray.sources.post_rows import Post, require_within_limits
from xpose_ray.web.crawl.crawler import HTML_TYPES
from xpose_ray.web.crawl.visitor import Visitor, why_not_opened
from xpose_ray.web.download import Download
from xpose_ray.web.extractor import Extractor
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace.keys import digest

_INSTEAD = "Give the post's text or a screenshot instead"


class Links:
    def __init__(self, settings: FetchSettings) -> None:
        self._visitor, self._extractor = Visitor(settings), Extractor(settings.extract_timeout_s)
        # The extractor starts a process for each thread.
        self._reading = ThreadPoolExecutor(1)

    def close(self) -> None:
        self._reading.shutdown()
        self._extractor.close()

    async def open(self, post: Post, folder: Path) -> tuple[Post, Downloads]:
        """The post at its `link`, whose photos are then in `folder`. Raises ItemError if there is none."""

        def spooled(got: Download) -> tuple[Download, Path | ItemError]:
            return replace(got, body=b""), got.saved_in(folder)

        ((got, file),) = await self._visitor.visit([str(post.link)], spooled)
        is_media, link = got.content_type.startswith(("image/", "video/")), without_secrets(got.final_url)
        # Only a photo or a clip may be larger than a page.
        if is_media and got.error and got.error.reason == "too_large":
            ((got, file),) = await self._visitor.visit([got.final_url], spooled, MAX_PAGE_MIB)
        if isinstance(file, ItemError):
            raise ItemError(file.reason, f"{why_not_opened(str(post.link), file)}. {_INSTEAD}")
        if is_media:
            found, files = PagePost("", [stored_name(got.final_url)], None), list[Path | ItemError]([file])
        elif got.content_type in HTML_TYPES:
            found = await asyncio.wrap_future(self._reading.submit(self._read, file, link))
            files = await self._visitor.visit(found.media, lambda got: got.saved_in(folder), MAX_PAGE_MIB)
        else:
            raise ItemError(NO_POST, f"{link} is no web page, photo or clip. {_INSTEAD}")
        read = replace(
            post,
            post_id=post.source_id or digest(link, found.text)[:16],
            text=found.text,
            image_sources=found.media,
            posted_at=post.posted_at or found.posted_at,
            link=link,
        )
        require_within_limits(read, link)
        return read, dict(zip(found.media, files, strict=True))

    def _read(self, file: Path, link: str) -> PagePost:
        try:
            return self._extractor.read(post_on_page, file.read_bytes(), link)
        except ItemError as error:
            why = "shows no article or post; it may need a sign-in or a script"
            why = why if error.reason == NO_POST else f"could not be read ({error})"
            raise ItemError(error.reason, f"{link} {why}. {_INSTEAD}") from error
