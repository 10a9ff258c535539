"""The files that deploy a cluster, as far as they can be checked without launching one."""

import json
import ntpath
import os
import posixpath
import re
import shlex
import subprocess
import tomllib
from importlib import metadata
from pathlib import Path
from unittest import mock

import kubernetes_validate
import pytest
import yaml
from packaging.version import Version

from tests.ray_head import REPOSITORY
from xpose_ray import SetupError
from xpose_ray.config import load_config
from xpose_ray.pipelines import placement
from xpose_ray.pipelines.cluster import LAUNCHER_CONFIG, address_to_join, loopback_environment, ray_session
from xpose_ray.pipelines.placement import NodeGroup

LAUNCHER, RAYJOB = (yaml.safe_load((REPOSITORY / name).read_text()) for name in ("cluster.yaml", "rayjob.yaml"))
KUBERNETES = RAYJOB["spec"]["rayClusterSpec"]
DOCKERFILE = (REPOSITORY / "Dockerfile").read_text()
GPU = load_config("gpu")
PODS = [group["template"] for group in (KUBERNETES["headGroupSpec"], *KUBERNETES["workerGroupSpecs"])]
SUBMITTER = RAYJOB["spec"]["submitterPodTemplate"]


def container(group):
    (only,) = group["template"]["spec"]["containers"]
    return only


def kubernetes_nodes():
    groups = []
    for group in KUBERNETES["workerGroupSpecs"]:
        size = container(group)["resources"]["limits"]
        cpus, gpus, memory_gib = size["cpu"], size.get("nvidia.com/gpu", 0), size["memory"].removesuffix("Gi")
        groups.append(NodeGroup(group["maxReplicas"], int(cpus), int(gpus), int(memory_gib), autoscaled=True))
    return groups


def test_the_rayjob_tells_its_job_of_the_worker_groups_as_they_are(monkeypatch):
    for variable in container(KUBERNETES["headGroupSpec"])["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    assert placement.capacity() == kubernetes_nodes()
    monkeypatch.setenv("XPOSE_NODES", '[{"count": 8, "CPU": 16}]')
    with pytest.raises(SetupError, match="XPOSE_NODES must be JSON such as"):
        placement.capacity()


def test_a_launcher_config_that_does_not_size_its_workers_declares_none(tmp_path):
    file = tmp_path / "config.yaml"
    assert placement.launcher_nodes(file) == []
    file.write_text("available_node_types: {local.cluster.node: {resources: {}, max_workers: 3}}")
    assert placement.launcher_nodes(file) == []


@pytest.mark.parametrize("template", [*PODS, SUBMITTER])
def test_the_rayjobs_pods_pass_kubernetes_schema_and_a_misspelt_one_does_not(template):
    pod = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "pod"}, "template": template}
    kubernetes_validate.validate(pod, "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(json.loads(json.dumps(pod).replace("limits", "limit")), "1.34", strict=True)


def test_every_pod_can_pull_a_private_image_the_submitter_too():
    pulls = [(pod["spec"]["containers"][0]["image"], pod["spec"]["imagePullSecrets"]) for pod in (*PODS, SUBMITTER)]
    assert pulls == [("YOUR-IMAGE", [{"name": "xpose-registry"}])] * 4
    # Kubernetes refuses a Job whose pod has the default policy.
    assert SUBMITTER["spec"]["restartPolicy"] == "Never"


@pytest.mark.parametrize("node", ["head", "worker"])
def test_the_launcher_starts_ray_with_the_keys_in_its_environment(tmp_path, node):
    (keys,) = LAUNCHER["file_mounts"]
    (tmp_path / "xpose-ray").mkdir()
    (folder := tmp_path / keys.removeprefix("/home/ray/")).mkdir()
    (folder / "keys.env").write_text("HF_TOKEN=mine\n")
    before_ray = (
        LAUNCHER[f"{node}_start_ray_commands"][-1].partition("ray start")[0].replace("/home/ray", str(tmp_path))
    )
    command = f"export OMP_NUM_THREADS=1 && {before_ray} echo $HF_TOKEN $OMP_NUM_THREADS"
    assert subprocess.check_output(["bash", "-c", command], text=True) == "mine\n"


def test_every_node_knows_the_workspace_and_the_preset_and_the_dashboard_is_private():
    groups = [KUBERNETES["headGroupSpec"], *KUBERNETES["workerGroupSpecs"]]
    environments = [{item["name"]: item["value"] for item in container(group)["env"]} for group in groups]
    environments.append(dict(re.findall(r"--env (\w+)=(\S+)", " ".join(LAUNCHER["docker"]["run_options"]))))
    for environment in environments:
        assert environment["XPOSE_WORKSPACE"].startswith("s3://") and load_config(environment["XPOSE_CONFIG"]) == GPU
    assert all(container(group)["envFrom"] for group in groups)
    assert LAUNCHER["auth_mode"] == KUBERNETES["authOptions"]["mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in LAUNCHER["head_start_ray_commands"][-1]
    assert groups[0]["serviceType"] == "ClusterIP"


def test_the_image_has_the_tested_ray_and_what_the_jobs_need():
    assert re.search(r"^FROM rayproject/ray:([\d.]+)-", DOCKERFILE, re.M)[1] == metadata.version("ray")
    assert KUBERNETES["rayVersion"] == metadata.version("ray")
    copied = {name for line in re.findall(r"^COPY \S+ (.*)", DOCKERFILE, re.M) for name in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.M))
    assert all((REPOSITORY / name).exists() for name in copied)
    script = shlex.split(RAYJOB["spec"]["entrypoint"])[1]
    assert script.partition("/")[0] in copied and (REPOSITORY / script).is_file()
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.search(r"\.\[(.*)\]", DOCKERFILE)[1].split(",")) <= extras.keys()


