"""The saved search results of NewsCLIPpings+, whose layout MR2 shares."""

from collections.abc import Callable, Iterable
from typing import Any

from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post
from xpose_ray.workspace.units import Row

SPLIT_FILES = {"train.json": "train", "val.json": "validation", "test.json": "test"}
# Per route: the field of an item that names its folder, and the names that the annotation in that folder goes by.
_SEARCHES = {
    "text": ("direct_path", ("direct_annotation.json", "direct_annotations.json")),
    "image": ("inv_path", ("inverse_annotation.json",)),
}

# An item's folder of results on each route.
ResultFolders = dict[str, File]


def path_in(item: Any, field: str, index: File, key: str) -> File:
    """The file or folder that an item of the index names."""
    path, root = item.get(field) if isinstance(item, dict) else None, index.parent
    if not isinstance(path, str) or not root.holds(root / path):
        raise InputError(f"{index.name}: entry {key} needs a {field} inside {root.path}.")
    return root / path


def result_folders(item: Any, index: File, key: str) -> ResultFolders:
    return {route: path_in(item, field, index, key) for route, (field, _) in _SEARCHES.items()}


def add_results(
    importer: Importer, post: Post, folders: ResultFolders, as_hits: Callable[[File, list[Row]], Iterable[Row]]
) -> None:
    """`as_hits` gets a folder and its results, and gives them in the order of their ranks."""
    hits: list[Row] = []
    errors = []
    for route, folder in folders.items():
        search = {"post_id": post.post_id, "route": route, "query": post.text if route == "text" else None}
        try:
            results = _read_results(folder, route)
        except ItemError as error:
            errors.append(error)
        else:
            hits += [{**search, "rank": rank, **hit} for rank, hit in enumerate(as_hits(folder, results), 1)]
    importer.add("recorded searches", post.post_id, errors, recorded_hits=hits)


def _read_results(folder: File, route: str) -> list[Row]:
    """Group by group, as the annotation lists them. Raises ItemError."""
    candidates = [folder / name for name in _SEARCHES[route][1]]
    if not (file := next((file for file in candidates if file.is_file()), None)):
        raise ItemError("search_results_missing", candidates[0].path)
    try:
        groups = [group for group in file.read_object().values() if isinstance(group, list)]
    except InputError as error:
        raise ItemError("search_results_unreadable", f"{file.path}: {error}") from error
    return [result for group in groups for result in group if isinstance(result, dict) and result.get("page_link")]
