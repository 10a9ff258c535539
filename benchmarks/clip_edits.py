"""Seeded clips made of photos, as people edit and pass them on."""

import io
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from benchmarks.photo_edits import caption

FPS = 15
LAYOUTS = ("landscape", "portrait_with_bars", "portrait_with_blur", "square")
_SIZES = {"landscape": (640, 360), "square": (480, 480)}
_PORTRAIT = (360, 640)
_CODECS = (
    ("mp4", "libx264", {"preset": "veryfast"}),
    ("mov", "libx264", {"preset": "veryfast", "profile": "baseline"}),
    ("webm", "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8"}),
)


def encoded(
    frames: Iterable[tuple[float, Image.Image]],
    container_format: str = "mp4",
    codec: str = "libx264",
    options: Mapping[str, str] = {},
    container_options: Mapping[str, str] = {},
    rotation: int = 0,
    pixel_aspect: Fraction = Fraction(1),
) -> bytes:
    """Each frame comes with its time in seconds."""
    file = io.BytesIO()
    with av.open(file, "w", container_format, container_options=dict(container_options)) as container:
        stream = container.add_stream(codec, FPS, {"threads": "1", **options})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.sample_aspect_ratio = pixel_aspect
        if rotation:
            stream.set_display_rotation(rotation)
        for number, (time_s, image) in enumerate(frames):
            if not number:
                stream.width, stream.height = image.size
            frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
            frame.pts, frame.time_base = round(time_s * FPS), Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def shot(photo: Image.Image, size: tuple[int, int], count: int, chance: random.Random) -> Iterator[Image.Image]:
    """A pan and a zoom over the photo, which is cropped to fill the frame."""
    photo = ImageOps.cover(photo, (round(1.3 * size[0]), round(1.3 * size[1])))
    pixels, widest = np.asarray(photo), min(photo.width / size[0], photo.height / size[1])
    start, end = (np.array([widest * chance.uniform(0.7, 1), chance.random(), chance.random()]) for _ in range(2))
    for scale, across, down in np.linspace(start, end, count):
        left, top = across * (photo.width - scale * size[0]), down * (photo.height - scale * size[1])
        placement, flags = np.array([[scale, 0, left], [0, scale, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        yield Image.fromarray(cv2.warpAffine(pixels, placement, size, flags=flags))


def _laid_out(photo: Image.Image, layout: str, chance: random.Random) -> Iterator[Image.Image]:
    count = round(FPS * chance.uniform(1.5, 4))
    if layout in _SIZES:
        yield from shot(photo, _SIZES[layout], count, chance)
        return
    for picture in shot(photo, (360, 240), count, chance):
        ground = Image.new("RGB", _PORTRAIT)
        if layout == "portrait_with_blur":
            ground = ImageOps.fit(picture, (45, 80)).filter(ImageFilter.BoxBlur(2)).resize(_PORTRAIT, 2)
        ground.paste(picture, (0, 200))
        yield ground


def clip(photos: Sequence[Image.Image], layout: str, chance: random.Random) -> tuple[bytes, list[float]]:
    """A shot of each photo, joined by cuts, dissolves or fades, under one caption, at a low bit rate.

    With the time at which each shot ends.
    """
    frames: list[Image.Image] = []
    ends_s = []
    for photo in photos:
        new, joint = list(_laid_out(photo, layout, chance)), chance.choice(("cut", "cut", "dissolve", "fade"))
        black, count = Image.new("RGB", new[0].size), FPS // 2
        for number in range(count * (joint != "cut")):
            if frames:
                behind = new[number] if joint == "dissolve" else black
                frames[number - count] = Image.blend(frames[number - count], behind, (number + 1) / count)
            new[number] = Image.blend(black, new[number], number / count) if joint == "fade" else new[number]
        frames += new[count:] if frames and joint == "dissolve" else new
        ends_s.append(len(frames) / FPS)
    # The caption is drawn once, on a colour that then stands for the picture.
    words = caption(Image.new("RGB", frames[0].size, "magenta"), chance, ()).resize(frames[0].size)
    levels = np.asarray(words).astype(int)
    mask = Image.fromarray(levels[..., 0] - levels[..., 1] < 128)
    for frame in frames:
        frame.paste(words, mask=mask)
    container_format, codec, options = chance.choice(_CODECS)
    rate = {"b": f"{chance.randint(120, 400)}k", "g": str(chance.choice((30, 250))), "sc_threshold": "0"}
    timed = ((number / FPS, frame) for number, frame in enumerate(frames))
    return encoded(timed, container_format, codec, options | rate), ends_s
