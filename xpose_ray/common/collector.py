"""Python's cycle collector, which walks every live object again and again while many are being made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_rarely() -> None:
    """For a process of our own. Imports and parsers make many objects and few cycles."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


@contextmanager
def collector_paused() -> Iterator[None]:
    # Only a thread that found it on turns it off, or another could turn it on in between and leave it off for good.
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
