"""A frame of a clip is stored under the clip's name and its time, as a media fragment: `clip.mp4#t=12.5`."""

import io
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

SPEECH_IS_NOT_READ = "Only still frames of the clip are read. Its speech and sound are not."
# Each frame of such a clip has this in its JPEG comment, so that the fact goes wherever the frame does.
FRAMES_LEFT_OUT = b"Other distinct frames of this clip were left out."
_FRAME = re.compile(r"(.+)#t=([0-9]{1,6}(?:\.[0-9]+)?)", re.DOTALL)


class ClipFrame(NamedTuple):
    clip: str
    time_s: float

    @property
    def source(self) -> str:
        return f"{self.clip}#t={round(self.time_s, 2):g}"

    @property
    def clock(self) -> str:
        """As a player shows it, such as `1:02.5`."""
        minutes, tenths = divmod(round(10 * self.time_s), 600)
        return f"{minutes}:{tenths / 10:04.1f}"


def frame_of(source: str | None) -> ClipFrame | None:
    """None for a photo."""
    return ClipFrame(found[1], float(found[2])) if (found := _FRAME.fullmatch(source or "")) else None


def has_clip(sources: Iterable[str | None] | None) -> bool:
    return any(map(frame_of, sources or ()))


def is_animated(data: bytes) -> bool:
    """A damaged file counts as a still, and is refused when it is read as one."""
    from PIL import Image

    with suppress(OSError, ValueError, SyntaxError, EOFError, IndexError, struct.error, Image.DecompressionBombError):
        return getattr(Image.open(io.BytesIO(data), formats=("GIF", "WEBP", "PNG")), "is_animated", False)
    return False
