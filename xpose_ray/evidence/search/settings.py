"""Settings of the search stage, and of the live services that it can ask."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from xpose_ray.common.api_keys import read_key
from xpose_ray.common.retries import RetryPolicy
from xpose_ray.common.routes import ROUTES, Route
from xpose_ray.evidence.search.service import Kind, Service, service_query
from xpose_ray.evidence.search.services.factcheck import FactCheck
from xpose_ray.evidence.search.services.resellers import ScrapingDog, SerpApi, Serper
from xpose_ray.evidence.search.services.searxng import SearXng
from xpose_ray.evidence.search.services.vision import Vision
from xpose_ray.evidence.search.services.wikipedia import Wikipedia
from xpose_ray.settings import BaseUrl, Pool, Section, Several, StageSettings

OFFLINE_PROVIDERS = ("recorded", "local")


@dataclass(frozen=True)
class Provider:
    """One kind of search at one live service."""

    service_name: str
    service: Service
    kind: Kind

    @property
    def name(self) -> str:
        return f"{self.service_name}_images" if self.kind == "images" else self.service_name

    @property
    def route(self) -> Route:
        return "image" if self.kind == "reverse" else "text"

    @property
    def price_usd(self) -> float:
        return getattr(self.service, f"{self.kind}_usd", 0)

    @property
    def identity(self) -> object:
        """What decides an answer, beside the query. The address, key and price do not."""
        return [self.service_name, self.kind, self.service.options()]

    def key(self) -> str:
        return read_key(self.service.api_key_env, f"search.{self.service_name}.api_key_env")

    def query_for(self, text: str) -> str:
        return service_query(text, self.service.max_query_words, self.service.max_query_chars)


class PresignSettings(Section):
    """A private bucket of the user's, through which local images reach a service that needs a URL."""

    bucket_url: str | None = Field(default=None, pattern=r"^s3://[a-z0-9][a-z0-9.-]+(/[^@?#]*)?$")
    """`s3://bucket/prefix`; null means that nothing is uploaded."""
    endpoint_url: BaseUrl | None = None
    """The address of an S3-compatible store; null means AWS."""
    region: str | None = None
    """The bucket's region; null takes it from the AWS configuration."""
    expires_s: PositiveInt = 900
    """How long each URL works."""


class CallSettings(RetryPolicy):
    """How live services are called. None of this changes a result."""

    pool: Pool = Pool(batch_size=64)
    max_attempts: PositiveInt = 4
    retry_wait_s: NonNegativeFloat = 2
    max_failures_in_a_row: PositiveInt = 10
    """How many calls may fail with no answer between them before the provider counts as down."""


class SearchSettings(StageSettings):
    """Pages found by a post's text and by its images."""

    text_providers: Several[str] = OFFLINE_PROVIDERS
    """Who is asked on the text route."""
    image_providers: Several[str] = OFFLINE_PROVIDERS
    """Who is asked on the image route."""
    visual_providers: Several[str] = OFFLINE_PROVIDERS
    """Who is asked for images by the post's text, if `visual_evidence` is enabled."""
    results_per_route: PositiveInt = 10
    """Distinct results kept for each post and route, taken in turn from each provider and query."""
    use_post_text: bool = True
    """Whether the post's own text is a query. It always is for a post that has no generated one."""
    generated_queries: NonNegativeInt = 3
    """How many of the model's queries are used."""
    calls: CallSettings = CallSettings()
    presign: PresignSettings = PresignSettings()

    scrapingdog: ScrapingDog = ScrapingDog()
    serpapi: SerpApi = SerpApi()
    serper: Serper = Serper()
    vision: Vision = Vision()
    searxng: SearXng = SearXng()
    wikipedia: Wikipedia = Wikipedia()
    factcheck: FactCheck = FactCheck()

    @model_validator(mode="after")
    def _providers_exist(self) -> Self:
        live: dict[str, list[str]] = {route: list(self.offered(route)) for route in ROUTES}
        live["visual"] = [name for name, provider in self.offered("text").items() if provider.kind == "images"]
        for use, names in live.items():
            known = [*OFFLINE_PROVIDERS, *names]
            if unknown := [name for name in getattr(self, f"{use}_providers") if name not in known]:
                raise ValueError(f"{use}_providers cannot have {unknown[0]}; choose from {', '.join(known)}")
        return self

    @property
    def most_pages(self) -> int:
        """The most that one post can find."""
        return self.results_per_route * sum(bool(self.chosen(route)) for route in ROUTES)

    def chosen(self, route: Route) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.text_providers if route == "text" else self.image_providers))

    def services(self) -> dict[str, Service]:
        return {name: value for name, value in self if isinstance(value, Service)}

    def offered(self, route: Route) -> dict[str, Provider]:
        providers = (Provider(name, s, kind) for name, s in self.services().items() for kind in s.kinds)
        return {provider.name: provider for provider in providers if provider.route == route}

    def live_providers(self) -> list[Provider]:
        """Those chosen for the two routes that make calls."""
        chosen = (self.offered(route).get(name) for route in ROUTES for name in self.chosen(route))
        return list(filter(None, chosen)) if self.enabled else []
