"""Small models stay loaded in their process, so that a second `check` takes a fraction of the time of the first."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import psutil

from xpose_ray.common.collector import collector_paused

Source = TypeVar("Source")
Model = TypeVar("Model")

# Enough to load the largest of the default models.
MIN_FREE_BYTES = 4 * 2**30

_loaders: list[Any] = []


def kept(load: Callable[[Source], Model]) -> Callable[[Source], Model]:
    """Keeps the last two models that `load` gave. If memory is short, loading one first lets all others go."""

    @lru_cache(maxsize=2)
    def loader(source: Source) -> Model:
        if psutil.virtual_memory().available < MIN_FREE_BYTES:
            for other in _loaders:
                other.cache_clear()
        with collector_paused():
            return load(source)

    _loaders.append(loader)
    return loader
