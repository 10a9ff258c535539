"""Calls to live search services. Each distinct search is paid for once, whichever posts need it."""

from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.search.settings import Provider, SearchSettings
from xpose_ray.evidence.visual_evidence import VisualEvidenceSettings
from xpose_ray.workspace.schemas import INTEGER, TEXT, TIME, Table, texts


def live_visual_providers(settings: AllSettings) -> list[Provider]:
    search = settings[SearchSettings]
    offered, on = search.offered("text"), search.enabled and settings[VisualEvidenceSettings].enabled
    return [offered[name] for name in search.visual_providers if on and name in offered]


def live_providers(settings: AllSettings) -> list[Provider]:
    """All that make calls, each once."""
    wanted = [*settings[SearchSettings].live_providers(), *live_visual_providers(settings)]
    return list({(provider.name, provider.kind): provider for provider in wanted}.values())


STAGE = Declaration(
    title="Search services",
    finds_evidence=True,
    tables={
        "search_results": Table(
            "A result of a call to a [live provider](providers.md)",
            texts("provider", "query")
            | {"rank": INTEGER, **texts("url", "title", "snippet", "image_url")}
            | {"published_at": TIME, "fact_check_rating": TEXT},
        )
    },
    is_in_build=lambda settings: bool(live_providers(settings)),
    needs=lambda settings: (
        {"search.calls.pool": settings[SearchSettings].calls.pool} if live_providers(settings) else {}
    ),
)
