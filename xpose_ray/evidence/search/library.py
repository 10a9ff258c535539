"""The imported pages, which the `local` provider searches."""

from collections.abc import Iterator

from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row

LIBRARY = "FROM library_pages"


def library_summary(workspace: Workspace) -> Row:
    """How many `pages` and `images` it has, and a `digest` of them."""
    query = f"""SELECT count(*) AS pages, coalesce(sum(len(images)), 0)::BIGINT AS images,
        bit_xor(md5_number(page_id || array_to_string(images, '')))::VARCHAR AS digest {LIBRARY}"""
    return dict(workspace.query(query).to_pylist()[0])


def stream_library(workspace: Workspace) -> Iterator[Row]:
    query = f"SELECT page_id, url, title, text, images, image_hashes {LIBRARY} ORDER BY page_id"
    for batch in workspace.stream(query, 1024):
        yield from batch.to_pylist()
