"""Opens links to posts, and downloads their photos."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from xpose_ray.errors import ItemError
from xpose_ray.sources.image_store import Downloads
from xpose_ray.sources.limits import MAX_PAGE_MIB
from xpose_ray.sources.links import LinkedPost
from xpose_ray.sources.links.markup import NO_POST, PagePost, post_on_page
from xpose_ray.sources.post_rows import require_within_limits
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

    async def open(self, post: LinkedPost, folder: Path) -> tuple[LinkedPost, Downloads]:
        """The post at its `link`, whose photos are then in `folder`. Raises ItemError if there is none."""
        link, saved = post.link, partial(_saved, folder)
        (got,) = await self._visitor.visit([link], lambda got: got, MAX_PAGE_MIB)
        if got.error:
            raise ItemError(got.error.reason, f"{why_not_opened(link, got.error)}. {_INSTEAD}")
        if got.content_type.startswith(("image/", "video/")):
            found, files = PagePost("", [got.final_url], None), [saved(got)]
        else:
            found = await self._read(got)
            files = await self._visitor.visit(found.media, saved, MAX_PAGE_MIB)
        read = replace(
            post,
            post_id=post.source_id or digest(got.final_url, found.text)[:16],
            text=found.text,
            image_sources=found.media,
            posted_at=post.posted_at or found.posted_at,
            link=got.final_url,
        )
        require_within_limits(read, link)
        return read, dict(zip(found.media, files, strict=True))

    async def _read(self, got: Download) -> PagePost:
        if got.content_type not in HTML_TYPES:
            raise ItemError(NO_POST, f"{got.final_url} is no web page, photo or clip. {_INSTEAD}")
        read = partial(self._extractor.read, post_on_page, got.body, got.final_url)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._reading, read)
        except ItemError as error:
            why = "shows no article or post; it may need a sign-in or a script"
            why = why if error.reason == NO_POST else f"could not be read ({error})"
            raise ItemError(error.reason, f"{got.final_url} {why}. {_INSTEAD}") from error


def _saved(folder: Path, got: Download) -> Path | ItemError:
    if got.error:
        return got.error
    (file := folder / uuid.uuid4().hex).write_bytes(got.body)
    return file
