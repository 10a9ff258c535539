"""All settings, and how a preset or file, a workspace's memory and `--set` combine."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from xpose_ray.detectors.settings import DetectorSettings
from xpose_ray.encoders.settings import EncoderSettings
from xpose_ray.errors import SetupError
from xpose_ray.evidence.fetch_settings import FetchSettings
from xpose_ray.evidence.judge_settings import JudgeSettings, VerdictSettings
from xpose_ray.evidence.search.settings import Provider, SearchSettings
from xpose_ray.evidence.settings import (
    CaptionsSettings,
    ClaimsSettings,
    CredibilitySettings,
    ExcerptsSettings,
    VisualEvidenceSettings,
)
from xpose_ray.evidence.spending import SpendingSettings
from xpose_ray.evidence.topics import TopicsSettings
from xpose_ray.settings import Section, StageSettings
from xpose_ray.sources.settings import ImportSettings
from xpose_ray.training.experiment_settings import DataSettings, EvaluateSettings, TuneSettings
from xpose_ray.training.settings import TrainSettings

DEFAULT_PRESET = "cpu"
PRESETS = Path(__file__).parent / "presets"
ABLATIONS = "ablations/"

Overrides = Sequence[str] | Mapping[str, Any]


class RunSettings(Section):
    """How one run uses Ray. A workspace does not remember these."""

    ray_address: str | None = None
    """The cluster to join; null means `RAY_ADDRESS`, and without that a Ray of the command's own."""
    posts_per_wave: PositiveInt = 200_000
    """Posts taken through every stage together. Models load once a wave, and a post is done when its wave is."""
    in_process_posts: NonNegativeInt = 200
    """`check` does up to this many posts in its own process, with no Ray, apart from stages that need a GPU."""
    retry_failed: bool = False
    """Whether to try every failed unit again, and not only those where a retry can help."""
    max_actor_restarts: NonNegativeInt = 10
    """How often an actor that died is started again before the job stops."""
    resource_timeout_s: PositiveFloat = 900
    """How long to wait for a busy or growing cluster to make room for a stage's first actor."""
    checkpoint_every_s: NonNegativeFloat = 30
    """The least time between two checkpoints of a training run, and so about the most that a kill loses."""
    stall_timeout_s: PositiveFloat = 3600
    """How long a stage may go without finishing a batch before the job stops."""


class Config(Section):
    imports: ImportSettings = ImportSettings()
    claims: ClaimsSettings = ClaimsSettings()
    search: SearchSettings = SearchSettings()
    fetch: FetchSettings = FetchSettings()
    credibility: CredibilitySettings = CredibilitySettings()
    excerpts: ExcerptsSettings = ExcerptsSettings()
    captions: CaptionsSettings = CaptionsSettings()
    visual_evidence: VisualEvidenceSettings = VisualEvidenceSettings()
    encoder: EncoderSettings = EncoderSettings()
    embeddings: StageSettings = StageSettings()
    data: DataSettings = DataSettings()
    detector: DetectorSettings = DetectorSettings()
    train: TrainSettings = TrainSettings()
    tune: TuneSettings = TuneSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    judge: JudgeSettings = JudgeSettings()
    verdicts: VerdictSettings = VerdictSettings()
    topics: TopicsSettings = TopicsSettings()
    spending: SpendingSettings = SpendingSettings()
    run: RunSettings = RunSettings()

    def live_providers(self) -> list[Provider]:
        """All that make calls, each once."""
        wanted = [*self.search.live_providers(), *self.live_visual_providers()]
        return list({(provider.name, provider.kind): provider for provider in wanted}.values())

    def live_visual_providers(self) -> list[Provider]:
        offered, on = self.search.offered("text"), self.search.enabled and self.visual_evidence.enabled
        return [offered[name] for name in self.search.visual_providers if on and name in offered]

    def to_remember(self) -> dict[str, Any]:
        """What a later bare `build` continues with."""
        return self.model_dump(mode="json", exclude={"imports", "run"})


def load_config(
    source: str | Path | None = None, overrides: Overrides = (), remembered: Mapping[str, Any] | None = None
) -> Config:
    """Starts from `source`, else `XPOSE_CONFIG`, else what the workspace remembers, else the default preset."""
    source = config_source(source)
    own = dict(remembered or _read(DEFAULT_PRESET, {}))
    return _validated(_merge(Config().model_dump(), _read(str(source), own) if source else own), overrides)


def config_source(source: str | Path | None) -> str | Path | None:
    return source or os.environ.get("XPOSE_CONFIG")


