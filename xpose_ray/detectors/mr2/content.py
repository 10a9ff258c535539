"""MR2's BERT, RoBERTa, ResNet, ViT and CLIP (section 4.2): a linear classifier on a pretrained encoder."""

from pydantic import Field
from torch import Tensor, nn

from xpose_ray.detectors.base import Batch, DetectorSpec
from xpose_ray.detectors.inputs import Reads
from xpose_ray.detectors.layers import BatchNorm
from xpose_ray.detectors.mr2.base import Mr2Detector, TunableSettings
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.encoders.settings import ClipModel, ImageModel, TextModel
from xpose_ray.errors import SetupError


class HeadSettings(TunableSettings):
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of the encoder's vector that is dropped in training."""


class EncoderWithHead(Mr2Detector):
    def __init__(self, own: HeadSettings, spec: DetectorSpec) -> None:
        super().__init__(spec)
        width = self.encoders.text_width if self.encoders.reads.text else self.encoders.image_width
        # A frozen encoder's class token hardly varies between posts, so it is standardised first.
        self.head = nn.Sequential(
            BatchNorm(width, affine=False), nn.Dropout(own.dropout), nn.Linear(width, spec.classes)
        )

    @classmethod
    def reads(cls, settings: DetectorSettings) -> Reads:
        """The side that its settings name an encoder for, or both with one `encoder`."""
        own = dict(settings.own(cls.Settings))
        text, image = (own.get(side, own.get("encoder")) for side in ("text", "image"))
        if image and not settings.use_image:
            raise SetupError(f"{settings.name} cannot do without the image. Set detector.use_image=true.")
        return Reads(text, image, own["fine_tune"], needs="image" if image else "text")

    def forward(self, batch: Batch) -> Tensor:
        """CLIP's "dot product" is taken element by element: one number could not tell three classes apart."""
        text = self.encoders.text(batch) if self.encoders.reads.text else 1
        image = self.encoders.image(batch) if self.encoders.reads.image else 1
        return self.head(text * image)


class Bert(EncoderWithHead):
    class Settings(HeadSettings):
        text: TextModel = TextModel(model="google-bert/bert-base-multilingual-cased", pooling="cls", max_tokens=256)
        """The text encoder."""


class Roberta(EncoderWithHead):
    class Settings(HeadSettings):
        text: TextModel = TextModel(model="FacebookAI/xlm-roberta-base", pooling="cls", max_tokens=256)
        """The text encoder."""


class ResNet(EncoderWithHead):
    class Settings(HeadSettings):
        image: ImageModel = ImageModel(model="microsoft/resnet-50")
        """The image encoder."""


class Vit(EncoderWithHead):
    class Settings(HeadSettings):
        image: ImageModel = ImageModel(model="google/vit-base-patch16-224")
        """The image encoder."""


class Clip(EncoderWithHead):
    class Settings(HeadSettings):
        encoder: ClipModel = ClipModel()
        """The encoder of both the text and the image."""
