"""Claims: one unit for each post."""

from collections.abc import Sequence
from dataclasses import asdict

from xpose_ray.errors import ItemError
from xpose_ray.evidence.claims import ClaimsSettings
from xpose_ray.evidence.claims.brevity import BriefVlm
from xpose_ray.evidence.claims.post_stage import PostVlmStage
from xpose_ray.evidence.claims.prompts import claims_recipe, claims_reply_tokens
from xpose_ray.evidence.claims.writing import write_claims
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.vlm_stage import Demand
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Unit


class ClaimsStage(PostVlmStage):
    name = "claims"
    writes = ("claims",)

    def __init__(self, context: Context) -> None:
        settings = context.settings[ClaimsSettings]
        super().__init__(context, settings.is_on)
        self._max_queries = settings.max_queries
        self._reply_scale = settings.reply_scale
        self.recipe = digest(self.name, self.model_recipe, claims_recipe(), settings.max_queries, settings.reply_scale)

    def demand(self, unit: Unit) -> Demand:
        (text, images), reply_tokens = unit.task, claims_reply_tokens(self._max_queries)
        # The later steps are shown the earlier ones' replies.
        return Demand(3, text, reply_tokens // 2, len(images), reply_tokens)

    def units_at_once(self) -> int | None:
        """Where requests overlap, each post takes its three steps at its own pace and waits for no other."""
        return super().units_at_once() or (self.pool.batch_size if self.is_io_bound else None)

    def process(self, units: Sequence[Unit]) -> list[Outcome]:
        vlm, posts = BriefVlm(self.vlm, self._reply_scale), self.texts_and_images(units)
        return [
            Outcome.failed(claim)
            if isinstance(claim, ItemError)
            else Outcome.ok(claims=[{"post_id": unit.item_id, **asdict(claim)}])
            for unit, claim in zip(units, write_claims(vlm, posts, self._max_queries), strict=True)
        ]
