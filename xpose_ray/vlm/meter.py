"""Counts an endpoint's requests against the spending cap. Amounts are in millionths of a dollar."""

import asyncio
import math
import re

from xpose_ray.common.messenger import Messenger

SPENDING_CAP = "spending_cap"
POLL_S = 0.2


class Meter:
    """One unit's dealings with the run's `Budget`."""

    def __init__(self, budget: Messenger, provider: str, key: str) -> None:
        self._budget, self._provider, self._holder = budget, provider, key

    async def hold(self, price: int) -> bool:
        """Whether the cap leaves this much for the unit. It waits for the others, which cost less than they hold."""
        while (is_held := await self._budget.call("hold", self._holder, price / 1e6)) is None:
            await asyncio.sleep(POLL_S)
        return bool(is_held)

    async def take(self, price: int) -> bool:
        """Whether a request that costs at most this may be sent. If so, it is on record."""
        return bool(await self._budget.call("reserve", self._provider, price / 1e6, self._holder))

    async def correct(self, taken: int, billed: int) -> None:
        """Call it once a request's real price is known."""
        await self._budget.call("refund", self._provider, (taken - billed) / 1e6, self._holder)

    async def release(self) -> None:
        await self._budget.call("release", self._holder)


def estimate_tokens(text: str) -> int:
    """High for prose under any common tokenizer: three ASCII letters a token, and a token or more for other marks."""
    words = re.findall("[A-Za-z]+", text)
    others = re.sub("[A-Za-z]+| (?=[A-Za-z])", "", text)
    ascii_marks = len(others.encode("ascii", errors="ignore"))
    # A small vocabulary spells other scripts almost byte by byte.
    wide_bytes = len(others.encode(errors="replace")) - ascii_marks
    return sum(math.ceil(len(word) / 3) for word in words) + ascii_marks + math.ceil(0.8 * wide_bytes)
