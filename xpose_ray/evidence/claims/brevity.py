"""Shorter replies from a VLM. A small model fills every field to its limit, and on a CPU each token costs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xpose_ray.errors import ItemError
from xpose_ray.vlm.base import Reply, Request, Vlm


class BriefVlm:
    """Scales the longest string and list that each request's schema allows."""

    def __init__(self, vlm: Vlm, scale: float) -> None:
        self.settings = vlm.settings
        self._vlm = vlm
        self._scale = scale

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return self._vlm.count_tokens(texts)

    def generate(self, requests: Sequence[Request]) -> list[Reply | ItemError]:
        return self._vlm.generate([replace(request, schema=self._scaled(request.schema)) for request in requests])

    def _scaled(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        return {
            name: math.ceil(value * self._scale) if name in ("maxLength", "maxItems") else self._scaled(value)
            for name, value in schema.items()
        }
