"""Loading an encoder's parts with transformers."""

from typing import Any

from transformers.utils import logging

from xpose_ray.settings import ModelRef


def pretrained(auto_class: Any, source: ModelRef, **options: Any) -> Any:
    """Unless told not to, transformers offers to run the repository's code, and a stranger may have chosen it."""
    # Hides the bar for reading weights from disk, and not the hub's for a download.
    hook = logging.set_tqdm_hook(lambda bar, arguments, keywords: bar(*arguments, **keywords | {"disable": True}))
    try:
        return auto_class.from_pretrained(source.model, revision=source.revision, trust_remote_code=False, **options)
    finally:
        logging.set_tqdm_hook(hook)
