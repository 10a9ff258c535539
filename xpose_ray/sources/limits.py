"""How large an imported item may be. docs/importing.md states these, beside the limits on pixels in `images`."""

from xpose_ray.errors import ItemError

MAX_TEXT_CHARS = 100_000
MAX_IMAGES_PER_POST = 50
# A clip may be as large.
MAX_IMAGE_MIB = 256
MAX_CLIP_MINUTES = 10
MAX_CLIP_SIZE_PX = (4096, 2304)
# At 1920x1080 or less. A clip of larger frames may have as many pixels in all.
MAX_CLIP_FRAMES = 36_100
MAX_DECODING_S = 300
MAX_KEYFRAMES = 16
# A page that a browser saved as one file holds its images too.
MAX_PAGE_MIB = 64
MAX_FILE_MIB = 2048
MAX_JSON_DEPTH = 100

# A table is held in memory, and these keep it within what docs/importing.md states.
MAX_TABLE_MIB = 512
# JSON is parsed from one string, which can take four times the file's size.
MAX_JSON_TABLE_MIB = 256
MAX_TABLE_ROWS = 2**20
MAX_TABLE_LINES = 3_000_000
MAX_TABLE_COLUMNS = 2**14
MAX_TABLE_CELLS = 10_000_000
MAX_TABLE_IMAGES = 2_000_000
MAX_ROW_MIB = 64
MAX_UNPACKING_MIB = 2048


def require_short(text: str | None, whose: str) -> None:
    if text and len(text) > MAX_TEXT_CHARS:
        raise ItemError("text_too_long", f"{whose} has {len(text):,} characters; the limit is {MAX_TEXT_CHARS:,}")
