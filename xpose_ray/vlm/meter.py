"""Counts an endpoint's requests against the spending cap. Amounts are in millionths of a dollar."""

import math
import re
from collections.abc import Sequence
from typing import Protocol

SPENDING_CAP = "spending_cap"


class Funds(Protocol):
    def reserve_first(self, provider: str, prices: Sequence[int]) -> int: ...

    def adjust(self, provider: str, calls: int, micro_usd: int) -> None: ...


class Meter:
    """Holds the money that one worker has reserved, so that a request seldom has to write to the workspace."""

    def __init__(self, funds: Funds, provider: str) -> None:
        self._funds, self._provider = funds, provider
        self._balance = self._calls = 0

    def reserve(self, prices: Sequence[int]) -> int:
        """Reserves as many of the first prices as the cap allows, and returns how many that is."""
        count = self._funds.reserve_first(self._provider, prices)
        self._balance += sum(prices[:count])
        return count

    def take(self, price: int) -> bool:
        """Whether a request that costs at most this may be sent."""
        if price > self._balance and not self.reserve([price - self._balance]):
            return False
        self._balance -= price
        self._calls += 1
        return True

    def correct(self, taken: int, billed: int) -> None:
        """Call it once a request's real price is known."""
        self._balance += taken - billed

    def release(self) -> None:
        """Gives back what was reserved and not used."""
        self._funds.adjust(self._provider, self._calls, -self._balance)
        self._balance = self._calls = 0


def estimate_tokens(text: str) -> int:
    """High for prose under any common tokenizer: three ASCII letters a token, and a token or more for other marks."""
    words = re.findall("[A-Za-z]+", text)
    others = re.sub("[A-Za-z]+| (?=[A-Za-z])", "", text)
    ascii_marks = len(others.encode("ascii", errors="ignore"))
    # A small vocabulary spells other scripts almost byte by byte.
    wide_bytes = len(others.encode(errors="replace")) - ascii_marks
    return sum(math.ceil(len(word) / 3) for word in words) + ascii_marks + math.ceil(0.8 * wide_bytes)
