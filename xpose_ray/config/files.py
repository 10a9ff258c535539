"""Presets and YAML files of settings, each on top of the one that it extends."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from xpose_ray.errors import SetupError

DEFAULT_PRESET = "cpu"
PRESETS = Path(__file__).parents[1] / "presets"


def preset_names() -> list[str]:
    return sorted(file.relative_to(PRESETS).with_suffix("").as_posix() for file in PRESETS.rglob("*.yaml"))


def read_settings(
    source: str,
    remembered: Mapping[str, Any],
    default_base: str | None = DEFAULT_PRESET,
    folder: Path = Path(),
    chain: tuple[Path, ...] = (),
) -> dict[str, Any]:
    """A file's settings on top of those that it `extends`: a preset, a file, or `workspace`, for `remembered`."""
    if source == "workspace":
        return dict(remembered)
    is_preset = source in preset_names()
    file = PRESETS / f"{source}.yaml" if is_preset else (folder / Path(source).expanduser()).resolve()
    if file in chain:
        raise SetupError(f"{source} extends itself.")
    if not file.exists() or file.is_dir():
        nearest = difflib.get_close_matches(source.lower(), preset_names(), 1, 0)[0]
        raise SetupError(f"{source} is neither a file nor a preset. Did you mean {nearest}?")
    values = _parse(file.read_bytes(), source)
    base = values.pop("extends", None if is_preset else default_base)
    settings = read_settings(str(base), remembered, default_base, file.parent, (*chain, file)) if base else {}
    return merged(settings, *(nested(str(key), value) for key, value in values.items() if _says(key, value)))


def nested(key: str, value: Any) -> dict[str, Any]:
    head, dot, rest = key.partition(".")
    return {head: nested(rest, value) if dot else value}


def merged(base: Mapping[str, Any], *changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merges section by section. An empty mapping clears one."""
    values = dict(base)
    for key, value in (item for change in changes for item in change.items()):
        both_sections = value and isinstance(value, Mapping) and isinstance(values.get(key), Mapping)
        values[key] = merged(values[key], value) if both_sections else value
    return values


def _says(key: object, value: object) -> bool:
    """Not so a top-level section whose lines are all commented out."""
    return value is not None or "." in str(key)


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys, and so drop a whole section without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if (name := str(key.value)) in lines:
                raise yaml.MarkedYAMLError(
                    problem=f"`{name}` is on line {lines[name]} already. Put its settings in one place",
                    problem_mark=key.start_mark,
                )
            lines[name] = key.start_mark.line + 1
        return node


def _parse(data: bytes, source: str) -> dict[Any, Any]:
    try:
        values = yaml.load(data, _Loader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "YAML takes no tabs here. Use spaces" if r"'\t'" in str(error.problem) else error.problem
        context = f"{error.context}, " if error.context and cause == error.problem else ""
        raise SetupError(f"{source}, line {line}: {context}{cause}.") from None
    except yaml.YAMLError as error:
        raise SetupError(f"{source} is not text in UTF-8 ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
    if not isinstance(values, dict):
        raise SetupError(f"{source} must hold settings as `name: value` lines.")
    return values
