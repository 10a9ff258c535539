"""The one wrapper around a stage: it asks which keys are done, reads those rows, computes the rest and commits them."""

import copy
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from xpose_ray.common.collector import collector_paused
from xpose_ray.common.event_loop import interrupt_all
from xpose_ray.engine.blocks import add_results, as_results, columns_read, distinct_units, is_known
from xpose_ray.engine.plans import STORED_PLANS, is_standing, keys_of, plan_mark
from xpose_ray.engine.process import Kind, Process
from xpose_ray.engine.stage import Plan, Stage, require_working
from xpose_ray.engine.tally import COUNTED, HELD_BACK, Ending
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.workspace.units import Outcome, Row, Unit

# With this many batches open, the slowest reply of one leaves no server idle.
IO_BATCHES_AT_ONCE = 8
POLL_S = 0.1
# One death may be a lost node. After two, a unit is done alone, and if its worker dies then it is set aside.
DEATHS_TO_SUSPECT = 2

# It is given a number of units, and drives the iterator that does them and yields each batch's size.
Follow = Callable[[int, Iterator[int]], object]


def quietly(units: int, batches: Iterator[int]) -> None:
    deque(batches, 0)


@dataclass
class _Work:
    """One group's units in one stage."""

    units: Mapping[str, Unit]
    rank: int
    follow: Follow | None
    stored: dict[str, Row] = field(default_factory=dict)
    fresh: dict[str, Outcome] = field(default_factory=dict)


