import ast
import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, version

import pytest
import typer
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import xpose_ray
from tests.helpers import DEMO, xpose
from tests.ray_head import REPOSITORY
from xpose_ray.cli import app
from xpose_ray.common.extras import EXTRAS
from xpose_ray.sources.formats import FORMATS

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
# Our libraries need these, and do not say so.
NEVER_IMPORTED = {"faust-cchardet", "onnxruntime", "pysocks", "torchvision"}
HEAVY = {"ray", "torch", "transformers", "sklearn", "scipy", "aiohttp", "PIL", "matplotlib"}


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


def imported_packages():
    for file in (REPOSITORY / "xpose_ray").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                yield from (module.partition(".")[0] for module in modules)


def test_the_declared_dependencies_are_the_imported_ones():
    distributions = packages_distributions() | {"botocore": ["boto3"], "vllm": ["vllm"]}
    packages = set(imported_packages()) - sys.stdlib_module_names - {"xpose_ray"}
    imported = {canonicalize_name(distributions[package][0]) for package in packages}
    assert imported | NEVER_IMPORTED == names([*PROJECT["dependencies"], *EXTRAS.values()])


def test_a_missing_extra_names_what_that_extra_installs():
    extras = PROJECT["optional-dependencies"]
    declared = {name: [each.partition(";")[0] for each in extras[name]] for name in extras.keys() - {"dev"}}
    assert declared == {name: [requirement] for name, requirement in EXTRAS.items()}


def test_a_transformers_that_cannot_hide_its_progress_bars_is_not_accepted():
    """`pretrained` calls `set_tqdm_hook`, which 5.0 lacks."""
    (needed,) = (each for each in map(Requirement, PROJECT["dependencies"]) if each.name == "transformers")
    assert "5.0.0" not in needed.specifier and version("transformers") in needed.specifier


def test_the_help_names_every_import_format():
    help_text = typer.main.get_command(app).commands["import"].params[0].help
    assert sorted(help_text.rstrip(".").replace(" or ", ", ").split(", ")) == sorted(FORMATS)


def imports_of(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "xpose_ray", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = (line for line in done.stderr.splitlines() if line.startswith("import time:"))
    return done.stdout, {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize(("flag", "shown"), [("--help", "doctor"), ("--version", f"xpose-ray {xpose_ray.__version__}")])
def test_help_and_version_import_next_to_nothing(flag, shown):
    output, packages = imports_of(flag)
    assert shown in output and "typer" in packages
    assert not packages & {*HEAVY, "numpy", "pyarrow", "duckdb", "pydantic"}


def test_status_imports_only_what_reads_tables(workspace):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    output, packages = imports_of("status", "--json", "-w", workspace)
    assert json.loads(output)["tables"]["posts"] == 8 and "duckdb" in packages
    assert not packages & HEAVY


def test_a_narrow_encoding_does_not_stop_the_output(workspace, tmp_path):
    (tmp_path / "one.csv").write_text("text,label\nA dam burst.,真\n")
    xpose_ray.import_data("posts", tmp_path / "one.csv", workspace, overrides={"imports.misleading": "真"})
    shown = xpose("status", "--describe", "-w", workspace, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert r"\u771f" in shown


def test_one_of_a_thing_is_singular(workspace, tmp_path):
    (tmp_path / "one.csv").write_text("text\nA dam burst.\n")
    xpose_ray.import_data("posts", tmp_path / "one.csv", workspace)
    shown = xpose("status", "--describe", "-w", workspace).stdout
    assert "1 post, with 0 pages" in shown and "1 post is not built yet" in shown
