"""Detectors by name. A model, and so torch, is imported only when it is asked for."""

import pkgutil
from typing import TYPE_CHECKING

from xpose_ray.detectors.widths import Widths
from xpose_ray.errors import SetupError

if TYPE_CHECKING:
    from xpose_ray.detectors.base import Detector
    from xpose_ray.detectors.settings import DetectorSettings

DETECTORS = {
    "trent": "xpose_ray.detectors.trent_fast:FastTrent",
    "trent-plus": "xpose_ray.detectors.trent_plus:TrentPlus",
    "ccn": "xpose_ray.detectors.ccn:Ccn",
    "eric-fnd": "xpose_ray.detectors.eric_fnd:EricFnd",
    "ecenet": "xpose_ray.detectors.ecenet:EceNet",
    "dt-transformer": "xpose_ray.detectors.dt_transformer:DtTransformer",
    "red-dot": "xpose_ray.detectors.red_dot:RedDot",
    "muse": "xpose_ray.detectors.muse:Muse",
    "aitr": "xpose_ray.detectors.aitr:Aitr",
}
# Those with a slot for the images that a post's text finds.
TAKE_VISUAL_EVIDENCE = ("ccn", "ecenet", "dt-transformer", "red-dot", "muse", "aitr")


def section_key(name: str) -> str:
    """The key under `detector` that holds this detector's own settings."""
    return name.replace("-", "_")


def detector_class(name: str) -> "type[Detector]":
    return pkgutil.resolve_name(DETECTORS[name])


def make_detector(settings: "DetectorSettings", widths: Widths, classes: int) -> "Detector":
    """A new detector on the CPU, with weights drawn from torch's global generator."""
    if classes < 2:
        raise SetupError(f"A detector needs two or more classes, and there are {classes}. Label posts of another.")
    return pkgutil.resolve_name(DETECTORS[settings.name])(settings, widths, classes)
