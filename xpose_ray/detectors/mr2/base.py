"""What MR2's models share: small, quick steps, and encoders of their own."""

from typing import Any, ClassVar

import torch
from PIL import Image
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from xpose_ray.common.images import load_image
from xpose_ray.detectors.base import Batch, Detector, DetectorSpec
from xpose_ray.detectors.inputs import Reads, Widths
from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.encoders.settings import ClipModel, ImageModel
from xpose_ray.settings import Section

PROBE = Image.new("RGB", (32, 32))


class StepSettings(Section):
    learning_rate_scale: PositiveFloat = 10
    """Multiplies `train.learning_rate`, whose usual values are TRENT's."""
    max_batch_size: PositiveInt = 32
    """The most posts in a step, whatever `train.batch_size` is."""


class WordSettings(StepSettings):
    vocabulary: int = Field(default=32768, ge=2)
    """How many word vectors are learnt. Words are hashed to them, so any language can be read."""


class TunableSettings(StepSettings):
    fine_tune: bool = False
    """Whether the encoder is trained too. If not, its vectors are made once and kept in the workspace."""
    encoder_learning_rate_scale: PositiveFloat = 0.2
    """Multiplies `train.learning_rate` for an encoder that is fine-tuned."""

    @model_validator(mode="before")
    @classmethod
    def _keep_own_encoder(cls, given: Any) -> Any:
        """Setting only `text.max_tokens` must not put the workspace's usual model in BERT's place."""
        if not isinstance(given, dict):
            return given
        usual = {
            name: f.default.model_dump() for name, f in cls.model_fields.items() if isinstance(f.default, BaseModel)
        }
        return given | {name: usual[name] | given[name] for name in usual if isinstance(given.get(name), dict)}


class WordsAndImageSettings(WordSettings, TunableSettings):
    image: ImageModel = ImageModel(model="microsoft/resnet-50")
    """The image encoder."""


class Mr2Detector(Detector):
    Settings: ClassVar[type[StepSettings]]

    def __init__(self, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.encoders = OwnEncoders(self.reads(spec.settings) or Reads(), spec.widths)

    @classmethod
    def max_batch_size(cls, settings: DetectorSettings) -> int:
        return settings.own(cls.Settings).max_batch_size

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        own = self.spec.settings.own(self.Settings)
        new = [weight for name, weight in self.named_parameters() if not name.startswith("encoders.")]
        groups: list[dict[str, Any]] = [{"params": new}]
        if isinstance(own, TunableSettings) and (pretrained := list(self.encoders.parameters())):
            groups.append({"params": pretrained, "lr": learning_rate * own.encoder_learning_rate_scale})
        return torch.optim.Adam(groups, learning_rate * own.learning_rate_scale, fused=True)


class ThreadDetector(Mr2Detector):
    @classmethod
    def reads(cls, settings: DetectorSettings) -> Reads:
        return Reads(words=True, replies=True)


class WordsAndImageDetector(Mr2Detector):
    Settings: ClassVar[type[WordsAndImageSettings]]
    reads_replies = True

    @classmethod
    def reads(cls, settings: DetectorSettings) -> Reads:
        own = settings.own(cls.Settings)
        image = own.image if settings.use_image else None
        return Reads(image=image, fine_tune=own.fine_tune, words=True, replies=cls.reads_replies)


class OwnEncoders(nn.Module):
    """The vectors of a post's text and image, stored or made by encoders in training, with a mean square of 1."""

    def __init__(self, reads: Reads, widths: Widths) -> None:
        super().__init__()
        self.reads = reads
        self.text_tower, self.image_tower = _tuned_towers(reads) if reads.fine_tune else (None, None)
        with torch.no_grad():
            self.text_width = self.text_tower(["a"]).shape[1] if self.text_tower else widths.text
            self.image_width = self.image_tower([PROBE]).shape[1] if self.image_tower else widths.image

    def text(self, batch: Batch) -> Tensor:
        """[B, text_width]."""
        return scaled(self.text_tower(batch.column("text").to_pylist()) if self.text_tower else batch.text)

    def image(self, batch: Batch) -> Tensor:
        """[B, image_width], zeros where there is none."""
        if not self.image_tower:
            return scaled(batch.image)
        files = batch.column("image").to_pylist()
        vectors = batch.image.new_zeros(len(batch), self.image_width)
        if rows := [row for row, file in enumerate(files) if file]:
            vectors[rows] = self.image_tower([load_image(files[row]) for row in rows]).float()
        return scaled(vectors)


def _tuned_towers(reads: Reads) -> tuple[nn.Module | None, nn.Module | None]:
    if isinstance(reads.text, ClipModel):
        from xpose_ray.encoders.clip import tuned_towers

        return tuned_towers(reads.text)
    from xpose_ray.encoders.pretrained import HfImageTower, HfTextTower

    text = HfTextTower(reads.text, fine_tune=True) if reads.text else None
    return text, HfImageTower(reads.image, fine_tune=True) if isinstance(reads.image, ImageModel) else None


def scaled(vectors: Tensor) -> Tensor:
    """To a mean square of 1, which new layers expect. Unit vectors would give them almost no signal. Zeros stay."""
    return F.normalize(vectors.float(), dim=-1) * vectors.shape[-1] ** 0.5
