"""A clip's keyframes, as a fact-checker means them: one good frame of each distinct shot, and of each caption."""

import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from xpose_ray.common.images import load_image
from xpose_ray.errors import ItemError
from xpose_ray.library.photo_matching import Photo, match_photos
from xpose_ray.sources.clips import Sample, sample_frames
from xpose_ray.sources.limits import MAX_KEYFRAMES

_THUMBNAIL_PX, _COMPARED_PX = 96, 24
# These are in levels of 255.
_BLACK, _MIN_CONTRAST, _MIN_MOVEMENT, _MIN_JUMP, _MIN_TRANSITION = 24, 2, 16, 6, 12
_MIN_MOVING_SHARE = 0.05
# Each bar of a wide picture in an upright frame takes a little less.
_MAX_BAR_SHARE = 0.39
# A frame goes on with a view if it is this like the frame before, and this like the view's first.
_LIKE_LAST, _LIKE_FIRST = 0.7, 0.3
_MIN_VIEW_S = 0.5
# A frame is a near-copy if another shows this share of it.
_MIN_SHARE_SEEN = 0.5
_MAX_COMPARED = 2 * MAX_KEYFRAMES
# The edge of a letter's stroke is a sharp step in level. A faint step shows that it is still there.
_STROKES_PX, _SHARP_STEP, _FAINT_STEP = 640, 80, 30
# Writing is measured by the edges that a row crosses in a strip of this width and height.
_STRIP_PX, _EDGES_OF_A_WORD, _EDGES_OF_A_DIGIT = (128, 7), 6, 1.5
_MIN_STILL_SHARE = 0.75
# A caption comes and goes within this many samples, in which a slow pan or a clock changes little.
_CHANGE_SAMPLES = 3


class _Frame(NamedTuple):
    """It keeps a JPEG file, since the pixels of every sample would fill the memory."""

    time_s: float
    shown_s: float
    jpeg: bytes
    thumbnail: np.ndarray
    sharpness: float
    edges: np.ndarray
    """[y, x], with 1 where the level rises to the right and -1 where it falls."""
    strokes: np.ndarray
    """The ridges of those edges that are sharp and have stood still for a moment."""


def keyframes(data: bytes) -> tuple[dict[float, Image.Image], bool]:
    """By time in seconds, in order, and whether a limit left any out."""
    if (first := next(samples := sample_frames(data), None)) is None:
        raise ItemError("image_unreadable", "no frame of the clip can be decoded")
    # A recording may change its size on the way, and its frames are compared at one.
    size = ImageOps.contain(first.image, (min(_STROKES_PX, max(first.image.size)),) * 2).size
    frames = [_measured(sample, size) for sample in chain([first], samples)]
    pictures, region = _moving_parts(np.stack([frame.thumbnail for frame in frames]))
    if not (views := _views(frames, pictures)):
        raise ItemError("image_missing_from_clip", "its picture is blank, and speech is not read")
    chosen, photos = list[_Frame](), list[Photo]()
    for frame in islice(_most_novel_first(views, frames[-1].time_s), _MAX_COMPARED):
        image = load_image(frame.jpeg)
        photo = Photo(image.crop(tuple((region * (image.size * 2)).tolist())))
        if len(photos) <= MAX_KEYFRAMES and not any(_is_seen(photo, other) for other in photos):
            chosen.append(frame)
            photos.append(photo)
    _add_other_words(chosen, frames)
    kept = sorted(chosen[:MAX_KEYFRAMES], key=lambda frame: frame.time_s)
    images = {frame.time_s: _without_bars(load_image(frame.jpeg)) for frame in kept}
    return images, len(chosen) > MAX_KEYFRAMES or len(views) > _MAX_COMPARED


