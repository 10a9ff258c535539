"""Summaries: one unit for each post and page that has an excerpt."""

from collections.abc import Sequence
from dataclasses import replace

from xpose_ray.engine.stage import Group, Plan, grouped
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts import ExcerptsSettings
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.evidence.summaries import writing
from xpose_ray.evidence.texts import EVIDENCE_TEXTS, about_evidence
from xpose_ray.evidence.vlm_stage import Demand, VlmStage
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit


class SummariesStage(VlmStage):
    name = "summaries"
    seconds_per_post = 2
    reads = ("excerpts", "captions")
    serves_imported_evidence = True

    def __init__(self, context: Context) -> None:
        excerpts = context.settings[ExcerptsSettings]
        super().__init__(context, StageSettings(pool=excerpts.pool), excerpts.vlm, "excerpts")
        self._most_pages = context.settings[SearchSettings].most_pages
        self._page_tokens = excerpts.page_tokens
        self.recipe = digest(self.name, self.model_recipe, writing.PROMPT, writing.SCHEMA, self._page_tokens)

    def plan(self, group: Group) -> Plan:
        # The text's digest is an input because an imported page's id does not follow its text.
        query = f"""SELECT post_id, page_id, sha256(text) AS content, list(route ORDER BY route) AS routes
            FROM ({EVIDENCE_TEXTS["articles"]}) GROUP BY ALL ORDER BY ALL"""
        post_ids = [post["post_id"] for post in group.posts]
        about = about_evidence(self.workspace, "articles", post_ids)
        pages = grouped(self.workspace.query(query, about=about).to_pylist(), "post_id")
        return {p: [self.unit(f"{p} {page['page_id']}", page, page) for page in pages[p]] for p in post_ids}

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        return [self.unit("", [post["post_id"], n], None) for post in posts for n in range(self._most_pages)]

    def demand(self, unit: Unit) -> Demand:
        return Demand(1, "", self._page_tokens, 0, writing.REPLY_TOKENS)

    def batches(self, units: Sequence[Unit]) -> list[Sequence[Unit]]:
        addresses = self.workspace.locate_pages({unit.task["page_id"] for unit in units})
        return super().batches([replace(u, task={**u.task, "address": addresses[u.task["page_id"]]}) for u in units])

    def answer(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks = [unit.task for unit in units]
        pages = self.workspace.page_texts([task["address"] for task in tasks])
        texts = writing.summarise(self.vlm, pages, self._page_tokens)
        outcomes = []
        for task, text in zip(tasks, texts, strict=True):
            row = {"post_id": task["post_id"], "page_id": task["page_id"], "kind": "summary", "text": text}
            rows = [{**row, "route": route} for route in task["routes"]]
            outcomes.append(Outcome.failed(text) if isinstance(text, ItemError) else Outcome.ok(excerpts=rows))
        return outcomes
