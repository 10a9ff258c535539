"""Reaches into JSON that may lack any field, or have it as another type."""

from typing import Any

from xpose_ray.workspace.units import Row


def dig(value: Any, path: str) -> Any:
    """What is at a dotted path, in which a number is a list's item. None if nothing is."""
    for step in path.split("."):
        is_item = isinstance(value, list) and step.isdecimal() and int(step) < len(value)
        value = value[int(step)] if is_item else value.get(step) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *paths: str) -> str:
    """At the first of the paths that has one."""
    return next((found for path in paths if isinstance(found := dig(value, path), str) and found), "")


def objects_at(value: Any, *paths: str) -> list[Row]:
    """Those in the list at the first of the paths that has one."""
    items = next((found for path in paths if isinstance(found := dig(value, path), list) and found), [])
    return [item for item in items if isinstance(item, dict)]
