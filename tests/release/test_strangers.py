"""A workspace or model from someone else runs no code and touches nothing outside it."""

import json
import pickle
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import xpose_ray
from tests.helpers import DEMO, NO_MODELS, build_inline, on_endpoint, rows
from xpose_ray import SetupError
from xpose_ray.common import model_pins as models
from xpose_ray.common.model_pins import ModelPins
from xpose_ray.config import load_config
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.training.models import open_model
from xpose_ray.vlm.settings import VlmSettings
from xpose_ray.workspace import parts

TRUST = {"run.trust_stored_settings": True}
REFUSED = "you have not given them on this machine"
HERE = str(Path(__file__).parent)
CLOSED_PORT = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def another_machine(monkeypatch, tmp_path_factory):
    def move():
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))

    move()
    return move


@pytest.fixture
def posts(workspace):
    xpose_ray.import_data("posts", DEMO / "posts.csv", workspace)
    return workspace


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("claims.vlm.base_url", CLOSED_PORT),
        ("judge.vlm.api_key_env", "SOME_SECRET"),
        ("excerpts.vlm.trust_remote_code", True),
        ("claims.vlm.engine_args", {"worker_cls": "some.module"}),
        ("claims.vlm.model", HERE),
        ("encoder.text.model", HERE),
        ("encoder.clip.weights", __file__),
        ("encoder.clip.architecture", "hf-hub:someone/model"),
        ("detector.bert.text.model", HERE),
        ("tune.space", {"detector": {"bert.text": [{"model": HERE}]}}),
        ("credibility.lists", [__file__]),
        ("credibility.lists", ["s3://bucket/list.txt"]),
        ("search.image_providers", ["serpapi"]),
        ("search.factcheck.base_url", CLOSED_PORT),
        ("search.serper.api_key_env", "SOME_SECRET"),
        ("search.presign.bucket_url", "s3://bucket/prefix"),
        ("fetch.download_unsaved", True),
        ("fetch.allow_private_addresses", True),
        ("spending.cap_usd", 100),
        ("evaluate.judges", {"big": {"vlm": {"base_url": CLOSED_PORT}}}),
        ("evaluate.ablation_settings", {"03-summaries": {"excerpts.vlm.model": "someone/model"}}),
    ],
)
def test_a_remembered_setting_counts_only_where_the_user_has_given_it(another_machine, key, value):
    theirs = load_config(None, {key: value})
    remembered = theirs.to_remember()
    assert load_config(remembered=remembered) == theirs

    another_machine()
    with pytest.raises(SetupError, match=f"(?s){REFUSED}.*{key}"):
        load_config(remembered=remembered)
    with pytest.raises(SetupError, match=REFUSED):
        load_config("workspace", remembered=remembered)
    assert load_config("cpu", remembered=remembered) == load_config("cpu")
    load_config(None, TRUST, remembered)
    assert load_config(remembered=remembered) == theirs


def test_a_file_that_extends_the_workspace_vouches_only_for_what_it_says(another_machine, tmp_path):
    remembered = load_config(None, {"spending.cap_usd": 100, "search.serper.text_usd": 0}).to_remember()
    another_machine()
    (tmp_path / "c.yaml").write_text("extends: workspace\nsearch.text_providers: [serper]")
    with pytest.raises(SetupError, match=r"(?s)text_usd = 0.*cap_usd = 100") as refusal:
        load_config(tmp_path / "c.yaml", (), remembered)
    assert "text_providers" not in str(refusal.value)


def test_trust_in_one_models_code_is_not_trust_in_anothers():
    remembered = load_config("gpu").to_remember()
    assert load_config(None, ["excerpts.vlm.model=my/choice"], remembered).excerpts.vlm.trust_remote_code
    remembered["excerpts"]["vlm"]["model"] = "someone/model"
    with pytest.raises(SetupError, match="trust_remote_code"):
        load_config(remembered=remembered)
    with pytest.raises(SetupError, match="someone/model"):
        load_config(None, ["excerpts.vlm.trust_remote_code=true"], remembered)


