"""The saved search results of NewsCLIPpings+, whose layout MR2 shares."""

from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.files import File
from xpose_ray.workspace.units import Row

# Per route: the field of an item that names its folder, and the names that the annotation in that folder goes by.
SEARCHES = {
    "text": ("direct_path", ("direct_annotation.json", "direct_annotations.json")),
    "image": ("inv_path", ("inverse_annotation.json",)),
}


def read_results(folder: File, route: str) -> list[Row]:
    """Group by group, as the annotation lists them. Raises ItemError."""
    candidates = [folder / name for name in SEARCHES[route][1]]
    if not (file := next((file for file in candidates if file.is_file()), None)):
        raise ItemError("search_results_missing", candidates[0].path)
    try:
        groups = [group for group in file.read_json().values() if isinstance(group, list)]
    except (InputError, AttributeError) as error:
        raise ItemError("search_results_unreadable", f"{file.path}: {error}") from error
    return [result for group in groups for result in group if isinstance(result, dict) and result.get("page_link")]
