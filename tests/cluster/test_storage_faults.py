"""A store that goes away or refuses, and a disk that fills, without Ray."""

import asyncio
import json
import pickle
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import xpose_ray
from tests.cluster.objects import names_under
from tests.helpers import DEMO, NO_MODELS, build_inline, on_endpoint, rows, xpose
from tests.ray_head import wait_until
from tests.vlm.chat_server import default_reply
from xpose_ray import SetupError
from xpose_ray.errors import StorageError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace import lease
from xpose_ray.workspace.outages import naming_storage_faults


@pytest.fixture
def imported(workspace):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    return workspace


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("XPOSE_STORE_WAIT_S", "0")


def test_a_query_waits_for_a_store_that_is_overloaded(s3, imported, large_parts, caplog):
    with ThreadPoolExecutor() as thread, s3.failing(503, r"GET .*/posts/.*parquet"):
        read = thread.submit(rows, "posts", imported)
        wait_until(lambda: "does not answer" in caplog.text or read.done())
    assert len(read.result()) == 8


def test_an_outage_under_an_import_is_not_a_missing_image(s3, demo_files, workspace, impatient):
    with s3.failing(503, "whale.jpg"), pytest.raises(StorageError, match=r"does not answer.*whale\.jpg.*Gave up"):
        xpose_ray.import_data("posts", f"{demo_files}/posts.csv", workspace)
    assert rows("failures", workspace) == []
    xpose_ray.import_data("posts", f"{demo_files}/posts.csv", workspace)
    assert list(map(len, rows("posts", workspace, "images"))) == [1] * 8


def test_a_store_that_stays_away_stops_a_build_by_name_and_the_next_one_finishes(s3, imported, chat, impatient):
    settings = NO_MODELS | on_endpoint(chat, "claims") | {"search.enabled": False, "claims.pool.batch_size": 4}
    with ExitStack() as outage:

        async def reply(seen):
            if seen.step == "queries" and "Comet" in seen.tagged("post"):
                # Posts overlap, so the others are given time to be stored.
                await asyncio.to_thread(wait_until, lambda: len(rows("claims", imported)) == 7)
                outage.enter_context(s3.away())
            return default_reply(seen)

        chat.reply = reply
        with pytest.raises(StorageError, match=r"does not answer.*NETWORK_CONNECTION.*same command continues"):
            build_inline(imported, settings)
    chat.reply, chat.requests = default_reply, []
    build_inline(imported, settings)
    assert sum(seen.step == "claim" for seen in chat.requests) == 1
    assert sorted(rows("claims", imported, "post_id")) == sorted(rows("posts", imported, "post_id"))
    assert len(open_workspace(imported).query("FROM stored_failures")) == 0


@pytest.mark.parametrize("refused", ["", r"GET .*parquet", "demo/pages/dam.jpg"])
def test_refused_keys_are_named_at_once_and_not_as_a_damaged_or_missing_file(
    s3, demo_files, imported, large_parts, refused
):
    with s3.failing(403, refused), pytest.raises(StorageError, match=r"refuses.*ACCESS_DENIED.*Check the bucket"):
        xpose_ray.import_data("pages", f"{demo_files}/pages/dam.html", imported)


def test_a_bucket_that_does_not_exist_is_named(s3):
    with pytest.raises(StorageError, match=r"'absent'.*NO_SUCH_BUCKET"):
        xpose_ray.import_data("posts", DEMO / "posts.csv", "s3://absent/workspace")


def test_a_disk_that_fills_under_an_import_is_named_and_loses_nothing(tmp_path):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = ("import", "posts", DEMO / "posts.csv", "-w", tmp_path / "w")
    done = xpose(*command, preexec_fn=fill)
    assert done.returncode == 1 and done.stderr.startswith("Error: The disk is full") and "/w/blobs/" in done.stderr
    assert not list(tmp_path.rglob("*.draft"))
    xpose_ray.import_data("posts", DEMO / "posts.csv", tmp_path / "w")
    assert list(map(len, rows("posts", tmp_path / "w", "images"))) == [1] * 8
    assert rows("failures", tmp_path / "w") == []


def test_no_space_on_a_device_is_a_full_disk():
    with pytest.raises(StorageError, match=r"disk is full.*No space left"), naming_storage_faults():
        open("/dev/full", "wb", buffering=0).write(b"row")  # noqa: PTH123, SIM115


@pytest.fixture
def lapse(monkeypatch):
    """Moves the leases' clock past their expiry, as an outage or a laptop's sleep would."""

    class Later:
        @staticmethod
        def time():
            return time.time() + lease.EXPIRES_AFTER_S + 1

    monkeypatch.setattr(lease, "RENEW_EVERY_S", 3600)
    return lambda: monkeypatch.setattr(lease, "time", Later)


def test_a_writer_whose_lease_lapsed_goes_on_if_nobody_took_it(imported, lapse):
    opened = open_workspace(imported)
    with opened.writing():
        lapse()
        opened.update_manifest(classes=["mine"])
        with pytest.raises(SetupError, match="is writing"), open_workspace(imported).writing():
            pass
    assert open_workspace(imported).manifest.classes == ["mine"]


def test_a_writer_whose_lease_was_taken_changes_nothing_more(imported, lapse):
    first, second = open_workspace(imported), open_workspace(imported)
    with lease.hold_lease(first.store):
        lapse()
        with second.writing():
            second.update_manifest(classes=["theirs"])
        for change in (first.update_manifest, lambda: first.store.delete("manifest.json")):
            with pytest.raises(SetupError, match="another took it over"):
                change()
        pickle.loads(pickle.dumps(first)).put_blob(b"A worker only adds")
    assert open_workspace(imported).manifest.classes == ["theirs"]


def test_a_lease_that_could_not_be_given_up_does_not_keep_its_own_process_out(s3, imported):
    with s3.failing(403, "DELETE"), open_workspace(imported).writing():
        pass
    (left,) = names_under(f"{imported}/leases")
    assert time.time() - json.loads(open_workspace(imported).store.read(f"leases/{left}"))["renewed"] < 30
    with open_workspace(imported).writing():
        assert left not in names_under(f"{imported}/leases")
