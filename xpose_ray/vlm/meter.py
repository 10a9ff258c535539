"""Counts an endpoint's requests against the spending cap. Amounts are in millionths of a dollar."""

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
