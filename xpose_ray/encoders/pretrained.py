"""Loading an encoder's parts with transformers."""

from typing import Any

from xpose_ray.settings import ModelRef


def pretrained(auto_class: Any, source: ModelRef, **options: Any) -> Any:
    """Unless told not to, transformers offers to run the repository's code, and a stranger may have chosen it."""
    return auto_class.from_pretrained(source.model, revision=source.revision, trust_remote_code=False, **options)
