"""Fact-check matching: one unit for each post."""

from collections.abc import Sequence
from datetime import UTC, datetime

from xpose_ray.common.plain_text import counted
from xpose_ray.engine.stage import Plan, Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.fact_checks import FactChecksSettings
from xpose_ray.evidence.fact_checks.matching import FactCheckMatch, match_fact_checks
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances import StancesSettings, gives_stances
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.evidence.stances.weighing import MIN_CONTRADICTION
from xpose_ray.library.collections import FACT_CHECKS
from xpose_ray.library.ratings import is_rated_true
from xpose_ray.library.text_search import TextSearch
from xpose_ray.settings import StageSettings
from xpose_ray.text.denials import rejects
from xpose_ray.text.key_terms import key_terms
from xpose_ray.text.posts import claims_of, disowns_itself, plain_query
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when posts should be matched again.
MATCHING_VERSION = 1
SENTENCES_WEIGHED = 2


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
            self._models = InferenceModels.pinned(context.settings[StancesSettings], context.pins)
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
        would_decide = match.confident and is_rated_true(found["rating"]) is not None
        return {
            **{name: found[name] for name in ("fact_check_url", "claim", "rating", "title", "publisher")},
            "reviewed_at": None if seconds is None else datetime.fromtimestamp(seconds, UTC),
            "score": match.score,
            "confident": match.confident,
            "is_denied": would_decide and self._denies(post, found["claim"]),
        }

    def _denies(self, post: str, claim: str) -> bool:
        if rejects(plain_query(post)) != rejects(claim) or disowns_itself(post):
            return True
        closest = sorted(claims_of(post), key=lambda own: -len(key_terms(own) & key_terms(claim)))[:SENTENCES_WEIGHED]
        scores = self._models.score((own, claim) for own in closest) if self._models else {}
        return any(contradicted >= MIN_CONTRADICTION for _, contradicted in scores.values())
