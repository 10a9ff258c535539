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
from xpose_ray.config import load_config
from xpose_ray.config.files import preset_names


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
        ("encoder.text=null", r"encoder\.text has nothing under it"),
        ("claims.enabled", "dotted.key=value"),
    ],
)
def test_a_wrong_setting_names_the_key_and_the_nearest_right_one(override, message):
    with pytest.raises(SetupError, match=message):
        load_config(overrides=[override])


def test_one_override_outside_a_list_is_not_read_letter_by_letter():
    with pytest.raises(SetupError, match="Put this one in a list"):
        load_config(overrides="train.epochs=1")


CLEAN = "claims:\n  max_queries: 2\nencoder.text.prefix: Zoë\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"---\n{CLEAN}\nfetch:\n  # host_gap_s: 5\n".encode(),
        f"{CLEAN}judge: {{vlm: &a {{max_images: 1}}}}\nexcerpts: {{vlm: {{<<: *a, max_images: 1}}}}".encode(),
    ],
    ids=["byte-order mark", "UTF-16", "CRLF", "a section commented out", "a merge key"],
)
def test_a_file_as_people_save_it_gives_the_same_settings(tmp_path, saved):
    (tmp_path / "c.yaml").write_bytes(saved)
    assert load_config(tmp_path / "c.yaml") == load_config(
        None, {"claims.max_queries": 2, "encoder.text.prefix": "Zoë"}
    )


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.replace("  ", "\t").encode(), "line 2: YAML takes no tabs"),
        (f"{CLEAN}claims:\n  enabled: false".encode(), "line 4: `claims` is on line 1 already"),
        (b"claims:\n  max_queries: 2\n  max_queries: 3", "line 3: `max_queries` is on line 2 already"),
        (b"search:\n  text_providers: [local\n", "line 3: while parsing a flow sequence"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_line_and_the_cause(tmp_path, saved, message):
    (tmp_path / "c.yaml").write_bytes(saved)
    with pytest.raises(SetupError, match=rf"c\.yaml.*{message}"):
        load_config(tmp_path / "c.yaml")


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


def test_a_stored_setting_of_a_later_release_asks_for_an_upgrade():
    stored = load_config().to_remember()
    stored["fetch"]["invented_later"] = 1
    with pytest.raises(SetupError, match=r"newer xpose-ray.*fetch\.invented_later"):
        load_config(None, (), stored)
