"""Which detector to build, and what it is shown."""

import difflib
from typing import Any, Literal, Self, TypeVar, get_args

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, field_validator, model_validator

from xpose_ray.common.routes import ROUTES, Route
from xpose_ray.detectors.registry import DETECTORS, TAKE_VISUAL_EVIDENCE, detector_class, section_key
from xpose_ray.errors import SetupError
from xpose_ray.settings import Section, Several

Own = TypeVar("Own", bound=Section)
Stream = Literal["image_evidence", "text_evidence", "text_image"]

# The order in which the classifier reads the streams.
STREAMS: tuple[Stream, ...] = get_args(Stream)
# MR2, section 3.3.2.
DEFAULT_M_VISUAL = 5


class AttentionSettings(Section):
    """Those that have a `width` and `heads`."""

    def heads_by_layer(self: Any) -> list[int]:
        return [self.heads]

    @model_validator(mode="after")
    def _heads_divide_width(self: Any) -> Any:
        for heads in self.heads_by_layer():
            if self.width % heads:
                raise ValueError(f"heads ({heads}) must divide width ({self.width})")
        return self


class TrentSettings(AttentionSettings):
    """TRENT's architecture. The defaults are the authors' released model."""

    width: PositiveInt = 512
    """The width of the space that posts and evidence are projected into."""
    heads: PositiveInt = 8
    """Attention heads in each stream, which must divide `width`."""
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
    signals: bool = False
    """Whether the classifier also reads the stances, the finding, the image's words and the photo's age."""
    fast: bool = True
    """Whether to run the fast form, which has the same weights and results as the readable one."""

    @field_validator("streams")
    @classmethod
    def _in_classifier_order(cls, streams: tuple[Stream, ...]) -> tuple[Stream, ...]:
        if not streams:
            raise ValueError("keep at least one stream")
        return tuple(stream for stream in STREAMS if stream in streams)


class DetectorSettings(Section):
    """A detector and its inputs.

    Any detector's own settings may be given under its `section_key`. Their classes live beside the models, which import
    torch, so all but TRENT's are kept as given and validated when they are first read.
    """

    model_config = ConfigDict(extra="allow")

    name: str = "trent"
    """The detector. The `cpu` preset chooses `trent-plus`, which suits up to a few thousand posts."""
    m: NonNegativeInt = 10
    """The most evidence items kept from each route; 0 keeps none."""
    m_visual: NonNegativeInt | None = None
    """The most images of visual evidence kept, where it is enabled; null means 5, or `m` if that is less."""
    rerank: bool = True
    """Whether to keep the items nearest to the post by cosine, rather than the first in search order (ablation 6)."""
    routes: Several[Route] = ROUTES
    """The searches whose evidence is used (ablations 8 to 10)."""
    use_image: bool = True
    """Whether the detector sees the post's image (ablation 7)."""
    trent: TrentSettings = TrentSettings()
    """TRENT's architecture."""

    def given(self, visual_evidence: bool) -> Self:
        """With `m_visual` settled: null if the detector sees no images, which is then no part of a trial's recipe."""
        usual = min(DEFAULT_M_VISUAL, self.m) if self.routes else 0
        wanted = usual if self.m_visual is None else self.m_visual
        sees_images = wanted and visual_evidence and self.name in TAKE_VISUAL_EVIDENCE
        return self.model_copy(update={"m_visual": wanted if sees_images else None})

    def own(self, kind: type[Own], name: str | None = None) -> Own:
        """The own settings of the chosen detector, or of the one named. Raises SetupError for a wrong one."""
        key = section_key(name or self.name)
        try:
            return kind.model_validate(dict(self).get(key, {}))
        except ValidationError as error:
            raise SetupError("\n".join(_explain(each, f"detector.{key}", kind) for each in error.errors())) from None

    def chosen(self, with_defaults: bool) -> dict[str, Any]:
        """The shared settings and the chosen detector's, as JSON values. Raises SetupError if any given are wrong."""
        given = {name for name in DETECTORS if section_key(name) in (self.model_extra or {})}
        sections = {name: self.own(detector_class(name).Settings, name) for name in sorted(given | {self.name})}
        values = self.model_dump(
            mode="json", exclude=set(map(section_key, DETECTORS)), exclude_defaults=not with_defaults
        )
        own = sections[self.name].model_dump(mode="json", exclude_defaults=not with_defaults)
        return {**values, section_key(self.name): own}

    @field_validator("name")
    @classmethod
    def _is_listed(cls, name: str) -> str:
        if name not in DETECTORS:
            nearest = difflib.get_close_matches(name.lower(), DETECTORS, 1, 0)[0]
            raise ValueError(f"there is no such detector. The nearest is {nearest}, of {', '.join(DETECTORS)}")
        return name

    @model_validator(mode="after")
    def _other_keys_name_detectors(self) -> Self:
        keys = list(map(section_key, DETECTORS))
        for key, value in (self.model_extra or {}).items():
            if key in keys and isinstance(value, dict):
                continue
            if nearest := difflib.get_close_matches(key.lower(), keys, 1, 0.7):
                raise ValueError(f"give the settings of {key} as detector.{nearest[0]}.KEY")
            # The error of any other section, for which the config suggests the nearest setting.
            raise ValidationError.from_exception_data(
                "detector", [{"type": "extra_forbidden", "loc": (key,), "input": value}]
            )
        return self

    @model_validator(mode="after")
    def _leaves_a_stream(self) -> Self:
        if self.name == "trent" and not self.use_image and "text_evidence" not in self.trent.streams:
            raise ValueError("without use_image, trent.streams must include text_evidence: the others need an image")
        return self


def _explain(error: Any, prefix: str, kind: type[Section]) -> str:
    key = ".".join([prefix, *map(str, error["loc"])])
    if error["type"] == "extra_forbidden":
        return f"There is no setting {key}. {prefix} has: {', '.join(kind.model_fields) or 'none'}."
    got = "" if isinstance(error["input"], dict) else f" (got {error['input']!r})"
    return f"{key}: {error['msg'].removeprefix('Value error, ')}{got}."


def reads_evidence(settings: DetectorSettings) -> bool:
    return detector_class(settings.name).reads(settings) is None
