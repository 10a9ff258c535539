import csv
import json
import subprocess
import sys
import threading
import time
import zipfile
from datetime import UTC, datetime

import duckdb
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import xpose_ray
from tests.helpers import rows, table_files, write_csv
from tests.ray_head import REPOSITORY
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.evidence.pages import page_texts
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.store import Store, display
from xpose_ray.workspace.units import Outcome, Unit


def post(post_id, text="text", **more):
    return Unit(post_id, "import", post_id), Outcome.ok(posts=[{"post_id": post_id, "text": text, **more}])


@pytest.fixture
def opened(workspace):
    return open_workspace(workspace, create=True)


def test_keys_stay_what_stored_workspaces_hold():
    assert (
        digest("é", {"b": 1, "a": [None, 0.5]})
        == digest("é", {"a": (None, 0.5), "b": 1})
        == "5b0d8790cd5f1d874d5f4168c5899b8f"
    )


def test_rows_without_their_outcome_do_not_count(opened, workspace):
    opened.publish("1", "import", [post("a")])
    before = set(table_files(workspace))
    opened.publish("2", "import", [post("a", "newer"), post("b")])
    (outcomes,) = (file for file in set(table_files(workspace)) - before if file.parent.name == "outcomes")
    (workspace / outcomes).unlink()
    assert rows("posts", workspace, "post_id", "text") == [{"post_id": "a", "text": "text"}]


def test_work_done_twice_gives_its_rows_once(opened, workspace):
    for _ in range(2):
        opened.publish("1", "import", [post("a")])
    assert rows("posts", workspace, "post_id") == ["a"]


def test_a_part_without_errors_and_one_with_share_a_schema(opened, workspace):
    opened.publish("1", "import", [post("a")])
    opened.publish("1", "import", [(Unit("b", "r", "b"), Outcome.failed(ItemError("broken", "why")))])
    assert pq.read_table(workspace / "outcomes")["reason"].to_pylist() == [None, "broken"]
    assert duckdb.sql(f"SELECT count(reason) FROM '{workspace}/outcomes/*.parquet'").fetchall() == [(1,)]
    assert xpose_ray.status(workspace)["failures"] == {"import": {"broken": 1}}


@pytest.mark.parametrize("killed_before_deleting", [False, True])
def test_compaction_keeps_each_row_once_and_in_order(opened, workspace, killed_before_deleting):
    names = [f"p{number}" for number in range(10)]
    for name in names:
        opened.publish("1", "import", [post(name)])
    old = {file: (workspace / file).read_bytes() for file in table_files(workspace)}
    opened.compact()
    if killed_before_deleting:
        for file, data in old.items():
            (workspace / file).write_bytes(data)
    assert rows("posts", workspace, "post_id") == names
    opened.compact()
    assert len(table_files(workspace)) == 2
    assert rows("posts", workspace, "post_id") == names


def test_a_page_is_read_at_its_current_row_even_beside_a_merged_older_one(opened):
    for version in range(9):
        pages = [{"page_id": str(number), "text": f"{number}, version {version}"} for number in range(300)]
        opened.compact()
        opened.publish("1", "import", [(Unit("k", "r", "k"), Outcome.ok(pages=pages))])
    assert page_texts(opened, [("299", None), ("128", None)]) == ["299, version 8", "128, version 8"]


def test_a_store_needs_no_rename(tmp_path):
    store = Store(fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "root")
    (tmp_path / "root" / "posts").mkdir(parents=True)
    store.write("posts/a.gz", b"as it is")
    assert [info.base_name for info in store.list("posts")] == ["a.gz"]
    assert store.read("posts/a.gz") == b"as it is"


def test_a_uri_is_a_workspace_and_its_credentials_are_not_shown(workspace, tmp_path):
    xpose_ray.import_data("posts", write_csv(tmp_path / "p.csv", ["text"], ["Hello"]), workspace.as_uri())
    assert rows("posts", workspace, "text") == ["Hello"]
    assert display("s3://id:secret@bucket/w?endpoint_override=x") == "s3://bucket/w"


def test_one_writer_at_a_time_and_a_killed_one_lets_go(opened, workspace):
    script = (
        f"from xpose_ray.workspace import *\nwith Workspace({str(workspace)!r}).writing(): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(SetupError, match=f"Process {writer.pid}"), opened.writing():
            pass
        writer.kill()
    with opened.writing() as run_id:
        assert run_id.startswith("000002-")


@pytest.mark.slow
def test_another_machines_lease_holds_while_it_is_renewed_and_is_waited_out_if_not(opened):
    def renew(age_s):
        holder = {"host": "elsewhere", "pid": 1, "process_started": 0, "renewed": time.time() - age_s}
        opened.store.write("leases/x.json", json.dumps(holder).encode())

    renew(10)
    threading.Timer(1.5, renew, [0]).start()
    with pytest.raises(SetupError, match="elsewhere is writing"), opened.writing():
        pass
    started = time.time()
    renew(58)
    with opened.writing():
        assert len(opened.store.list("leases")) == 1 and time.time() - started >= 2


def test_what_is_not_a_readable_workspace_is_refused_by_name(opened, workspace, tmp_path):
    with pytest.raises(SetupError, match="no workspace"):
        open_workspace(tmp_path / "absent")
    with pytest.raises(SetupError, match="holds other files"):
        open_workspace(tmp_path, create=True)
    with pytest.raises(SetupError, match="not a SHA-256"):
        opened.read_blob("../manifest.json")
    opened.publish("1", "import", [post("a")])
    next((workspace / "posts").iterdir()).write_bytes(b"cut")
    with pytest.raises(SetupError, match="damaged"):
        rows("posts", workspace)
    opened.update_manifest(format_version=99)
    with pytest.raises(SetupError, match="format version 99"):
        open_workspace(workspace)


def test_exports_keep_text_as_text_and_times_in_utc(opened, workspace, tmp_path):
    time = datetime(2024, 5, 1, 12, tzinfo=UTC)
    opened.publish("1", "import", [post("a", "=1+1\u2028好 \ud83d", posted_at=time, images=["x"])])
    for suffix in ("csv", "jsonl", "parquet"):
        assert xpose_ray.export("posts", tmp_path / f"out.{suffix}", workspace) == 1
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as stream:
        (cells,) = csv.DictReader(stream)
    (line,) = map(json.loads, (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines())
    assert (cells["text"], cells["posted_at"], cells["images"]) == ("'=1+1\u2028好 �", "2024-05-01T12:00:00Z", '["x"]')
    assert (line["text"], line["posted_at"]) == ("=1+1\u2028好 �", "2024-05-01T12:00:00Z")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows("posts", workspace)


def test_a_workspace_and_a_venv_are_not_uploaded_with_a_job(opened, workspace, tmp_path):
    from ray._private.runtime_env.packaging import create_package

    opened.put_blob(b"large")
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "large").write_text("large")
    (tmp_path / ".gitignore").write_text((REPOSITORY / ".gitignore").read_text())
    (tmp_path / "job.py").write_text("")
    package = tmp_path.with_suffix(".zip")
    create_package(str(tmp_path), package, include_gitignore=True)
    assert {name for name in zipfile.ZipFile(package).namelist() if name[-1] != "/"} == {".gitignore", "job.py"}
