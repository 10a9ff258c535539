"""What a stage is, and what it knows of the posts in hand.

A *unit* is one piece of a stage's work, such as one page to download. A *recipe* is a digest of the settings and code
that decide a stage's output. A unit's key digests its recipe and its inputs, so finished work is never done again.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from xpose_ray.common.progress import Progress
from xpose_ray.engine.shared import Shared
from xpose_ray.settings import StageSettings
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

if TYPE_CHECKING:
    from xpose_ray.engine.runner import Runner

POST_COLUMNS = ("post_id", "text", "posted_at", "images", "image_sources", "content_id", "evidence_imported")
# Each post's units, by post id.
Plan = dict[str, list[Unit]]


class Cost(NamedTuple):
    """The most that a unit will ask of a service outside."""

    provider: str
    purpose: str
    calls: int
    micro_usd: int
    exact: bool = False


@dataclass
class Group:
    """Posts that go through the stages together."""

    workspace: Workspace
    posts: list[Row]
    keys: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """The keys of each post's units, by stage and post id."""
    memo: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What a stage has worked out while planning and leaves for later stages, under its own name and by post id."""

    @classmethod
    def of(cls, workspace: Workspace, post_ids: Sequence[str]) -> "Group":
        return cls(workspace, workspace.current("posts", POST_COLUMNS, about={"post_id": post_ids}).to_pylist())

    @property
    def about(self) -> dict[str, list[str]]:
        return {"post_id": [post["post_id"] for post in self.posts]}

    def only(self, post_ids: Collection[str]) -> "Group":
        def own(by_stage: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
            return {name: {p: values[p] for p in post_ids if p in values} for name, values in by_stage.items()}

        posts = [post for post in self.posts if post["post_id"] in post_ids]
        return Group(self.workspace, posts, own(self.keys), own(self.memo))

    def add(self, stage: str, plan: Plan) -> None:
        self.keys[stage] = {post_id: [unit.key for unit in units] for post_id, units in plan.items()}

    def rows(self, stage: str, table: str, columns: Sequence[str]) -> dict[str, list[Row]]:
        """What an earlier stage's units put in a table, by post id. A stage that is not in the build put nothing."""
        planned = self.keys.get(stage) or {post["post_id"]: [] for post in self.posts}
        wanted = {key for keys in planned.values() for key in keys}
        rows = self.workspace.current(table, ["key", *columns], keys=wanted).to_pylist() if wanted else []
        by_key = grouped(rows, "key")
        return {post_id: [row for key in keys for row in by_key.get(key, ())] for post_id, keys in planned.items()}


def grouped(rows: Sequence[Row], column: str) -> defaultdict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


class Stage(ABC):
    """A worker gets a copy. It calls `plan` on each group, `load` once if there is work, and `process` on each batch.

    Only `plan` and `process` must be written.
    """

    name: ClassVar[str]
    reads: ClassVar[Sequence[str]] = ()
    """The earlier stages whose rows `plan` reads."""
    serves_imported_evidence: ClassVar[bool] = False
    """Whether it also plans the posts that came with their excerpts. If not, they are skipped."""
    also_runs_alone: ClassVar[bool] = False
    """Whether commands also run it outside a build. No stage may then be planned from its rows."""
    is_io_bound: bool = False
    """Whether `process` mostly waits for a server or an engine. Several threads then call it at once."""
    has_work_to_do: bool = True
    """False if `plan` knows every outcome, so that the stage needs no room on the cluster."""
    seconds_per_post: float = 0.05
    """Roughly what a post takes on one of the pool's CPUs or GPUs. It decides how a cluster is shared out."""
    recipe: str
    """A digest of what changes this stage's output for the same inputs."""
    summary: str
    """One line for the plan that a person sees."""
    shared: Any = None
    """What `make_shared` gave, or a stand-in that passes each method call on to it."""
    run_id: str
    """Set, like `shared`, before `load`."""

    def __init__(self, workspace: Workspace, settings: StageSettings) -> None:
        self.workspace = workspace
        self.enabled = settings.enabled
        self.pool = settings.pool

    def plan_inputs(self) -> object:
        """What decides which units a post has, apart from the recipe and the earlier stages."""
        return None

    def library_state(self) -> object:
        """What it searches. After a change, a build plans every post again, but their plans stand until then."""
        return None

    def refresh(self) -> None:
        """Called on the driver before posts are planned, if earlier stages can add to what this one searches."""

    @abstractmethod
    def plan(self, group: Group) -> Plan:
        """The units that each of the group's posts needs, whether they are done or not."""

    def preflight(self, earlier: Sequence["Stage"]) -> None:
        """Raises SetupError if the posts' remaining work could not be paid for. It is called before any is done."""

    def begin(self, stored: Workspace) -> None:
        """Called once the settings are accepted, to note in the manifest what the stage uses."""

    def check_setup(self) -> None:
        """Raises SetupError, in seconds, if the work could not be done."""

    def prepare(self, runner: "Runner", run_id: str, progress: Progress) -> None:
        """Called on the driver before the first batch, to make what all of the workers will read."""

    def payees(self) -> list[tuple[str, str]]:
        """The `provider` and `purpose` of each kind of Cost that it can have."""
        return []

    def cost(self, unit: Unit) -> Cost:
        """Only a stage that has `payees` is asked."""
        raise NotImplementedError

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        """For a dry run, the most units that these posts can have once the stage's inputs are built."""
        return []

    def explain_skipped(self, reasons: Mapping[str, int]) -> list[str]:
        """For a dry run, what the user should know about the units that are skipped for these reasons."""
        return []

    def allowance(self) -> Callable[[Unit], bool]:
        """A function that is given a group's missing units in order, and says whether this run may do each."""
        return lambda unit: True

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        size = self.pool.batch_size
        return [units[start : start + size] for start in range(0, len(units), size)]

    def make_shared(self, shared: Shared) -> Any:
        """A thread-safe object that all of the stage's workers reach as `self.shared`. Its methods must not wait."""
        return None

    def load(self) -> None:
        """Loads the model."""

    @abstractmethod
    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        """An outcome for each unit, in order."""

    def unit(self, item_id: str, inputs: object, task: object) -> Unit:
        """`inputs` are JSON values, and all that the result depends on. `process` gets `task`, which is in no key."""
        return Unit(digest(self.recipe, inputs), self.recipe, item_id, task)

    def skip(self, item_id: str, reason: str) -> Unit:
        """A unit with a key of its own, so that the real one is still missing once the reason has gone."""
        return self.unit(item_id, ["skipped", reason, item_id], Outcome.skipped(reason))
