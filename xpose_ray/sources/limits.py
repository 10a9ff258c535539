"""How large an imported item may be. docs/importing.md states these, beside the limits on pixels in `images`."""

from xpose_ray.errors import ItemError

MAX_TEXT_CHARS = 100_000
MAX_IMAGES_PER_POST = 50
MAX_IMAGE_MIB = 256
# A page that a browser saved as one file holds its images too.
MAX_PAGE_MIB = 64
MAX_FILE_MIB = 2048
MAX_JSON_DEPTH = 100


def require_short(text: str | None, whose: str) -> None:
    if text and len(text) > MAX_TEXT_CHARS:
        raise ItemError("text_too_long", f"{whose} has {len(text):,} characters; the limit is {MAX_TEXT_CHARS:,}")
