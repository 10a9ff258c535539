"""Settings of the zero-shot judges, and of what makes a probability a verdict."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from xpose_ray.settings import ModelRef, Pool, Section
from xpose_ray.vlm.settings import VlmSettings


class JudgeSettings(Section):
    """What judges posts when there is no trained model."""

    kind: Literal["none", "entailment", "vlm"] = "none"
    """With `none`, `check` gives the evidence and the verdict `unsure`."""
    entailment: ModelRef = ModelRef(model="cross-encoder/nli-deberta-v3-xsmall")
    vlm: VlmSettings = VlmSettings()
    max_quotes: PositiveInt = 6
    """How many of a post's excerpts the judge reads, in the order of the search."""
    rank_quotes: bool | None = None
    """Whether the VLM is asked again without each excerpt, to rank them; null means unless it is an endpoint."""
    pool: Pool = Pool(memory_gib=4)


class VerdictSettings(Section):
    """A probability of being misleading between these two gives the verdict `unsure`."""

    unsure_from: float = Field(default=0.35, ge=0, le=1)
    """At or below this, a post is not misleading."""
    unsure_to: float = Field(default=0.65, ge=0, le=1)
    """At or above this, a post is misleading."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.unsure_from > self.unsure_to:
            raise ValueError("unsure_from must not be above unsure_to")
        return self
