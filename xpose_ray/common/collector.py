"""Python's cycle collector, which walks every live object again and again while many are being made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
