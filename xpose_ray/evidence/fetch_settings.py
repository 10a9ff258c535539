"""Settings of the fetch stage."""

from pydantic import PositiveFloat, PositiveInt

from xpose_ray.settings import StageSettings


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
