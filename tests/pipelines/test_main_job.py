"""The main job as users run it."""

import asyncio
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import numpy as np
import psutil
import pytest

import xpose_ray
from tests.helpers import (
    NO_FINDINGS,
    SMALL_FINDINGS,
    as_options,
    assert_quotes_equal_their_spans,
    build_inline,
    import_demo,
    on_endpoint,
    rows,
    table_files,
    xpose,
)
from tests.ray_head import wait_until
from tests.stand_in import TINY_CLIP
from tests.vlm.chat_server import default_reply
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.keys import content_id


def test_the_default_preset_finds_quotes_in_the_mr2_sample(shared_data, workspace):
    xpose_ray.import_data("mr2", shared_data / "mr2-sample", workspace)
    build_inline(workspace, {"embeddings.enabled": False})
    assert len(set(rows("excerpts", workspace, "post_id"))) >= 4
    assert_quotes_equal_their_spans(workspace)


@pytest.mark.quick
def test_ray_job_submit_builds_with_the_default_preset(head, workspace):
    import_demo(workspace)
    # The demo, which the slow tests run, has the stages that are left out here.
    head.submit("jobs/build_evidence.py", "-w", workspace, *(f"--set={name}=false" for name in NO_FINDINGS))
    assert any("The Tarn dam has not burst" in quote for quote in rows("excerpts", workspace, "text"))
    assert_quotes_equal_their_spans(workspace)
    embedded = set(rows("embeddings", workspace, "content_id"))
    assert {content_id(text) for table in ("posts", "excerpts") for text in rows(table, workspace, "text")} <= embedded
    assert {blobs[0] for blobs in rows("posts", workspace, "images")} <= embedded

    before = table_files(workspace)
    script = (
        f"import sys, xpose_ray as x; x.build({str(workspace)!r}); assert not {{'ray', 'torch'}} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert table_files(workspace) == before


@pytest.mark.slow
def test_killed_and_run_again_on_its_own_ray_it_equals_an_unbroken_run(workspace, tmp_path, chat):
    import_demo(workspace)
    unbroken = shutil.copytree(workspace, tmp_path / "unbroken")
    pools = {f"{stage}.pool.cpus": 0.5 for stage in ("image_text", "claims", "search", "fetch", "excerpts")}
    pools |= {f"{stage}.pool.cpus": 0.5 for stage in ("captions", "stances", "embeddings")}
    settings = on_endpoint(chat, "claims", "excerpts") | {"excerpts.pool.batch_size": 2, "excerpts.pool.replicas": 2}
    settings |= pools | SMALL_FINDINGS | {"encoder": {"kind": "open_clip", "clip": TINY_CLIP}}
    build_inline(unbroken, settings)

    selections = itertools.count()

    async def only_some_quotes(seen):
        if seen.step == "selection" and next(selections) >= 3:
            await asyncio.Event().wait()
        return default_reply(seen)

    def stored(stage):
        return len(open_workspace(workspace).query(f"FROM stored_outcomes WHERE stage = '{stage}'"))

    unbroken_requests, chat.requests, chat.reply = chat.requests, [], only_some_quotes
    (tmp_path / "home").mkdir()
    cache = os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface"))  # noqa: PTH111
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {"HOME": str(tmp_path / "home"), "HF_HOME": cache}
    arguments = as_options(settings)
    with subprocess.Popen(
        [sys.executable, "-m", "xpose_ray", "build", "-w", workspace, *arguments], env=environment
    ) as job:
        wait_until(
            lambda: (len(rows("claims", workspace)), stored("excerpts")) == (8, 3) or job.poll() is not None, 300
        )
        ray_processes = psutil.Process(job.pid).children(recursive=True)
        listening = {
            c.laddr.ip for p in ray_processes if p.is_running() for c in p.net_connections() if c.status == "LISTEN"
        }
        job.kill()
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    # The posts of the three pages that were read may have gone through any of the later stages before the kill.
    assert xpose_ray.status(workspace)["unfinished_posts"] >= 5
    readings = stored("second_reader")

    chat.reply, chat.requests = default_reply, []
    done = xpose("build", "-w", workspace, *arguments, env=environment)
    assert done.returncode == 0 and "WARNING" not in done.stderr, done.stderr
    unbroken_steps = Counter(seen.step for seen in unbroken_requests)
    remaining = {"selection": unbroken_steps["selection"] - 3, "reading": unbroken_steps["reading"] - readings}
    assert Counter(seen.step for seen in chat.requests) == remaining
    for table in ("claims", "hits", "pages", "excerpts", "stances", "findings", "embeddings"):
        assert sorted(rows(table, workspace, "key")) == sorted(rows(table, unbroken, "key"))
    expected = {row["key"]: row["vector"] for row in rows("embeddings", unbroken)}
    assert min(np.dot(row["vector"], expected[row["key"]]) for row in rows("embeddings", workspace)) > 0.999
    assert not any((tmp_path / "home").glob("*ray*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGTERM, os.killpg)]
)
def test_a_build_that_is_stopped_says_in_one_line_how_to_resume(workspace, chat, number, send):
    import_demo(workspace)

    async def only_the_trial(seen):
        if len(chat.requests) > 1:
            await asyncio.Event().wait()
        return default_reply(seen)

    chat.reply, settings = only_the_trial, on_endpoint(chat, "claims") | NO_FINDINGS | {"embeddings.enabled": False}
    command = [sys.executable, "-m", "xpose_ray", "build", "-w", workspace, *as_options(settings)]
    # A shell's background job, as the tests may be, ignores Ctrl-C and passes that on.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    job = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=as_in_a_terminal)
    try:
        wait_until(lambda: len(chat.requests) > 4 or job.poll() is not None, 300)
        children = psutil.Process(job.pid).children()
        assert children
        # On a busy machine, any other process that gets the signal may act on it first.
        job.send_signal(signal.SIGSTOP)
        send(job.pid, number)
        time.sleep(3)
        job.send_signal(signal.SIGCONT)
        printed = job.communicate(timeout=60)[1]
    finally:
        job.kill()
    assert (job.returncode, printed.splitlines()[-1][:8]) == (130, "Stopped."), printed
    assert not any(sign in printed for sign in ("Traceback", "***", "PC: @")), printed
    assert xpose_ray.status(workspace)["writer"] is None
    assert not psutil.wait_procs(children, timeout=10)[1]
