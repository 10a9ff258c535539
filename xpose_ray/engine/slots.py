"""Which of a worker's batches may run together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

Kind = Literal["waits", "computes", "alone"]


class _Slot(NamedTuple):
    rank: int
    thread: int
    kind: Kind


class Slots:
    """Any number that wait for a server, beside one that computes. A batch that may kill the worker runs alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queued: list[_Slot] = []
        self._running: list[_Slot] = []

    @contextmanager
    def take(self, kind: Kind, rank: int) -> Iterator[None]:
        """The lowest rank computes first, so that a worker finishes its oldest group first. Slots may be nested."""
        slot = _Slot(rank, threading.get_ident(), kind)
        with self._changed:
            self._queued.append(slot)
            self._changed.wait_for(lambda: self._may_start(slot))
            self._queued.remove(slot)
            self._running.append(slot)
        try:
            yield
        except BaseException:
            # The worker is about to die of this batch, and one that began now would share the blame.
            if kind != "alone":
                self._end(slot)
            raise
        self._end(slot)

    def _end(self, slot: _Slot) -> None:
        with self._changed:
            self._running.remove(slot)
            self._changed.notify_all()

    def _may_start(self, slot: _Slot) -> bool:
        if slot.kind == "alone":
            return all(other.thread == slot.thread for other in self._running)
        if any(other.thread == slot.thread for other in self._running):
            return True
        if any(other.kind == "alone" for other in self._running + self._queued):
            return False
        if slot.kind == "waits":
            return True
        is_first = slot == min(other for other in self._queued if other.kind == "computes")
        return is_first and not any(other.kind == "computes" for other in self._running)
