"""Which of a worker's batches may run together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

Kind = Literal["waits", "computes", "alone"]


class _Turn(NamedTuple):
    rank: int
    thread: int
    kind: Kind


class Turns:
    """Any number that wait for a server, beside one that computes. A batch that may kill the worker runs alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queued: list[_Turn] = []
        self._running: list[_Turn] = []

    @contextmanager
    def take(self, kind: Kind, rank: int) -> Iterator[None]:
        """The lowest rank computes first, so that a worker finishes its oldest group first. Turns may be nested."""
        turn = _Turn(rank, threading.get_ident(), kind)
        with self._changed:
            self._queued.append(turn)
            self._changed.wait_for(lambda: self._may_start(turn))
            self._queued.remove(turn)
            self._running.append(turn)
        try:
            yield
        except BaseException:
            # The worker is about to die of this batch, and one that began now would share the blame.
            if kind != "alone":
                self._end(turn)
            raise
        self._end(turn)

    def _end(self, turn: _Turn) -> None:
        with self._changed:
            self._running.remove(turn)
            self._changed.notify_all()

    def _may_start(self, turn: _Turn) -> bool:
        if turn.kind == "alone":
            return all(other.thread == turn.thread for other in self._running)
        if any(other.thread == turn.thread for other in self._running):
            return True
        if any(other.kind == "alone" for other in self._running + self._queued):
            return False
        if turn.kind == "waits":
            return True
        is_first = turn == min(other for other in self._queued if other.kind == "computes")
        return is_first and not any(other.kind == "computes" for other in self._running)
