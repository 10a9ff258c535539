"""DT-Transformer (Papadopoulos et al.): self-attention over the image and the text, here with the evidence too."""

from torch import Tensor

from xpose_ray.detectors.base import Batch, Detector, as_logits, output_count
from xpose_ray.detectors.layers import EncoderSize, encoder, head, resize
from xpose_ray.detectors.sets import Sets
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.detectors.widths import Widths


class DtTransformer(Detector):
    Settings = EncoderSize

    def __init__(self, settings: DetectorSettings, widths: Widths, classes: int) -> None:
        super().__init__(classes)
        size = settings.own(EncoderSize)
        self.text, self.image, self.evidence = (resize(given, size.width) for given in widths)
        self.encoder = encoder(size, norm_first=False)
        self.head = head(size, output_count(classes))

    def forward(self, batch: Batch) -> Tensor:
        post = [self.image(batch.image), self.text(batch.text)]
        images = (found.map(self.image) for found in Sets.visual(batch))
        encoded = self.encoder(Sets.sequence(post, *images, Sets.evidence(batch).map(self.evidence)))
        return as_logits(self.head(encoded.mean(encoded.vectors)))
