"""Detectors by name."""

from collections.abc import Callable

from xpose_ray.detectors.base import Detector
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.detectors.trent_fast import make_trent
from xpose_ray.detectors.widths import Widths
from xpose_ray.errors import SetupError

DETECTORS: dict[str, Callable[[DetectorSettings, Widths, int], Detector]] = {
    "trent": make_trent,
}


def make_detector(settings: DetectorSettings, widths: Widths, classes: int) -> Detector:
    """A new detector on the CPU, with weights drawn from torch's global generator."""
    if classes < 2:
        raise SetupError(f"A detector needs two or more classes, and there are {classes}. Label posts of another.")
    return DETECTORS[settings.name](settings, widths, classes)
