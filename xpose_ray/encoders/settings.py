"""Which models turn texts and images into vectors."""

from typing import Literal

from pydantic import PositiveInt

from xpose_ray.settings import ModelRef, Section

RANDOM_WEIGHTS = "random"

Precision = Literal["auto", "fp32", "int8"]


def precision_recipe(precision: Precision) -> list[object]:
    """bfloat16 and float32 agree closely enough to share a space, as a cluster of unlike machines needs."""
    return [precision] if precision == "int8" else []


class TextModel(ModelRef):
    """A Hugging Face text model."""

    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """A Hugging Face repository or a local folder."""
    pooling: Literal["mean", "cls", "last"] = "mean"
    """How token vectors become one vector."""
    prefix: str = ""
    """Put before each text, such as E5's `query: `."""
    max_tokens: PositiveInt = 128
    """Longer texts are cut to this many tokens."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it, else `fp32`. `int8` is for x86 CPUs, and has vectors of its own."""

    def recipe(self) -> list[object]:
        """Named one by one, so that a setting added later leaves stored vectors and models valid."""
        return [self.pooling, self.prefix, self.max_tokens, *precision_recipe(self.precision)]


class ImageModel(ModelRef):
    """A Hugging Face image model."""

    model: str = "facebook/dinov2-small"
    """A Hugging Face repository or a local folder."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it, else `fp32`. `int8` is for x86 CPUs, and has vectors of its own."""


class ClipModel(Section):
    """An open_clip model, whose two towers share a space."""

    architecture: str = "ViT-L-14"
    """A name from `open_clip.list_models()`. For a checkpoint file with no `open_clip_config.json` beside it, add the
    activation: `-quickgelu` or `-gelu`."""
    weights: str = "openai"
    """A pretrained tag, a checkpoint file, or `random` for seeded random weights, which only serve for timing."""
    revision: str | None = None
    """The commit of the tag's repository; null means the one that the workspace first used."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it, else `fp32`. `int8` is for x86 CPUs, and has vectors of its own."""


# It puts images and text of many languages in one space, but is too slow on a CPU to embed every excerpt as well.
SIGLIP_2 = ClipModel(architecture="ViT-B-16-SigLIP2", weights="webli")
SIGLIP_2_REPOSITORY = "timm/ViT-B-16-SigLIP2"


class EncoderSettings(Section):
    """The models that embed post text, images and excerpts."""

    kind: Literal["auto", "pair", "open_clip", "imported"] = "auto"
    """`pair` uses `text` and `image`, which share no space. `open_clip` uses `clip`. `imported` uses the vectors that
    came with the data set, and `text` for the excerpts. `auto` uses SigLIP 2 for the post and `text` for the excerpts,
    or is `pair` if you change `text` or `image`."""
    text: TextModel = TextModel()
    image: ImageModel = ImageModel()
    clip: ClipModel = ClipModel()
    post_text: TextModel | None = None
    """Another text model in place of the one that `kind` gives."""
    evidence: TextModel | None = None
    """Another text model for the excerpts; null embeds them like the post's text."""
    unit_length: bool = True
    """Whether vectors are scaled to length 1."""
    strip_urls: bool = False
    """Whether links are taken out of a post's text before it is embedded."""

    def models(self) -> dict[str, TextModel | ImageModel | ClipModel]:
        """Those that `kind` uses, by the names of their settings."""
        if self.kind == "open_clip":
            return {"clip": self.clip}
        if self.kind == "imported":
            return {"text": self.text}
        if self.kind == "auto" and (self.text, self.image) == (TextModel(), ImageModel()):
            return {"clip": SIGLIP_2.model_copy(update={"precision": self.clip.precision}), "text": self.text}
        return {"text": self.text, "image": self.image}
