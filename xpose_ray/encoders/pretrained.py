"""Loading a model and its parts with transformers."""

from typing import Any, ClassVar

import torch
from transformers import AutoModel
from transformers.utils import logging

from xpose_ray.common.hardware import pick_device, pick_dtype
from xpose_ray.common.linear import quantize_linears, quickest
from xpose_ray.encoders.settings import ImageModel, TextModel
from xpose_ray.settings import ModelRef


def pretrained(auto_class: Any, source: ModelRef, **options: Any) -> Any:
    """Unless told not to, transformers offers to run the repository's code, and a stranger may have chosen it."""
    # Hides the bar for reading weights from disk, and not the hub's for a download.
    hook = logging.set_tqdm_hook(lambda bar, arguments, keywords: bar(*arguments, **keywords | {"disable": True}))
    try:
        return auto_class.from_pretrained(source.model, revision=source.revision, trust_remote_code=False, **options)
    finally:
        logging.set_tqdm_hook(hook)


class HfTower(torch.nn.Module):
    """Maps a list of inputs to [inputs, width]. One that a detector will `fine_tune` starts in float32 on the CPU."""

    preparer_class: ClassVar[Any]

    def __init__(self, settings: TextModel | ImageModel, prefer_int8: bool = False, fine_tune: bool = False) -> None:
        super().__init__()
        self.settings: Any = settings
        self.prepare = pretrained(self.preparer_class, settings)
        device, precision = (torch.device("cpu"), "fp32") if fine_tune else (pick_device(), settings.precision)
        precision = quickest(precision, device) if prefer_int8 else precision
        self.model = pretrained(AutoModel, settings, dtype=pick_dtype(device, precision)).to(device).eval()
        if precision == "int8":
            quantize_linears(self.model)
