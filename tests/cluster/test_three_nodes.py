"""The jobs, the faults and the `gpu` preset's placement, on a head and two workers that share only S3."""

import asyncio
import json
import resource
import threading
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest
import yaml

import xpose_ray
from tests.cluster.local_cluster import LocalCluster
from tests.cluster.objects import names_under, store_at
from tests.helpers import (
    DEMO,
    SMALL_FINDINGS,
    as_options,
    assert_quotes_equal_their_spans,
    build_inline,
    import_demo,
    import_posts_with_a_page_each,
    on_endpoint,
    rows,
    two_replicas_behind_a_pool,
)
from tests.ray_head import wait_until
from tests.stand_in import SMALL_TRENT, TINY_CLIP
from tests.vlm.chat_server import ChatServer, default_reply
from xpose_ray.evidence.stages import open_workspace

BUILD = ("python", "jobs/build_evidence.py")
CPU_NODE = (2, 0)


@pytest.fixture(scope="module")
def vlm():
    with ChatServer() as server:
        yield server


@pytest.fixture(scope="module")
def config(vlm, tmp_path_factory):
    """The `gpu` preset's pools, with cheap work in them."""
    cheap = {"excerpts.selector": "lead", "encoder.clip": TINY_CLIP, "captions.enabled": False, **SMALL_TRENT}
    file = tmp_path_factory.mktemp("config") / "cheap-gpu.yaml"
    file.write_text(yaml.safe_dump({"extends": "gpu", **on_endpoint(vlm, "claims"), **cheap, **SMALL_FINDINGS}))
    return file


@pytest.fixture(scope="module")
def default_workspace(s3):
    return s3.new_folder()


@pytest.fixture(scope="module")
def cluster(s3, config, default_workspace, tmp_path_factory):
    variables = s3.environment | {"XPOSE_WORKSPACE": default_workspace, "XPOSE_CONFIG": str(config)}
    with LocalCluster(tmp_path_factory.mktemp("cluster"), variables) as cluster:
        yield cluster


class HeldBuild:
    """A build that has finished its first group, and whose two excerpt replicas both wait for the VLM."""

    def __init__(self, cluster, vlm, config, folder):
        self._cluster, self._vlm, self._config, self._folder = cluster, vlm, config, folder
        self.go_on = threading.Event()

    def hold(self, workspace, step):
        self._workspace, self._step, self._first = workspace, step, rows("posts", workspace, "text")[:2]
        self._vlm.reply, self._vlm.requests = self._reply, []

    def start(self, workspace):
        self._cluster.have_workers(CPU_NODE, CPU_NODE)
        import_posts_with_a_page_each(workspace, self._folder)
        self.hold(workspace, "selection")
        self.command = (*BUILD, "-w", workspace, *as_options(two_replicas_behind_a_pool(self._vlm)))
        job = self._cluster.submit(*self.command)
        job.run_until(lambda: len(self.asked_posts()) == 8)
        job.run_until(lambda: len(self.actors()) == 2 and len(rows("findings", workspace)) == 2)
        return job

    def actors(self, nodes=None):
        port = urlsplit(self._vlm.base_url).port
        clients = (process for node in nodes or self._cluster.workers for process in node.clients_of(port))
        return [process for process in clients if "(excerpts)" in process.cmdline()[0]]

    def finish_here(self):
        build_inline(self._workspace, two_replicas_behind_a_pool(self._vlm), self._config)

    def assert_whole(self):
        posts = sorted(rows("posts", self._workspace, "post_id"))
        for table in ("claims", "findings"):
            assert sorted(rows(table, self._workspace, "post_id")) == posts
        assert rows("stances", self._workspace) and xpose_ray.status(self._workspace)["unfinished_posts"] == 0
        assert len(open_workspace(self._workspace).query("FROM stored_failures")) == 0
        assert [self.asked_posts().count(text) for text in self._first] == [1, 1]

    def asked_posts(self):
        return [seen.tagged("post") for seen in self._vlm.requests if seen.step == self._step]

    async def _reply(self, seen):
        while seen.step == self._step and seen.tagged("post") not in self._first and not self.go_on.is_set():
            await asyncio.sleep(0.1)
        return default_reply(seen)


@pytest.fixture
def held(cluster, vlm, config, tmp_path):
    build = HeldBuild(cluster, vlm, config, tmp_path)
    yield build
    build.go_on.set()


def test_after_a_killed_driver_the_next_job_has_the_lease_and_the_nodes(held, cluster, workspace):
    job = held.start(workspace)
    for process in cluster.head.processes():
        with suppress(psutil.Error):
            if process.cmdline()[:2] == list(BUILD):
                process.kill()
    job.fails()
    assert xpose_ray.status(workspace)["unfinished_posts"] == 6
    held.go_on.set()
    cluster.submit(*held.command).succeeds()
    held.assert_whole()


