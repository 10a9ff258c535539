"""`import newsclippings`: NewsCLIPpings' pairs of VisualNews' captions and images, and NewsCLIPpings+'s evidence."""

from collections.abc import Iterable, Mapping, Sequence

from xpose_ray.config import Config
from xpose_ray.errors import InputError
from xpose_ray.sources.corpora.annotations import SPLIT_FILES, ResultFolders, add_results, result_folders
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, add_posts
from xpose_ray.sources.tabular.cells import as_text
from xpose_ray.sources.tabular.json_rows import dig
from xpose_ray.workspace.units import Row

CLASSES = ("pristine", "falsified")
# Where the downloads put things, below a source. A search would have to list VisualNews' million images.
ANNOTATION_FOLDERS = (".", "merged_balanced", "data/merged_balanced", "news_clippings/data/merged_balanced")
VISUAL_NEWS_FOLDERS = (".", "origin", "visual_news/origin")


def import_newsclippings(importer: Importer, sources: Sequence[File], config: Config) -> None:
    """Everything but the search results is checked before anything is stored."""
    files = {name: file for name in SPLIT_FILES if (file := _find(sources, ANNOTATION_FOLDERS, name))}
    if not files:
        raise InputError(
            f"None of {', '.join(SPLIT_FILES)} was found. Name NewsCLIPpings' folder too, such as data/merged_balanced."
        )
    if not (catalogue := _find(sources, VISUAL_NEWS_FOLDERS, "data.json")):
        raise InputError("There is no data.json, which holds the captions. Name VisualNews' `origin` folder too.")
    news, root = _read_visual_news(catalogue), catalogue.parent

    splits = []
    for name, file in files.items():
        samples, split = _read_samples(file), SPLIT_FILES[name]
        posts = [_post(sample, f"{name}, sample {n}", split, news, root) for n, sample in enumerate(samples)]
        if not any((root / post.image_sources[0]).is_file() for post in posts):
            raise InputError(
                f"None of the images of {name} is there, such as {(root / posts[0].image_sources[0]).path}. Unpack "
                "VisualNews' images beside its data.json."
            )
        index = _find(sources, (".",), f"dataset_items_{name}")
        folders = _result_folders(index, samples) if index else {}
        # A pair that is listed twice is one post.
        searched = {posts[number].post_id: (posts[number], own) for number, own in folders.items()}
        splits.append((name, list({post.post_id: post for post in posts}.values()), searched.values()))
        if not index:
            importer.report.notes.append(f"Without dataset_items_{name}, {name} brings no recorded evidence.")

    importer.add_classes(CLASSES, config.imports.misleading)
    for name, posts, searches in splits:
        for post, own in searches:
            add_results(importer, post, own, lambda _, results: map(_hit, results))
        add_posts(importer, posts, root, origin=name)


def _find(sources: Sequence[File], folders: Iterable[str], name: str) -> File | None:
    places = ([source] if source.is_file() else [source / f / name for f in folders] for source in sources)
    found = [next((file for file in files if file.name == name and file.is_file()), None) for files in places]
    distinct = list({file.path: file for file in found if file}.values())
    if len(distinct) > 1:
        raise InputError(f"There is both {distinct[0].path} and {distinct[1].path}. Import one at a time.")
    return distinct[0] if distinct else None


def _read_visual_news(file: File) -> dict[str, Row]:
    entries = file.read_json()
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and "id" in entry for entry in entries):
        raise InputError(f"{file.path} is not VisualNews' list of entries with `id`, `caption` and `image_path`.")
    return {as_text(entry["id"]): entry for entry in entries}


def _read_samples(file: File) -> list[Row]:
    samples = dig(file.read_json(), "annotations")
    if not samples or not isinstance(samples, list) or not all(isinstance(sample, dict) for sample in samples):
        raise InputError(f"{file.name} has no list of `annotations`, each with `id`, `image_id` and `falsified`.")
    return samples


def _post(sample: Row, where: str, split: str, news: Mapping[str, Row], root: File) -> Post:
    def look_up(id_field: str, field: str) -> tuple[str, str]:
        news_id = as_text(sample.get(id_field))
        if not isinstance(value := news.get(news_id, {}).get(field), str):
            raise InputError(f"{where}: data.json has no {field} for the {id_field} {news_id!r}.")
        return news_id, value.strip()

    (caption_id, caption), (image_id, image) = look_up("id", "caption"), look_up("image_id", "image_path")
    if sample.get("falsified") not in (True, False):
        raise InputError(f"{where}: `falsified` is {sample.get('falsified')!r}, not true or false.")
    if not root.holds(root / image):
        raise InputError(f"data.json: the image_path of {image_id} leads outside {root.path}.")
    # A caption's pristine and falsified samples are one group, but not one post: they have no source id in common.
    label = CLASSES[int(sample["falsified"])]
    return Post(f"{split}-{caption_id}-{image_id}", caption, [image], label=label, split=split, group_id=caption_id)


def _result_folders(index: File, samples: Sequence[Row]) -> dict[int, ResultFolders]:
    """By the sample's place in its file. Samples whose searches found nothing are not listed."""
    if "source_dataset" not in samples[0]:
        raise InputError(f"{index.name} goes by place in merged_balanced, and these samples are of another subset.")
    folders: dict[int, ResultFolders] = {}
    for key, item in index.read_object().items():
        if not key.isdecimal() or int(key) >= len(samples):
            raise InputError(f"{index.name} names sample {key!r}, but there are only samples 0 to {len(samples) - 1}.")
        folders[int(key)] = result_folders(item, index, key)
    listed = [folder for own in folders.values() for folder in own.values()]
    if listed and not any(folder.is_folder() for folder in listed):
        raise InputError(f"None of the folders that {index.name} names is there, such as {listed[0].path}.")
    return folders


def _hit(result: Row) -> Row:
    """The image's captions on the page, which come by HTML tag, are this data set's evidence."""
    captions = result.get("caption")
    texts = [*(captions.values() if isinstance(captions, dict) else [captions]), result.get("snippet")]
    return {
        "url": as_text(result["page_link"]),
        "title": as_text(result.get("page_title") or result.get("title")) or None,
        "snippet": "\n".join(dict.fromkeys(filter(None, map(as_text, texts)))) or None,
        "image_url": as_text(result.get("img_link") or result.get("image_link")) or None,
    }
