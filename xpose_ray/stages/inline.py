"""Does a build's units in this process, with the same stage code and keys as on Ray."""

import copy
import time
from collections.abc import Iterator, Sequence

from xpose_ray.collector import collector_paused
from xpose_ray.stages.base import Stage
from xpose_ray.stages.batch import process_batch
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Unit


class InlineRunner:
    def check_fit(self, stages: Sequence[Stage]) -> None:
        """One batch at a time always fits."""

    def run(
        self,
        stage: Stage,
        batches: Sequence[Sequence[Unit]],
        run_id: str,
        feeds: EmbeddingsStage | None,
        timing: Timing | None = None,
    ) -> Iterator[int]:
        timing, started = timing or Timing(), time.monotonic()
        # On a copy, so that the model is let go before the next stage loads its own.
        worker = copy.copy(stage)
        worker.shared, worker.run_id = stage.make_shared(run_id), run_id
        with collector_paused():
            worker.load()
        timing.workers, timing.starting_s = 1, time.monotonic() - started
        for units in batches:
            began = time.monotonic()
            outcomes = process_batch(worker, units)
            processed = time.monotonic()
            stage.workspace.publish(run_id, stage.name, zip(units, outcomes, strict=True))
            timing.busy_s += processed - began
            timing.saving_s += time.monotonic() - processed
            yield len(units)
