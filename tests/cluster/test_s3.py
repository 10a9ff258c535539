"""Everything that is read or written, on S3 and without Ray."""

import csv
import io
import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.cluster.objects import names_under, store_at, upload
from tests.commands.check.shared import QUICK
from tests.commands.test_removal import PAGE, everything_in, fill
from tests.helpers import (
    DEMO,
    SMALL_FINDINGS,
    assert_quotes_equal_their_spans,
    build_inline,
    import_demo,
    picture,
    rows,
    xpose,
)
from tests.stand_in import SMALL_TRENT, TINY_CLIP
from xpose_ray import InputError, SetupError
from xpose_ray.config import load_config
from xpose_ray.datasets.post_set import PostSet
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.models import save_model
from xpose_ray.training.sweep import candidate
from xpose_ray.workspace import Workspace, parts
from xpose_ray.workspace.units import Outcome, Unit

CHEAP = {"claims.enabled": False, "excerpts.selector": "lead", "encoder": {"kind": "open_clip", "clip": TINY_CLIP}}
CHEAP |= SMALL_FINDINGS


def publish_post(opened, name):
    opened.publish("1", "import", [(Unit(name, "import", name), Outcome.ok(posts=[{"post_id": name, "text": name}]))])


@pytest.fixture(scope="module")
def built(s3, demo_files):
    location = s3.new_folder()
    xpose_ray.import_data("posts", f"{demo_files}/posts.csv", location)
    xpose_ray.import_data("pages", f"{demo_files}/pages/", location)
    build_inline(location, CHEAP | SMALL_TRENT)
    return location


def test_a_build_from_and_on_s3_equals_one_on_disk(built, tmp_path):
    import_demo(tmp_path / "disk")
    build_inline(tmp_path / "disk", CHEAP)
    compared = {"posts": "images", "pages": "images", "excerpts": "text", "embeddings": "key"}
    for table, column in (compared | {"stances": "stance", "findings": "finding"}).items():
        assert sorted(rows(table, built, column)) == sorted(rows(table, tmp_path / "disk", column)) != []
    assert all(rows("posts", built, "images"))
    assert_quotes_equal_their_spans(built)
    assert xpose_ray.status(built)["failures"] == {}
    assert names_under(f"{built}/leases") == []


def test_training_resumes_from_a_checkpoint_and_its_model_checks_a_file_from_elsewhere(built, demo_files, folder):
    opened = open_workspace(built)
    posts = PostSet(opened, load_config(None, {"run.checkpoint_every_s": 0}, opened.manifest.settings))
    chosen = candidate(posts, posts.config)
    data, epochs = [posts.examples(posts.rows[name]) for name in ("train", "validation")], []

    def interrupted(epoch):
        if epoch.number == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        chosen.trial.run(*data, interrupted)
    chosen.trial.run(*data, lambda epoch: epochs.append(epoch.number))
    assert epochs == [4, 5, 6]
    save_model(posts, chosen, "m")
    assert not any("checkpoint" in name for name in names_under(f"{built}/trials"))

    xpose_ray.evaluate(built, model="m", out=f"{folder}/report")
    assert "report.json" in names_under(f"{folder}/report")

    xpose_ray.import_data("pages", f"{demo_files}/pages/dam.html", f"{folder}/desk")
    model = f"{built}/models/m"
    xpose_ray.check(f"{demo_files}/posts.csv", f"{folder}/desk", model=model, out=f"{folder}/checked.csv")
    checked = list(csv.DictReader(io.StringIO(store_at(folder).read("checked.csv").decode("utf-8-sig"))))
    assert [(row["id"], row["problems"]) for row in checked] == [(name, "") for name in rows("posts", built, "post_id")]
    scored = [float(row["probability"]) for row in checked if row["probability"]]
    assert scored and all(0 <= probability <= 1 for probability in scored)

    (post,) = xpose_ray.check(
        None, f"{folder}/desk", text="A dam", images=f"{demo_files}/images/tram.jpg", model=model
    ).posts
    assert post["problems"] == [] and rows("posts", f"{folder}/desk", "images")[-1]


def test_check_refuses_an_output_in_no_bucket_before_any_work(demo_files, workspace):
    with pytest.raises(SetupError, match="no such bucket"):
        xpose_ray.check(f"{demo_files}/posts.csv", workspace, out="s3://absent/checked.csv")
    assert not Workspace.exists(workspace)


def test_a_mistyped_place_is_named_as_it_was_given(demo_files, folder):
    with pytest.raises(SetupError, match=f"no workspace at {folder}/none"):
        xpose_ray.status(f"{folder}/none")
    with pytest.raises(InputError, match="no file or folder s3://absent/posts"):
        xpose_ray.import_data("posts", "s3://absent/posts.csv", f"{folder}/new")
    with pytest.raises(SetupError, match="There is no such bucket"):
        xpose_ray.import_data("posts", f"{demo_files}/posts.csv", "s3://absent/new")


