"""WARC files as blocks of pages."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from xpose_ray.engine.scope import in_groups
from xpose_ray.errors import InputError
from xpose_ray.sources.files import File, is_url
from xpose_ray.sources.limits import MAX_PAGE_MIB
from xpose_ray.sources.warc import PAGE_TYPES, responses
from xpose_ray.workspace.schemas import TEXT, TIME

PAGES_AT_ONCE = 128
SCHEMA = pa.schema({"url": TEXT, "html": pa.binary(), "fetched_at": TIME, "file": TEXT, "error": TEXT})


def warc_files(sources: Sequence[str | Path]) -> list[File]:
    files = []
    for source in map(File.existing, sources):
        own = [file for file in (source.files() if source.is_folder() else [source]) if file.suffix == ".warc"]
        if not own:
            raise InputError(f"{source.path} is no .warc or .warc.gz file, and holds none.")
        files += own
    if not files:
        raise InputError("Name a WARC file, or a folder of them.")
    return files


def archived_pages(file: File) -> Iterator[pa.Table]:
    with file.filesystem.open_input_file(file.path) as stream:
        rows = (
            {"url": url if is_url(url) else None, "fetched_at": fetched_at, "file": file.path}
            | ({"html": body} if isinstance(body, bytes) else {"error": f"read_warc: {body}"})
            for url, body, fetched_at in responses([stream], PAGE_TYPES, MAX_PAGE_MIB)
        )
        yield from (pa.Table.from_pylist(some, SCHEMA) for some in in_groups(rows, PAGES_AT_ONCE))
