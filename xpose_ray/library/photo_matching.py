"""Whether two images show the same photo, however one was cropped, mirrored, captioned or framed.

Local features propose how one lies on the other. That alone would also accept a shared screenshot frame, template or
logo, so the two are then compared cell by cell wherever they overlap.
"""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from xpose_ray.common.images import load_image

SIDE_PX = 512
_FEATURES = 1000
_MAX_DISTANCE_RATIO = 0.8
_MIN_INLIERS = 8
_COMPARED_PX = 320
_CELL_PX = 16
# Of each image, the photo must take this share. Less is a logo or an avatar.
_MIN_SHARE = 0.07
_MIN_CELLS = 12
# A cell whose grey levels deviate by less says nothing.
_MIN_CONTRAST = 3
_MIN_CORRELATION = 0.6
_MAX_FADING = 4
_MAX_DIFFERING = 0.15
_SAME_GREY = 12
_STROKE_STEP, _MIN_STROKE_SHARE, _MIN_GROUND_SHARE = 70, 0.1, 0.3
# With other words in more cells than this, two images share only a frame or a template.
_MAX_REWRITTEN_IN_TEXT, _MAX_REWRITTEN_IN_PHOTO = 2, 12
_MOSTLY_TEXT = 0.4
_BLACK, _MIN_BLACK_IN_BAR, _MAX_BAR_SHARE = 12, 0.4, 0.36
_IN_CELL = (2, 3)


class Region(NamedTuple):
    """As shares of an image's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def share(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)


_WHOLE = Region(0, 0, 1, 1)


class Match(NamedTuple):
    in_one: Region
    in_other: Region


class Photo:
    """An image in grey, with its features once they are needed."""

    def __init__(self, image: Image.Image) -> None:
        scale = SIDE_PX / max(image.size)
        size = max(round(image.width * scale), _CELL_PX), max(round(image.height * scale), _CELL_PX)
        self.pixels = np.asarray(image.convert("L").resize(size, Image.Resampling.BICUBIC))
        self.size = np.array(size)

    @classmethod
    def of(cls, data: bytes) -> "Photo":
        return cls(load_image(data, SIDE_PX))

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """Their places and their RootSIFT descriptors. The low threshold keeps those of a faded copy."""
        points, descriptors = cv2.SIFT.create(_FEATURES, contrastThreshold=0.015).detectAndCompute(self.pixels, None)
        if not points:
            return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.float32)
        places = np.array([point.pt for point in points], np.float32)
        return places, np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(min=1))

    @cached_property
    def between_bars(self) -> tuple[float, float] | None:
        """The picture's top and bottom, if it has a black bar above and below, with or without words on them."""
        rows = np.flatnonzero((self.pixels <= _BLACK).mean(1) >= _MIN_BLACK_IN_BAR) / len(self.pixels)
        top, bottom = float(rows[rows < 0.5].max(initial=-1)), float(rows[rows >= 0.5].min(initial=2))
        return (top, bottom) if 0 < top < _MAX_BAR_SHARE and 0 < 1 - bottom < _MAX_BAR_SHARE else None

    @cached_property
    def mirrored(self) -> "Photo":
        return Photo(Image.fromarray(self.pixels[:, ::-1]))


def match_photos(one: Photo, other: Photo) -> Match | None:
    """`one` is the one that is mirrored if need be, so it should be the one that is compared with many."""
    if found := _match_whole(one, other) or _verified(one, other, _placement(one, other)):
        return found
    if found := _verified(one.mirrored, other, _placement(one.mirrored, other)):
        left, top, right, bottom = found.in_one
        return found._replace(in_one=Region(1 - right, top, 1 - left, bottom))
    return None


def _match_whole(one: Photo, other: Photo) -> Match | None:
    """For copies that were at most resized and saved again. It needs no features, and so is many times as quick."""
    if np.array_equal(one.pixels, other.pixels):
        return Match(_WHOLE, _WHOLE)
    return _verified(one, other, np.column_stack([np.diag(one.size / other.size), np.zeros(2)]))


def _placement(one: Photo, other: Photo) -> np.ndarray | None:
    """The affine map from the other's pixels to the one's that most of their features agree on."""
    (places, descriptors), (other_places, other_descriptors) = one.features, other.features
    if min(len(places), len(other_places)) < _MIN_INLIERS:
        return None
    distances = np.sqrt((2 - 2 * descriptors @ other_descriptors.T).clip(min=0))
    nearest = distances.argmin(1)
    best, second = np.partition(distances, 1, axis=1)[:, :2].T
    kept = (best < _MAX_DISTANCE_RATIO * second) & (distances.argmin(0)[nearest] == np.arange(len(places)))
    if kept.sum() < _MIN_INLIERS:
        return None
    transform, inliers = cv2.estimateAffine2D(other_places[nearest[kept]], places[kept], ransacReprojThreshold=3)
    if transform is None or inliers.sum() < _MIN_INLIERS:
        return None
    longer, shorter = np.linalg.svd(transform[:, :2], compute_uv=False)
    return transform if longer < 2 * shorter else None


