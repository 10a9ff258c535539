"""A cap on what a workspace spends on paid services, which holds across workers and across runs."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import accumulate

from pydantic import NonNegativeFloat

from xpose_ray.settings import Section
from xpose_ray.workspace import Workspace

MICRO = 1_000_000
# A block is this share of what the run has spent, up to a dollar. It is the most by which a kill overstates that.
BLOCK_SHARE, LARGEST_BLOCK = 0.1, MICRO
# Money that is held for longer is taken to be a dead worker's.
LONGEST_HOLD_S = 300


class SpendingSettings(Section):
    cap_usd: NonNegativeFloat = 0
    """The most that this workspace may spend on paid calls, over all of its runs."""


def spent_usd(workspace: Workspace) -> float:
    """Never below zero, so that refunds in someone else's workspace cannot raise a cap."""
    return int(workspace.query("SELECT greatest(sum(micro_usd), 0) AS spent FROM spending")["spent"][0].as_py()) / MICRO


def in_micro_usd(usd: float) -> int:
    """Money is added up in whole millionths of a dollar, so that a cap is met exactly."""
    return round(usd * MICRO)


class Budget:
    """Money is written down before it is spent, so a killed run can overstate what it spent but never understate it.

    With `in_blocks`, more is written down than is needed at once, so that few calls wait for a write. Call `close`.
    """

    def __init__(self, workspace: Workspace, run_id: str, settings: SpendingSettings, in_blocks: bool = False) -> None:
        self._workspace, self._run_id, self._in_blocks = workspace, run_id, in_blocks
        self._left = self._left_at_start = in_micro_usd(settings.cap_usd) - in_micro_usd(spent_usd(workspace))
        self._block = self._held = 0
        self._held_at = 0.0
        self._unwritten_calls: Counter[str] = Counter()
        self._unwritten_micro_usd: Counter[str] = Counter()
        self._lock = threading.Lock()

    def reserve(self, provider: str, usd: float) -> bool:
        """Whether one call at this price may be made. A free one always may."""
        price = in_micro_usd(usd)
        with self._lock:
            if price > max(self._left, 0):
                return False
            self._spend(provider, int(price > 0), price)
            return True

    def refund(self, provider: str, usd: float) -> None:
        """Gives back what the service is known not to have billed."""
        with self._lock:
            self._spend(provider, 0, -in_micro_usd(usd))

    def hold_first(self, provider: str, prices: Sequence[int]) -> int:
        """Holds as many of the first prices, in millionths of a dollar, as fit. Returns how many that is."""
        with self._lock:
            count = sum(total <= max(self._left, 0) for total in accumulate(prices))
            if amount := sum(prices[:count]):
                self._spend(provider, 0, amount)
                self._held, self._held_at = self._held + amount, time.monotonic()
            return count

    def release(self, provider: str, calls: int, held: int, unused: int) -> None:
        """Records the calls that were made with money that was held, and gives back what they did not cost."""
        with self._lock:
            self._held -= held
            self._spend(provider, calls, -unused)

    def expects_refunds(self) -> bool:
        """Whether money is held that may come back, so that whoever finds too little left should wait."""
        return self._held > 0 and time.monotonic() - self._held_at < LONGEST_HOLD_S

    def micro_usd_in_sight(self) -> int:
        return max(self._left + self._held, 0)

    def close(self) -> None:
        with self._lock:
            self._write("", 0)

    def _spend(self, provider: str, calls: int, price: int) -> None:
        self._unwritten_calls[provider] += calls
        self._unwritten_micro_usd[provider] += price
        self._left, self._block = self._left - price, self._block - price
        if not self._in_blocks:
            self._write(provider, 0)
        elif self._block < 0:
            so_far = self._left_at_start - self._left
            self._write(provider, max(0, min(int(BLOCK_SHARE * so_far), LARGEST_BLOCK, self._left)))

    def _write(self, provider: str, block: int) -> None:
        """The block is booked to this provider until the next write, which says who really spent it."""
        calls, amounts = self._unwritten_calls, self._unwritten_micro_usd.copy()
        amounts[provider] += block
        rows = [
            {"provider": name, "calls": calls[name], "micro_usd": amount, "spent_at": datetime.now(UTC)}
            for name, amount in amounts.items()
            if amount or calls[name]
        ]
        if rows:
            self._workspace.append(self._run_id, "spending", rows)
        self._block, self._unwritten_calls, self._unwritten_micro_usd = block, Counter(), Counter({provider: -block})
