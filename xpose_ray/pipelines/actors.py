"""The workers that run a stage. Each fetches its batches and publishes their results, so Ray carries only numbers."""

import gc
import logging
import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray

from xpose_ray.common.collector import collector_paused
from xpose_ray.engine.runner import process_batch
from xpose_ray.engine.stage import Stage
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.pipelines.coordinator import RemoteCoordinator
from xpose_ray.pipelines.placement import hide_others_gpus
from xpose_ray.vlm.base import EngineDiedError
from xpose_ray.workspace.units import Outcome, Unit
from xpose_ray.workspace.workspace import require_visible

logger = logging.getLogger(__name__)


class SharedProxy:
    def __init__(self, coordinator: RemoteCoordinator) -> None:
        self._coordinator = coordinator

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._coordinator.call_shared, method)


class Worker:
    def __init__(self, stage: Stage, run_id: str, coordinator: RemoteCoordinator) -> None:
        self._stage = stage
        self._run_id = stage.run_id = run_id
        stage.shared = SharedProxy(coordinator)
        self._coordinator = coordinator
        self._loaded = False

    def batch(self, number: int) -> Sequence[Unit]:
        return list(pickle.loads(self._coordinator.batch(number)))

    def do(self, units: Sequence[Unit], suspect: bool = False) -> list[Outcome]:
        """One death may be a lost node. After two, the batch's units are suspects, and each is done alone."""
        # Not in the constructor, where a SetupError would reach the user as "the actor died".
        if not self._loaded:
            self._load()
        name = f"{units[0].key}/{'alone' if suspect else 'batch'}"
        deaths = self._coordinator.begin(name)
        if deaths is None:
            return []
        if deaths >= 2 and len(units) > 1:
            return [outcome for unit in units for outcome in self.do([unit], suspect=True)]
        if deaths >= (1 if suspect else 2):
            outcome = self._set_aside(units[0])
            self._coordinator.finish(name, succeeded=False)
            return [outcome]
        began = time.monotonic()
        try:
            outcomes = process_batch(self._stage, units)
        except EngineDiedError as error:
            # Dying with it gets a new engine, and lets the coordinator find the unit that kills them.
            logger.error("%s", error)
            os._exit(1)
        processed = time.monotonic()
        self._stage.workspace.publish(self._run_id, self._stage.name, zip(units, outcomes, strict=True))
        self._coordinator.finish(name)
        self._record_time(processed - began, time.monotonic() - processed)
        return outcomes

    def _load(self) -> None:
        require_visible(self._stage.workspace.store)
        hide_others_gpus()
        with collector_paused():
            self._stage.load()
        self._loaded = True
        if ray.get_gpu_ids() and (torch := sys.modules.get("torch")) and not torch.cuda.is_available():
            logger.warning("%s runs on the CPU: torch cannot use its GPU. Check the driver.", self._stage.name)

    def _record_time(self, busy_s: float, saving_s: float) -> None:
        self._coordinator.spent(ray.get_runtime_context().get_actor_id() or "task", busy_s, saving_s)

    def _set_aside(self, unit: Unit) -> Outcome:
        if not self._coordinator.may_set_aside():
            raise SetupError(
                f"The {self._stage.name} actor dies on everything that it is given; is it out of memory? Lower "
                f"{self._stage.name}.pool.batch_size, then run again with --set run.retry_failed=true."
            )
        outcome = Outcome.failed(ItemError("worker_crashed", "its actor kept dying on this unit"))
        self._stage.workspace.publish(self._run_id, self._stage.name, [(unit, outcome)])
        return outcome


def do_small_stage(pickled_stage: bytes, run_id: str, coordinator: RemoteCoordinator, batches: int) -> None:
    """A Ray task, whose process goes on to the next stage with its imports and any small models that are kept."""
    worker = Worker(pickle.loads(pickled_stage), run_id, coordinator)
    for number in range(batches):
        worker.do(worker.batch(number))
    del worker
    gc.collect()


class StageActor(Worker):
    def __init__(self, stage: Stage, run_id: str, coordinator: RemoteCoordinator, feeds: Stage | None = None) -> None:
        super().__init__(stage, run_id, coordinator)
        self._feeds = feeds
        coordinator.enrol(ray.get_runtime_context().current_actor)

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        units = self.batch(int(batch["number"][0]))
        outcomes = self.do(units)
        return {"done": [len(units)], "units": [pickle.dumps(self._feeds.units_for(outcomes) if self._feeds else [])]}


class FedActor(StageActor):
    """Works on another stage's rows as they are made. What it misses is done when its own stage's turn comes."""

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        units = {unit.key: unit for payload in batch["units"] for unit in pickle.loads(payload)}
        if new := self._coordinator.take(list(units)):
            self.do([unit for key, unit in units.items() if key in new])
        return {"done": list(batch["done"])}

    def _record_time(self, busy_s: float, saving_s: float) -> None:
        """None of it is the feeding stage's."""