class StageWorker:
    """Several threads may use it at once, each with a group of its own. The caller flushes the committer."""

    def __init__(self, stage: Stage, process: Process) -> None:
        # A copy, so that a model that is not kept goes with this worker.
        self.stage, self._timing = copy.copy(stage), partial(process.stopwatch.timing, stage.name)
        self._process, self._job, self._coordinator = process, process.job, process.coordinator
        later = self._job.stages[self._job.stages.index(stage) + 1 :]
        self._carried = [table for table in stage.writes if table in columns_read(later)]
        self._threads = ThreadPoolExecutor(IO_BATCHES_AT_ONCE)
        self._is_loaded = False

    def __call__(self, posts: Sequence[Row], follow: Follow | None = quietly, rank: int = 0) -> list[Row]:
        """Adds to the posts' columns, and returns those that have all their results. With no `follow`, it only plans.

        The others must not go on, since what they have would pass for all there is to find.
        """
        with self._timing("planning_s"), collector_paused():
            work = _Work(distinct_units(plan := self.stage.units_of(posts)), rank, follow)
        with self._slot_for(work):
            with self._timing("planning_s"), collector_paused():
                own, busy = self._acquire(work, list(work.units))
                self._store_plans(posts, plan, work)
            self._do_own(work, own)
        self._complete(work, busy)
        with self._timing("planning_s"), collector_paused():
            results = work.stored | as_results(work.fresh, {t: self._job.workspace.schema(t) for t in self._carried})
            answered = [post for post in posts if all(unit.key in results for unit in plan[post["post_id"]])]
            add_results(self.stage, answered, plan, results)
        return answered

    def do(self, units: Sequence[Unit], follow: Follow = quietly, rank: int = 0) -> None:
        """For units that belong to no plan."""
        work = _Work({unit.key: unit for unit in units}, rank, follow)
        self._complete(work, list(work.units))

    def load(self, rank: int = 0) -> None:
        # Libraries are not safe to import from two threads at once.
        with nullcontext() if self._is_loaded else self._process.slots.take("computes", rank):
            if not self._is_loaded:
                self.stage.shared = self._coordinator.messenger(self.stage)
                with self._timing("starting_s"), collector_paused():
                    self.stage.load()
                self._is_loaded = True

    def _slot_for(self, work: _Work) -> AbstractContextManager[None]:
        """A group acquires units only when it can begin them, since other workers wait for whatever it holds."""
        computes = work.follow and not self.stage.is_io_bound and not all(map(is_known, work.units.values()))
        return self._process.slots.take("computes", work.rank) if computes else nullcontext()

    def _acquire(self, work: _Work, keys: Sequence[str], is_retry: bool = False) -> tuple[dict[Unit, int], list[str]]:
        """Reads the stored results. Returns the units that fall to this worker with their deaths, and others' keys."""
        job, name = self._job, self.stage.name
        wanted = {key: not is_known(work.units[key]) for key in keys if work.follow or is_known(work.units[key])}
        if not (wanted if is_retry else keys):
            return {}, []
        answer = self._coordinator.acquire(self._process.name, name, () if is_retry else keys, wanted, self._carried)
        results = job.workspace.results(answer.stored, self._carried, answer.places)
        for key, result in results.items():
            if is_standing(result, job.run_id, job.settings.retry_failed):
                work.stored[key], ending, deaths = result, Ending.of(result, job.run_id), answer.own.pop(key, None)
                if ending.is_earlier or deaths is not None:
                    self._process.committer.note(name, ending if ending.is_earlier or deaths else COUNTED, key)
        retried = {key: replace(work.units[key], failed_before=True) for key in results.keys() & answer.own.keys()}
        own = {retried.get(key, work.units[key]): deaths for key, deaths in answer.own.items()}
        failed = [key for key in answer.stored if key not in work.stored and key not in answer.own]
        more, busy = self._acquire(work, failed, is_retry=True) if failed and not is_retry else ({}, [])
        return own | more, answer.busy + busy

    def _store_plans(self, posts: Sequence[Row], plan: Plan, work: _Work) -> None:
        """A post whose rows change is no longer done, so its plan for the last stage is withdrawn."""
        job, name, rows = self._job, self.stage.name, []
        digests, last = job.workspace.manifest.plan_digests, job.stages[-1].name
        unchanged = {key for key, result in work.stored.items() if result["run_id"] != job.run_id}
        for post in posts:
            keys = keys_of(plan[post["post_id"]])
            marks, owner = post[STORED_PLANS], {"post_id": post["post_id"], "content_id": post["content_id"]}
            if is_new := not marks or plan_mark(name, keys) not in marks:
                rows.append({**owner, "stage": name, "basis": digests[name], "units": keys})
            if name != last and (is_new or not unchanged.issuperset(keys)):
                post[STORED_PLANS] = [mark for mark in marks if not mark.startswith(f"{last} ")]
                if len(post[STORED_PLANS]) < len(marks):
                    rows.append({**owner, "stage": last, "basis": digests[last], "units": None})
        self._process.committer.plan(rows)

    def _complete(self, work: _Work, keys: Sequence[str]) -> None:
        while keys:
            with self._slot_for(work):
                with self._timing("planning_s"):
                    own, keys = self._acquire(work, keys)
                self._do_own(work, own)
            if keys and not own:
                with self._timing("waiting_s"):
                    # The group that holds those keys may be waiting for some of ours.
                    self._process.committer.flush()
                    time.sleep(POLL_S)

    def _do_own(self, work: _Work, own: Mapping[Unit, int]) -> None:
        for unit in filter(is_known, own):
            self._deliver(work, unit, unit.task)
        if work.follow and (deaths := {unit: count for unit, count in own.items() if not is_known(unit)}):
            work.follow(len(deaths), self._compute(work, deaths))

    def _compute(self, work: _Work, deaths: Mapping[Unit, int]) -> Iterator[int]:
        self.load(work.rank)
        usual = [unit for unit, count in deaths.items() if count < DEATHS_TO_SUSPECT]
        do = partial(self._do_batch, work, is_watched=any(deaths.values()))
        batches = self.stage.batches(usual) if usual else []
        yield from self._together(do, batches) if self.stage.is_io_bound else (do(each, "computes") for each in batches)
        for unit, count in deaths.items():
            if count > DEATHS_TO_SUSPECT:
                yield self._set_aside(work, unit)
            elif count == DEATHS_TO_SUSPECT:
                yield from (do(alone, "alone") for alone in self.stage.batches([unit]))
        for key in (unit.key for unit in deaths if unit.key not in work.fresh):
            self._process.committer.note(self.stage.name, HELD_BACK, key)

    def _together(self, do: Callable[[Sequence[Unit], Kind], int], batches: Sequence[Sequence[Unit]]) -> Iterator[int]:
        futures = [self._threads.submit(do, batch, "waits") for batch in batches]
        try:
            yield from (future.result() for future in as_completed(futures))
        except BaseException as error:
            # The batches that are running still get to deliver what they have paid for.
            running = [future for future in futures if not future.cancel()]
            while wait(running, POLL_S).not_done:
                if isinstance(error, KeyboardInterrupt):
                    interrupt_all()
            raise

    def _do_batch(self, work: _Work, units: Sequence[Unit], kind: Kind, is_watched: bool) -> int:
        """After a death, the coordinator hears of each batch's start and end, to learn which unit is to blame."""
        with self._process.slots.take(kind, work.rank):
            if is_watched:
                self._coordinator.begin([unit.key for unit in units])
            with self._timing("busy_s", len(units)):
                self.stage.stream(units, partial(self._deliver, work))
            if is_watched:
                self._process.committer.flush()
        require_working(self.stage, units, work.fresh)
        return len(units)

    def _deliver(self, work: _Work, unit: Unit, outcome: Outcome) -> None:
        if undeclared := outcome.rows.keys() - self.stage.writes:
            raise TypeError(f"Add {min(undeclared)!r} to the `writes` of {self.stage.name}.")
        work.fresh[unit.key] = outcome
        self._process.committer.add(self.stage.name, unit, outcome)

    def _set_aside(self, work: _Work, unit: Unit) -> int:
        name = self.stage.name
        if not self._coordinator.may_set_aside(name):
            raise SetupError(
                f"Its worker dies on everything that it is given; is it out of memory? Lower {name}.pool.batch_size, "
                "then run again with --set run.retry_failed=true."
            )
        self._deliver(work, unit, Outcome.failed(ItemError("worker_crashed", "its worker kept dying on this unit")))
        self._process.committer.flush()
        return 1