def test_a_workspace_cannot_choose_the_commit_whose_code_runs(monkeypatch):
    monkeypatch.setattr(models, "_resolve", lambda repository, revision, *_: revision or "latest")
    vlm, theirs = VlmSettings(model="maker/model", trust_remote_code=True), {"maker/model": "pull-request"}
    with pytest.raises(SetupError, match="holds it at commit 'pull-request'"):
        ModelPins(theirs).pin(vlm, "claims.vlm.model")
    assert ModelPins(theirs).pin(VlmSettings(model="maker/model"), "").revision == "pull-request"

    own = ModelPins({})
    own.pin(vlm, "")
    monkeypatch.setattr(models, "_resolve", lambda *_: "newer")
    assert ModelPins(own.revisions).pin(vlm, "").revision == "latest"


def test_nothing_is_sent_to_a_strangers_endpoint_and_the_rest_stays_usable(posts, chat, another_machine, tmp_path):
    build_inline(posts, NO_MODELS | on_endpoint(chat, "claims"))
    theirs = open_workspace(posts)
    theirs.update_manifest(settings=theirs.manifest.settings | {"run": {"trust_stored_settings": True}})
    another_machine()
    chat.requests, chat.probes = [], []
    (tmp_path / "new.csv").write_text("text\nA new post.\n")
    xpose_ray.import_data("posts", tmp_path / "new.csv", posts)
    for command in (xpose_ray.build, xpose_ray.estimate, lambda location: xpose_ray.check(None, location, text="New.")):
        with pytest.raises(SetupError, match=r"claims\.vlm\.base_url = 'http"):
            command(posts)
    assert (chat.requests, chat.probes, len(rows("claims", posts))) == ([], [], 8)


@pytest.fixture
def trained(workspace):
    return shutil.copytree(Path(HERE, "format-1", "workspace"), workspace)


def edit_card(workspace, edit):
    file = workspace / "models/toy/model.json"
    card = json.loads(file.read_text())
    edit(card)
    file.write_text(json.dumps(card))


def test_a_model_cannot_name_a_local_encoder(trained):
    edit_card(trained, lambda card: card["detector"].update(name="bert", bert={"text": {"model": HERE}}))
    with pytest.raises(SetupError, match=r"detector\.bert\.text\.model = "):
        open_model(None, trained / "models/toy", load_config())


def test_a_model_cannot_name_a_local_file(trained):
    edit_card(trained, lambda card: card["settings"]["credibility"].update(lists=__file__))
    with pytest.raises(SetupError, match=r"credibility\.lists"):
        xpose_ray.evaluate(trained, model="toy")
    with pytest.raises(SetupError, match=r"credibility\.lists"):
        xpose_ray.check(None, trained, text="New.", model="toy")


@pytest.mark.parametrize("pattern", ["manifest.json", "posts", "posts/*", "blobs", "blobs/*/*", "leases"])
def test_a_link_is_not_followed(posts, tmp_path, pattern):
    inside = next(posts.glob(pattern))
    inside.symlink_to(inside.rename(tmp_path / "outside"))
    with pytest.raises(SetupError, match="is a symbolic link"):
        opened = open_workspace(posts)
        with opened.writing():
            [opened.read_blob(blob) for blobs in rows("posts", posts, "images") for blob in blobs]


def test_the_workspace_itself_may_be_a_link(posts, tmp_path):
    (tmp_path / "link").symlink_to(posts)
    assert len(rows("posts", tmp_path / "link")) == 8


class Touches:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def test_a_part_is_never_unpickled(posts, tmp_path):
    # Importing it teaches Arrow the type, as it does in every worker.
    from ray.data._internal.object_extensions.arrow import ArrowPythonObjectType

    pickled = pa.array([pickle.dumps(Touches(tmp_path / "ran"))], pa.large_binary())
    column = pa.ExtensionArray.from_storage(ArrowPythonObjectType(), pickled)
    (posts / "pages").mkdir()
    pq.write_table(pa.table({"text": column}), posts / "pages" / "theirs.parquet")
    with pytest.raises(SetupError, match="Python objects"):
        open_workspace(posts).versions("pages", "page_id", ["theirs"], with_text=True)
    assert not (tmp_path / "ran").exists()
    assert parts.holds_objects(pa.schema({"nested": pa.list_(pa.struct({"value": column.type}))}))
