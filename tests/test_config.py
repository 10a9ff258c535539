import json
import subprocess
import sys
from importlib import resources

import jsonschema
import pytest
import yaml

from tests.helpers import DEMO, xpose
from tests.ray_head import REPOSITORY
from xpose_ray import SetupError
from xpose_ray.config import load_config, preset_names


@pytest.mark.parametrize("source", [*preset_names(), *sorted((REPOSITORY / "configs").rglob("*.yaml"))], ids=str)
def test_every_preset_and_example_loads_and_survives_being_remembered(source):
    config = load_config(source)
    assert load_config(remembered=json.loads(json.dumps(config.to_remember()))) == config


def test_a_file_extends_a_preset_and_set_comes_last(tmp_path):
    (tmp_path / "c.yaml").write_text("extends: xpose\nsearch: {results_per_route: 3}\nclaims.max_queries: 2")
    config = load_config(tmp_path / "c.yaml", ["claims.max_queries=1", "search.text_providers=local"])
    assert (config.encoder.kind, config.search.generated_queries) == ("open_clip", 1)
    assert (config.search.results_per_route, config.claims.max_queries) == (3, 1)
    assert config.search.text_providers == ("local",)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.result_per_route=3", r"no setting search\.result_per_route\. Did you mean search\.results_per_route"),
        ("excerpt.selector=vlm", r"Did you mean excerpts\.selector"),
        ("results_per_route=3", r"Did you mean search\.results_per_route"),
        ("search.results_per_route=0", r"search\.results_per_route: .* greater than 0"),
        ("excerpts.selector=bm25", "'ranker', 'vlm' or 'lead'"),
        ("claims.enabled", "dotted.key=value"),
    ],
)
def test_a_wrong_setting_names_the_key_and_the_nearest_right_one(override, message):
    with pytest.raises(SetupError, match=message):
        load_config(overrides=[override])


def test_light_commands_import_neither_ray_nor_torch(workspace, tmp_path):
    script = f"""
import sys, xpose_ray, xpose_ray.cli
xpose_ray.import_data("posts", {str(DEMO / "posts.csv")!r}, {str(workspace)!r})
xpose_ray.status({str(workspace)!r})
xpose_ray.export("posts", {str(tmp_path / "p.csv")!r}, {str(workspace)!r})
assert not {{"ray", "torch"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert json.loads(xpose("status", "--json", "-w", workspace).stdout)["tables"]["posts"] == 8


def test_a_users_mistake_is_one_line_and_a_failing_exit(workspace):
    done = xpose("import", "posts", "absent.csv", "-w", workspace)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: There is no file or folder") and done.stderr.count("\n") == 1
    assert not workspace.exists()


def test_the_cluster_file_passes_rays_schema():
    schema = json.loads((resources.files("ray") / "autoscaler" / "ray-schema.json").read_text())
    jsonschema.validate(yaml.safe_load((REPOSITORY / "cluster.yaml").read_text()), schema)


def test_the_settings_page_is_what_the_code_says():
    generated = subprocess.run([sys.executable, "docs/generate_settings.py"], cwd=REPOSITORY, capture_output=True)
    assert generated.stdout == (REPOSITORY / "docs" / "settings.md").read_bytes()
