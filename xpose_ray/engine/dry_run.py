"""Counts and prices the calls that a build still needs, without making one or writing anything."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xpose_ray.common.plain_text import counted, table
from xpose_ray.engine.planner import plan_of, skip_reason, standing_outcomes
from xpose_ray.engine.scope import groups_to_plan, lookup_for, post_ids_of
from xpose_ray.engine.settings import AllSettings, RunSettings
from xpose_ray.engine.spending import MICRO, SpendingSettings, spent_usd
from xpose_ray.engine.stage import Group, Stage
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.scratch import KeySet
from xpose_ray.workspace.units import Outcome, Unit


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
        rows = [(p.provider, p.route, p.calls, dollars(p.usd)) for p in self.providers]
        count = f"{counted(self.calls, 'call is', 'calls are')} still needed, for {dollars(self.usd)}"
        lines = [
            table(["provider", "for", "calls", "cost"], rows),
            f"{count}." if self.exact else f"At most {count}. This bound falls as the build goes on.",
            f"Spent so far: {dollars(self.spent_usd)}, of a cap of {dollars(self.cap_usd)}.",
        ]
        if self.usd and self.cap_needed_usd > self.cap_usd:
            lines.append(f"To allow them all, add --set spending.cap_usd={_decimal(self.cap_needed_usd)}")
        return "\n".join([*lines, *self.notes])


def dollars(usd: float) -> str:
    return f"${_decimal(usd)}"


def _decimal(usd: float) -> str:
    """Cents, and as many more places as it takes."""
    text = f"{usd:.6f}"
    return text[:-4] + text[-4:].rstrip("0")


def estimate(workspace: Workspace, stages: Sequence[Stage], settings: AllSettings) -> Estimate:
    stages = stages[: max((number for number, stage in enumerate(stages, 1) if stage.payees()), default=0)]
    calls = Counter(dict.fromkeys((payee for stage in stages for payee in stage.payees()), 0))
    micro_usd: Counter[tuple[str, str]] = Counter()
    skipped: Counter[str] = Counter()
    exact = True
    for stage, unit, is_planned in _missing_units(workspace, stages, settings[RunSettings]) if stages else ():
        if isinstance(unit.task, Outcome):
            skipped[str(unit.task.reason)] += 1
            continue
        cost = stage.cost(unit)
        calls[cost.provider, cost.purpose] += cost.calls
        micro_usd[cost.provider, cost.purpose] += cost.micro_usd
        exact &= is_planned and cost.exact
    providers = tuple(ProviderEstimate(*payee, count, micro_usd[payee] / MICRO) for payee, count in calls.items())
    notes = tuple(note for stage in stages for note in stage.explain_skipped(skipped))
    return Estimate(providers, spent_usd(workspace), settings[SpendingSettings].cap_usd, exact, dict(skipped), notes)


def _missing_units(
    workspace: Workspace, stages: Sequence[Stage], run: RunSettings
) -> Iterator[tuple[Stage, Unit, bool]]:
    """Each unit that a paid stage skips or has yet to do, once. The flag is false if it is only foreseen."""
    groups, seen = groups_to_plan(post_ids_of(workspace), run), KeySet()
    with workspace.looking_up(lookup_for(workspace, len(groups))):
        for ids in groups:
            group = Group.of(workspace, ids.to_pylist())
            unfinished: dict[str, set[str]] = {}
            for stage in stages:
                behind = {post_id for name in stage.reads for post_id in unfinished.get(name, ())}
                waiting = [post for post in group.posts if post["post_id"] in behind and not skip_reason(stage, post)]
                behind = {post["post_id"] for post in waiting}
                ready = replace(group, posts=[p for p in group.posts if p["post_id"] not in behind])
                plan = plan_of(stage, ready)
                group.add(stage.name, plan)
                planned = {unit.key: unit for units in plan.values() for unit in units}
                units = {unit.key: unit for unit in stage.foreseen(waiting)} | planned
                skipped = {key for key, unit in units.items() if isinstance(unit.task, Outcome)}
                to_do = units.keys() - skipped - standing_outcomes(workspace, units, "", run.retry_failed).keys()
                unfinished[stage.name] = behind | {p for p, own in plan.items() if any(u.key in to_do for u in own)}
                if stage.payees():
                    yield from ((stage, units[key], key in planned) for key in seen.add(to_do | skipped))