def _verified(one: Photo, other: Photo, transform: np.ndarray | None) -> Match | None:
    if transform is None:
        return None
    in_one = _overlap(one.size, other.size, transform)
    in_other = _overlap(other.size, one.size, cv2.invertAffineTransform(transform))
    compared = [in_one]
    # A clip's caption bars can hide much of the photo. Where both images have bars, the words on them still count.
    if one.between_bars and not other.between_bars:
        top, bottom = one.between_bars
        compared.append(in_one._replace(top=max(in_one.top, top), bottom=min(in_one.bottom, bottom)))
    for region in compared:
        if min(region.share, in_other.share) >= _MIN_SHARE and _agree(*_aligned(one, other, transform, region)):
            return Match(in_one, in_other)
    return None


def _overlap(size: np.ndarray, other_size: np.ndarray, transform: np.ndarray) -> Region:
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * other_size
    placed = ((corners @ transform[:, :2].T + transform[:, 2]) / size).clip(0, 1)
    return Region(*np.concatenate([placed.min(0), placed.max(0)]).round(3).tolist())


def _aligned(one: Photo, other: Photo, transform: np.ndarray, region: Region) -> tuple[np.ndarray, np.ndarray]:
    """The overlap as each has it, at one size that both can fill."""
    left, top, right, bottom = (np.array(region) * np.tile(one.size, 2)).round().astype(int)
    placed = cv2.warpAffine(other.pixels, transform, tuple(one.size.tolist()), borderMode=cv2.BORDER_REPLICATE)
    scale = min(_COMPARED_PX / max(right - left, bottom - top), 1)
    size = [max(round(side * scale / _CELL_PX), 1) * _CELL_PX for side in (right - left, bottom - top)]
    overlap = np.s_[top:bottom, left:right]
    ours, theirs = (cv2.resize(pixels[overlap], size, interpolation=cv2.INTER_AREA) for pixels in (one.pixels, placed))
    return ours, theirs


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    ours, theirs = (_cells(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1.2)) for pixels in (one, other))
    least, most = np.sort([cells.std(_IN_CELL) for cells in (ours, theirs)], axis=0)
    has_contrast = (most >= _MIN_CONTRAST) & (least >= most / _MAX_FADING)
    agrees = has_contrast & (_correlations(ours, theirs, _IN_CELL) >= _MIN_CORRELATION)
    (ground, is_written), (other_ground, is_other_written) = _writing(one), _writing(other)
    both_written = is_written & is_other_written & (abs(ground - other_ground) <= _SAME_GREY)
    # Any two lines of text rise and fall together, so each row of pixels is taken from its own mean.
    rewritten = both_written & (_correlations(ours, theirs, (3,)) < _MIN_CORRELATION)
    is_mostly_text = (agrees & both_written).sum() > _MOSTLY_TEXT * agrees.sum()
    if rewritten.sum() > (_MAX_REWRITTEN_IN_TEXT if is_mostly_text else _MAX_REWRITTEN_IN_PHOTO):
        return False
    differs = (most >= 3 * _MIN_CONTRAST) & ~agrees
    # A caption, bar or sticker on only one of them is an edit, and counts for half.
    covered = differs & ((least < _MIN_CONTRAST) | (is_written != is_other_written))
    if agrees.sum() < max(_MIN_CELLS, differs.sum() - covered.sum() / 2):
        return False
    # A collage may differ beside the photo. Only a frame with another picture in it differs in the middle.
    rows, columns = (np.flatnonzero(agrees.mean(axis) >= agrees.mean() / 2) for axis in (1, 0))
    within = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return bool((differs & ~covered)[within].sum() <= _MAX_DIFFERING * agrees[within].sum())


def _correlations(ours: np.ndarray, theirs: np.ndarray, centred_over: tuple[int, ...]) -> np.ndarray:
    """Two cells that are both blank count as alike."""
    ours, theirs = (cells - cells.mean(centred_over, keepdims=True) for cells in (ours, theirs))
    spreads = ours.std(_IN_CELL), theirs.std(_IN_CELL)
    correlations = (ours * theirs).mean(_IN_CELL) / (spreads[0] * spreads[1]).clip(min=1e-6)
    return np.where(np.maximum(*spreads) < _MIN_CONTRAST, 1, correlations)


def _writing(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's ground, and whether it has sharp strokes on that ground, as text does."""
    cells = _cells(pixels).astype(int)
    darkest, lightest = cells.min(_IN_CELL, keepdims=True), cells.max(_IN_CELL, keepdims=True)
    dark, light = ((abs(cells - extreme) <= 2 * _SAME_GREY).mean(_IN_CELL) for extreme in (darkest, lightest))
    strokes = _cells(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) >= _STROKE_STEP)
    is_written = (np.maximum(dark, light) >= _MIN_GROUND_SHARE) & (strokes.mean(_IN_CELL) >= _MIN_STROKE_SHARE)
    return np.where(light >= dark, lightest[..., 0, 0], darkest[..., 0, 0]), is_written


def _cells(pixels: np.ndarray) -> np.ndarray:
    """[row, column, y, x]"""
    rows, columns = (side // _CELL_PX for side in pixels.shape)
    return pixels.reshape(rows, _CELL_PX, columns, _CELL_PX).swapaxes(1, 2)
