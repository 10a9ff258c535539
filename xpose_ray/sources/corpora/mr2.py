"""`import mr2`: MR2's posts, with the recorded results of both searches and their saved pages."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial

from xpose_ray.config import Config
from xpose_ray.errors import InputError
from xpose_ray.sources.corpora.annotations import SPLIT_FILES, ResultFolders, add_results, path_in, result_folders
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.limits import MAX_IMAGE_MIB, MAX_PAGE_MIB
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.workspace.units import Row

CLASSES = ("non-rumour", "rumour", "unverified")


def import_mr2(importer: Importer, sources: Sequence[File], config: Config) -> None:
    splits = [(index, _read_items(index, split)) for root in sources for index, split in _split_files(root)]
    importer.add_classes(CLASSES, config.imports.misleading)
    for index, items in splits:
        if any(folder.is_folder() for _, folders in items for folder in folders.values()):
            for post, folders in items:
                add_results(importer, post, folders, partial(_hits, importer))
        else:
            note = f"None of the search results that {index.name} names is under {index.parent.path}."
            importer.report.notes.append(note)
        add_posts(importer, [post for post, _ in items], index.parent, origin=index.name)


def _language(caption: str) -> str | None:
    """MR2 has two, and many captions are too short for a detector."""
    return "zh" if re.search("[\u4e00-\u9fff]", caption) else "en" if caption.strip() else None


def _split_files(root: File) -> list[tuple[File, str]]:
    splits = {f"dataset_items_{name}": split for name, split in SPLIT_FILES.items()}
    if not (found := [(root / name, split) for name, split in splits.items() if (root / name).is_file()]):
        raise InputError(
            f"{root.path} has none of {', '.join(splits)}, which hold MR2's captions and labels. "
            "Name the folder that has them; some downloads bring only the images and search results."
        )
    return found


def _read_items(index: File, split: str) -> list[tuple[Post, ResultFolders]]:
    items = []
    for key, item in index.read_object().items():
        path_in(item, "image_path", index, key)
        if not isinstance(caption := item.get("caption"), str):
            raise InputError(f"{index.name}: post {key} has no caption.")
        if str(item.get("label")) not in ("0", "1", "2"):
            raise InputError(f"{index.name}: post {key} has the label {item.get('label')!r}, not 0, 1 or 2.")
        label, images, language = CLASSES[int(item["label"])], [item["image_path"]], _language(caption)
        # Keys restart in each split.
        post = Post(f"{split}-{key}", caption.strip(), images, key, language=language, label=label, split=split)
        items.append((post, result_folders(item, index, key)))
    return items


def _hits(importer: Importer, folder: File, results: list[Row]) -> Iterator[Row]:
    """Stores each result's page and image on the way."""
    for result in sorted(results, key=_order_saved):
        if html := _read_beside(folder, result.get("html_path"), MAX_PAGE_MIB):
            page = {"url": result["page_link"], "html": importer.workspace.put_html(html)}
            importer.add("saved pages", f"{page['url']} {page['html']}", saved_pages=[page])
        image = _read_beside(folder, result.get("image_path"), MAX_IMAGE_MIB)
        yield {
            "url": result["page_link"],
            "title": result.get("page_title") or result.get("title"),
            "snippet": result.get("snippet"),
            "image_url": result.get("img_link") or result.get("image_link"),
            "image": importer.workspace.put_blob(image) if image else None,
        }


def _order_saved(result: Row) -> float:
    """An annotation groups results by whether they had a caption. Their files are numbered in the search's order."""
    number = re.search(r"(\d+)\.\w+$", result.get("html_path") or result.get("image_path") or "")
    return int(number[1]) if number else float("inf")


def _read_beside(folder: File, stale_path: str | None, max_mib: int) -> bytes:
    file = folder / posixpath.basename(stale_path or "")
    return file.read_if_fit(max_mib) if folder.holds(file) else b""
