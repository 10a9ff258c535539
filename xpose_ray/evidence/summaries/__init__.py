"""A VLM's summary of each quoted page, for the ablation that uses summaries in place of quotes."""

from xpose_ray.engine.settings import AllSettings
from xpose_ray.evidence.declaration import Declaration
from xpose_ray.evidence.excerpts import ExcerptsSettings
from xpose_ray.evidence.texts import EvidenceForm


def _is_wanted(settings: AllSettings) -> bool:
    return settings[EvidenceForm].evidence == "summaries"


STAGE = Declaration(
    title="Summaries",
    is_in_build=_is_wanted,
    needs=lambda settings: settings[ExcerptsSettings].vlm_needs if _is_wanted(settings) else {},
)