def test_the_image_has_an_xgrammar_that_is_quick_with_bounded_strings():
    command = re.search(r"^RUN (grep .*) > ", DOCKERFILE, re.M)[1]
    constraints = subprocess.check_output(shlex.split(command), cwd=REPOSITORY, text=True)
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", constraints, re.M))
    assert Version(pins["xgrammar"]) >= Version("0.2.9")


@pytest.mark.parametrize(
    "nodes", [placement.launcher_nodes(REPOSITORY / "cluster.yaml"), kubernetes_nodes()], ids=["launcher", "kubernetes"]
)
def test_the_gpu_preset_fits_and_starts_no_gpu_node_for_its_cpus(nodes):
    for stage in ("claims", "search", "fetch", "excerpts", "captions", "embeddings", "judge"):
        placement.check_fit(stage, getattr(GPU, stage).pool, nodes)
    assert placement.sized(GPU.claims.pool, 10_000, nodes).replicas == 4
    cpus_without_gpus = sum(group.count * group.cpus for group in nodes if not group.gpus)
    assert placement.sized(GPU.fetch.pool, 10_000, nodes).replicas == cpus_without_gpus


def test_a_dashboards_address_is_not_joined_in_silence(monkeypatch, caplog):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    assert address_to_join(None) is None and "Running on this machine" in caplog.text
    assert address_to_join("127.0.0.1:6379") == "127.0.0.1:6379"
    with pytest.raises(SetupError, match="serves only `ray job submit`"):
        address_to_join("http://127.0.0.1:8265")


def test_a_head_on_loopback_has_nowhere_to_report_to(tmp_path, monkeypatch):
    from ray._common.usage import usage_lib

    for name, value in loopback_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    assert usage_lib._usage_stats_report_url() == ""


@pytest.mark.parametrize("paths", [posixpath, ntpath], ids=["posix", "windows"])
def test_its_own_head_finds_the_borrowed_config_and_its_workers_the_users_home(paths, monkeypatch):
    def init(runtime_env, **_):
        assert Path(paths.expanduser(f"~/{LAUNCHER_CONFIG}")).read_text() == "provider: {type: local}\n"
        with mock.patch.dict(os.environ, runtime_env["env_vars"]):
            assert paths.expanduser("~") == user_home
        raise InterruptedError

    user_home = str(Path.home())
    monkeypatch.setenv("USERPROFILE", user_home)
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    monkeypatch.setattr("ray.init", init)
    with pytest.raises(InterruptedError), ray_session():
        pass
    assert paths.expanduser("~") == user_home
