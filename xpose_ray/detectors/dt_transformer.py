"""DT-Transformer (Papadopoulos et al.): self-attention over the image and the text, here with the evidence too."""

from torch import Tensor

from xpose_ray.detectors.base import Batch, Detector, DetectorSpec, as_logits
from xpose_ray.detectors.layers import EncoderSize, encoder, head, resize
from xpose_ray.detectors.sets import Sets


class DtTransformer(Detector):
    Settings = EncoderSize

    def __init__(self, own: EncoderSize, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.text, self.image, self.evidence = (resize(given, own.width) for given in spec.widths)
        self.encoder = encoder(own, norm_first=False)
        self.head = head(own, spec.outputs)

    def forward(self, batch: Batch) -> Tensor:
        post = [self.image(batch.image), self.text(batch.text)]
        images = (found.map(self.image) for found in Sets.visual(batch))
        encoded = self.encoder(Sets.sequence(post, *images, Sets.evidence(batch).map(self.evidence)))
        return as_logits(self.head(encoded.mean(encoded.vectors)))
