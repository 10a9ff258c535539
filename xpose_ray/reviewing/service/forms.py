"""Reads the page's forms. Each starts a job, or is refused in words that can be shown on the form."""

import asyncio
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from aiohttp import web
from multidict import MultiMapping

from xpose_ray.common.images import load_image
from xpose_ray.errors import InputError, ItemError
from xpose_ray.reviewing.service.checks import SentFile
from xpose_ray.reviewing.service.jobs import Job, Jobs
from xpose_ray.reviewing.service.library import kind_of
from xpose_ray.sources.clip_files import container_format
from xpose_ray.sources.files import is_url
from xpose_ray.sources.post_rows import Post, require_within_limits
from xpose_ray.workspace.units import Row

Form = MultiMapping[Any]


async def check_post(jobs: Jobs, request: web.Request, form: Form) -> Job:
    text, posted_at = _text(form, "text"), _posted_at(form)
    photos = [url for _, url in await asyncio.to_thread(_photos, form)]
    if not (text or photos):
        raise InputError("Give the post's text, a link or a photo.")
    _require_short(text, photos)
    link = text if is_url(text) and len(text.split()) == 1 and not photos else None
    (post,) = await asyncio.to_thread(jobs.checker.read_rows, [{"text": text, "image": photos, "link": link}])
    job = Job(text or "A post without words")
    return jobs.check(job, [replace(post, posted_at=posted_at)], request.content_length or 0)


async def check_table(jobs: Jobs, request: web.Request, form: Form) -> Job:
    if not (tables := await asyncio.to_thread(_files, form, "table")):
        raise InputError("Pick a table.")
    photos = dict(await asyncio.to_thread(_photos, form))
    posts, upload = await asyncio.to_thread(jobs.checker.read_file, tables[0], photos, _reading(form))
    return jobs.check(Job(upload.name, upload), posts, request.content_length or 0)


async def check_outdated(jobs: Jobs, request: web.Request, form: Form) -> Job:
    return await jobs.check_outdated()


async def correct_post(jobs: Jobs, request: web.Request, form: Form) -> Job:
    _require_short(text := _text(form, "text"))
    correct = partial(jobs.checker.correct, request.query.get("id", ""), text, _posted_at(form))
    return jobs.check(Job(f"Correction: {text}"), [await asyncio.wrap_future(jobs.checks.change(correct))])


async def add_to_library(jobs: Jobs, request: web.Request, form: Form) -> Job:
    kind, addresses = kind_of(request), _text(form, "addresses").split()
    files = await asyncio.to_thread(_files, form, "files")
    # To an import, anything else would be a path on this machine.
    if other := next((address for address in addresses if not is_url(address)), None):
        raise InputError(f"{other} is not a web address. One begins with https://")
    if not (names := [*addresses, *(name for name, _ in files)]):
        raise InputError("Give a web address, or pick a file.")
    job = Job(f"Adding {kind}: {names[0]}" + f" and {len(names) - 1:,} more" * (len(names) > 1), adds=kind)
    return jobs.add(job, partial(jobs.checker.add, kind, addresses, files, _reading(form)), request.content_length or 0)


def _text(form: Form, name: str) -> str:
    return value.replace("\r\n", "\n").strip() if isinstance(value := form.get(name), str) else ""


def _files(form: Form, name: str) -> list[SentFile]:
    return [(file.filename, file.file.read()) for file in form.getall(name, ()) if isinstance(file, web.FileField)]


def _photos(form: Form) -> list[tuple[str, str]]:
    """Each one's name, and its content as a `data:` URL."""
    for name, data in (files := _files(form, "photos")):
        try:
            if not container_format(data):
                load_image(data, at_least_px=256)
        except ItemError as error:
            raise InputError(f"{name} is not a photo or a clip that can be read ({error.detail}).") from error
    return [(name, f"data:;base64,{b64encode(data).decode()}") for name, data in files]


def _require_short(text: str, photos: Sequence[str] = ()) -> None:
    try:
        require_within_limits(Post("", text, photos), "The post")
    except ItemError as error:
        raise InputError(f"{error.detail}.") from error


def _posted_at(form: Form) -> datetime | None:
    if not (day := _text(form, "day")):
        return None
    try:
        return datetime.fromisoformat(f"{day}T{_text(form, 'time') or '00:00'}").replace(tzinfo=UTC)
    except ValueError as error:
        raise InputError(f"{day} is not a date.") from error


def _reading(form: Form) -> Row:
    """The `imports` settings that were filled in under "How to read the table"."""
    chosen = {name: value for name in form if (value := _text(form, name))}
    reading: Row = {name: chosen[name] for name in ("sheet", "encoding") if name in chosen}
    if "day_first" in chosen:
        reading["day_first"] = chosen["day_first"] == "yes"
    if columns := {name.removeprefix("columns."): chosen[name] for name in chosen if name.startswith("columns.")}:
        reading["columns"] = columns
    return reading
