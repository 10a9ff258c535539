"""One stage in one process: it plans groups, and does and publishes the units that no other worker has."""

import copy
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait

from xpose_ray.common.collector import collector_paused
from xpose_ray.common.event_loop import interrupt_all
from xpose_ray.engine.batches import process_batch
from xpose_ray.engine.coordinator import Coordinator, Job
from xpose_ray.engine.planner import Ending, ending_of, plan_of, publish_plan, standing_outcomes
from xpose_ray.engine.stage import Group, Stage
from xpose_ray.engine.turns import Kind, Turns
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.workspace.timings import Stopwatch
from xpose_ray.workspace.units import NOTHING_TO_PUBLISH, Outcome, Unit

# With this many batches open, the slowest reply of one leaves no server idle.
IO_BATCHES_AT_ONCE = 8
POLL_S = 0.2
# One death may be a lost node. After two, a unit is done alone, and if its worker dies then it is set aside.
DEATHS_TO_SUSPECT = 2


class StageWorker:
    """Several threads may use it at once, each with a group of its own."""

    def __init__(
        self, stage: Stage, job: Job, coordinator: Coordinator, name: str = "driver", turns: Turns | None = None
    ) -> None:
        # A copy, so that a model that is not kept goes with this worker.
        self.stage, self.stopwatch = copy.copy(stage), Stopwatch(stage.name)
        self._job, self._coordinator, self._name, self._turns = job, coordinator, name, turns or Turns()
        self._threads = ThreadPoolExecutor(IO_BATCHES_AT_ONCE)
        self._loading, self._is_loaded = threading.Lock(), False

    def plan(self, group: Group) -> list[Unit]:
        """Publishes the plan and the outcomes that need no work. Returns the units that are still missing."""
        stage, job = self.stage, self._job
        with self.stopwatch.timing("planning_s"), collector_paused():
            plan = plan_of(stage, group)
            group.add(stage.name, plan)
            units = {unit.key: unit for own in plan.values() for unit in own}
            done = self._endings(list(units))
            publish_plan(stage, group, units.keys() - done.keys(), job.stages[-1].name, job.run_id)
            self._coordinator.meet(stage.name, done)
            missing = [unit for key, unit in units.items() if key not in done]
            for known, _ in self._shares([unit for unit in missing if isinstance(unit.task, Outcome)]):
                self._publish(known, [unit.task for unit in known])
        return [unit for unit in missing if not isinstance(unit.task, Outcome)]

    def do(self, units: Sequence[Unit], rank: int = 0) -> Iterator[int]:
        """Yields each batch's size. When it ends, every unit is done, here or elsewhere, or is held back."""
        for own, deaths in self._shares(units):
            self._coordinator.expect(self.stage.name, len(own) - len(deaths))
            self.load(rank)
            is_allowed = self.stage.allowance()
            refused = dict.fromkeys(unit.key for unit in own if not is_allowed(unit))
            if refused:
                self._coordinator.finish(self.stage.name, refused)
            own = [unit for unit in own if unit.key not in refused]
            yield from self._do_batches([u for u in own if deaths.get(u.key, 0) < DEATHS_TO_SUSPECT], rank)
            for unit in own:
                if deaths.get(unit.key, 0) > DEATHS_TO_SUSPECT:
                    yield self._set_aside(unit)
                elif deaths.get(unit.key) == DEATHS_TO_SUSPECT:
                    yield from (self._do_batch(alone, "alone", rank) for alone in self.stage.batches([unit]))

    def load(self, rank: int = 0) -> None:
        with self._loading:
            if not self._is_loaded:
                self.stage.shared, self.stage.run_id = self._coordinator.shared(self.stage.name), self._job.run_id
                # Libraries are not safe to import from two threads at once.
                with self._turns.take("computes", rank), self.stopwatch.timing("starting_s"), collector_paused():
                    self.stage.load()
                self._is_loaded = True

    def answered(self, group: Group) -> Group:
        """Without the posts that the cap held back, since what they have would pass for all there is to find."""
        if not self.stage.payees():
            return group
        planned = group.keys[self.stage.name]
        done = self._endings([key for keys in planned.values() for key in keys])
        return group.only({post_id for post_id, keys in planned.items() if all(key in done for key in keys)})

    def _shares(self, units: Sequence[Unit]) -> Iterator[tuple[list[Unit], Mapping[str, int]]]:
        """The units that fall to this worker, with the deaths of those that it inherits, until none is left."""
        by_key = {unit.key: unit for unit in units}
        keys = list(by_key)
        while keys:
            new, inherited, keys = self._coordinator.claim(self._name, self.stage.name, keys)
            if published := self._endings(list(inherited)):
                self._coordinator.finish(self.stage.name, published)
            deaths = {key: count for key, count in inherited.items() if key not in published}
            if own := [by_key[key] for key in [*new, *deaths]]:
                yield own, deaths
            elif keys:
                with self.stopwatch.timing("waiting_s"):
                    time.sleep(POLL_S)

    def _do_batches(self, units: Sequence[Unit], rank: int) -> Iterator[int]:
        with self.stopwatch.timing("planning_s"):
            batches = self.stage.batches(units) if units else []
        if not self.stage.is_io_bound:
            yield from (self._do_batch(batch, "computes", rank) for batch in batches)
            return
        futures = [self._threads.submit(self._do_batch, batch, "waits", rank) for batch in batches]
        try:
            yield from (future.result() for future in as_completed(futures))
        except BaseException as error:
            # The batches that are running still get to publish what they have paid for.
            running = [future for future in futures if not future.cancel()]
            while wait(running, POLL_S).not_done:
                if isinstance(error, KeyboardInterrupt):
                    interrupt_all()
            raise

    def _do_batch(self, units: Sequence[Unit], kind: Kind, rank: int) -> int:
        with self._turns.take(kind, rank):
            self._coordinator.begin([unit.key for unit in units])
            with self.stopwatch.timing("busy_s", len(units)):
                outcomes = process_batch(self.stage, units)
            with self.stopwatch.timing("saving_s"):
                self._publish(units, outcomes)
        return len(units)

    def _publish(self, units: Sequence[Unit], outcomes: Sequence[Outcome]) -> None:
        results = list(zip(units, outcomes, strict=True))
        self.stage.workspace.publish(self._job.run_id, self.stage.name, results)
        endings: dict[str, Ending | None] = {
            unit.key: None if end is NOTHING_TO_PUBLISH else Ending(end.status, end.reason, end.retryable)
            for unit, end in results
        }
        # A stage that pays publishes each answer as it comes, or else has held the unit back.
        if self.stage.payees():
            endings |= self._endings([key for key, ending in endings.items() if ending is None])
        self._coordinator.finish(self.stage.name, endings)

    def _set_aside(self, unit: Unit) -> int:
        name = self.stage.name
        if not self._coordinator.may_set_aside(name):
            raise SetupError(
                f"Its worker dies on everything that it is given; is it out of memory? Lower {name}.pool.batch_size, "
                "then run again with --set run.retry_failed=true."
            )
        self._publish([unit], [Outcome.failed(ItemError("worker_crashed", "its worker kept dying on this unit"))])
        return 1

    def _endings(self, keys: Sequence[str]) -> dict[str, Ending]:
        job = self._job
        standing = standing_outcomes(self.stage.workspace, keys, job.run_id, job.settings.retry_failed)
        return {key: ending_of(outcome, job.run_id) for key, outcome in standing.items()}
