"""`import mr2`: MR2's posts, with the recorded results of both searches and their saved pages."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from xpose_ray.config import Config
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.corpora.annotations import SEARCHES, read_results
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.limits import MAX_IMAGE_MIB, MAX_PAGE_MIB
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.workspace.units import Row

CLASSES = ("non-rumour", "rumour", "unverified")
SPLIT_FILES = {
    "dataset_items_train.json": "train",
    "dataset_items_val.json": "validation",
    "dataset_items_test.json": "test",
}


def import_mr2(importer: Importer, sources: Sequence[File], config: Config) -> None:
    splits = [(root, name, _read_items(root / name, root)) for root in sources for name in _split_files(root)]
    importer.add_classes(CLASSES, config.imports.misleading)
    for root, name, items in splits:
        split = SPLIT_FILES[name]
        # Keys restart in each split.
        posts = [
            Post(
                post_id=f"{split}-{key}",
                source_id=key,
                text=item["caption"].strip(),
                image_sources=[item["image_path"]],
                label=CLASSES[int(item["label"])],
                split=split,
                language=_language(item["caption"]),
            )
            for key, item in items.items()
        ]
        if any((root / item[field]).is_folder() for item in items.values() for field, _ in SEARCHES.values()):
            for post, item in zip(posts, items.values(), strict=True):
                _add_results(importer, post, root, item)
        else:
            importer.report.notes.append(f"None of the search results that {name} names is under {root.path}.")
        add_posts(importer, posts, root, origin=name)


def _language(caption: str) -> str | None:
    """MR2 has two, and many captions are too short for a detector."""
    return "zh" if re.search("[\u4e00-\u9fff]", caption) else "en" if caption.strip() else None


def _split_files(root: File) -> list[str]:
    names = [name for name in SPLIT_FILES if (root / name).is_file()]
    if not names:
        raise InputError(
            f"{root.path} has none of {', '.join(SPLIT_FILES)}, which hold MR2's captions and labels. "
            "Name the folder that has them; some downloads bring only the images and search results."
        )
    return names


def _read_items(file: File, root: File) -> dict[str, Any]:
    items = file.read_json()
    if not isinstance(items, dict):
        raise InputError(f"{file.name} must be one JSON object with an entry for each post.")
    for key, item in items.items():
        for name in ("caption", "image_path", "direct_path", "inv_path"):
            if not isinstance(item, dict) or not isinstance(item.get(name), str):
                raise InputError(f"{file.name}: post {key} has no {name}.")
            if name != "caption" and not root.holds(root / item[name]):
                raise InputError(f"{file.name}: the {name} of post {key} leads outside {root.path}.")
        if str(item.get("label")) not in ("0", "1", "2"):
            raise InputError(f"{file.name}: post {key} has the label {item.get('label')!r}, not 0, 1 or 2.")
    return items


def _add_results(importer: Importer, post: Post, root: File, item: dict[str, Any]) -> None:
    hits: list[Row] = []
    errors = []
    for route, (field, _) in SEARCHES.items():
        folder = root / item[field]
        try:
            results = sorted(read_results(folder, route), key=_order_saved)
        except ItemError as error:
            errors.append(error)
            continue
        for rank, result in enumerate(results, 1):
            if html := _read_beside(folder, result.get("html_path"), MAX_PAGE_MIB):
                page = {"url": result["page_link"], "html": importer.workspace.put_html(html)}
                importer.add("saved pages", f"{page['url']} {page['html']}", saved_pages=[page])
            image = _read_beside(folder, result.get("image_path"), MAX_IMAGE_MIB)
            hits.append(
                {
                    "post_id": post.post_id,
                    "route": route,
                    "query": post.text if route == "text" else None,
                    "rank": rank,
                    "url": result["page_link"],
                    "title": result.get("page_title") or result.get("title"),
                    "snippet": result.get("snippet"),
                    "image_url": result.get("img_link") or result.get("image_link"),
                    "image": importer.workspace.put_blob(image) if image else None,
                }
            )
    importer.add("recorded searches", post.post_id, errors, recorded_hits=hits)


def _order_saved(result: dict[str, Any]) -> float:
    """An annotation groups results by whether they had a caption. Their files are numbered in the search's order."""
    number = re.search(r"(\d+)\.\w+$", result.get("html_path") or result.get("image_path") or "")
    return int(number[1]) if number else float("inf")


def _read_beside(folder: File, stale_path: str | None, max_mib: int) -> bytes:
    file = folder / posixpath.basename(stale_path or "")
    return file.read_if_fit(max_mib) if folder.holds(file) else b""
