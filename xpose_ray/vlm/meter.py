"""Counts an endpoint's requests against the spending cap. Amounts are in millionths of a dollar."""

import math
import re
import time
from collections.abc import Sequence
from typing import Protocol

SPENDING_CAP = "spending_cap"
POLL_S = 0.2


class Funds(Protocol):
    def hold_first(self, provider: str, prices: Sequence[int]) -> int: ...

    def release(self, provider: str, calls: int, held: int, unused: int) -> None: ...

    def expects_refunds(self) -> bool: ...


class Meter:
    """The money that is held for one batch, so that a request seldom has to ask for any."""

    def __init__(self, funds: Funds, provider: str) -> None:
        self._funds, self._provider = funds, provider
        self._held = self._balance = self._calls = 0

    def reserve(self, prices: Sequence[int]) -> int:
        """Holds as many of the first prices as the cap allows, and returns how many that is.

        Batches cost less than they hold, so it waits for the others before it settles for none.
        """
        while True:
            may_come_back = self._funds.expects_refunds()
            if (count := self._hold(prices)) or not (may_come_back or self._funds.expects_refunds()):
                return count
            time.sleep(POLL_S)

    def take(self, price: int) -> bool:
        """Whether a request that costs at most this may be sent."""
        if price > self._balance and not self._hold([price - self._balance]):
            return False
        self._balance -= price
        self._calls += 1
        return True

    def correct(self, taken: int, billed: int) -> None:
        """Call it once a request's real price is known."""
        self._balance += taken - billed

    def release(self) -> None:
        """Gives back what was held and not used."""
        self._funds.release(self._provider, self._calls, self._held, self._balance)
        self._held = self._balance = self._calls = 0

    def _hold(self, prices: Sequence[int]) -> int:
        count = self._funds.hold_first(self._provider, prices)
        self._held += sum(prices[:count])
        self._balance += sum(prices[:count])
        return count


def estimate_tokens(text: str) -> int:
    """High for prose under any common tokenizer: three ASCII letters a token, and a token or more for other marks."""
    words = re.findall("[A-Za-z]+", text)
    others = re.sub("[A-Za-z]+| (?=[A-Za-z])", "", text)
    ascii_marks = len(others.encode("ascii", errors="ignore"))
    # A small vocabulary spells other scripts almost byte by byte.
    wide_bytes = len(others.encode(errors="replace")) - ascii_marks
    return sum(math.ceil(len(word) / 3) for word in words) + ascii_marks + math.ceil(0.8 * wide_bytes)
