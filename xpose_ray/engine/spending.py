"""A cap on what a workspace spends on paid services, which holds across workers and across runs."""

import threading
from collections import Counter
from datetime import UTC, datetime

from pydantic import NonNegativeFloat

from xpose_ray.settings import Section
from xpose_ray.workspace import Workspace

MICRO = 1_000_000
# A block is this share of what the run has spent, up to a dollar. A kill overstates the cost by at most
# one block and the requests in flight.
BLOCK_SHARE, LARGEST_BLOCK = 0.1, MICRO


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
    """Money is written down before it is spent, at the most that a call is expected to cost.

    A *holder* is the key of a unit that is under way.
    What it holds for its later requests is only in memory, so a kill frees it.
    With `in_blocks`, more is written down than is needed at once, so that few calls wait for a write. Call `close`.
    With no workspace nothing is written, and the cap is on what this object allows.
    """

    def __init__(
        self, workspace: Workspace | None, run_id: str, settings: SpendingSettings, in_blocks: bool = False
    ) -> None:
        self._workspace, self._run_id, self._in_blocks = workspace, run_id, in_blocks
        self._cap = in_micro_usd(settings.cap_usd)
        self._spent_before = in_micro_usd(spent_usd(workspace)) if workspace else 0
        self._spent, self._block, self._is_stopped = 0, 0, False
        self._holds: dict[str, int] = {}
        self._unwritten_calls: Counter[str] = Counter()
        self._unwritten_micro_usd: Counter[str] = Counter()
        self._lock = threading.RLock()

    def use(self, settings: SpendingSettings) -> None:
        with self._lock:
            self._cap = in_micro_usd(settings.cap_usd)

    def hold(self, holder: str, usd: float) -> bool | None:
        """Whether this much is now kept for the holder. None means not yet: others hold money that may come back."""
        with self._lock:
            if self._allows(holder, in_micro_usd(usd)):
                self._holds[holder] = in_micro_usd(usd)
                return True
            return None if self._holds else False

    def reserve(self, provider: str, usd: float, holder: str = "") -> bool:
        """Whether one call at this price may be made. A free one always may."""
        with self._lock:
            if is_allowed := self._allows(holder, price := in_micro_usd(usd)):
                self._spend(provider, int(price > 0), price, holder)
            return is_allowed

    def refund(self, provider: str, usd: float, holder: str = "") -> None:
        """Gives back what the service is known not to have billed."""
        with self._lock:
            self._spend(provider, 0, -in_micro_usd(usd), holder)

    def release(self, holder: str) -> None:
        with self._lock:
            self._holds.pop(holder, None)

    def holders(self) -> set[str]:
        """Units cost less than their bound, so while there are any, whoever finds too little left should wait."""
        with self._lock:
            return set(self._holds)

    def micro_usd_left(self) -> int:
        return max(self._cap - self._spent_before - self._spent, 0)

    def stop(self) -> None:
        """Only the units that are under way get any more."""
        self._is_stopped = True

    def close(self) -> None:
        with self._lock:
            self._write("", 0)

    def _allows(self, holder: str, price: int) -> bool:
        of_others = sum(self._holds.values()) - self._holds.get(holder, 0)
        return price <= max(self.micro_usd_left() - of_others, 0) and (holder in self._holds or not self._is_stopped)

    def _spend(self, provider: str, calls: int, price: int, holder: str) -> None:
        if holder:
            self._holds[holder] = max(self._holds.get(holder, 0) - price, 0)
        self._unwritten_calls[provider] += calls
        self._unwritten_micro_usd[provider] += price
        self._spent, self._block = self._spent + price, self._block - price
        if not self._in_blocks:
            self._write(provider, 0)
        elif self._block < 0:
            self._write(provider, max(0, min(int(BLOCK_SHARE * self._spent), LARGEST_BLOCK, self.micro_usd_left())))

    def _write(self, provider: str, block: int) -> None:
        """The block is booked to this provider until the next write, which says who really spent it."""
        calls, amounts = self._unwritten_calls, self._unwritten_micro_usd.copy()
        amounts[provider] += block
        rows = [
            {"provider": name, "calls": calls[name], "micro_usd": amount, "spent_at": datetime.now(UTC)}
            for name, amount in amounts.items()
            if amount or calls[name]
        ]
        if rows and self._workspace:
            self._workspace.append(self._run_id, "spending", rows)
        self._block, self._unwritten_calls, self._unwritten_micro_usd = block, Counter(), Counter({provider: -block})
