"""Settings of the stages that gather evidence."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from xpose_ray.evidence.ranker_settings import RankerSettings
from xpose_ray.settings import Pool, Section, Several
from xpose_ray.vlm.settings import VlmSettings

ProviderName = Literal["recorded", "local"]


class StageSettings(Section):
    enabled: bool = True
    """Whether the stage runs; if not, its units are `skipped`."""
    pool: Pool = Pool()


class ClaimsSettings(StageSettings):
    """A claim, its context and search queries for each post."""

    vlm: VlmSettings = VlmSettings()
    max_queries: PositiveInt = 3
    """The most search queries that the model writes."""


class SearchSettings(StageSettings):
    """Pages found by a post's text and by its images."""

    text_providers: Several[ProviderName] = ("recorded", "local")
    """Who is asked on the text route."""
    image_providers: Several[ProviderName] = ("recorded", "local")
    """Who is asked on the image route."""
    results_per_route: PositiveInt = 10
    """Distinct results kept for each post and route, taken in turn from each provider and query."""
    use_post_text: bool = True
    """Whether the post's own text is a query. It always is for a post that has no generated one."""
    generated_queries: NonNegativeInt = 3
    """How many of the model's queries are used."""
    max_hash_distance: NonNegativeInt = 10
    """How many of a perceptual hash's 64 bits may differ between two copies of an image."""


class FetchSettings(StageSettings):
    """Getting each hit's page and extracting its article."""

    download_unsaved: bool = False
    """Whether to download `recorded` hits that came without a saved page."""
    allow_private_addresses: bool = False
    """Whether hits may point at loopback, private and link-local addresses."""
    concurrency: PositiveInt = 32
    """Downloads that each actor has in flight."""
    timeout_s: PositiveFloat = 30
    """How long one download may take."""
    max_page_mib: PositiveFloat = 10
    """The largest page, after decompression."""
    extract_timeout_s: PositiveFloat = 30
    """How long extraction may take on one page."""


class CredibilitySettings(Section):
    """Sources that give no evidence."""

    exclude_social: bool = True
    """Whether X, Facebook, Instagram, YouTube and TikTok are left out."""
    lists: Several[str] = ()
    """Files of low-credibility domains: CRED-1, MBFC ratings, a JSON list, or one domain a line."""


class ExcerptsSettings(StageSettings):
    """The sentences of each page that bear on the post."""

    selector: Literal["ranker", "vlm"] = "ranker"
    """What picks the sentences."""
    ranker: RankerSettings = RankerSettings()
    vlm: VlmSettings = VlmSettings()
    use_claim: bool = True
    """Whether the selector is given the model's claim beside the post's text."""
    page_tokens: PositiveInt = 3000
    """The most tokens of a page that the VLM is shown."""
    max_sentences: PositiveInt = 5
    """The most sentences that the VLM may pick."""
