"""Settings of the stages that gather evidence."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from xpose_ray.evidence.ranker.settings import RankerSettings
from xpose_ray.settings import Pool, Section, Several, StageSettings
from xpose_ray.vlm.settings import TRIAL_MODEL, VlmSettings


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


class CredibilitySettings(Section):
    """Sources that give no evidence."""

    enabled: bool = True
    """Whether any source is left out, by these settings or by the makers of an imported data set."""
    exclude_social: bool = True
    """Whether X, Facebook, Instagram, YouTube and TikTok are left out."""
    lists: Several[str] = ()
    """Files of low-credibility domains: CRED-1, MBFC ratings, a JSON list, or one domain a line."""


class ExcerptsSettings(StageSettings):
    """The sentences of each page that bear on the post."""

    selector: Literal["ranker", "vlm", "lead"] = "ranker"
    """What picks the sentences. `lead` takes a page's first ones with no model, which suits search snippets."""
    ranker: RankerSettings = RankerSettings()
    vlm: VlmSettings = VlmSettings()
    use_claim: bool = True
    """Whether the selector is given the model's claim beside the post's text."""
    page_tokens: PositiveInt = 3000
    """The most tokens of a page that the VLM is shown."""
    max_sentences: PositiveInt = 5
    """The most sentences that the VLM or `lead` may pick."""


class CaptionsSettings(StageSettings):
    """The title of each page that a post's image found, and what the page says of that image."""

    max_image_downloads: NonNegativeInt = 6
    """How many of a downloaded page's images are compared with the post's, when no address leads to a caption."""


class VisualEvidenceSettings(StageSettings):
    """The images that a post's text finds, from `search.visual_providers`."""

    enabled: bool = False
    """Whether images are searched for, fetched and embedded, and shown to the detectors that take them."""
    results_per_post: PositiveInt = 10
    """Distinct images kept for each post, before they are filtered by source."""
