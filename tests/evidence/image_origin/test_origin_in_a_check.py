"""An image's origin in the columns, the finding and the page, and the camera's position in none of them."""

import base64
import io
import json
from types import SimpleNamespace

import pytest
from PIL import Image

import xpose_ray
from tests.commands.check.shared import QUICK
from tests.evidence.image_origin.signing import (
    BY_AI,
    FILLED,
    POSITION,
    Maker,
    altered,
    created,
    with_metadata,
)
from tests.helpers import SCHEMAS, make_stage, on_endpoint, picture, rows
from tests.reviewing.newsroom import ReviewServer
from xpose_ray.config import load_config
from xpose_ray.evidence.calls.image_access import as_jpeg
from xpose_ray.evidence.findings.deciding import Finding
from xpose_ray.evidence.findings.other_evidence import with_origin
from xpose_ray.evidence.findings.stage import LINK_NOT_OPENED
from xpose_ray.evidence.stages import ORDER, open_workspace
from xpose_ray.pipelines.layout import lay_out
from xpose_ray.pipelines.placement import NodeGroup
from xpose_ray.reviewing import pictures

STUDIO = Maker("Studio")
GENERATED = STUDIO.sign(created(BY_AI), tool="<b>Easel</b>")
AS_REAL = "This photo shows the avalanche in Kessel."
LINK = "https://news.example/story"


def post(post_id, text, *images):
    embedded = (f"data:image/jpeg;base64,{base64.b64encode(image).decode()}" for image in images)
    return {"id": post_id, "text": text, "images": list(embedded)}


@pytest.fixture
def check(workspace):
    """With no library, so that no finding rests on a quote."""

    def run(*posts, overrides=None):
        return xpose_ray.check(list(posts), workspace, overrides=QUICK | (overrides or {}), quiet=True).posts

    return run


@pytest.mark.slow
def test_the_origin_is_a_column_and_on_the_page_and_goes_with_its_post(check, workspace):
    two, plain = check(post("two", AS_REAL, picture(5), GENERATED), post("plain", "A quiet day.", picture(5)))
    assert two["image_origin"].startswith("Image 2: Content Credentials in the name of “Studio”")
    assert (plain["image_origin"], plain["problems"]) == (None, [])
    with ReviewServer(workspace) as server:
        page = server.request("/post", id="two").body.decode()
    assert "Image 2: Content Credentials" in page and "&lt;b&gt;Easel" in page

    xpose_ray.remove("posts", ["two"], workspace)
    assert not len(open_workspace(workspace).query("FROM stored_image_origins"))


def outcome_of(image, workspace, **settings):
    opened = open_workspace(workspace, create=True)
    stage = make_stage("image_origin", opened, load_config(None, {"image_origin": settings}))
    (outcome,) = stage.process(stage.plan([{"post_id": "a", "images": [opened.put_blob(image)]}])["a"])
    return stage.recipe, outcome.rows["image_origins"][0]


def test_a_trust_list_is_read_from_its_file_and_a_change_to_it_redoes_the_work(workspace, tmp_path):
    def read_with(text):
        (file := tmp_path / "roots.pem").write_text(text)
        return outcome_of(GENERATED, workspace, trust_list=str(file))

    for text in ("No certificate.", "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n"):
        with pytest.raises(xpose_ray.SetupError, match="Name a PEM file"):
            read_with(text)
    (recipe, listed), (other_recipe, unlisted) = read_with(STUDIO.root), read_with(Maker("Other").root)
    assert (listed["signature"], unlisted["signature"]) == ("verified", "unlisted") and recipe != other_recipe


def test_it_changes_no_pool_of_the_gpu_preset():
    def pools(*names):
        config = load_config("gpu")
        stages = [SimpleNamespace(name=name, pool=getattr(config, name).pool) for name in ORDER if name in names]
        return [(each.pool, each.actors) for each in lay_out(stages, stages, 10**6, [NodeGroup(2, cpus=64, gpus=8)])]

    others = "image_text", "claims", "search", "fetch", "excerpts", "stances", "embeddings"
    assert pools(*others, "image_origin") == pools(*others)


def test_the_cameras_position_goes_nowhere_unless_it_is_asked_for(check, workspace, chat):
    asked = post("a", AS_REAL, original := with_metadata())
    (checked,) = check(asked, overrides=on_endpoint(chat, "claims"))
    tables = json.dumps([checked, *(rows(table, workspace) for table in SCHEMAS)], default=str)
    assert "2019-03-10" in checked["image_origin"] and "48.858" not in tables

    (blob,) = rows("image_origins", workspace, "image")
    to_the_vlm = [base64.b64decode(url.partition(",")[2]) for seen in chat.requests for url in seen.images]
    sent = [as_jpeg(original, 10**6), pictures.as_jpeg(open_workspace(workspace), blob, "large")]
    assert to_the_vlm
    for image in (Image.open(io.BytesIO(data)) for data in (*to_the_vlm, *sent)):
        assert not image.getexif() and "xmp" not in image.info

    recipe, asked_for = outcome_of(original, workspace, position=True)
    assert POSITION in asked_for["summary"] and recipe != outcome_of(original, workspace)[0]


@pytest.mark.parametrize(
    ("by_quotes", "signature", "finding"),
    [
        ("not_enough", "verified", "refuted"),
        ("refuted", "intact", "refuted"),
        ("supported", "intact", "conflicting"),
        ("conflicting", "intact", "conflicting"),
        ("not_enough", "unlisted", "not_enough"),
    ],
)
def test_a_signature_does_not_override_the_sources(by_quotes, signature, finding):
    origin = {"source": "generated", "signature": signature, "signer": "Studio", "number": None}
    found = with_origin(Finding(by_quotes, "Why."), [origin], [{"as_real": 1, "disclosure": 0}])
    assert found.finding == finding
    assert ("(not verified)" in found.reason) == (signature == "intact")


@pytest.mark.slow
def test_only_a_signed_picture_that_is_passed_off_as_real_refutes(check):
    passed_off = [AS_REAL, "Der Bahnhof von Kessel steht in Flammen."]
    others = [
        *(f"{AS_REAL} Made with AI.", f"{AS_REAL} #midjourney", "Kessel brûle (image d'illustration)."),
        *("Inflation rose to 4% in March.", "Is this photo real?", ""),
        *(
            "This photo does not show a real cat.",
            "Dieses Foto zeigt keine echte Katze.",
            "Cette image ne montre pas Kessel.",
        ),
    ]
    files = [altered(GENERATED), with_metadata(source_type=BY_AI), STUDIO.sign(created(FILLED))]
    cases = [*((text, GENERATED) for text in (*passed_off, *others)), *((AS_REAL, file) for file in files)]
    posts = [post(f"p{number}", *case) for number, case in enumerate(cases)]
    links = post("link", LINK), post("more", f"Pigs fly. {LINK}")
    *found, link, more = check(*posts, *links, overrides={"stances.enabled": True})

    assert [each["finding"] for each in found] == ["refuted"] * 2 + ["not_enough"] * 12
    assert (found[0]["verdict"], found[0]["photo"]) == ("misleading", "generated")
    assert found[0]["finding_reason"] == (
        "The post presents the image as real, but it is signed as generated by AI, "
        "in the name of “Studio” (not verified)."
    )
    assert found[2]["finding_reason"].startswith("The image is signed as generated by AI")
    assert found[-1]["finding_reason"].startswith("The image is signed as partly generated by AI")
    assert link["finding_reason"] == LINK_NOT_OPENED
    assert more["finding_reason"] == f"Nothing was found that bears on “Pigs fly.” {LINK_NOT_OPENED}"
