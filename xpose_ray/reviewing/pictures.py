"""A workspace's images, whatever their format, as JPEG that any browser shows."""

import io

from xpose_ray.common.images import load_image
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.workspace import Workspace

SIDES_PX = {"small": 240, "medium": 1100, "large": 4096}


def as_jpeg(workspace: Workspace, blob: str, size: str) -> bytes | None:
    """None if there is no such blob, or it is not an image."""
    side_px = SIDES_PX[size]
    try:
        image = load_image(workspace.read_blob(blob), side_px)
    except (FileNotFoundError, ItemError, SetupError):
        return None
    image.thumbnail((side_px, side_px))
    # Pillow would carry a JPEG's comment over into a report that is sent to someone else.
    image.info.clear()
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
