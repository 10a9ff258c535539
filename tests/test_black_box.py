"""The parts of the black-box benchmarks whose faults would only show as wrong figures."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyarrow import fs

from benchmarks.black_box.models import Roles, WaitingVlm
from benchmarks.black_box.object_store import ObjectStore
from benchmarks.black_box.product import REPOSITORY
from benchmarks.black_box.rates import steady_rate
from benchmarks.black_box.replica_log import Served, served_requests
from benchmarks.overhead import Spent, figures, role_of
from xpose_ray.evidence.stances.measuring import measure
from xpose_ray.evidence.stances.quotes import Quote
from xpose_ray.vlm.base import Request
from xpose_ray.vlm.settings import VlmSettings

POSTS, GROUP = 400, 10


def serving(times):
    """Two requests a post, which are answered a group at a time."""
    return [Served(at, times[(n // (2 * GROUP) + 1) * 2 * GROUP - 1]) for n, at in enumerate(times)]


@pytest.mark.parametrize(
    ("idle_s", "finishing", "expected"),
    [(0, lambda at: at + 7, 2), (30, lambda at: at + 7, 1.5), (0, lambda at: 2 * at, 1)],
    ids=["steady", "idle for a quarter of the window", "later stages at half the pace"],
)
def test_the_steady_rate_counts_lost_time(idle_s, finishing, expected):
    served = serving([n / 4 + idle_s * (n > POSTS) for n in range(1, 2 * POSTS + 1)])
    finished_at = [finishing(request.replied_at) for request in served[::2]]
    assert steady_rate(served, finished_at, 40, 160) == pytest.approx(expected)


def test_a_posts_cpu_time_leaves_out_what_any_build_costs():
    ms_by_title = [
        ("driver", 1),
        ("raylet", 2),
        ("ray::Keys.look_up", 3),
        ("ray::Keys", 4),
        ("ray::MapWorker(MapBatches(calls+search)).submit", 50),
    ]

    def spent(posts):
        working = {}
        for title, ms in ms_by_title:
            working.setdefault(role_of(title), []).append(5 + posts * ms / 1000)
        return Spent(posts, 60, 100, working)

    result = figures(spent(100), spent(300))
    assert result["cpu_ms"] == 60
    assert result["shared_ms"] == {"driver": 1, "ray::Keys": 4}


def test_threads_do_not_speed_a_replica_up_and_a_repeat_counts_once(tmp_path):
    vlm = WaitingVlm(VlmSettings(engine_args={"request_s": 0.02, "log_folder": str(tmp_path)}))
    calls = [[Request(f"post {n % 5}", [], {"properties": {}}, 1)] for n in range(10)]
    started = time.time()
    with ThreadPoolExecutor(len(calls)) as threads:
        list(threads.map(vlm.generate, calls))
    assert time.time() - started > 0.19
    assert len(served_requests(tmp_path)) == 5


def test_pyarrow_writes_reads_lists_and_deletes_on_the_object_store(monkeypatch):
    store = ObjectStore()
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    endpoint = store.environment["AWS_ENDPOINT_URL"]
    s3 = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_delayed_open=True)
    # More than one page of a listing.
    names = [f"bucket/table/{number:04d}" for number in range(1001)]
    for name in [*names, "bucket/table/inner/part"]:
        with s3.open_output_stream(name) as stream:
            stream.write(name.encode())
    s3.delete_file(names[0])
    assert s3.open_input_file(names[7]).read_at(5, 7) == b"table"
    assert s3.get_file_info(names[0]).type == fs.FileType.NotFound
    listed = sorted(info.path for info in s3.get_file_info(fs.FileSelector("bucket/table")))
    assert listed == [*names[1:], "bucket/table/inner"]


def test_the_stand_in_for_roles_answers_all_that_stances_ask():
    text = "The dam holds. It is sound."
    cases = [("The dam holds.", Quote("page", text, text, title="Dam", photo="other"))]
    ((reading,),) = measure(cases, Roles(None), lambda pairs: dict.fromkeys(pairs, (0.9, 0.0)))
    assert (reading["entailment"], reading["hearsay"], reading["cannot_vouch"]) == (0.9, 0, None)


@pytest.mark.slow
def test_the_overlap_benchmark_answers_every_request_of_a_build():
    command = [sys.executable, "-m", "benchmarks.overlap", "--posts", "2"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout.splitlines()[-1])["pages"] == 12
