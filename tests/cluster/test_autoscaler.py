"""Ray's real autoscaler, with the provider that starts its nodes as processes of this machine."""

import asyncio
import json
import subprocess
import tempfile

import pytest
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
    FakeMultiNodeProvider,
)

import xpose_ray
from tests.cluster.local_cluster import FRUGAL
from tests.helpers import as_options, import_posts_with_a_page_each, rows, two_replicas_behind_a_pool, xpose
from tests.ray_head import BIN, free_port, kill_tree, node_environment, wait_until
from tests.vlm.chat_server import default_reply
from xpose_ray.pipelines.cluster import LAUNCHER_CONFIG

pytestmark = pytest.mark.slow


@pytest.fixture
def bare_head(tmp_path):
    """As `ray up` leaves it: no CPU, no worker, and the config in its home. Gives a driver's environment."""
    port = free_port()
    provider = {
        # By its own name, `fake_multinode`, it needs a file that Ray's wheel lacks.
        "type": "external",
        "module": f"{FakeMultiNodeProvider.__module__}.{FakeMultiNodeProvider.__name__}",
        "gcs_address": f"127.0.0.1:{port}",
        **dict.fromkeys(["launch_multiple", "use_node_id_as_ip", "disable_node_updaters"], True),
        "disable_launch_config_check": True,
    }
    worker = {"CPU": 2, "object_store_memory": 2**27}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": provider,
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {
            FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "cpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "idle_timeout_minutes": 5,
        **{f"{which}setup_commands": [] for which in ("", "head_", "worker_")},
    }
    environment = node_environment(tmp_path) | FRUGAL | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": tmp_path.name}
    (tmp_path / LAUNCHER_CONFIG).write_text(json.dumps(config))
    fake = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    fake |= dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], FAKE_HEAD_NODE_ID)
    log = tmp_path / "head.log"
    with tempfile.TemporaryDirectory(prefix="ray") as temp, log.open("w") as output:
        options = {
            "port": port,
            "num-cpus": 0,
            "object-store-memory": 2**27,
            "include-dashboard": False,
            "dashboard-agent-listen-port": free_port(),
            "ray-client-server-port": free_port(),
            "temp-dir": temp,
            "autoscaling-config": tmp_path / LAUNCHER_CONFIG,
        }
        command = [BIN / "ray", "start", "--head", "--block", *(f"--{name}={value}" for name, value in options.items())]
        head = subprocess.Popen(command, env=environment | fake, stdout=output, stderr=output)
        try:
            wait_until(lambda: "Ray runtime started" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            yield environment | {"RAY_ADDRESS": provider["gcs_address"]}
        finally:
            kill_tree(head.pid)


def test_a_build_grows_a_cluster_with_no_worker_to_its_full_size(bare_head, workspace, chat, tmp_path):
    async def once_both_replicas_ask(seen):
        # A replica has two groups of two posts at a time.
        while seen.step == "selection" and sum(each.step == "selection" for each in chat.requests) <= 4:
            await asyncio.sleep(0.1)
        return default_reply(seen)

    chat.reply = once_both_replicas_ask
    import_posts_with_a_page_each(workspace, tmp_path)
    options = as_options(two_replicas_behind_a_pool(chat) | {"run.resource_timeout_s": 120})
    done = xpose("build", "-w", workspace, *options, env=bare_head, timeout=300)
    assert done.returncode == 0 and "in phases" not in done.stderr + done.stdout, done.stderr
    assert len(rows("claims", workspace)) == len(rows("stances", workspace)) == len(rows("findings", workspace)) == 8
    assert xpose_ray.status(workspace)["last_run"]["stages"]["excerpts"]["workers"] == 2
