"""A VLM states each post's claim, and writes search queries for it."""

from pydantic import Field, PositiveInt

from xpose_ray.evidence.declaration import Declaration, Needs
from xpose_ray.settings import Pool, Section
from xpose_ray.vlm.settings import TRIAL_MODEL, VlmSettings
from xpose_ray.workspace.schemas import TEXTS, Table, texts


class ClaimsSettings(Section):
    """A claim, its context and search queries for each post."""

    enabled: bool | None = None
    """Whether the stage runs; null means that it does once `vlm.model` names another model than SmolVLM."""
    pool: Pool = Pool()
    vlm: VlmSettings = VlmSettings()
    max_queries: PositiveInt = 3
    """The most search queries that the model writes."""
    reply_scale: float = Field(default=1, gt=0, le=1)
    """Scales the limits on each field's length and each list's items; less is quicker."""

    @property
    def is_on(self) -> bool:
        return self.vlm.model != TRIAL_MODEL if self.enabled is None else self.enabled

    @property
    def needs(self) -> Needs:
        return {"claims.vlm": self.vlm, "claims.pool": self.vlm.fitted(self.pool)}


STAGE = Declaration(
    title="Reading the post",
    settings={"claims": ClaimsSettings},
    tables={
        "claims": Table(
            "The [VLM's](building.md#vision-language-models) reading of a post",
            texts("post_id", "claim")
            | {"entities": TEXTS, **texts("image_description", "ocr_text", "who", "what", "when", "where", "why")}
            | {"queries": TEXTS},
        )
    },
    needs=lambda settings: settings[ClaimsSettings].needs if settings[ClaimsSettings].is_on else {},
)
