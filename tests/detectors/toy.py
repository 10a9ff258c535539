from torch import Tensor, nn

from xpose_ray.detectors.base import Batch, Detector
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.detectors.widths import Widths
from xpose_ray.settings import Section


class MeanEvidenceSettings(Section):
    width: int = 32
    """The width of the hidden layer."""


class MeanEvidence(Detector):
    Settings = MeanEvidenceSettings

    def __init__(self, settings: DetectorSettings, widths: Widths, classes: int) -> None:
        super().__init__(classes)
        width = settings.own(MeanEvidenceSettings).width
        self.network = nn.Sequential(nn.Linear(widths.evidence, width), nn.GELU(), nn.Linear(width, classes))

    def forward(self, batch: Batch) -> Tensor:
        items = Sets.evidence(batch)
        return self.network(items.mean(items.vectors))
