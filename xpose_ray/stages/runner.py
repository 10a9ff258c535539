"""What a stage needs of the place where its units are done: this process, or Ray."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from xpose_ray.stages.base import Stage
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Unit


class Runner(Protocol):
    def check_fit(self, stages: Sequence[Stage]) -> None:
        """Raises SetupError if a stage could never get its resources."""

    def run(
        self,
        stage: Stage,
        batches: Sequence[Sequence[Unit]],
        run_id: str,
        feeds: EmbeddingsStage | None,
        timing: Timing | None = None,
    ) -> Iterator[int]:
        """Does and publishes the batches, yielding each one's size. It may embed new excerpts with `feeds` as well.

        It fills in the workers' side of `timing`.
        """
