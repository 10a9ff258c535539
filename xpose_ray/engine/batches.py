"""Processes a batch so that one bad unit harms no other."""

import logging
from collections.abc import Sequence

from xpose_ray.engine.stage import Stage
from xpose_ray.errors import ItemError, XposeError
from xpose_ray.workspace.units import Outcome, Unit

# These are never one unit's fault: a bad set-up, a full disk, a store that has gone away.
_STOPS_THE_JOB = (XposeError, OSError)
MIN_UNITS_TO_BLAME_THE_STAGE = 3

logger = logging.getLogger(__name__)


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
