"""Fact-check matching: one unit for each post."""

from collections.abc import Sequence
from datetime import UTC, datetime

from xpose_ray.common.plain_text import counted
from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.fact_checks import FactChecksSettings
from xpose_ray.evidence.fact_checks.matching import FactCheckMatch, match_fact_checks
from xpose_ray.evidence.fact_checks.same_claim import same_claim
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances import gives_stances
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.library.collections import FACT_CHECKS
from xpose_ray.library.text_search import TextSearch
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when posts should be matched again.
MATCHING_VERSION = 3


class FactChecksStage(Stage):
    name = "fact_checks"
    reads = ("image_texts",)
    writes = ("fact_check_matches",)

    def __init__(self, context: Context) -> None:
        super().__init__(
            context.workspace, StageSettings(pool=context.settings[FactChecksSettings].fitted(context.settings))
        )
        self._index, self._models = context.index_of(FACT_CHECKS), None
        if gives_stances(context.settings):
            self._models = InferenceModels.pinned(context.settings, context.pins)
        self.recipe = digest(self.name, MATCHING_VERSION, self._models and self._models.recipe)
        self.summary = f"{counted(self._index.size, 'published fact-check')} in the library"
        self.searches = [self._index]

    @property
    def has_work_to_do(self) -> bool:
        return bool(self._index.size)

    def plan(self, posts: Sequence[Row]) -> Plan:
        return {
            post_id: [self.unit(post_id, [post_id, said, self._index.state], said)] if said and self._index.size else []
            for post_id, said in ((post["post_id"], statement(post)) for post in posts)
        }

    def load(self) -> None:
        self._search = TextSearch(self._index)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        outcomes = []
        for unit in units:
            matches = enumerate(match_fact_checks(self._search, unit.task), 1)
            rows = [{"post_id": unit.item_id, "rank": rank, **self._row(unit.task, match)} for rank, match in matches]
            outcomes.append(Outcome.ok(fact_check_matches=rows) if rows else Outcome.empty("no_match"))
        return outcomes

    def _row(self, post: str, match: FactCheckMatch) -> Row:
        found, seconds = match.fact_check, match.fact_check["reviewed_s"]
        return {
            **{name: found[name] for name in ("fact_check_url", "claim", "rating", "title", "publisher")},
            "reviewed_at": None if seconds is None else datetime.fromtimestamp(seconds, UTC),
            "score": match.score,
            **{"confident": match.confident, "is_denied": False, "covers_post": False},
            **(same_claim(post, found["claim"], self._models) if match.confident and self._models else {}),
        }
