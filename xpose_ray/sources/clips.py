"""Decodes a clip into evenly spaced frames, as a player would show them, within limits on time and memory."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from xpose_ray.common.images import MAX_ASPECT_RATIO, MIN_SIDE_PX
from xpose_ray.errors import ItemError
from xpose_ray.sources.clip_files import container_format
from xpose_ray.sources.limits import MAX_CLIP_FRAMES, MAX_CLIP_MINUTES, MAX_CLIP_SIZE_PX, MAX_DECODING_S

MAX_SIDE_PX = 1280
MIN_STEP_S, MAX_SAMPLES = 0.25, 120
_MAX_PIXELS = MAX_CLIP_SIZE_PX[0] * MAX_CLIP_SIZE_PX[1]
_FULL_HD_PIXELS = 1920 * 1080
_CODECS = "h264,hevc,vp8,vp9,libdav1d,mpeg4,h263,mpeg2video,mjpeg,prores,gif"
# The header is not trusted: FFmpeg may open no other file or address, and may decode no frame that is too large.
# A decoder pads its frames, so that limit leaves it room.
_GUARDS = {"protocol_whitelist": "none", "codec_whitelist": _CODECS, "max_pixels": str(2 * _MAX_PIXELS)}

_Plan = dict[int | None, tuple[float, float, bool]]


class Sample(NamedTuple):
    time_s: float
    """When the frame first shows."""
    shown_s: float
    """How much of the clip it stands for."""
    image: Image.Image
    before: Image.Image | None
    """What was on screen a moment earlier."""


def sample_frames(data: bytes) -> Iterator[Sample]:
    """Upright, with square pixels. Of a damaged or cut-off clip, those that can be decoded."""
    deadline = time.monotonic() + MAX_DECODING_S
    # Reading the packets is quick, and tells the true length, which the header may lack or overstate.
    with _video(data) as stream:
        wanted, before = _sampling_plan(stream, deadline), None
    with _video(data) as stream:
        for frame in _decoded(stream, wanted, deadline):
            if frame.pts in wanted and not frame.is_corrupt:
                time_s, shown_s, is_held = wanted.pop(frame.pts)
                image = _as_shown(frame, float(stream.sample_aspect_ratio or 1))
                if shown_s:
                    yield Sample(time_s, shown_s, image, image if is_held else before)
                before = image


@contextmanager
def _video(data: bytes) -> Iterator[av.VideoStream]:
    try:
        # With the format named, FFmpeg does not guess one, such as a playlist's.
        with av.open(
            io.BytesIO(data), "r", container_format(data) or "mov", _GUARDS, metadata_errors="ignore"
        ) as container:
            # A sound file's cover counts as a video stream.
            moving = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
            if not moving:
                raise ItemError("image_missing_from_clip", "it has no picture, and speech is not read")
            if not (decoder := moving[0].codec_context) or decoder.name not in _CODECS.split(","):
                raise ItemError("image_unreadable", f"the clip's codec is not one of {_CODECS.replace(',', ', ')}")
            # With several threads, a damaged clip would give other frames at each run.
            decoder.options, decoder.thread_count = dict(_GUARDS), 1
            yield moving[0]
    except (av.FFmpegError, OSError, ValueError, OverflowError) as error:
        raise ItemError("image_unreadable", "the clip is damaged, or was cut off before its index") from error


def _packets(stream: av.VideoStream, deadline: float) -> Iterator[av.Packet]:
    """Up to where the file is cut off."""
    with suppress(av.FFmpegError):
        for packet in stream.container.demux(stream):  # type: ignore[attr-defined]
            if time.monotonic() > deadline:
                raise ItemError("image_clip_too_slow", f"decoding took over {MAX_DECODING_S} s", retryable=True)
            if packet.size and packet.pts is not None and not packet.is_corrupt:
                yield packet


def _sampling_plan(stream: av.VideoStream, deadline: float) -> _Plan:
    """By timestamp, the frames that are on screen at even steps: each one's time, and how long it stands for.

    Unless a frame is itself held for a moment, the one a moment before it is wanted too, and stands for no time.
    """
    _require_fit(width := stream.codec_context.width, height := stream.codec_context.height)
    most, stamps, last = MAX_CLIP_FRAMES * _FULL_HD_PIXELS // max(width * height, _FULL_HD_PIXELS), set(), (0, 0)
    for count, packet in enumerate(_packets(stream, deadline), 1):
        if count > most:
            raise ItemError("image_clip_too_long", f"it has over {most:,} frames, the limit at {width}x{height} pixels")
        # A trimmed clip keeps the frames before its start that later ones are decoded from.
        if not packet.is_discard:
            stamps.add(packet.pts or 0)
            last = max(last, (packet.pts or 0, packet.duration or 0))
    if not (ordered := sorted(stamps)):
        return {}
    tick_s = float(stream.time_base or 0)
    times_s, length_s = (np.array(ordered, float) - ordered[0]) * tick_s, max(sum(last) - ordered[0], 1) * tick_s
    # A camera's "ten minutes" run a few frames over.
    if length_s > 60 * MAX_CLIP_MINUTES + 1:
        raise ItemError("image_clip_too_long", f"it lasts {length_s:,.0f} s; the limit is {MAX_CLIP_MINUTES} minutes")
    step_s = max(MIN_STEP_S, length_s / MAX_SAMPLES)
    moments_s = np.arange(min(step_s, length_s) / 2, length_s, step_s)
    now, before = (times_s.searchsorted(moments_s - back_s, "right") - 1 for back_s in (0, MIN_STEP_S))
    steps, is_held = np.bincount(now), np.diff(times_s, append=length_s) >= MIN_STEP_S
    numbers = np.union1d(now, before[before >= 0])
    return {ordered[n]: (float(times_s[n]), float(steps[n] * step_s), bool(is_held[n])) for n in numbers}


def _decoded(stream: av.VideoStream, wanted: _Plan, deadline: float) -> Iterator[av.VideoFrame]:
    decoder = stream.codec_context
    for packet in _packets(stream, deadline):
        # A frame that no other is decoded from is needed only if it is a sample.
        decoder.skip_frame = "DEFAULT" if packet.pts in wanted or packet.is_keyframe else "NONREF"
        with suppress(av.FFmpegError):
            yield from decoder.decode(packet)
    with suppress(av.FFmpegError):
        yield from decoder.decode(None)


def _require_fit(width: int, height: int) -> None:
    if width * height > _MAX_PIXELS:
        limit = "x".join(map(str, MAX_CLIP_SIZE_PX))
        raise ItemError("image_too_large", f"the clip has {width}x{height} pixels; the limit is {limit}")


def _as_shown(frame: av.VideoFrame, pixel_aspect: float) -> Image.Image:
    _require_fit(frame.width, frame.height)
    size = np.array([frame.width * pixel_aspect, frame.height])
    width, height = (size * min(MAX_SIDE_PX / size.max(), 1)).round().astype(int).tolist()
    if min(width, height) < max(MIN_SIDE_PX, max(width, height) / MAX_ASPECT_RATIO):
        raise ItemError("image_too_small", f"the clip has {width}x{height} pixels")
    image = Image.fromarray(frame.reformat(width, height, "rgb24", interpolation="AREA", threads=1).to_ndarray())
    return image.rotate(degrees, expand=True) if (degrees := 90 * round(frame.rotation / 90)) else image
