"""`Config`, which has every section of the settings."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model, model_validator

from xpose_ray.config.experiments import DataSettings, EvaluateSettings, TrainSettings, TuneSettings
from xpose_ray.config.imports import ImportSettings
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.engine.settings import AllSettings, RunSettings
from xpose_ray.engine.spending import SpendingSettings
from xpose_ray.evidence.stages import STAGES
from xpose_ray.settings import Section

_SECTIONS: dict[str, Any] = {name: (kind, kind()) for stage in STAGES.values() for name, kind in stage.settings.items()}
_StageSections: Any = create_model("StageSections", __base__=AllSettings, **_SECTIONS)


class VerdictSettings(Section):
    """A probability of being misleading between these two gives the verdict `unsure`."""

    unsure_from: float = Field(default=0.35, ge=0, le=1)
    """At or below this, a post is not misleading."""
    unsure_to: float = Field(default=0.65, ge=0, le=1)
    """At or above this, a post is misleading."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.unsure_from > self.unsure_to:
            raise ValueError("unsure_from must not be above unsure_to")
        return self


class Config(_StageSections):
    """The sections that the stages declare, and then these."""

    imports: ImportSettings = ImportSettings()
    data: DataSettings = DataSettings()
    detector: DetectorSettings = DetectorSettings()
    train: TrainSettings = TrainSettings()
    tune: TuneSettings = TuneSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    verdicts: VerdictSettings = VerdictSettings()
    spending: SpendingSettings = SpendingSettings()
    run: RunSettings = RunSettings()

    if TYPE_CHECKING:

        def __getattr__(self, stage_section: str) -> Any: ...
