"""Getting out of a call that will never return."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")


def run_watched(work: Callable[[], Result], check: Callable[[], None], interval_s: float = 1) -> Result:
    """The result of `work`, unless `check` raises first, in which case the work is abandoned."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # noqa: BLE001  It is raised again in the caller's thread.
            outcome.set_exception(error)

    check()
    # An executor's thread would be joined at exit, and so hang the process then.
    Thread(target=run, daemon=True).start()
    while not wait([outcome], interval_s).done:
        check()
    return outcome.result()
