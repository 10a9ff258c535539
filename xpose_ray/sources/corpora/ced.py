"""`import ced`: Weibo posts with their reposts, from the CED part of THUNLP's Chinese Rumor Dataset."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from xpose_ray.common.dates import is_placeholder, parse_time
from xpose_ray.config import Config
from xpose_ray.config.imports import ImportSettings
from xpose_ray.errors import InputError, ItemError
from xpose_ray.sources.damage import refusing
from xpose_ray.sources.files import File
from xpose_ray.sources.importer import Importer
from xpose_ray.sources.post_rows import Post
from xpose_ray.sources.reply_trees import Reply, Thread, add_threads
from xpose_ray.sources.tabular.cells import as_text
from xpose_ray.sources.tabular.columns import Columns
from xpose_ray.sources.tabular.tables import read_table

# Spelt as MR2's classes are, so that the two sets can share a workspace.
CLASSES = {"non-rumor": "non-rumour", "rumor": "rumour"}
ORIGIN = "ced"
ORIGINALS = "original-microblog"
FIELDS = ("file", "label", "original", "reposts")
COLUMNS = Columns({name: (name,) for name in FIELDS}, required=FIELDS[:3])
BEIJING = timezone(timedelta(hours=8))


def import_ced(importer: Importer, sources: Sequence[File], config: Config) -> None:
    threads: dict[str, Thread] = {}
    for source in sources:
        for where, entry in _entries(source, config.imports):
            thread = _thread(where, entry)
            if threads.setdefault(thread.post.post_id, thread).post != thread.post:
                raise InputError(f"{where}: a different post, or one of the other class, has the same id.")
    importer.add_classes(CLASSES.values(), config.imports.misleading)
    add_threads(importer, threads.values(), sources[0], ORIGIN)


def _entries(source: File, settings: ImportSettings) -> Iterator[tuple[str, dict[str, Any]]]:
    """From the published folders, or from JSON Lines with a post on each line."""
    if root := next((f for f in (source, source / "CED_Dataset") if (f / ORIGINALS).is_folder()), None):
        labelled = [(label, file) for label in CLASSES for file in _files(root / f"{label}-repost", ".json")]
        for label, file in labelled:
            original = (root / ORIGINALS / file.name).read_json()
            entry = {"file": file.name, "label": label, "original": original, "reposts": file.read_json()}
            yield f"{file.parent.name}/{file.name}", entry
        if labelled:
            return
    if not (files := [source] if source.is_file() else _files(source, ".jsonl")):
        raise InputError(
            f"{source.path} has neither the folders {ORIGINALS}, rumor-repost and non-rumor-repost, nor a .jsonl file."
        )
    for file in files:
        yield from ((record.where, record.fields) for record in read_table(file, COLUMNS, settings).whole())


def _files(folder: File, suffix: str) -> list[File]:
    return [file for file in folder.files(recursive=False) if file.suffix == suffix]


def _thread(where: str, entry: dict[str, Any]) -> Thread:
    original, reposts = entry.get("original"), entry.get("reposts", [])
    if not (name := re.fullmatch(r"\d+_(\w+)_(\d+)\.json", as_text(entry.get("file")))):
        raise InputError(f"{where}: the file's name, {entry.get('file')!r}, is not NUMBER_POST_USER.json.")
    if not (label := CLASSES.get(as_text(entry.get("label")).lower())):
        raise InputError(f"{where}: the label is {entry.get('label')!r}, not {' or '.join(CLASSES)}.")
    if not isinstance(original, dict) or not isinstance(original.get("text"), str):
        raise InputError(f"{where}: the original post has no text.")
    if not isinstance(reposts, list) or not all(isinstance(r, dict) and as_text(r.get("mid")) for r in reposts):
        raise InputError(f"{where}: the reposts must be a list, each with a `mid`.")
    with refusing(f"{where}: cannot read {original.get('time')!r} as the post's time", ValueError):
        posted_at = parse_time(str(original["time"])) if original.get("time") else None
    post_id, user_id = name.groups()
    extra = {key: value for key, value in original.items() if key not in ("text", "time")} | {"user_id": user_id}
    text = original["text"].strip()
    post = Post(post_id, text, source_id=post_id, posted_at=posted_at, language="zh", label=label, extra=extra)
    return Thread(post, *_replies(post_id, reposts))


def _replies(post_id: str, reposts: Sequence[dict[str, Any]]) -> tuple[dict[str, Reply], list[ItemError]]:
    replies: dict[str, Reply] = {}
    errors: dict[str, ItemError] = {}
    for repost in reposts:
        reply_id, parent_id, user_id, text, date = (
            as_text(repost.get(field)) for field in ("mid", "parent", "uid", "text", "date")
        )
        # Some reposts are listed twice, and only one of the two may name the parent.
        if reply_id == post_id or (reply_id in replies and replies[reply_id].parent_id):
            continue
        try:
            time = datetime.fromisoformat(date)
            posted_at = None if is_placeholder(time) else time.replace(tzinfo=time.tzinfo or BEIJING).astimezone(UTC)
        except (ValueError, OverflowError):
            posted_at = None
            errors[reply_id] = ItemError("reply_time_unreadable", f"{reply_id} is dated {date!r}")
        parent = None if parent_id in ("", post_id) else parent_id
        replies[reply_id] = Reply(reply_id, parent, text, user_id or None, posted_at, imported_from=ORIGIN)
    return replies, list(errors.values())
