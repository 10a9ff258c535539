"""Prints every name that users may depend on: `python -m tests.release.surface > tests/release/surface.txt`.

Each line is one name, so that something new only adds lines.
"""

import dataclasses
import inspect
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel

import xpose_ray
import xpose_ray.data
from tests.helpers import SCHEMAS
from xpose_ray.cli import app
from xpose_ray.commands.check.columns import column_types
from xpose_ray.commands.check.results import CheckReport
from xpose_ray.commands.doctor import Diagnosis
from xpose_ray.common.routes import ROUTES
from xpose_ray.config import Config
from xpose_ray.config.files import preset_names
from xpose_ray.detectors.registry import DETECTORS, detector_class, section_key
from xpose_ray.engine.build import BuildReport
from xpose_ray.engine.dry_run import Estimate
from xpose_ray.evidence.search.settings import OFFLINE_PROVIDERS
from xpose_ray.sources.formats import FORMATS
from xpose_ray.sources.importer import ImportReport
from xpose_ray.training.models import Model
from xpose_ray.training.sweep import Sweep

PACKAGE = Path(xpose_ray.__file__).parent
RESULTS = (BuildReport, CheckReport, Estimate, Diagnosis, ImportReport, Model, Sweep)


def functions():
    named = {name: getattr(xpose_ray, name) for name in xpose_ray.__all__}
    named |= {f"data.{name}": getattr(xpose_ray.data, name) for name in xpose_ray.data.__all__}
    for name, public in named.items():
        if inspect.isclass(public):
            yield f"error {name}({public.__base__.__name__})"
            continue
        yield f"function {name}"
        for position, parameter in enumerate(inspect.signature(public).parameters.values()):
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"argument {position}"
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"function {name} {place}: {parameter.name}{default}"
    for result in RESULTS:
        yield from (f"result {result.__name__}.{field.name}" for field in dataclasses.fields(result))


def commands():
    root = typer.main.get_command(app)
    for name, command in {"xpose": root, **{f"xpose {name}": each for name, each in root.commands.items()}}.items():
        yield f"command {name}"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for position, argument in enumerate(arguments):
            yield f"command {name} argument {position}: {argument.name}"
        for option in (each for each in command.params if each not in arguments):
            value = "" if option.is_flag else " VALUE..." if option.multiple else " VALUE"
            yield from (f"command {name} {flag}{value}" for flag in option.opts)


def settings(section, prefix=""):
    for name, field in section.model_fields.items():
        kinds = list(_kinds(field.annotation))
        if inner := [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]:
            yield from settings(inner[0], f"{prefix}{name}.")
        else:
            yield f"setting {prefix}{name}"
            choices = (choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind))
            yield from (f"setting {prefix}{name}={choice}" for choice in choices)


def _kinds(annotation):
    yield annotation
    for inner in get_args(annotation):
        yield from _kinds(inner)


def others():
    for name in DETECTORS:
        yield f"detector {name}"
        if name != "trent":
            yield from settings(detector_class(name).Settings, f"detector.{section_key(name)}.")
    for route in ROUTES:
        yield from (f"provider {route} {name}" for name in (*OFFLINE_PROVIDERS, *Config().search.offered(route)))
    yield from (f"format {name}" for name in FORMATS)
    yield from (f"preset {name}" for name in preset_names())
    yield from (f"job {file.name}" for file in (PACKAGE.parent / "jobs").glob("*.py"))
    for file in PACKAGE.rglob("*.py"):
        yield from (f"variable {name}" for name in re.findall(r'"(XPOSE_[A-Z_]+)"', file.read_text()))
    yield from (f"checked column {name}: {kind}" for name, kind in column_types([{}]).items())
    for table, schema in SCHEMAS.items():
        yield from (f"column {table}.{field.name}: {field.type}" for field in schema)


def surface():
    return sorted({*functions(), *commands(), *settings(Config), *others()})


if __name__ == "__main__":
    print("\n".join(surface()))
