"""What the stages that download share: each host's limits, and a crawler for each batch."""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, TypeVar

from xpose_ray.evidence.crawl.crawler import Crawler
from xpose_ray.evidence.crawl.hosts import Hosts
from xpose_ray.evidence.credibility import host_and_path
from xpose_ray.evidence.download import open_session
from xpose_ray.evidence.fetch_settings import FetchSettings
from xpose_ray.settings import StageSettings
from xpose_ray.stages.base import Stage
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Outcome, Unit

T = TypeVar("T")


class CrawlingStage(Stage):
    content_types: ClassVar[Sequence[str]]
    """Those whose bodies are read."""

    def __init__(
        self, workspace: Workspace, settings: StageSettings, fetch: FetchSettings, excluded: ExcludedSources
    ) -> None:
        super().__init__(workspace, settings)
        self._fetch = fetch
        self._excluded = excluded

    def make_shared(self, run_id: str) -> Hosts:
        return Hosts(self._fetch)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        async def run() -> list[Outcome]:
            # Name look-ups use these threads too, and slow ones must leave some for the hosts' turns.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * self._fetch.concurrency))
            async with open_session(self._fetch) as session:
                crawler = Crawler(session, self._fetch, self.shared, self._excluded.filter.reason, self.content_types)
                return await self.crawl(crawler, units)

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return asyncio.run(run())
        # `check` does this in the caller's process, and a notebook's thread already runs a loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()

    @abstractmethod
    async def crawl(self, crawler: Crawler, units: Sequence[Unit]) -> list[Outcome]: ...

    def dealt(self, items: Sequence[T], url_of: Callable[[T], str]) -> list[Sequence[T]]:
        """Batches dealt out like cards, so that each has as few URLs of any one host as it can."""
        by_host = sorted(items, key=lambda item: host_and_path(url_of(item)))
        count = math.ceil(len(items) / self.pool.batch_size)
        return [by_host[start::count] for start in range(count)]
