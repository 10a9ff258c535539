"""Knows a clip by its content, and turns it into JPEG files. The decoder is imported only once there is a clip."""

import io
import re
from contextlib import suppress

from xpose_ray.common.clip_frames import FRAMES_LEFT_OUT, is_animated
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import content_id

GIF = b"GIF8"
_MATROSKA = b"\x1a\x45\xdf\xa3"
# Old QuickTime files begin with one of the others.
_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
# HEIF and AVIF stills are made of the same boxes as MP4, as are Canon's raw photos.
_STILL_BRANDS = re.compile(rb"(?:.{4})*(?:mif[12]|msf1|hei[cxms]|hev[cxms]|avi[fs]|crx )", re.DOTALL)
_FROM_CLIP = b"A keyframe of the clip with the SHA-256 "


def container_format(data: bytes) -> str | None:
    """FFmpeg's name for MP4, MOV and 3GP, for WebM and MKV, or for an animated GIF. None for anything else."""
    if data.startswith(GIF):
        return "gif" if is_animated(data) else None
    if data.startswith(_MATROSKA):
        return "matroska"
    is_still = data[4:8] == b"ftyp" and _STILL_BRANDS.match(data[8 : min(int.from_bytes(data[:4], "big"), 256)])
    return "mov" if data[4:8] in _FIRST_BOXES and not is_still else None


def frame_files(data: bytes) -> dict[float, bytes]:
    """The keyframes by time in seconds. Each names its clip, so that the clip is known when it comes again."""
    from xpose_ray.sources.keyframes import keyframes

    frames, has_more = keyframes(data)
    files, comment = {}, _FROM_CLIP + content_id(data).encode() + (b". " + FRAMES_LEFT_OUT) * has_more
    for time_s, image in frames.items():
        image.save(jpeg := io.BytesIO(), "JPEG", quality=90, comment=comment)
        files[time_s] = jpeg.getvalue()
    return files


def digest_of_clip(workspace: Workspace, blob: str) -> str | None:
    """Of the clip that a stored frame came from."""
    with suppress(FileNotFoundError):
        found = re.search(_FROM_CLIP + rb"([0-9a-f]{64})", workspace.read_blob(blob))
        return found[1].decode() if found else None
    return None
