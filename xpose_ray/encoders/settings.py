"""Which models turn texts and images into vectors."""

from typing import Literal

from pydantic import PositiveInt

from xpose_ray.settings import ModelRef


class TextModel(ModelRef):
    """A Hugging Face text model."""

    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """A Hugging Face repository or a local folder."""
    pooling: Literal["mean", "cls"] = "mean"
    """How token vectors become one vector."""
    max_tokens: PositiveInt = 128
    """Longer texts are cut to this many tokens."""
