"""Counts and prices the calls that a build still needs, without making one or writing anything."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xpose_ray.config import Config
from xpose_ray.evidence.spending import MICRO, in_micro_usd, spent_usd
from xpose_ray.models import ModelPins
from xpose_ray.plain_text import table
from xpose_ray.plurals import counted
from xpose_ray.routes import Route
from xpose_ray.stages.base import Group
from xpose_ray.stages.calls import CallsStage, post_queries
from xpose_ray.stages.claims import ClaimsStage
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.stages.planner import standing_outcomes
from xpose_ray.stages.scope import group_size, in_groups, lookup_for, post_ids_of
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.scratch import KeySet
from xpose_ray.workspace.units import Outcome, Row

COLUMNS = ("post_id", "text", "images", "image_sources")


@dataclass(frozen=True)
class ProviderEstimate:
    provider: str
    route: Route
    calls: int
    usd: float


@dataclass(frozen=True)
class Estimate:
    providers: tuple[ProviderEstimate, ...]
    spent_usd: float
    cap_usd: float
    exact: bool
    """If not, it is an upper bound: some posts' queries are not written yet."""
    without_url: int = 0
    """Searches by image that cannot be made, since the provider needs a public URL and the image has none."""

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
            return "No live provider is chosen, so the build makes no search calls."
        rows = [(p.provider, p.route, p.calls, dollars(p.usd)) for p in self.providers]
        count = f"{counted(self.calls, 'call is', 'calls are')} still needed, for {dollars(self.usd)}"
        lines = [
            table(["provider", "route", "calls", "cost"], rows),
            f"{count}." if self.exact else f"At most {count}; the count is exact once the claims are written.",
            f"Spent so far: {dollars(self.spent_usd)}, of a cap of {dollars(self.cap_usd)}.",
        ]
        if self.usd and self.cap_needed_usd > self.cap_usd:
            lines.append(f"To allow them all, add --set spending.cap_usd={_decimal(self.cap_needed_usd)}")
        if self.without_url:
            searches = counted(self.without_url, "search", "searches")
            lines.append(f"{searches} by image cannot be made: the image has no public URL.")
            lines.append(
                "If no image has one, the build is refused, and names the providers that take the image itself."
            )
        return "\n".join(lines)


def dollars(usd: float) -> str:
    return f"${_decimal(usd)}"


def _decimal(usd: float) -> str:
    """Cents, and as many more places as it takes."""
    text = f"{usd:.6f}"
    return text[:-4] + text[-4:].rstrip("0")


class _StoredPins(ModelPins):
    """Never asks the hub: a model that the workspace has not used has written no claims."""

    def revision(self, repository: str, wanted: str | None, setting: str, probe: str = "config.json") -> str:
        return self.revisions.get(f"{repository}@{wanted}" if wanted else repository, wanted or "unused")


def estimate(workspace: Workspace, config: Config) -> Estimate:
    """Raises InputError for a credibility list that the build would refuse."""
    ExcludedSources(workspace, config.credibility)
    stage = CallsStage(workspace, config)
    if not stage.providers:
        return Estimate((), spent_usd(workspace), config.spending.cap_usd, exact=True)
    calls: Counter[tuple[str, Route]] = Counter()
    counted = KeySet()
    unwritten = without_url = 0
    post_ids = post_ids_of(workspace, "evidence_imported IS NOT true")
    with workspace.looking_up(lookup_for(workspace, post_ids, config.run)):
        for ids in in_groups(post_ids, group_size(config.run)):
            posts = workspace.current("posts", COLUMNS, about={"post_id": ids}).to_pylist()
            queries, more = _known_queries(workspace, config, posts)
            unwritten += more
            units = {unit.key: unit for units in stage.plan_for(posts, queries).values() for unit in units}
            new = counted.add(units)
            needed = _still_needed(workspace, config, new)
            for key in new:
                if isinstance(task := units[key].task, Outcome):
                    without_url += 1
                elif key in needed:
                    calls[task.provider.name, task.provider.route] += 1
    providers = []
    for provider in stage.providers:
        takes_claims = provider.route == "text" and provider in stage.for_pages
        count = calls[provider.name, provider.route] + (unwritten if takes_claims else 0)
        usd = count * in_micro_usd(provider.price_usd) / MICRO
        providers.append(ProviderEstimate(provider.name, provider.route, count, usd))
    exact = not unwritten or all(provider.route == "image" for provider in stage.for_pages)
    return Estimate(tuple(providers), spent_usd(workspace), config.spending.cap_usd, exact, without_url)


def _known_queries(workspace: Workspace, config: Config, posts: Sequence[Row]) -> tuple[dict[str, list[str]], int]:
    """Each post's queries as far as they are known, and the most that claims still to be written can add."""
    search = config.search
    if not (config.claims.enabled and search.generated_queries):
        return {post["post_id"]: post_queries(post, [], search) for post in posts}, 0
    group = Group(workspace, list(posts))
    stage = ClaimsStage(workspace, config.claims, _StoredPins(workspace.manifest.revisions))
    plan = stage.plan(group)
    group.add(stage.name, plan)
    needed = _still_needed(workspace, config, (unit.key for units in plan.values() for unit in units))
    unwritten = {post_id for post_id, units in plan.items() if any(unit.key in needed for unit in units)}
    claims = group.rows(stage.name, "claims", ["queries"])
    queries = {post["post_id"]: post_queries(post, claims[post["post_id"]], search) for post in posts}
    if not search.use_post_text:
        # The text is then searched for only in place of a claim's queries, so the bound covers it.
        queries |= {post_id: [] for post_id in unwritten}
    return queries, len(unwritten) * min(search.generated_queries, config.claims.max_queries)


def _still_needed(workspace: Workspace, config: Config, keys: Iterable[str]) -> set[str]:
    keys = set(keys)
    return keys - standing_outcomes(workspace, keys, "", config.run.retry_failed).keys()
