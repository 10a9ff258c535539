"""How a preset or file, a workspace's memory and `--set` combine."""

import difflib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from xpose_ray.common import trust
from xpose_ray.config.files import DEFAULT_PRESET, merged, nested, preset_names, read_settings
from xpose_ray.config.schema import Config
from xpose_ray.errors import SetupError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import Workspace

ABLATIONS = "ablations/"

Overrides = Sequence[str] | Mapping[str, Any]


def load_config(
    source: str | Path | None = None,
    overrides: Overrides = (),
    remembered: Mapping[str, Any] | None = None,
    uses: Collection[str] | None = None,
) -> Config:
    """Starts from `source`, else `XPOSE_CONFIG`, else what the workspace remembers, else the default preset.

    Raises SetupError if, in a section that the command `uses` (by default, any), a remembered setting is not trusted.
    """
    source = _source(source)
    if remembered and not source:
        refuse_newer_settings(remembered, "The workspace")
    own = remembered or read_settings(DEFAULT_PRESET, {})
    values = read_settings(source, own) if source else own
    if remembered and remembered.get("encoder", {}).get("kind") == "pair":
        # A config that leaves the kind open must not cost a workspace its vectors and its models.
        values = merged({"encoder": {"kind": "pair"}}, values)
    config = config_from(values, overrides)
    require_trust(config, remembered or {}, "The workspace", [stated_settings(source), overrides], uses)
    return config


def load_for_workspace(
    location: str | Path, source: str | Path | None, overrides: Overrides, uses: Collection[str] | None = None
) -> Config:
    """For a workspace that may not exist yet."""
    remembered = open_workspace(location).manifest.settings if Workspace.exists(location) else None
    return load_config(source, overrides, remembered, uses)


def config_from(values: Mapping[str, Any], overrides: Overrides = ()) -> Config:
    """The defaults, with these values and then these overrides."""
    return _validated(merged(Config().model_dump(), values), overrides)


def refuse_newer_settings(stored: Mapping[str, Any], whose: str) -> None:
    """A setting that is stored and unknown is no slip of the user's. Other faults are left to `config_from`."""
    try:
        Config.model_validate(stored)
    except ValidationError as error:
        if unknown := [".".join(map(str, e["loc"])) for e in error.errors() if e["type"] == "extra_forbidden"]:
            raise SetupError(
                f"{whose} was written by a newer xpose-ray, which has the setting {unknown[0]!r}. Upgrade xpose-ray."
            ) from None


def with_overrides(config: Config, overrides: Overrides) -> Config:
    return _validated(config.model_dump(), overrides)


def stated_settings(source: str | Path | None) -> dict[str, Any]:
    """What a config says, without what it only inherits from the workspace or, unasked, from the default preset."""
    return read_settings(name, {}, default_base=None) if (name := _source(source)) else {}


def require_trust(
    config: Config,
    stored: Mapping[str, Any],
    of: str,
    given: Iterable[Overrides] = (),
    uses: Collection[str] | None = None,
) -> None:
    """Refuses the far-reaching settings of `config` that came from `stored` alone, and notes the others.

    `given` is what the user has put on top of `stored`.
    """
    defaults = Config().model_dump(mode="json")
    used = trust.far_reaching(config.model_dump(mode="json", include=None if uses is None else set(uses)), defaults)
    if used and stored and not config.run.trust_stored_settings:
        keys = dict(trust.flattened(list(map(_changes, given))))
        trust.refuse_unnoted(used, trust.far_reaching(stored, defaults), keys, of)
    trust.note(used.values())


def require_trusted_paths(stored: Mapping[str, Any], config: Config, of: str) -> None:
    """For settings that are used as they are stored. A path that the user has given anywhere is noted by now."""
    used = trust.far_reaching(stored, {})
    if not config.run.trust_stored_settings:
        trust.refuse_unnoted(used, {}, (), of)
    trust.note(used.values())


def ablations() -> dict[str, dict[str, Any]]:
    """Each ablation's name, with the settings that it changes."""
    names = [name for name in preset_names() if name.startswith(ABLATIONS)]
    return {name.removeprefix(ABLATIONS): read_settings(name, {}) for name in names}


def setting_names(section: type[BaseModel] = Config, prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for option in (field.annotation, *get_args(field.annotation)):
            if isinstance(option, type) and issubclass(option, BaseModel):
                yield from setting_names(option, f"{prefix}{name}.")


def _source(source: str | Path | None) -> str:
    return str(source or os.environ.get("XPOSE_CONFIG", ""))


def _validated(values: Mapping[str, Any], overrides: Overrides) -> Config:
    try:
        return Config.model_validate(merged(values, *_changes(overrides)))
    except ValidationError as error:
        raise SetupError("\n".join(map(_explain, error.errors()))) from None


def _changes(overrides: Overrides) -> list[dict[str, Any]]:
    if isinstance(overrides, str):
        raise SetupError("overrides must be a list of dotted.key=value strings, or a mapping. Put this one in a list.")
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides)
    return [nested(key, value) for key, value in pairs]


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


def _explain(error: Any) -> str:
    key, value = ".".join(map(str, error["loc"])), error["input"]
    if error["type"] == "model_type" and value is None:
        return f"{key} has nothing under it. Indent its settings there, or remove the line."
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
