"""Settings of the search stage."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from xpose_ray.settings import Several, StageSettings

ProviderName = Literal["recorded", "local"]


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
