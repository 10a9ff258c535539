"""Which detector to build, and what it is shown."""

from typing import Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from xpose_ray.settings import Section, Several

Route = Literal["text", "image"]
Stream = Literal["image_evidence", "text_evidence", "text_image"]

# The order of the route axis in every array.
ROUTES: tuple[Route, ...] = get_args(Route)
# The order in which the classifier reads the streams.
STREAMS: tuple[Stream, ...] = get_args(Stream)


class TrentSettings(Section):
    """TRENT's architecture. The defaults are the authors' released model."""

    hidden: PositiveInt = 512
    """The width of the space that posts and evidence are projected into."""
    heads: PositiveInt = 8
    """Attention heads in each stream, which must divide `hidden`."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of each attention and feed-forward output that is dropped in training."""
    feed_forward: Literal["released", "paper"] = "released"
    """One linear layer and GELU, as the authors released it, or the two layers that their paper writes."""
    streams: Several[Stream] = STREAMS
    """The cross-attention streams to keep (ablations 14 to 16)."""
    fusion: Literal["relational", "concatenate"] = "relational"
    """Whether a stream's query and result come with their difference and product, or alone (ablations 11 and 13)."""
    same_route_only: bool = False
    """Whether the text and the image each see only the evidence that they retrieved (ablations 11 and 12)."""
    fast: bool = True
    """Whether to run the fast form, which has the same weights and results as the readable one."""

    @field_validator("streams")
    @classmethod
    def _in_classifier_order(cls, streams: tuple[Stream, ...]) -> tuple[Stream, ...]:
        if not streams:
            raise ValueError("keep at least one stream")
        return tuple(stream for stream in STREAMS if stream in streams)

    @model_validator(mode="after")
    def _heads_divide_hidden(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide hidden ({self.hidden})")
        return self


class DetectorSettings(Section):
    """A detector and its inputs."""

    name: Literal["trent"] = "trent"
    """The detector."""
    m: NonNegativeInt = 10
    """The most evidence items kept from each route; 0 keeps none."""
    rerank: bool = True
    """Whether to keep the items nearest to the post by cosine, rather than the first in search order (ablation 6)."""
    routes: Several[Route] = ROUTES
    """The searches whose evidence is used (ablations 8 to 10)."""
    use_image: bool = True
    """Whether the detector sees the post's image (ablation 7)."""
    trent: TrentSettings = TrentSettings()
    """TRENT's architecture."""

    @model_validator(mode="after")
    def _leaves_a_stream(self) -> Self:
        if self.name == "trent" and not self.use_image and "text_evidence" not in self.trent.streams:
            raise ValueError("without use_image, trent.streams must include text_evidence: the others need an image")
        return self
