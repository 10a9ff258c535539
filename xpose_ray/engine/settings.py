"""The settings that the engine reads, and how a stage finds its own among all the others."""

from typing import Any, TypeVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from xpose_ray.settings import Section
from xpose_ray.workspace.manifest import NOT_REMEMBERED

S = TypeVar("S", bound=Section)


class AllSettings(Section):
    """The base of `Config`. `Config` imports the stages, so they ask for a section by its class instead."""

    def __getitem__(self, kind: type[S]) -> S:
        return next(section for _, section in self if isinstance(section, kind))

    def to_remember(self) -> dict[str, Any]:
        """What a later bare `build` continues with."""
        return self.model_dump(mode="json", exclude=NOT_REMEMBERED)


class RunSettings(Section):
    """How one run goes. A workspace does not remember these."""

    ray_address: str | None = None
    """The cluster to join; null means `RAY_ADDRESS`, and without that a Ray of the command's own."""
    posts_per_wave: PositiveInt = 200_000
    """Where models must run in phases, as on one GPU, how many posts each gets before the next is loaded."""
    in_process_posts: NonNegativeInt = 200
    """`check` does up to this many posts in its own process, with no Ray, until a stage needs a GPU."""
    retry_failed: bool = False
    """Whether to try every failed unit again, and not only those where a retry can help."""
    max_batch_retries: NonNegativeInt = 10
    """How often one actor may die, with no work finished in between, before the job stops."""
    resource_timeout_s: PositiveFloat = 900
    """How long to wait for a busy or growing cluster to make room for a stage's first actor."""
    checkpoint_every_s: NonNegativeFloat = 30
    """The least time between two checkpoints of a training run, and so about the most that a kill loses."""
    stall_timeout_s: PositiveFloat = 3600
    """How long a build may go without finishing a batch before the job stops."""
    trust_stored_settings: bool = False
    """Whether to take from a workspace or a saved model settings that run code, spend money or reach outside it, though
    you have not given them on this machine. Once is enough."""
