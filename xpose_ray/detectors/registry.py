"""Detectors by name. A model, and so torch, is imported only when it is asked for."""

import importlib
from typing import Any

from xpose_ray.common.extras import missing_extra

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
MR2_MODELS = {
    "retrieval": "xpose_ray.detectors.mr2.retrieval:Retrieval",
    "bert": "xpose_ray.detectors.mr2.content:Bert",
    "roberta": "xpose_ray.detectors.mr2.content:Roberta",
    "resnet": "xpose_ray.detectors.mr2.content:ResNet",
    "vit": "xpose_ray.detectors.mr2.content:Vit",
    "mvae": "xpose_ray.detectors.mr2.mvae:Mvae",
    "clip": "xpose_ray.detectors.mr2.content:Clip",
    "tree-rvnn": "xpose_ray.detectors.mr2.tree_rvnn:TreeRvnn",
    "tree-transformer": "xpose_ray.detectors.mr2.tree_transformer:TreeTransformer",
    "glan": "xpose_ray.detectors.mr2.glan:Glan",
    "ebgcn": "xpose_ray.detectors.mr2.ebgcn:Ebgcn",
    "att-rnn": "xpose_ray.detectors.mr2.att_rnn:AttRnn",
    "mfan": "xpose_ray.detectors.mr2.mfan:Mfan",
}
DETECTORS |= MR2_MODELS
# Those with a slot for the images that a post's text finds.
TAKE_VISUAL_EVIDENCE = ("ccn", "ecenet", "dt-transformer", "red-dot", "muse", "aitr", "retrieval")


def section_key(name: str) -> str:
    """The key under `detector` that holds this detector's own settings."""
    return name.replace("-", "_")


def detector_class(name: str) -> Any:
    """A subclass of `Detector`, which cannot be named here: it imports the settings, and they import this."""
    module, _, kind = DETECTORS[name].partition(":")
    try:
        return getattr(importlib.import_module(module), kind)
    except ModuleNotFoundError as error:
        if not str(error.name).startswith("torch_geometric"):
            raise
        raise missing_extra("graphs", f"{name} needs PyTorch Geometric") from None


def usual_detectors() -> list[str]:
    """Those that a comparison takes unless it is told which: all but MR2's, which suit only some sets."""
    return [name for name in DETECTORS if name not in MR2_MODELS]
