"""Does a build's units in this process, with the same stage code and keys as on Ray."""

import copy
from collections.abc import Iterator, Sequence

from xpose_ray.stages.base import Stage
from xpose_ray.stages.batch import process_batch
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.workspace.units import Unit


class InlineRunner:
    def check_fit(self, stages: Sequence[Stage]) -> None:
        """One batch at a time always fits."""

    def run(
        self, stage: Stage, batches: Sequence[Sequence[Unit]], run_id: str, feeds: EmbeddingsStage | None
    ) -> Iterator[int]:
        # On a copy, so that the model is let go before the next stage loads its own.
        worker = copy.copy(stage)
        worker.shared, worker.run_id = stage.make_shared(run_id), run_id
        worker.load()
        for units in batches:
            stage.workspace.publish(run_id, stage.name, zip(units, process_batch(worker, units), strict=True))
            yield len(units)
