"""Which stages a build has, and their order."""

from collections.abc import Sequence

from xpose_ray.config import Config
from xpose_ray.models import ModelPins
from xpose_ray.stages.base import Stage
from xpose_ray.stages.calls import CallsStage
from xpose_ray.stages.captions import CaptionsStage
from xpose_ray.stages.claims import ClaimsStage
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.stages.excerpts import ExcerptsStage
from xpose_ray.stages.excluded import ExcludedSources
from xpose_ray.stages.fetch import FetchStage
from xpose_ray.stages.search import SearchStage
from xpose_ray.stages.snippets import SnippetsStage
from xpose_ray.stages.summaries import SummariesStage
from xpose_ray.stages.topics import TopicsStage
from xpose_ray.stages.visual_evidence import VisualEvidenceStage
from xpose_ray.stages.visual_search import VisualSearchStage
from xpose_ray.workspace import Workspace


def stages_in_order(workspace: Workspace, config: Config, pins: ModelPins, excluded: ExcludedSources) -> list[Stage]:
    stages: list[Stage] = [ClaimsStage(workspace, config, pins)]
    if config.live_providers():
        stages.append(CallsStage(workspace, config))
    stages += [
        SearchStage(workspace, config.search),
        FetchStage(workspace, config.fetch, excluded, {provider.name for provider in config.live_providers()}),
        SnippetsStage(workspace, excluded),
        ExcerptsStage(workspace, config, pins, excluded),
    ]
    if config.captions.enabled:
        stages.append(CaptionsStage(workspace, config, excluded))
    if config.visual_evidence.enabled:
        stages += [VisualSearchStage(workspace, config), VisualEvidenceStage(workspace, config, excluded)]
    if config.data.evidence == "summaries":
        stages.append(SummariesStage(workspace, config, pins))
    stages.append(EmbeddingsStage(workspace, config, pins))
    if config.topics.enabled:  # Last, so that turning it on or off changes no other stage's basis.
        stages.append(TopicsStage(workspace, config, pins))
    return stages


def embeddings_among(stages: Sequence[Stage]) -> EmbeddingsStage:
    """Every build has one."""
    return next(stage for stage in stages if isinstance(stage, EmbeddingsStage))
