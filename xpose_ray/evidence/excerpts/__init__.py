"""Quotes the sentences of each page that bear on the post."""

from typing import Literal

from pydantic import Field, PositiveInt

from xpose_ray.encoders.settings import TextModel
from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration, Needs
from xpose_ray.settings import Section, StageSettings
from xpose_ray.vlm.settings import VlmSettings

RANKER_SENTENCES = 4

# What says that a page is about a post: only its words, the post's image on it, or the user who brought it.
Tie = Literal["words", "image", "user"]


class RankerSettings(Section):
    """How the ranker chooses the sentences of an excerpt."""

    encoder: TextModel = TextModel()
    """The sentence encoder that compares meanings; `min_relevance` suits the default one."""
    shortlist_sentences: PositiveInt = 16
    """How many sentences of a page are embedded and considered, which sets the ranker's speed."""
    min_relevance: float = Field(default=1.0, ge=-1, le=3)
    """The [relevance](building.md#choosing-quotes) that a quote needs. At 0 or below, next to every page is quoted."""


class ExcerptsSettings(StageSettings):
    """The sentences of each page that bear on the post."""

    selector: Literal["ranker", "vlm", "lead"] = "ranker"
    """What picks the sentences. `lead` takes a page's first ones with no model, which suits search snippets."""
    ranker: RankerSettings = RankerSettings()
    vlm: VlmSettings = VlmSettings()
    use_claim: bool = True
    """Whether the selector is given the model's claim beside the post's text."""
    page_tokens: PositiveInt = 2400
    """The most tokens of a page that the VLM is shown."""
    max_sentences: PositiveInt | None = None
    """The most sentences in one excerpt; null means 5, or for the ranker 4 and up to 6 for a long post."""

    @property
    def sentence_limit(self) -> int:
        """For the selectors other than the ranker."""
        return self.max_sentences or 5

    @property
    def vlm_needs(self) -> Needs:
        return {"excerpts.vlm": self.vlm, "excerpts.pool": self.vlm.fitted(self.pool)}


def _needs(settings: AllSettings) -> Needs:
    own = settings[ExcerptsSettings]
    by_selector: dict[str, Needs] = {"vlm": own.vlm_needs, "ranker": {"excerpts.ranker.encoder": own.ranker.encoder}}
    return by_selector.get(own.selector, {}) if own.enabled else {}


STAGE = Declaration(title="Choosing quotes", finds_evidence=True, settings={"excerpts": ExcerptsSettings}, needs=_needs)
