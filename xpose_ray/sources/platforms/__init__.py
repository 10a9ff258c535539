"""Posts as platforms export them. Each reader knows its own by their shape, and gives rows with our column names."""

from collections.abc import Iterable
from typing import Any

from xpose_ray.sources.files import File
from xpose_ray.sources.platforms import bluesky, mastodon, meta, telegram, x, zeeschuimer
from xpose_ray.sources.tabular.columns import LeftOut
from xpose_ray.workspace.units import Row


def platform_posts(value: Any, file: File) -> Iterable[Row | LeftOut] | None:
    """The posts in a whole document or in one row of it. None if it is no platform's."""
    readers = (zeeschuimer, telegram, meta, mastodon, bluesky, x) if isinstance(value, dict) else ()
    return next((posts for reader in readers if (posts := reader.posts(value, file)) is not None), None)
