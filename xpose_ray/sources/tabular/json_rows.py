"""Finds a table's rows in JSON or JSON Lines, and reaches into JSON that may lack any field or have another type."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.files import File
from xpose_ray.sources.limits import MAX_JSON_DEPTH
from xpose_ray.sources.tabular.cells import Fault
from xpose_ray.sources.tabular.columns import Columns, LeftOut, counting
from xpose_ray.sources.tabular.table_size import TableSize, most_json_values
from xpose_ray.workspace.units import Row
from xpose_ray.workspace.workspace import well_formed

_VALUE_START = re.compile(r"\S")


def read_json_rows(text: str, columns: Columns, file: File, left_out: Counter[str]) -> Iterator[Row | Fault]:
    """Each row, or why it cannot be read."""
    TableSize(file.name).require(cells=most_json_values(text))
    for number, row in enumerate(_rows(without_assignment(text), columns, file, left_out), 1):
        where = f"{file.name}, row {number}"
        if isinstance(row, ValueError):
            yield InputError(f"{where} is not valid JSON: {row}")
        elif isinstance(row, RecursionError) or _is_too_deep(row):
            yield ItemError("nested_too_deeply", f"{where} has over {MAX_JSON_DEPTH} levels of JSON")
        elif isinstance(row, dict):
            # Mending a row copies it, so one that is too large is refused first.
            TableSize(file.name).add_row(row.values(), row)
            yield well_formed(row)
        else:
            yield InputError(f"{where} is not a JSON object.")


def without_assignment(text: str) -> str:
    """X's archive is a script that gives its JSON a name."""
    return re.sub(r"\A\s*window\.[\w.]+\s*=", "", text)


def _rows(text: str, columns: Columns, file: File, left_out: Counter[str]) -> Iterator[Any]:
    values, seen = json_values(text, file), set()

    def once_each(posts: Iterable[Row | LeftOut]) -> Iterator[Row]:
        """Captures overlap, and a post has more likes the second time."""
        for post in counting(posts, left_out):
            identity = repr([post.get(name) for name in ("id", "text", "label")])
            if not (post.get("id") and identity in seen):
                seen.add(identity)
                yield post

    if len(first := list(islice(values, 2))) == 1 and (posts := columns.unpack(first[0], file)) is not None:
        yield from once_each(posts)
        return
    for row in _rows_in(first[0], columns) if len(first) == 1 else chain(first, values):
        posts = columns.unpack(row, file)
        yield from [_unwrapped(row, columns) if isinstance(row, dict) else row] if posts is None else once_each(posts)


def json_values(text: str, file: File) -> Iterator[Any]:
    """One after another. In JSON Lines, the error stands for a line that cannot be parsed, and the next is read."""
    decoder, start = json.JSONDecoder(strict=False), 0
    while found := _VALUE_START.search(text, start):
        try:
            value, start = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            if file.suffix in (".json", ".js"):
                why = "is nested too deeply" if isinstance(error, RecursionError) else f"is not valid JSON: {error}"
                raise InputError(f"{file.name} {why}.") from error
            # The error itself would keep its traceback, and the text with it.
            value = RecursionError() if isinstance(error, RecursionError) else ValueError(str(error))
            start = text.find("\n", found.start()) + 1 or len(text)
        yield value


def _rows_in(document: Any, columns: Columns) -> Iterable[Any]:
    """A list is the rows. An object may be one row, wrap a list of them, or hold them by key, as pandas writes them."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    tables = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    found = columns.match(document)
    required = [document[found[name]] for name in columns.required] if columns.fits(document) else []
    if required and not all(isinstance(cell, list | dict) for cell in required):
        return [document]
    if fitting := [table for table in tables if columns.fits(_unwrapped(table[0], columns))] or tables:
        return max(fitting, key=len)
    if isinstance(names := document.get("columns"), list) and isinstance(data := document.get("data"), list):
        names = list(map(str, names))
        return (dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in data)
    if parts and all(isinstance(part, dict) for part in parts):
        if columns.fits(parts[0]):
            return parts
        keys = dict.fromkeys(key for part in parts for key in part)
        return ({name: column.get(key) for name, column in document.items()} for key in keys)
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return (dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True))
    return [document]


def _unwrapped(row: Row, columns: Columns) -> Row:
    """A row may be the one field of another, as in {"post": {...}}."""
    inner = next(iter(row.values())) if len(row) == 1 else None
    return inner if isinstance(inner, dict) and columns.fits(inner) else row


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        groups = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [item for group in groups for item in group if isinstance(item, dict | list)]):
            return False
    return True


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
