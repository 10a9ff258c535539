"""How pages are downloaded, and which sources are left out."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from xpose_ray.common.retries import RetryPolicy
from xpose_ray.settings import Section, Several, StageSettings


class FetchSettings(RetryPolicy, StageSettings):
    """Getting each hit's page and extracting its article."""

    download_unsaved: bool = False
    """Whether to download `recorded` and `local` hits that have no saved page. Live providers' hits always are."""
    allow_private_addresses: bool = False
    """Whether hits, and the images that a table names, may point at loopback, private and link-local addresses."""
    concurrency: PositiveInt = 32
    """Downloads that each actor has in flight."""
    host_concurrency: PositiveInt = 1
    """Requests in flight to one host, from all actors together."""
    host_gap_s: NonNegativeFloat = 1
    """The pause between requests to one host, from all actors together. A longer `Crawl-delay` replaces it."""
    queue_timeout_s: PositiveFloat = 1200
    """How long a batch waits for its hosts' permits. URLs that are still waiting then are left to the next run."""
    timeout_s: PositiveFloat = 30
    """How long one request may take, with its body."""
    max_redirects: NonNegativeInt = 5
    """How many redirects are followed from one URL."""
    max_page_mib: PositiveFloat = 10
    """The largest page, after decompression."""
    extract_timeout_s: PositiveFloat = 30
    """How long extraction may take on one page."""


class CredibilitySettings(Section):
    """Sources that give no evidence."""

    enabled: bool = True
    """Whether any source is left out, by these settings or by the makers of an imported data set."""
    exclude_social: bool = True
    """Whether X, Facebook, Instagram, YouTube and TikTok are left out."""
    lists: Several[str] = ()
    """Files of low-credibility domains: CRED-1, MBFC ratings, a JSON list, or one domain a line."""
