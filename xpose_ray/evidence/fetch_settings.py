"""Settings of the fetch stage."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from xpose_ray.settings import StageSettings


class FetchSettings(StageSettings):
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
    max_attempts: PositiveInt = 3
    """How often one run sends a request that meets a passing fault."""
    retry_wait_s: NonNegativeFloat = 1
    """The wait before a second attempt, which then doubles, unless `Retry-After` asks for more."""
    max_pause_s: PositiveFloat = 120
    """A host that asks for a longer pause is left to the next run."""
    queue_timeout_s: PositiveFloat = 1200
    """How long a batch waits for its hosts' turns. URLs that are still waiting then are left to the next run."""
    timeout_s: PositiveFloat = 30
    """How long one request may take, with its body."""
    max_redirects: NonNegativeInt = 5
    """How many redirects are followed from one URL."""
    max_page_mib: PositiveFloat = 10
    """The largest page, after decompression."""
    extract_timeout_s: PositiveFloat = 30
    """How long extraction may take on one page."""
