"""Counts and prices the calls that a build still needs, without making one or writing anything."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa

from xpose_ray.common.plain_text import counted, table
from xpose_ray.engine.blocks import add_results, as_results, columns_read, distinct_units, is_known
from xpose_ray.engine.plans import is_standing, read_group
from xpose_ray.engine.scope import groups_to_plan
from xpose_ray.engine.settings import AllSettings, RunSettings
from xpose_ray.engine.spending import MICRO, SpendingSettings, spent_usd
from xpose_ray.engine.stage import Stage
from xpose_ray.engine.tally import KeySet
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.units import Row, Unit


@dataclass(frozen=True)
class ProviderEstimate:
    provider: str
    """A search service, or an endpoint's model."""
    route: str
    """`text` or `image` for a search service, and the stage for an endpoint."""
    calls: int
    usd: float


@dataclass(frozen=True)
class Estimate:
    providers: tuple[ProviderEstimate, ...]
    spent_usd: float
    cap_usd: float
    exact: bool
    """If not, it is an upper bound: some queries are not written yet, or an endpoint bills by the token."""
    skipped: Mapping[str, int]
    """The paid units that will not be done, by reason."""
    notes: tuple[str, ...]

    @property
    def calls(self) -> int:
        return sum(provider.calls for provider in self.providers)

    @property
    def usd(self) -> float:
        return round(sum(provider.usd for provider in self.providers), 6)

    @property
    def cap_needed_usd(self) -> float:
        return round(self.spent_usd + self.usd, 6)

    def summary(self) -> str:
        if not self.providers:
            return "No live provider or endpoint with a key is chosen, so the build costs nothing."
        rows = [(p.provider, p.route, p.calls, f"${_decimal(p.usd)}") for p in self.providers]
        count = f"{counted(self.calls, 'call is', 'calls are')} still needed, for ${_decimal(self.usd)}"
        lines = [
            table(["provider", "for", "calls", "cost"], rows),
            f"{count}." if self.exact else f"At most {count}. This bound falls as the build goes on.",
            f"Spent so far: ${_decimal(self.spent_usd)}, of a cap of ${_decimal(self.cap_usd)}.",
        ]
        if self.usd and self.cap_needed_usd > self.cap_usd:
            lines.append(f"To allow them all, add --set spending.cap_usd={_decimal(self.cap_needed_usd)}")
        return "\n".join([*lines, *self.notes])


def _decimal(usd: float) -> str:
    """Cents, and as many more places as it takes."""
    text = f"{usd:.6f}"
    return text[:-4] + text[-4:].rstrip("0")


class Cost(NamedTuple):
    """The most that a unit will ask of a service outside."""

    provider: str
    purpose: str
    calls: int
    micro_usd: int
    exact: bool = False


class PaidStage(Stage, ABC):
    """What a stage that may cost money adds, so that a build can be priced before it is paid for."""

    @abstractmethod
    def payees(self) -> list[tuple[str, str]]:
        """The `provider` and `purpose` of each kind of Cost that it can have under these settings."""

    @abstractmethod
    def cost(self, unit: Unit) -> Cost: ...

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        """The most units that these posts can have once the stage's inputs are built."""
        return []

    def explain_skipped(self, reasons: Mapping[str, int]) -> list[str]:
        """What the user should know about the units that are skipped for these reasons."""
        return []

    def preflight(self, workspace: Workspace, needed: Callable[[], Estimate]) -> None:
        """Raises SetupError if what is still `needed` could not be paid for. Asking that plans every post."""


def estimate(workspace: Workspace, stages: Sequence[Stage], settings: AllSettings, ids: pa.ChunkedArray) -> Estimate:
    paid = [stage for stage in stages if isinstance(stage, PaidStage) and stage.payees()]
    calls = Counter(dict.fromkeys((payee for stage in paid for payee in stage.payees()), 0))
    micro_usd: Counter[tuple[str, str]] = Counter()
    skipped: Counter[str] = Counter()
    exact, run, seen = True, settings[RunSettings], KeySet()
    for group in groups_to_plan(ids, run) if paid else ():
        posts = read_group(workspace, group.to_pylist(), stages)
        for stage, units, planned in _missing_units(workspace, stages[: stages.index(paid[-1]) + 1], posts, run):
            for unit in map(units.__getitem__, seen.add(units)):
                if is_known(unit):
                    skipped[str(unit.task.reason)] += 1
                    continue
                cost = stage.cost(unit)
                calls[cost.provider, cost.purpose] += cost.calls
                micro_usd[cost.provider, cost.purpose] += cost.micro_usd
                exact &= unit.key in planned and cost.exact
    providers = tuple(ProviderEstimate(*payee, count, micro_usd[payee] / MICRO) for payee, count in calls.items())
    notes = tuple(note for stage in paid for note in stage.explain_skipped(skipped))
    return Estimate(providers, spent_usd(workspace), settings[SpendingSettings].cap_usd, exact, dict(skipped), notes)


def preflight(workspace: Workspace, stages: Sequence[Stage], settings: AllSettings, ids: pa.ChunkedArray) -> None:
    """Raises SetupError if these posts' remaining work could not be paid for."""
    for number, stage in enumerate(stages, 1):
        if isinstance(stage, PaidStage):
            stage.preflight(workspace, cache(partial(estimate, workspace, stages[:number], settings, ids)))


def _missing_units(
    workspace: Workspace, stages: Sequence[Stage], posts: Sequence[Row], run: RunSettings
) -> Iterator[tuple[PaidStage, dict[str, Unit], dict[str, Unit]]]:
    """For each paid stage, the units that it skips or has yet to do, and all that are planned and not only foreseen."""
    # The posts for which a column is not complete yet.
    unfinished: defaultdict[str, set[str]] = defaultdict(set)
    for stage in stages:
        behind = {post_id for column in stage.reads for post_id in unfinished[column]}
        waiting = [post for post in posts if post["post_id"] in behind and not stage.skip_reason(post)]
        behind = {post["post_id"] for post in waiting}
        ready = [post for post in posts if post["post_id"] not in behind]
        planned = distinct_units(plan := stage.units_of(ready))
        foreseen = stage.foreseen(waiting) if isinstance(stage, PaidStage) else ()
        units = {unit.key: unit for unit in foreseen} | planned
        schemas = {name: workspace.schema(name) for name in stage.writes if name in columns_read(stages)}
        stored = {k: r for k, r in workspace.results(units, schemas).items() if is_standing(r, "", run.retry_failed)}
        known = {key: unit.task for key, unit in units.items() if is_known(unit)}
        add_results(stage, ready, plan, results := as_results(known, schemas) | stored)
        behind |= {post_id for post_id, own in plan.items() if any(unit.key not in results for unit in own)}
        for column in (*stage.writes, *stage.derives):
            unfinished[column] |= behind
        if isinstance(stage, PaidStage) and stage.payees():
            yield stage, {key: unit for key, unit in units.items() if key in known or key not in stored}, planned