def test_a_stopped_job_keeps_its_finished_work(held, cluster, workspace):
    job = held.start(workspace)
    assert xpose_ray.status(workspace)["writer"]
    cluster.stop(job)
    wait_until(lambda: xpose_ray.status(workspace)["writer"] is None, 20)
    held.go_on.set()
    held.finish_here()
    held.assert_whole()


def test_a_killed_actor_is_replaced_and_a_store_that_comes_back_is_waited_for(held, s3, workspace):
    job = held.start(workspace)
    held.actors()[0].kill()
    job.run_until(lambda: max(Counter(held.asked_posts()).values()) == 2)
    with s3.away():
        held.go_on.set()
        job.run_until(lambda: "The object store does not answer" in job.log)
    job.succeeds()
    held.assert_whole()


def test_a_disk_that_fills_stops_the_job_by_name(held, tmp_path):
    job = held.start(tmp_path / "workspace")
    for actor in held.actors():
        actor.rlimit(resource.RLIMIT_FSIZE, (1024, 1024))
    held.go_on.set()
    assert "Error: excerpts: The disk is full" in job.fails()
    held.finish_here()
    held.assert_whole()


def test_with_no_gpu_the_preset_is_refused_before_any_work(cluster, vlm, workspace):
    cluster.have_workers(CPU_NODE, CPU_NODE)
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    vlm.requests = []
    log = cluster.submit(*BUILD, "-w", workspace, "--set=embeddings.enabled=false").fails()
    assert "excerpts needs 1 actor of 2 CPU and 1 GPU each, and only 0 fit" in log and "--config cpu" in log
    assert vlm.requests == [] and open_workspace(workspace).manifest.settings is None


def test_a_killed_node_is_not_missed_though_the_other_is_full(held, cluster, workspace):
    job = held.start(workspace)
    cluster.kill(next(node for node in cluster.workers if held.actors([node])))
    held.go_on.set()
    job.succeeds()
    held.assert_whole()


def vectors_came_before_the_last_quote(workspace):
    return min(rows("embeddings", workspace, "commit_id")) < max(rows("excerpts", workspace, "commit_id"))


def test_with_one_gpu_every_job_succeeds_and_the_stages_run_in_phases(cluster, demo_files, default_workspace, folder):
    cluster.have_workers(CPU_NODE, (2, 1))
    workspace = default_workspace
    cluster.submit("xpose", "import", "posts", f"{demo_files}/posts.csv").succeeds()
    xpose_ray.import_data("pages", f"{demo_files}/pages", workspace)

    cluster.submit(*BUILD).succeeds()
    status = xpose_ray.status(workspace)
    assert (status["tables"]["claims"], status["unfinished_posts"], status["failures"]) == (8, 0, {})
    assert status["tables"]["findings"] == 8 and status["tables"]["stances"] > 0
    assert_quotes_equal_their_spans(workspace)
    assert not vectors_came_before_the_last_quote(workspace)

    cluster.submit("python", "jobs/embed.py", "--set=encoder.unit_length=false").succeeds()
    by_length = Counter(rows("embeddings", workspace, "unit_length"))
    assert by_length[False] == by_length[True] == status["tables"]["embeddings"]

    space = "--set=tune.space={detector: {m: [1, 2]}, train: {learning_rate: null}}"
    cluster.submit("python", "jobs/tune.py", "--name=swept", space).succeeds()
    assert sum(name.endswith("result.json") for name in names_under(f"{workspace}/trials")) == 2

    streamed = as_options({"train.in_memory_limit_gib": 1e-9, "train.epochs": 2})
    assert "(streamed)" in cluster.submit("python", "jobs/train.py", "--name=trained", *streamed).succeeds()
    assert json.loads(store_at(workspace).read("models/trained/model.json"))["best_epoch"] >= 1

    check = ("python", "jobs/check.py", f"{demo_files}/posts.csv", "--model=swept", f"--out={folder}/checked.jsonl")
    cluster.submit(*check).succeeds()
    checked = [json.loads(line) for line in store_at(folder).read("checked.jsonl").splitlines()]
    assert len(checked) == 8 and all(0 <= row["probability"] <= 1 and row["model"] == "swept" for row in checked)
    assert [path.name for node in (cluster.head, *cluster.workers) for path in node.folder.iterdir()] == ["jobs"]


def test_with_more_gpus_posts_are_finished_while_others_wait_for_their_claims(held, cluster, vlm, workspace):
    cluster.have_workers(CPU_NODE, (10, 3))
    import_demo(workspace)
    held.hold(workspace, "claim")
    pools = {"claims.pool.batch_size": 2, "claims.pool.replicas": 1, "excerpts.pool.replicas": 2}
    job = cluster.submit(*BUILD, "-w", workspace, *as_options(pools))
    job.run_until(lambda: len(rows("posts", workspace)) - xpose_ray.status(workspace)["unfinished_posts"] == 2)
    held.go_on.set()
    job.succeeds()
    assert vectors_came_before_the_last_quote(workspace)
    held.assert_whole()
