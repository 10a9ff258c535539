"""MR2's BERT, RoBERTa, ResNet, ViT and CLIP (section 4.2): a linear classifier on a pretrained encoder."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor, nn

from xpose_ray.detectors.base import Batch
from xpose_ray.detectors.layers import BatchNorm
from xpose_ray.detectors.mr2.base import Mr2Detector, OwnEncoders, TunableSettings
from xpose_ray.detectors.reads import Reads
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.detectors.widths import Widths
from xpose_ray.encoders.settings import ClipModel, ImageModel, TextModel
from xpose_ray.errors import SetupError


class HeadSettings(TunableSettings):
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of the encoder's vector that is dropped in training."""


class BertSettings(HeadSettings):
    text: TextModel = TextModel(model="google-bert/bert-base-multilingual-cased", pooling="cls", max_tokens=256)
    """The text encoder."""


class RobertaSettings(HeadSettings):
    text: TextModel = TextModel(model="FacebookAI/xlm-roberta-base", pooling="cls", max_tokens=256)
    """The text encoder."""


class ResNetSettings(HeadSettings):
    image: ImageModel = ImageModel(model="microsoft/resnet-50")
    """The image encoder."""


class VitSettings(HeadSettings):
    image: ImageModel = ImageModel(model="google/vit-base-patch16-224")
    """The image encoder."""


class ClipSettings(HeadSettings):
    encoder: ClipModel = ClipModel()
    """The encoder of both the text and the image."""


def _with_image(settings: DetectorSettings) -> DetectorSettings:
    if not settings.use_image:
        raise SetupError(f"{settings.name} cannot do without the image. Set detector.use_image=true.")
    return settings


class EncoderWithHead(Mr2Detector):
    Settings: ClassVar[type[HeadSettings]]

    def __init__(self, settings: DetectorSettings, widths: Widths, classes: int) -> None:
        super().__init__(settings, classes)
        reads = self.reads(settings)
        assert reads
        self.encoders = OwnEncoders(reads, widths)
        width = self.encoders.text_width if reads.text else self.encoders.image_width
        # A frozen encoder's class token hardly varies between posts, so it is standardised first.
        self.head = nn.Sequential(
            BatchNorm(width, affine=False), nn.Dropout(settings.own(self.Settings).dropout), nn.Linear(width, classes)
        )


class Bert(EncoderWithHead):
    Settings: ClassVar[type[BertSettings | RobertaSettings]] = BertSettings

    @classmethod
    def reads(cls, settings: DetectorSettings) -> Reads:
        own = settings.own(cls.Settings)
        return Reads(text=own.text, fine_tune=own.fine_tune, needs="text")

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.encoders.text(batch))


class Roberta(Bert):
    Settings = RobertaSettings


class ResNet(EncoderWithHead):
    Settings: ClassVar[type[ResNetSettings | VitSettings]] = ResNetSettings

    @classmethod
    def reads(cls, settings: DetectorSettings) -> Reads:
        own = _with_image(settings).own(cls.Settings)
        return Reads(image=own.image, fine_tune=own.fine_tune, needs="image")

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.encoders.image(batch))


class Vit(ResNet):
    Settings = VitSettings


class Clip(EncoderWithHead):
    Settings = ClipSettings

    @classmethod
    def reads(cls, settings: DetectorSettings) -> Reads:
        own = _with_image(settings).own(ClipSettings)
        return Reads(text=own.encoder, image=own.encoder, fine_tune=own.fine_tune, needs="image")

    def forward(self, batch: Batch) -> Tensor:
        """The paper's "dot product" is taken element by element: one number could not tell three classes apart."""
        return self.head(self.encoders.text(batch) * self.encoders.image(batch))