def test_a_table_is_exported_to_an_object(built, folder, tmp_path):
    assert xpose("export", "posts", f"{folder}/posts.parquet", "-w", built, cwd=tmp_path).returncode == 0
    assert pq.read_table(pa.BufferReader(store_at(folder).read("posts.parquet"))).to_pylist() == rows("posts", built)
    assert not any(tmp_path.iterdir())
    assert (
        xpose_ray.export("verdicts", f"{folder}/none.jsonl", open_workspace(f"{folder}/new", create=True).location) == 0
    )
    assert store_at(folder).read("none.jsonl") == b""


def test_images_are_found_by_any_key_and_one_that_cannot_be_had_is_counted(s3, folder, workspace):
    good = ["a b.jpg", "洪水.jpg", "100%.jpg", "no #1+2.jpg"]
    for seed, name in enumerate([*good, "private.jpg"]):
        store_at(folder).write(f"in/{name}", picture(seed))
    found = [
        *good,
        *(f"{folder}/in/{name}" for name in good),
        f"{folder}/in/a%20b.jpg",
        (DEMO / "images/tram.jpg").as_uri(),
    ]
    lost = ["gone.jpg", "/gone.jpg", f"{folder}/gone.jpg", "s3://absent/a.jpg", "nonsense://a/b.jpg", "private.jpg"]
    posts = [{"id": str(number), "text": "A post", "image": [source]} for number, source in enumerate(found + lost)]
    store_at(folder).write("in/my posts.json", json.dumps(posts).encode())
    with s3.failing(403, "private"):
        xpose_ray.import_data("posts", f"{folder}/in/my posts.json", workspace)
    assert list(map(len, rows("posts", workspace, "images"))) == [1] * len(found) + [0] * len(lost)
    assert xpose_ray.status(workspace)["failures"] == {"import": {"image_missing": len(lost)}}
    assert "ACCESS_DENIED" in rows("failures", workspace, "detail")[-1]


@pytest.mark.parametrize(
    ("format", "source", "table"),
    [("mr2", "mr2-sample", "saved_pages"), ("pages", "warc", "pages"), ("community-notes", "community-notes", "posts")],
)
def test_a_data_set_is_imported_as_from_a_disk(shared_data, folder, workspace, tmp_path, format, source, table):
    xpose_ray.import_data(format, upload(shared_data / source, f"{folder}/in"), workspace)
    xpose_ray.import_data(format, shared_data / source, tmp_path / "disk")
    assert sorted(rows(table, workspace, "key")) == sorted(rows(table, tmp_path / "disk", "key")) != []


def test_a_reader_whose_parts_are_merged_away_reads_again(workspace, large_parts, monkeypatch):
    opened, names = open_workspace(workspace, create=True), list("abcdefghij")
    for name in names:
        publish_post(opened, name)
    listing, stale = opened.store.list, {table: opened.store.list(table) for table in ("posts", "outcomes")}
    for table in stale:
        parts.compact(opened.store, table, opened.schema(table))
    assert len(names_under(f"{workspace}/posts")) == 1
    monkeypatch.setattr(opened.store, "list", lambda table: stale.pop(table, None) or listing(table))
    assert opened.current("posts")["post_id"].to_pylist() == names
    assert not stale


@pytest.mark.parametrize("code", ["NO_SUCH_KEY", "RESOURCE_NOT_FOUND"])
def test_a_merged_part_is_read_again_under_either_name_for_a_404(code):
    answers = iter([OSError(f"Could not open Parquet input source 'a': AWS Error {code} during GetObject"), "rows"])

    @parts.retry_if_compacted
    def read():
        if isinstance(answer := next(answers), OSError):
            raise answer
        return answer

    assert read() == "rows"


def test_an_object_is_written_in_one_request_also_by_a_worker(s3, folder):
    store = pickle.loads(pickle.dumps(store_at(folder)))
    s3.requests()
    store.write("a", b"whole")
    assert s3.requests() == [f"PUT /{store.path('a')}"]


def test_a_small_part_is_fetched_once_however_often_it_is_scanned(s3, workspace):
    publish_post(open_workspace(workspace, create=True), "a")
    s3.requests()
    assert xpose_ray.status(workspace)["tables"]["posts"] == 1
    assert sum(request.startswith("GET") and request.endswith(".parquet") for request in s3.requests()) == 2


def test_a_post_and_a_page_are_erased_from_a_bucket(workspace, tmp_path):
    fill(workspace, tmp_path, QUICK)
    xpose_ray.remove("posts", "secret", workspace)
    xpose_ray.remove("pages", PAGE, workspace)
    xpose_ray.clean(workspace)
    for name in names_under(workspace):
        (file := tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(store_at(workspace).read(name))
    left = everything_in(tmp_path / "copy")
    assert not any(trace in left for trace in (b"Quorvane", b"Zephrandine", b"zephr", picture(1), picture(2)))
    assert rows("reviews", workspace, "post_id") == ["whale", "ferry"]
