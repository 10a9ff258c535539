"""All settings: the stages' own sections, and those of imports, training and verdicts."""

from xpose_ray.config.loading import load_config
from xpose_ray.config.schema import Config

__all__ = ["Config", "load_config"]
