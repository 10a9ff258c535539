"""Building blocks of the settings, which otherwise live beside the code that they steer."""

import re
from typing import Annotated, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

T = TypeVar("T")

# A list setting, which also takes one value, or several with commas between.
Several = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda v: [item.strip() for item in v.split(",") if item.strip()] if isinstance(v, str) else v),
]


def _plain_address(value: str) -> str:
    if any(mark in value for mark in "@?#"):
        raise ValueError("must hold no password or query; name the key's variable in api_key_env")
    if not re.fullmatch(r"https?://[^/\s]+\S*", value):
        raise ValueError("must be an http or https address")
    return value.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_plain_address)]
KeyVariable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class Section(BaseModel):
    """A frozen group of settings in which an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Pool(Section):
    """The actors that run one stage. None of this changes a result."""

    replicas: PositiveInt | None = None
    """How many actors to give this stage alone; null means a share of the cluster that suits its work."""
    cpus: PositiveFloat = 1
    """CPUs that each actor needs."""
    gpus: NonNegativeFloat = 0
    """GPUs that each actor needs; a fraction shares a card."""
    memory_gib: PositiveFloat = 1
    """Main memory that each actor needs, which limits how many run on a node."""
    batch_size: PositiveInt = 32
    """Units that are done together. The smallest in a build is also the most posts that travel together."""


class ModelRef(Section):
    """A pretrained model."""

    model: str = Field(min_length=1)
    """A Hugging Face repository or a local folder."""
    revision: str | None = None
    """The repository's commit; null means the one that the workspace first used."""


class StageSettings(Section):
    enabled: bool = True
    """Whether the stage runs; if not, its units are `skipped`."""
    pool: Pool = Pool()