def _add_other_words(chosen: list[_Frame], frames: Sequence[_Frame]) -> None:
    """Adds the frames with writing that has just come or is about to go, and that no chosen frame has."""

    def changing(n: int) -> np.ndarray:
        before, after = frames[max(n - _CHANGE_SAMPLES, 0)], frames[min(n + _CHANGE_SAMPLES, len(frames) - 1)]
        return _lacking(frames[n].strokes, before) | _lacking(frames[n].strokes, after)

    amounts = np.array([_in_strips(changing(n)).max() for n in range(len(frames))])
    # In a still picture, a digit that changes once or twice is another figure. One that keeps changing is a clock.
    pairs = zip(frames, frames[_CHANGE_SAMPLES:], strict=False)
    moves = sum(_in_strips(one.edges * other.edges < 0).max() >= _EDGES_OF_A_DIGIT for one, other in pairs)
    is_calm = max(2 * moves, (amounts >= _EDGES_OF_A_DIGIT).sum()) <= 4 * _CHANGE_SAMPLES
    least = _EDGES_OF_A_DIGIT if is_calm else _EDGES_OF_A_WORD
    # The fullest come first, since a caption may appear word by word.
    for n in sorted(np.flatnonzero(amounts >= least).tolist(), key=lambda n: -np.count_nonzero(frames[n].strokes)):
        strokes = frames[n].strokes * changing(n)
        lacking = (_in_strips(_lacking(strokes, other)).max() for other in chosen)
        if len(chosen) <= MAX_KEYFRAMES and all(amount >= least for amount in lacking):
            chosen.append(frames[n])


def _lacking(strokes: np.ndarray, frame: _Frame) -> np.ndarray:
    """Upright strokes seem to stand still in a slow tilt, so one that is a little higher or lower is not lacking."""
    rises, falls = (extreme(frame.edges.astype(np.int16), np.ones((3, 1))) for extreme in (cv2.dilate, cv2.erode))
    return np.asarray((strokes != 0) & (strokes != rises) & (strokes != falls))


def _in_strips(strokes: np.ndarray) -> np.ndarray:
    return cv2.blur(np.abs(strokes).astype(np.float32), _STRIP_PX) * _STRIP_PX[0]


