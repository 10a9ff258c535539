"""Fact-check matching: one unit for each post."""

from datetime import UTC, datetime

from xpose_ray.common.plain_text import counted
from xpose_ray.engine.stage import Stage
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.fact_checks import FactChecksSettings
from xpose_ray.evidence.fact_checks.matching import FactCheckMatch, match_fact_checks, same_claim
from xpose_ray.evidence.image_text.stage import statement
from xpose_ray.evidence.stances import gives_stances
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.library.collections import FACT_CHECKS
from xpose_ray.library.text_search import TextSearch
from xpose_ray.settings import StageSettings
from xpose_ray.web.fact_checks import is_known_fact_checker
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when posts should be matched again.
MATCHING_VERSION = 4


class FactChecksStage(Stage):
    name = "fact_checks"
    reads = ("image_texts",)
    writes = ("fact_check_matches",)

    def __init__(self, context: Context) -> None:
        settings, self._excluded = context.settings, context.excluded
        super().__init__(context.workspace, StageSettings(pool=settings[FactChecksSettings].fitted(settings)))
        self._index = context.index_of(FACT_CHECKS)
        self._models = InferenceModels.pinned(settings, context.pins) if gives_stances(settings) else None
        self.recipe = digest(self.name, MATCHING_VERSION, self._models and self._models.recipe, context.excluded.digest)
        self.summary = f"{counted(self._index.size, 'published fact-check')} in the library"
        self.searches = [self._index]

    @property
    def has_work_to_do(self) -> bool:
        return bool(self._index.size)

    def units_for(self, post: Row) -> list[Unit]:
        post_id, said = post["post_id"], statement(post)
        return [self.unit(post_id, [post_id, said, self._index.state], said)] if said and self._index.size else []

    def load(self) -> None:
        self._search = TextSearch(self._index)

    def outcome_of(self, unit: Unit) -> Outcome:
        matches = enumerate(match_fact_checks(self._search, unit.task, self._is_self_declared), 1)
        rows = [{"post_id": unit.item_id, "rank": rank, **self._row(unit.task, match)} for rank, match in matches]
        return Outcome.ok(fact_check_matches=rows) if rows else Outcome.empty("no_match")

    def _is_self_declared(self, fact_check: Row) -> bool:
        """Whether it is only a page's markup, from a site that nobody vouches for or that the user distrusts."""
        if (site := fact_check.get("markup_of")) is None:
            return False
        is_vouched_for = fact_check["is_site_imported"] or is_known_fact_checker(site)
        return not is_vouched_for or bool(self._excluded.filter.reason(fact_check["fact_check_url"]))

    def _row(self, post: str, match: FactCheckMatch) -> Row:
        found, seconds = match.fact_check, match.fact_check["reviewed_s"]
        return {
            **{name: found[name] for name in ("fact_check_url", "claim", "rating", "title", "publisher")},
            "reviewed_at": None if seconds is None else datetime.fromtimestamp(seconds, UTC),
            "score": match.score,
            "is_self_declared": self._is_self_declared(found),
            **{"confident": match.confident, "is_denied": False, "covers_post": False},
            **(same_claim(post, found["claim"], self._models) if match.confident and self._models else {}),
        }
