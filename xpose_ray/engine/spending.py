"""A cap on what a workspace spends on paid services, which holds across workers and across runs."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import accumulate

from pydantic import NonNegativeFloat

from xpose_ray.settings import Section
from xpose_ray.workspace import Workspace

MICRO = 1_000_000


class SpendingSettings(Section):
    cap_usd: NonNegativeFloat = 0
    """The most that this workspace may spend on paid calls, over all of its runs."""


def spent_usd(workspace: Workspace) -> float:
    """Never below zero, so that refunds in someone else's workspace cannot raise a cap."""
    return int(workspace.query("SELECT greatest(sum(micro_usd), 0) AS spent FROM spending")["spent"][0].as_py()) / MICRO


def in_micro_usd(usd: float) -> int:
    """Money is added up in whole millionths of a dollar, so that a cap is met exactly."""
    return round(usd * MICRO)


def left_micro_usd(workspace: Workspace, settings: SpendingSettings) -> int:
    """Below zero if the cap has been lowered under what is spent."""
    return in_micro_usd(settings.cap_usd) - in_micro_usd(spent_usd(workspace))


class Budget:
    """A call is written down before it is made, so a killed run can overstate what it spent but never understate it."""

    def __init__(self, workspace: Workspace, run_id: str, settings: SpendingSettings) -> None:
        self._workspace = workspace
        self._run_id = run_id
        self._left = left_micro_usd(workspace, settings)
        self._lock = threading.Lock()

    def reserve(self, provider: str, usd: float) -> bool:
        """Whether one call at this price may be made. A free one always may."""
        price = in_micro_usd(usd)
        with self._lock:
            if price > max(self._left, 0):
                return False
            self._record(provider, int(price > 0), price)
            return True

    def reserve_first(self, provider: str, prices: Sequence[int]) -> int:
        """Reserves as many of the first prices, in millionths of a dollar, as fit. Returns how many that is."""
        with self._lock:
            count = sum(total <= max(self._left, 0) for total in accumulate(prices))
            self._record(provider, 0, sum(prices[:count]))
            return count

    def adjust(self, provider: str, calls: int, micro_usd: int) -> None:
        """Records the calls made on a reservation, and how much more they cost than was reserved."""
        with self._lock:
            self._record(provider, calls, micro_usd)

    def refund(self, provider: str, usd: float) -> None:
        """Gives back what the service is known not to have billed."""
        with self._lock:
            self._record(provider, 0, -in_micro_usd(usd))

    def _record(self, provider: str, calls: int, price: int) -> None:
        if price or calls:
            row = {"provider": provider, "calls": calls, "micro_usd": price, "spent_at": datetime.now(UTC)}
            self._workspace.append(self._run_id, "spending", [row])
            self._left -= price
