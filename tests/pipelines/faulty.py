"""Stages that misbehave, in a module that Ray's workers can import."""

import os
import time

from xpose_ray.engine.stage import Stage
from xpose_ray.errors import SetupError
from xpose_ray.settings import StageSettings
from xpose_ray.vlm.base import EngineDiedError
from xpose_ray.workspace.units import Outcome

SLOW_S = 0.3


class FaultyStage(Stage):
    """A unit's task says what it does: `fine`, `slow`, `raise`, `hang`, `kill` its worker, `kill_engine`, or find
    the engine `dead` for good."""

    name = "claims"
    recipe = "faulty"

    def __init__(self, workspace, dies_loading=False, **pool):
        super().__init__(workspace, StageSettings(pool={"replicas": 1, "batch_size": 3, **pool}))
        self._dies_loading = dies_loading

    def plan(self, wave):
        return {}

    def load(self):
        if self._dies_loading:
            os._exit(1)

    def process(self, units):
        tasks = {unit.task for unit in units}
        if "kill" in tasks:
            os._exit(1)
        if "kill_engine" in tasks:
            raise EngineDiedError("The engine died.")
        if "dead" in tasks:
            raise SetupError("The engine is dead.")
        if "raise" in tasks:
            raise KeyError("unforeseen")
        time.sleep(SLOW_S * ("slow" in tasks) + 600 * ("hang" in tasks))
        worker = {"page_id": str(os.getpid()), "route": os.environ.get("CUDA_VISIBLE_DEVICES", "every GPU")}
        return [Outcome.ok(excerpts=[{"text": unit.item_id[0], **worker}]) for unit in units]