def stated_settings(source: str | Path | None) -> dict[str, Any]:
    """What a config says, without what it only inherits from the workspace or, unasked, from the default preset."""
    source = config_source(source)
    return _read(str(source), {}, default_base=None) if source else {}


def with_overrides(config: Config, overrides: Overrides) -> Config:
    return _validated(config.model_dump(), overrides)


def ablations() -> dict[str, dict[str, Any]]:
    """Each ablation's name, with the settings that it changes."""
    names = [name for name in preset_names() if name.startswith(ABLATIONS)]
    return {name.removeprefix(ABLATIONS): _read(name, {}) for name in names}


def _validated(values: dict[str, Any], overrides: Overrides) -> Config:
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides)
    for key, value in pairs:
        values = _merge(values, _nest(key, value))
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise SetupError("\n".join(map(_explain, error.errors()))) from None


def preset_names() -> list[str]:
    return sorted(file.relative_to(PRESETS).with_suffix("").as_posix() for file in PRESETS.rglob("*.yaml"))


def setting_names(section: type[BaseModel] = Config, prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for option in (field.annotation, *get_args(field.annotation)):
            if isinstance(option, type) and issubclass(option, BaseModel):
                yield from setting_names(option, f"{prefix}{name}.")


def _read(
    source: str,
    own: dict[str, Any],
    folder: Path = Path(),
    chain: tuple[Path, ...] = (),
    default_base: str | None = DEFAULT_PRESET,
) -> dict[str, Any]:
    """A file's settings on top of those that it `extends`: a preset (by default, the default one), a file, or
    `workspace`, which stands for `own`.
    """
    if source == "workspace":
        return own
    is_preset = source in preset_names()
    file = PRESETS / f"{source}.yaml" if is_preset else (folder / Path(source).expanduser()).resolve()
    if file in chain:
        raise SetupError(f"{source} extends itself.")
    try:
        values = yaml.safe_load(file.read_bytes()) or {}
    except (FileNotFoundError, IsADirectoryError):
        nearest = difflib.get_close_matches(source, preset_names(), 1, 0)[0]
        raise SetupError(f"{source} is neither a file nor a preset. Did you mean {nearest}?") from None
    except yaml.YAMLError as error:
        raise SetupError(f"{source} is not valid YAML in UTF-8: {error}") from None
    if not isinstance(values, dict):
        raise SetupError(f"{source} must hold settings as `name: value` lines.")
    base = values.pop("extends", None if is_preset else default_base)
    merged = _read(str(base), own, file.parent, (*chain, file), default_base) if base else {}
    for key, value in values.items():
        merged = _merge(merged, _nest(str(key), value))
    return merged


def _parse_override(text: str) -> tuple[str, Any]:
    """A value stays text for its setting's type to convert, so a column named `2024` or `no` keeps its name."""
    key, equals, value = text.partition("=")
    if not equals:
        raise SetupError(f"--set {text}: write it as dotted.key=value.")
    free_form = key.strip() not in set(setting_names()) and not key.strip().startswith("imports.")
    if free_form or value == "null" or value.startswith(("[", "{")):
        try:
            return key.strip(), yaml.safe_load(value)
        except yaml.YAMLError as error:
            raise SetupError(f"--set {key}: cannot read the value: {error}") from None
    return key.strip(), value


def _nest(key: str, value: Any) -> dict[str, Any]:
    head, dot, rest = key.partition(".")
    return {head: _nest(rest, value) if dot else value}


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merges section by section. An empty mapping clears one."""
    merged = dict(base)
    for key, value in changes.items():
        both_sections = value and isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merge(merged[key], value) if both_sections else value
    return merged


def _explain(error: Any) -> str:
    key, value = ".".join(map(str, error["loc"])), error["input"]
    if error["type"] != "extra_forbidden":
        # A key pasted into the wrong setting must not be repeated in a log.
        got = "" if isinstance(value, dict) or key.endswith(("_env", "_url")) else f" (got {value!r})"
        return f"{key}: {error['msg'].removeprefix('Value error, ').rstrip('.')}{got}."
    while isinstance(value, dict) and len(value) == 1:
        ((name, value),) = value.items()
        key = f"{key}.{name}"
    names = list(setting_names())
    misplaced = [name for name in names if name.endswith(f".{key}")]
    return f"There is no setting {key}. Did you mean {difflib.get_close_matches(key, misplaced or names, 1, 0)[0]}?"
