"""What a stage is: a function from a post's columns to more of them, in two steps, so that work can be resumed.

A *unit* is one piece of a stage's work, such as one page to download. A *recipe* is a digest of the settings and code
that decide a stage's output. A unit's key digests its recipe and its inputs, so finished work is never done again.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeVar

import pyarrow as pa

from xpose_ray.engine.spending import Budget, SpendingSettings
from xpose_ray.errors import ItemError, SetupError, XposeError
from xpose_ray.settings import StageSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

T = TypeVar("T")

# Each post's units, by post id.
Plan = dict[str, list[Unit]]
Deliver = Callable[[Unit, Outcome], None]

logger = logging.getLogger(__name__)


class Archive(Protocol):
    """What does not ride in a block: pixels and HTML, which go by address, and what was imported or got before."""

    def read_blob(self, blob: str) -> bytes: ...

    def put_blob(self, data: bytes) -> str: ...

    def read_html(self, blob: str) -> bytes: ...

    def put_html(self, html: bytes) -> str: ...

    def versions(self, table: str, column: str, ids: Collection[str], with_text: bool = False) -> list[Row]: ...


class Searched(Protocol):
    """A collection that a stage searches. After it changes, a build plans every post again."""

    size: int
    state: list[Any]

    def refresh(self) -> None: ...

    def update(self, runner: Any, run_id: str, progress: Any) -> None: ...


class Shared:
    """What all workers of a run have in common. Stages run at the same time, so two that need a thing get one."""

    budget: Budget | None = None

    def __init__(self, workspace: Workspace | None, run_id: str) -> None:
        self._workspace, self._run_id = workspace, run_id
        self._made: dict[object, Any] = {}

    def one(self, kind: Callable[..., T], *arguments: object) -> T:
        if kind not in self._made:
            self._made[kind] = kind(*arguments)
        return self._made[kind]

    def money(self, settings: SpendingSettings) -> Budget:
        self.budget = self.one(Budget, self._workspace, self._run_id, settings, True)
        return self.budget


def grouped(rows: Sequence[Row], column: str) -> defaultdict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


class Stage:
    """A worker gets a copy. It calls `plan` on each group, `load` once if there is work, and `process` on batches."""

    name: ClassVar[str]
    reads: Sequence[str] = ()
    """The columns that `plan` needs beside the post's own. Each is a list of rows, and most are named for a table."""
    writes: Sequence[str] = ()
    """The tables that its outcomes have rows in. Those rows join the post's column of the same name."""
    derives: ClassVar[Mapping[str, Mapping[str, pa.DataType]]] = {}
    """The fields of the columns that `plan` itself sets. They go on to later stages, and are not stored."""
    searches: Sequence[Searched] = ()
    serves_imported_evidence: ClassVar[bool] = False
    """Whether it also plans the posts that came with their excerpts. If not, they are skipped."""
    also_runs_alone: ClassVar[bool] = False
    """Whether commands also run it outside a build. No stage may then read its rows."""
    defers: bool = False
    """Whether it skips work that a later build with the same settings will do."""
    is_io_bound: bool = False
    """Whether `process` mostly waits for a server or an engine. Several threads then call it at once."""
    recipe: str
    """A digest of what changes this stage's output for the same inputs."""
    plan_inputs: object = None
    """What decides which units a post has, apart from the recipe and the earlier stages."""
    summary: str
    """One line for the plan that a person sees."""
    shared: Any = None
    """A `Messenger` to what `make_shared` gave. It is set before `load`."""
    message_gap_s: ClassVar[float] = 0.02
    """On Ray, the least time between two of a worker's messages to it. However many calls it has, they share one."""

    def __init__(self, archive: Archive, settings: StageSettings) -> None:
        self.archive, self.enabled, self.pool = archive, settings.enabled, settings.pool

    @property
    def has_work_to_do(self) -> bool:
        """False if `plan` knows every outcome, so that the stage needs no room on the cluster."""
        return any(
            getattr(type(self), name) is not getattr(Stage, name) for name in ("outcome_of", "process", "stream")
        )

    def plan(self, posts: Sequence[Row]) -> Plan:
        """The units that each post needs, whether they are done or not."""
        return {post["post_id"]: self.units_for(post) for post in posts}

    def units_for(self, post: Row) -> list[Unit]:
        """A stage has either this or a `plan` of its own."""
        raise NotImplementedError

    def begin(self) -> Mapping[str, Mapping[str, Any]]:
        """Called once the settings are accepted. It gives what the manifest should note of them."""
        return {}

    def check_setup(self) -> None:
        """Raises SetupError, in seconds, if the work could not be done."""

    def make_shared(self, shared: Shared) -> Any:
        """A thread-safe object that all of the stage's workers call. Its methods must not wait."""

    def load(self) -> None:
        """Loads the model."""

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        size = self.pool.batch_size
        return [units[start : start + size] for start in range(0, len(units), size)]

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        """An outcome for each unit, in order. It is not given those whose task is their outcome."""
        return list(map(self.outcome_of, units))

    def outcome_of(self, unit: Unit) -> Outcome:
        """For a stage that gains nothing from a batch, in place of `process`."""
        raise NotImplementedError

    def stream(self, units: Sequence[Unit], deliver: Deliver) -> None:
        """A stage whose replies cost money delivers each as it comes. A unit that is not delivered is held back."""
        for unit, outcome in zip(units, isolating_faults(self.process, units), strict=True):
            deliver(unit, outcome)

    def unit(self, item_id: str, inputs: object, task: object) -> Unit:
        """`inputs` are JSON values, and all that the result depends on. `process` gets `task`, which is in no key."""
        return Unit(digest(self.recipe, inputs), self.recipe, item_id, task)

    def skip(self, item_id: str, reason: str) -> Unit:
        """A unit with a key of its own, so that the real one is still missing once the reason has gone."""
        return self.unit(item_id, ["skipped", reason, item_id], Outcome.skipped(reason))

    def skip_reason(self, post: Row) -> str | None:
        if post["evidence_imported"] and not (self.enabled and self.serves_imported_evidence):
            return "evidence_imported"
        return None if self.enabled else "turned_off"

    def units_of(self, posts: Sequence[Row]) -> Plan:
        """Its own plan, with a skipped unit for each post that it does not serve."""
        skipped = {post["post_id"]: reason for post in posts if (reason := self.skip_reason(post))}
        served = [post for post in posts if post["post_id"] not in skipped]
        plan = self.plan(served) if served else {}
        return plan | {post_id: [self.skip(post_id, reason)] for post_id, reason in skipped.items()}


