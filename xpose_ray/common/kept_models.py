"""Small models stay loaded in their process, so that a second `check` takes a fraction of the time of the first."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

Source = TypeVar("Source")
Model = TypeVar("Model")

_loaders: list[Any] = []


def kept(load: Callable[[Source], Model]) -> Callable[[Source], Model]:
    """Keeps the last two models that `load` gave."""
    _loaders.append(loader := lru_cache(maxsize=2)(load))
    return loader


def release_models() -> None:
    for loader in _loaders:
        loader.cache_clear()
