"""Summaries: one unit for each post and page that has an excerpt."""

from collections.abc import Sequence

from xpose_ray.engine.stage import Plan, grouped
from xpose_ray.errors import ItemError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.excerpts import ExcerptsSettings
from xpose_ray.evidence.search.settings import SearchSettings
from xpose_ray.evidence.summaries import writing
from xpose_ray.evidence.texts import excerpts_of, quoted_articles
from xpose_ray.evidence.vlm_stage import Demand, VlmStage
from xpose_ray.settings import StageSettings
from xpose_ray.workspace.keys import content_id, digest
from xpose_ray.workspace.units import Outcome, Row, Unit


class SummariesStage(VlmStage):
    name = "summaries"
    reads = ("excerpts", "pages")
    writes = ("excerpts",)
    serves_imported_evidence = True

    def __init__(self, context: Context) -> None:
        excerpts = context.settings[ExcerptsSettings]
        super().__init__(context, StageSettings(pool=excerpts.pool), excerpts.vlm, "excerpts")
        self._most_pages = context.settings[SearchSettings].most_pages
        self._page_tokens = excerpts.page_tokens
        self.recipe = digest(self.name, self.model_recipe, writing.PROMPT, writing.SCHEMA, self._page_tokens)

    def plan(self, posts: Sequence[Row]) -> Plan:
        articles, plan = quoted_articles(self.archive, posts), dict[str, list[Unit]]()
        for post in posts:
            post_id, plan[post["post_id"]] = post["post_id"], []
            for page_id, rows in sorted(grouped(excerpts_of(post, "articles"), "page_id").items()):
                # The text's digest is an input because an imported page's id does not follow its text.
                page: Row = {"post_id": post_id, "page_id": page_id, "content": content_id(articles[page_id])}
                page["routes"] = sorted({row["route"] for row in rows})
                plan[post_id].append(self.unit(f"{post_id} {page_id}", page, page | {"text": articles[page_id]}))
        return plan

    def foreseen(self, posts: Sequence[Row]) -> list[Unit]:
        return [self.unit("", [post["post_id"], n], None) for post in posts for n in range(self._most_pages)]

    def demand(self, unit: Unit) -> Demand:
        return Demand(1, "", self._page_tokens, 0, writing.REPLY_TOKENS)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        tasks = [unit.task for unit in units]
        texts = writing.summarise(self.vlm, [task["text"] for task in tasks], self._page_tokens)
        outcomes = []
        for task, text in zip(tasks, texts, strict=True):
            row = {"post_id": task["post_id"], "page_id": task["page_id"], "kind": "summary", "text": text}
            rows = [{**row, "route": route} for route in task["routes"]]
            outcomes.append(Outcome.failed(text) if isinstance(text, ItemError) else Outcome.ok(excerpts=rows))
        return outcomes
