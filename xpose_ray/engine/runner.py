"""Where a stage's batches are done, and how, so that one bad unit harms no other."""

import copy
import logging
import time
from collections.abc import Iterator, Sequence

from xpose_ray.common.collector import collector_paused
from xpose_ray.engine.stage import Stage
from xpose_ray.errors import ItemError, XposeError
from xpose_ray.workspace.timings import Timing
from xpose_ray.workspace.units import Outcome, Unit

# These are never one unit's fault: a bad set-up, a full disk, a store that has gone away.
_STOPS_THE_JOB = (XposeError, OSError)
MIN_UNITS_TO_BLAME_THE_STAGE = 3

logger = logging.getLogger(__name__)

Batches = Sequence[Sequence[Unit]]


class Runner:
    """Does the batches in this process. `RayRunner` does them on a cluster, with the same stage code and keys."""

    def check_fit(self, stages: Sequence[Stage]) -> None:
        """Raises SetupError if a stage could never get its resources. Here, one batch at a time always fits."""

    def run(
        self, stage: Stage, batches: Batches, run_id: str, feeds: Stage | None = None, timing: Timing | None = None
    ) -> Iterator[int]:
        """Does and publishes the batches, yields each one's size, and fills in the workers' side of `timing`.

        A runner that has room for both may also stream the outcomes into the stage that this one `feeds`.
        """
        timing, started = timing or Timing(), time.monotonic()
        # On a copy, so that a model that is not kept is let go before the next stage loads its own.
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


def process_batch(stage: Stage, units: Sequence[Unit]) -> list[Outcome]:
    """If the batch raises, its units are done one by one. If each of several then raises, the error goes on up."""
    try:
        return stage.process(units)
    except _STOPS_THE_JOB:
        raise
    except ItemError as error:
        if len(units) == 1:
            return [Outcome.failed(error)]
        return [process_batch(stage, [unit])[0] for unit in units]
    except Exception as error:
        if len(units) == 1:
            logger.exception("%s could not process %s", stage.name, units[0].item_id)
            return [Outcome.failed(ItemError("unexpected_error", repr(error), retryable=True))]
        outcomes = [process_batch(stage, [unit])[0] for unit in units]
        if len(units) >= MIN_UNITS_TO_BLAME_THE_STAGE and all(o.reason == "unexpected_error" for o in outcomes):
            raise
        return outcomes
