"""What the stages that download share: each host's limits, and a crawler for each batch."""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from xpose_ray.common.event_loop import run_to_end
from xpose_ray.engine.stage import Shared, Stage
from xpose_ray.evidence.calls import live_providers
from xpose_ray.evidence.context import Context
from xpose_ray.settings import StageSettings
from xpose_ray.web.crawl.crawler import Crawler
from xpose_ray.web.crawl.hosts import Hosts
from xpose_ray.web.credibility import host_and_path
from xpose_ray.web.download import open_session
from xpose_ray.web.settings import FetchSettings
from xpose_ray.workspace.units import Outcome, Unit

T = TypeVar("T")


class CrawlingStage(Stage):
    content_types: ClassVar[Sequence[str]]
    """Those whose bodies are read."""
    # Every core of a cluster may crawl, and a request that waits a little longer for its permit leaves none idle.
    message_gap_s = 0.05

    def __init__(self, context: Context, settings: StageSettings) -> None:
        super().__init__(context.workspace, settings)
        self._fetch = context.settings[FetchSettings]
        self._excluded = context.excluded
        # The settings say which providers are live, since a hit in a stranger's workspace could pass for one's.
        self._live = {provider.name for provider in live_providers(context.settings)}
        self.is_io_bound = self._fetch.download_unsaved or bool(self._live)
        self.plan_inputs = [self._fetch.download_unsaved, self._fetch.allow_private_addresses, self._excluded.digest]

    def make_shared(self, shared: Shared) -> Hosts:
        return shared.one(Hosts, self._fetch)

    def load(self) -> None:
        self._slots = asyncio.Semaphore(self._fetch.concurrency)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        async def run() -> list[Outcome]:
            async with open_session(self._fetch) as session:
                excluded = self._excluded.filter.reason
                crawler = Crawler(session, self._fetch, self.shared, excluded, self.content_types, self._slots)
                return await self.crawl(crawler, units)

        return run_to_end(run())

    @abstractmethod
    async def crawl(self, crawler: Crawler, units: Sequence[Unit]) -> list[Outcome]: ...

    def dealt(self, items: Sequence[T], url_of: Callable[[T], str]) -> list[Sequence[T]]:
        """Batches dealt out like cards, so that each has as few URLs of any one host as it can."""
        by_host = sorted(items, key=lambda item: host_and_path(url_of(item)))
        count = math.ceil(len(items) / self.pool.batch_size)
        return [by_host[start::count] for start in range(count)]
