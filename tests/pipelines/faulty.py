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
    writes = ("excerpts",)

    def __init__(self, workspace, dies_loading=False, is_io_bound=False, **pool):
        super().__init__(workspace, StageSettings(pool={"replicas": 1, "batch_size": 3, **pool}))
        self._dies_loading, self.is_io_bound = dies_loading, is_io_bound

    def plan(self, posts):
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


class WordStage(Stage):
    """One unit for each word of a post, so that posts share units. Each notes when and where it was done."""

    summary = "words"
    writes = ("excerpts",)

    def __init__(self, workspace, name, seconds=0.0, **pool):
        super().__init__(workspace, StageSettings(pool={"batch_size": 2, **pool}))
        self.name = self.recipe = name
        self._seconds = seconds

    def plan(self, posts):
        return {post["post_id"]: [self.unit(w, w, w) for w in post["text"].split()] for post in posts}

    def process(self, units):
        time.sleep(self._seconds)
        done = {"route": self.name, "page_id": str(os.getpid()), "kind": str(time.time())}
        return [Outcome.ok(excerpts=[{"text": unit.task, **done}]) for unit in units]
