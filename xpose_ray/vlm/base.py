"""What every backend takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from PIL import Image

from xpose_ray.errors import ItemError, SetupError
from xpose_ray.vlm.settings import VlmSettings


class EngineDiedError(SetupError):
    """The process that runs the model has ended. A new one may do better."""


@dataclass(frozen=True)
class Request:
    """One user turn. Its images come before its text, so that requests about one post share a cached prefix."""

    text: str
    images: Sequence[Image.Image]
    schema: dict[str, Any]
    max_tokens: int

    @property
    def text_for_compact_json(self) -> str:
        """vLLM's grammar allows no space after a colon. A model that means to write one closes its list instead.

        The form is shown only where the reply has no free text, since a small model would copy its dots there.
        """
        shapes = self.schema["properties"]
        if any(_is_free_text(shape.get("items", shape)) for shape in shapes.values()):
            return self.text
        values = {"array": "[...]", "string": '"..."'}
        fields = (f'"{name}":{values.get(shape.get("type"), "...")}' for name, shape in shapes.items())
        return f"{self.text}\nWrite no spaces between JSON tokens: {{{','.join(fields)}}}"


def _is_free_text(shape: dict[str, Any]) -> bool:
    return shape.get("type") == "string" and "enum" not in shape


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    """Whether the token cap, not the model, ended the reply."""
    reasoning: str = ""
    """What a server set apart as the model's thinking."""


class Vlm(Protocol):
    settings: VlmSettings

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        """Greedy replies held to each request's schema, in order. Raises SetupError if the engine cannot go on.

        Several threads may call an endpoint or vLLM at once, and their requests then run together.
        """

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """The tokens in each text, or a high estimate."""