UNEXPECTED = "unexpected_error"
MIN_UNITS_TO_BLAME_THE_STAGE = 3


def require_working(stage: Stage, batch: Sequence[Unit], outcomes: Mapping[str, Outcome]) -> None:
    ends = [outcome for unit in batch if (outcome := outcomes.get(unit.key))]
    if len(ends) >= MIN_UNITS_TO_BLAME_THE_STAGE and all(end.reason == UNEXPECTED for end in ends):
        raise SetupError(f"{stage.name} fails on every unit of a batch, with {ends[-1].errors[0].detail}.")


def isolating_faults(process: Callable[[Sequence[Unit]], list[Outcome]], units: Sequence[Unit]) -> list[Outcome]:
    """If a batch raises, its units are done one by one, so that a bad one harms no other."""
    try:
        return process(units)
    except (XposeError, OSError):
        # These are never one unit's fault: a bad set-up, a full disk, a store that has gone away.
        raise
    except Exception as error:
        if len(units) > 1:
            return [isolating_faults(process, [unit])[0] for unit in units]
        if isinstance(error, ItemError):
            return [Outcome.failed(error)]
        logger.exception("Could not process %s", units[0].item_id)
        return [Outcome.failed(ItemError(UNEXPECTED, repr(error), retryable=True))]
