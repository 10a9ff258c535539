"""Makes a batch of calls at once, within the limiter's limits, and hands over each answer as it arrives."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

import aiohttp

from xpose_ray.common.messenger import Messenger
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.calls.image_access import PresignedCopies, as_jpeg
from xpose_ray.evidence.calls.rate_limiter import RateLimiter
from xpose_ray.evidence.calls.transport import attempt, open_session
from xpose_ray.evidence.search.hits import Hit
from xpose_ray.evidence.search.service import CallError, Fault, Query
from xpose_ray.evidence.search.settings import Provider, SearchSettings

PASSING = (Fault.BUSY, Fault.UNAVAILABLE, Fault.UNREACHABLE)
PRESIGNED_IMAGE_BYTES = 4_000_000
REMEDIES = {
    Fault.BAD_KEY: "refused the key ({detail}). Check search.{service}.api_key_env and the variable that it names",
    Fault.NO_CREDIT: "has no credit left ({detail}). Add some",
    Fault.BAD_SETUP: "refuses to search ({detail}). Check search.{service}.base_url",
    Fault.UNREACHABLE: "cannot be reached ({detail}). Check the network and search.{service}.base_url",
}

Answer = list[Hit] | ItemError
# It is given a call's key and its answer.
Keep = Callable[[str, Answer], None]


@dataclass(frozen=True)
class Call:
    provider: Provider
    query: str
    """The text as it is sent, or the blob of an image."""
    image_url: str | None = None
    failed_before: bool = False


class Caller:
    def __init__(
        self,
        settings: SearchSettings,
        limiter: RateLimiter | Messenger,
        read_blob: Callable[[str], bytes],
        copies: PresignedCopies | None = None,
    ) -> None:
        self._retries, self._read_blob, self._copies = settings.calls, read_blob, copies
        self._limiter, self._is_interrupted = Messenger.to(limiter), False
        self._slots = {name: asyncio.Semaphore(service.concurrency) for name, service in settings.services().items()}

    def interrupt(self) -> None:
        """No more attempts begin."""
        self._is_interrupted = True

    async def call_all(self, calls: Mapping[str, Call], keep: Keep) -> None:
        """`keep` gets nothing for a call that the cap or a stop held back."""

        async def call_one(key: str, call: Call) -> None:
            # Held through the waits, so that a struggling service gets less traffic.
            async with self._slots[call.provider.service_name]:
                try:
                    await self._call(session, key, call, keep)
                except SetupError as error:
                    await self._limiter.call("stop", str(error))
                except OSError as error:
                    # No more is paid for replies that cannot be kept.
                    await self._limiter.call("stop", f"Cannot use the workspace: {error}")

        async with open_session() as session:
            # One call's error must not cancel others, which are already paid for.
            ends = await asyncio.gather(*(call_one(*item) for item in calls.items()), return_exceptions=True)
        if reason := await self._limiter.call("stopped_by"):
            raise SetupError(reason)
        for error in filter(None, ends):
            raise error

    async def _call(self, session: aiohttp.ClientSession, key: str, call: Call, keep: Keep) -> None:
        provider, retries, api_key = call.provider, self._retries, call.provider.key()
        for number in range(1, retries.max_attempts + 1):
            async with AsyncExitStack() as cleanup:
                try:
                    query = await self._query(call, cleanup)
                except ItemError as error:
                    keep(key, error)
                    return
                if not await self._enter(key, provider):
                    return
                pause_s, answered_by = 0.0, ""
                try:
                    result = await attempt(session, provider.service, query, api_key)
                    if not isinstance(result, CallError):
                        hits = [replace(hit, provider=provider.name, query=call.query) for hit in result]
                        # It waits if the workspace does, and then so does this call's slot.
                        await asyncio.to_thread(keep, key, hits)
                        answered_by = provider.name
                        return
                    if not provider.service.may_bill(result):
                        await self._limiter.call("refund", provider.name, provider.price_usd)
                    again = result.fault in PASSING and result.retry_after_s <= retries.max_pause_s
                    wait_s = retries.wait_s(number, result.retry_after_s) if again else 0
                    pause_s = wait_s if result.fault is Fault.BUSY or result.retry_after_s else 0
                    if not again or number == retries.max_attempts:
                        await self._fail(key, call, result, keep)
                        return
                finally:
                    await self._limiter.call("leave", key, provider.service_name, pause_s, answered_by)
            await asyncio.sleep(wait_s)

    async def _enter(self, key: str, provider: Provider) -> bool:
        request = (key, provider.service_name, provider.name, provider.price_usd)
        while not self._is_interrupted:
            if not (wait_s := await self._limiter.call("enter", *request)):
                return wait_s is not None
            await asyncio.sleep(wait_s)
        return False

    async def _query(self, call: Call, cleanup: AsyncExitStack) -> Query:
        """A presigned copy of the image lasts until `cleanup` is closed."""
        kind, max_bytes = call.provider.kind, call.provider.service.max_image_bytes
        if kind != "reverse":
            return Query(kind, text=call.query)
        if call.image_url:
            return Query(kind, image_url=call.image_url)
        jpeg = await asyncio.to_thread(lambda: as_jpeg(self._read_blob(call.query), max_bytes or PRESIGNED_IMAGE_BYTES))
        if self._copies and not max_bytes:
            name, url = await asyncio.to_thread(self._copies.add, jpeg)
            cleanup.push_async_callback(asyncio.to_thread, self._copies.delete, name)
            return Query(kind, image_url=url)
        return Query(kind, jpeg=jpeg)

    async def _fail(self, key: str, call: Call, error: CallError, keep: Keep) -> None:
        """If the fault is the service's and not the call's, the limiter stops before the slot goes to another call."""
        name, service = call.provider.name, call.provider.service_name
        most_failures = self._retries.max_failures_in_a_row
        if error.fault in REMEDIES:
            why = f"{REMEDIES[error.fault].format(detail=error.detail, service=service)}, then run again"
        elif error.fault in PASSING and error.retry_after_s > self._retries.max_pause_s:
            why = f"asks for a wait of {error.retry_after_s:,.0f} s ({error.detail}). Run again after that, "
            why += f"and consider lowering search.{service}.calls_per_minute"
        else:
            keep(key, ItemError(error.fault.value, error.detail, retryable=error.fault in PASSING))
            # Calls that always fail gather over the runs, and say nothing about the service.
            if call.failed_before or await self._limiter.call("count_failure", name) < most_failures:
                return
            why = f"failed {most_failures} calls in a row ({error.detail}). Check the service and search.{service}, "
            why += "then run again" if error.fault in PASSING else "then run again with --set run.retry_failed=true"
        await self._limiter.call("stop", f"{name} {why}: the answers so far are kept.")