def _steps(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    return cv2.Sobel(np.asarray(image.convert("L").resize(size, Image.Resampling.BILINEAR)), cv2.CV_32F, 1, 0) / 4


def _signs(steps: np.ndarray, least: int) -> np.ndarray:
    return (steps >= least).astype(np.int8) - (steps <= -least)


def _measured(sample: Sample, size: tuple[int, int]) -> _Frame:
    sample.image.save(jpeg := io.BytesIO(), "JPEG", quality=95)
    small = sample.image.reduce(max(min(sample.image.size) // 180, 1))
    thumbnail = np.asarray(small.resize((_THUMBNAIL_PX, _THUMBNAIL_PX), Image.Resampling.BOX))
    sharpness = float(np.abs(cv2.Laplacian(np.asarray(small.convert("L")), cv2.CV_16S)).mean())
    steps = _steps(sample.image, size)
    is_ridge = np.abs(steps) == cv2.dilate(np.abs(steps), np.ones((1, 3)))
    strokes = _signs(steps, _SHARP_STEP) * is_ridge
    is_still = np.abs(steps - _steps(sample.before or Image.new("L", size), size)) < _FAINT_STEP
    # In a pan some edges fall where others were, but most of those around them do not.
    strokes *= is_still & (_in_strips(strokes * is_still) > _MIN_STILL_SHARE * _in_strips(strokes))
    edges = _signs(steps, _FAINT_STEP)
    return _Frame(sample.time_s, sample.shown_s, jpeg.getvalue(), thumbnail, sharpness, edges, strokes)


def _moving_parts(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bars, logos and a caption that stays would make all the shots look alike.

    Returns [frame, y, x, colour] without them, and the left, top, right and bottom of that part, as shares.
    """
    moves = np.ptp(thumbnails, axis=0).max(2) >= _MIN_MOVEMENT
    moves |= moves.mean() < _MIN_MOVING_SHARE
    rows, columns = (np.flatnonzero(moves.mean(axis) >= moves.mean() / 2) for axis in (1, 0))
    left, top, right, bottom = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
    filled = (np.where(moves[..., None], each, each[moves].mean(0)).astype(np.float32) for each in thumbnails)
    size = _COMPARED_PX, _COMPARED_PX
    pictures = [cv2.resize(each[top:bottom, left:right], size, interpolation=cv2.INTER_AREA) for each in filled]
    return np.stack(pictures), np.array([left, top, right, bottom]) / _THUMBNAIL_PX


def _views(frames: Sequence[_Frame], pictures: np.ndarray) -> list[list[_Frame]]:
    """The frames of each shot, less fades and blanks. A long take is divided where the camera has turned away."""
    pixels = pictures.reshape(len(frames), -1)
    # jumps[n] leads up to frame n.
    jumps = np.pad(np.abs(np.diff(pixels, axis=0)).mean(1), 1)
    numbers: list[list[int]] = []
    for n, picture in enumerate(pictures):
        if picture.std((0, 1)).max() < _MIN_CONTRAST or _is_transition(pixels, n):
            continue
        is_cut = jumps[n] > _MIN_JUMP + 3 * max(jumps[n - 1], jumps[n + 1])
        first, last = (_likeness(pictures[numbers[-1][end]], picture) if numbers else 0 for end in (0, -1))
        if is_cut or last < _LIKE_LAST or first < _LIKE_FIRST:
            numbers.append([])
        numbers[-1].append(n)
    views = [[frames[n] for n in own] for own in numbers]
    # A flash or a jolt is no shot, unless the clip consists of such.
    lasting = [view for view in views if _length_s(view) >= _MIN_VIEW_S]
    return lasting if 2 * sum(map(_length_s, lasting)) >= sum(map(_length_s, views)) else views


def _length_s(view: Sequence[_Frame]) -> float:
    return sum(frame.shown_s for frame in view)


def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    """How well the middle of one correlates with any part of the other, so that a pan or a shake changes little."""
    middle = np.s_[_COMPARED_PX // 6 : -_COMPARED_PX // 6]
    return float(cv2.matchTemplate(other, one[middle, middle], cv2.TM_CCOEFF_NORMED).max())


def _is_transition(pixels: np.ndarray, n: int) -> bool:
    """In a fade or a dissolve, a frame is a mix of those before and after it."""
    for reach in (1, 2):
        before, after = pixels[max(n - reach, 0)], pixels[min(n + reach, len(pixels) - 1)]
        change, made = after - before, pixels[n] - before
        if (span := float(np.linalg.norm(change))) > _MIN_TRANSITION * len(change) ** 0.5:
            share = made @ change / span**2
            if 0.1 < share < 0.9 and np.linalg.norm(made - share * change) < 0.15 * span:
                return True
    return False


def _most_novel_first(views: Sequence[Sequence[_Frame]], end_s: float) -> Iterator[_Frame]:
    """Each view's best frame. Those that last, and are far from the ones before in colours and time, come first."""
    # The ends of a view are the likeliest to have something of the next shot.
    middles = (view[len(view) // 4 : len(view) - len(view) // 4] for view in views)
    best = [max(middle, key=lambda frame: frame.sharpness) for middle in middles]
    weights = np.array(list(map(_length_s, views))) ** 0.25
    # These are histograms with five levels of each colour, whose roots give the Hellinger distance.
    counts = [np.bincount((frame.thumbnail.reshape(-1, 3) // 52) @ (25, 5, 1), minlength=125) for frame in best]
    colours = np.sqrt(np.array(counts)) / _THUMBNAIL_PX
    places = np.array([frame.time_s for frame in best]) / max(end_s, 1)
    novelty = np.full(len(best), 3.0)
    for _ in best:
        yield best[n := int((novelty * weights).argmax())]
        novelty = np.minimum(novelty, np.linalg.norm(colours - colours[n], axis=1) + abs(places - places[n]))


def _is_seen(photo: Photo, other: Photo) -> bool:
    match = match_photos(photo, other)
    return match is not None and match.in_one.share >= _MIN_SHARE_SEEN


def _without_bars(image: Image.Image) -> Image.Image:
    is_lit = cv2.blur(np.asarray(image.convert("L")), (3, 3)) > _BLACK
    x, y = (_bar_px(is_lit.mean(axis)) for axis in (0, 1))
    return image.crop((x, y, image.width - x, image.height - y))


def _bar_px(lit_shares: np.ndarray) -> int:
    """Bars come in pairs, which a night sky does not. Words on one stay, with a margin, so that they can be read."""
    lit, side = lit_shares > 0, len(lit_shares)
    bar = min(int(lit.argmax()), int(lit[::-1].argmax()), int(_MAX_BAR_SHARE * side))
    meets_picture = min(lit_shares[bar + 2], lit_shares[-bar - 3]) > 0.8
    return bar if meets_picture else max(bar - side // 30, 0)
