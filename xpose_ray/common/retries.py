"""When a request to a site or a service is sent again, and after how long."""

import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from xpose_ray.settings import Section


class RetryPolicy(Section):
    max_attempts: PositiveInt = 3
    """How often one run sends a request that meets a passing fault."""
    retry_wait_s: NonNegativeFloat = 1
    """The wait before a second attempt, which then doubles, unless `Retry-After` asks for more."""
    max_pause_s: PositiveFloat = 120
    """The longest wait between attempts. A site or service that asks for more is left to the next run."""

    def wait_s(self, attempt: int, asked_s: float = 0) -> float:
        """After that attempt, counted from 1. The jitter keeps workers from all coming back at once."""
        return min(max(self.retry_wait_s * 2 ** (attempt - 1) * random.uniform(1, 1.5), asked_s), self.max_pause_s)

    def retrying(self) -> AsyncRetrying:
        """For a call whose errors say whether they are `transient`, and give the `retry_after_s` that was asked."""

        def wait_s(state: RetryCallState) -> float:
            error = state.outcome and state.outcome.exception()
            return self.wait_s(state.attempt_number, getattr(error, "retry_after_s", 0))

        is_transient = retry_if_exception(lambda error: getattr(error, "transient", False))
        return AsyncRetrying(retry=is_transient, stop=stop_after_attempt(self.max_attempts), wait=wait_s, reraise=True)


def is_transient(status: int) -> bool:
    return status in (408, 425, 429) or status >= 500


def retry_after_s(header: str) -> float:
    """The header holds either seconds or a date."""
    if header.strip().replace(".", "", 1).isdecimal():
        return float(header)
    try:
        time = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0
    return max(0, (time.replace(tzinfo=time.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
