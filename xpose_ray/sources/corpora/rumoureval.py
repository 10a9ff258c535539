"""`import rumoureval`: the threads of SemEval-2017 task 8, as folders of `posts.json` and `structures.json`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from xpose_ray.common.dates import parse_time
from xpose_ray.config import Config
from xpose_ray.errors import InputError
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post, extra_json
from xpose_ray.sources.reply_trees import Reply, Thread, add_threads

CLASSES = ("true", "false", "unverified")
SPLIT_FOLDERS = {"traindev": "train", "train": "train", "dev": "validation", "test": "test"}
ORIGIN = "rumoureval"
# A structure lists beside the post, not under it, the replies whose parents were not collected.
UNKNOWN_PARENT = "unknown"


def import_rumoureval(importer: Importer, sources: Sequence[File], config: Config) -> None:
    threads = [thread for root in sources for name in _split_folders(root) for thread in _read_threads(root, name)]
    importer.add_classes(CLASSES, config.imports.misleading)
    add_threads(importer, threads, sources[0], ORIGIN)


def _split_folders(root: File) -> list[str]:
    if not (names := [name for name in SPLIT_FOLDERS if (root / name).is_folder()]):
        raise InputError(
            f"{root.path} has none of the folders {', '.join(SPLIT_FOLDERS)}. Name the folder that has them, "
            "with rumorCategory.json."
        )
    return names


def _read_threads(root: File, name: str) -> Iterator[Thread]:
    folder, split = root / name, SPLIT_FOLDERS[name]
    labels = _read_labels(folder, "thread", root / "rumorCategory.json")
    has_stances = (folder / "post_label.txt").is_file()
    stances = _read_labels(folder, "post", root / "stanceCategory.json") if has_stances else {}
    extras = {tweet_id: {"stance": stance} for tweet_id, stance in stances.items()}
    tweets, structures = (folder / "posts.json").read_object(), (folder / "structures.json").read_object()
    for thread_id, label in labels.items():
        if label not in CLASSES:
            raise InputError(f"rumorCategory.json names the class {label!r}, which is not one of {', '.join(CLASSES)}.")
        text, posted_at = _tweet(tweets, thread_id, name)
        if text is None:
            raise InputError(f"{name}/posts.json has no text for the thread {thread_id}.")
        replies = {}
        for reply_id, parent_id in _parents(structures.get(thread_id), thread_id, name).items():
            said, said_at = _tweet(tweets, reply_id, name)
            extra = extra_json(extras.get(reply_id, {}))
            replies[reply_id] = Reply(reply_id, parent_id, said, None, said_at, extra, ORIGIN)
        post = Post(thread_id, text, source_id=thread_id, posted_at=posted_at, language="en", label=label, split=split)
        yield Thread(replace(post, extra=extras.get(thread_id, {})), replies)


def _read_labels(folder: File, kind: str, categories: File) -> dict[str, str]:
    """Ids and codes lie in two files, line for line."""
    names = {str(code): name for name, code in categories.read_object().items()}
    files = (folder / f"{kind}_id.txt", folder / f"{kind}_label.txt")
    ids, codes = (file.read_text().split() for file in files)
    if len(ids) != len(codes):
        raise InputError(f"{files[0].path} has {len(ids):,} ids, but {files[1].name} has {len(codes):,} labels.")
    if unknown := set(codes) - names.keys():
        raise InputError(f"{files[1].path} has the label {min(unknown)!r}, which {categories.name} lacks.")
    return {tweet_id: names[code] for tweet_id, code in zip(ids, codes, strict=True)}


def _tweet(tweets: Mapping[str, Any], tweet_id: str, split: str) -> tuple[str | None, datetime | None]:
    """Its text and time. A deleted tweet has neither, but keeps its place in the tree."""
    if (tweet := tweets.get(tweet_id)) is None:
        return None, None
    try:
        return tweet["text"].strip(), None if tweet.get("time") is None else parse_time(str(tweet["time"]))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{split}/posts.json: {tweet_id} needs a `text`, and a `time` in Unix seconds.") from error


def _parents(structure: Any, thread_id: str, split: str) -> dict[str, str | None]:
    where = f"{split}/structures.json, thread {thread_id}"
    if not isinstance(structure, dict) or thread_id not in structure:
        raise InputError(f"{where}: there is no tree that starts with the thread's own id.")
    parents: dict[str, str | None] = {}
    beside = {key: below for key, below in structure.items() if key != thread_id}
    waiting: list[tuple[str | None, Any]] = [(None, structure[thread_id]), (UNKNOWN_PARENT, beside)]
    while waiting:
        parent_id, children = waiting.pop()
        if children and not isinstance(children, dict):
            raise InputError(f"{where}: the replies to {parent_id or thread_id} are not a JSON object.")
        for reply_id in children or ():
            if reply_id in parents or reply_id == thread_id:
                raise InputError(f"{where}: {reply_id} is in the tree twice, so it has two parents or is in a cycle.")
            parents[reply_id] = parent_id
            waiting.append((reply_id, children[reply_id]))
    return parents
