"""Runs each page's commands. CONTRIBUTING.md says how."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from openpyxl import load_workbook

from tests.evidence.calls.services import FakeServices
from tests.helpers import DEMO, FINDINGS, on_endpoint, rows, xpose
from tests.manual.elsewhere import kind_of
from tests.manual.pages import PAGES, REPOSITORY
from tests.manual.reader import follow
from tests.manual.samples import write_samples
from tests.vlm.chat_server import ChatServer
from tests.web_server import WebServer

pytestmark = pytest.mark.slow

HAVE_THEIR_OWN_TEST = ("README.md", "CONTRIBUTING.md")
WITH_COMMANDS = [name for name, page in PAGES.items() if "run" in map(kind_of, page.commands)]


@pytest.fixture(scope="module")
def stand_ins():
    """For the VLM, and for the paid services, so that a command which has lost its mark reaches no real one."""
    with ChatServer() as vlm, FakeServices() as services:
        yield on_endpoint(vlm, "claims") | services.settings() | {"imports.notes.base_url": services.url}


@pytest.fixture(scope="module")
def samples(tmp_path_factory, stand_ins):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder, stand_ins)
    return folder


@pytest.fixture(autouse=True)
def among_the_samples(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "reader"))


def checked_rows():
    header, *cells = load_workbook("checked.xlsx").active.values
    return [dict(zip(header, row, strict=True)) for row in cells]


@pytest.mark.parametrize("name", [name for name in WITH_COMMANDS if name not in HAVE_THEIR_OWN_TEST])
def test_a_pages_commands_succeed(name, stand_ins):
    follow(PAGES[name], stand_ins)
    assert not [row for folder in Path().glob("*/failures") for row in rows("failures", folder.parent)]


def test_the_readme_leads_to_a_sheet_with_findings(stand_ins, capsys):
    follow(PAGES["README.md"], stand_ins | FINDINGS)
    flood, whale = checked_rows()
    assert "quillon-courier.example" in flood["Photo's history"]
    assert "whale" in whale["Why"] and whale["Main source"]
    printed = capsys.readouterr().out
    # Eight posts are too few for a model that beats guessing.
    assert flood["Detector's probability"] is None and "anyway: --model trent-plus" in printed
    assert "refuted Refuted by a fact-check" in printed and whale["Finding"] == "Refuted"


def archive(request):
    if request.path == "/search":
        return web.json_response({"results": [{"link": f"{request.url.origin()}/dam", "headline": request.query["q"]}]})
    found = request.path == "/dam"
    return web.FileResponse(DEMO / "pages" / "dam.html") if found else web.Response(status=404)


def apply(block):
    """Writes the block's file, or makes the changes of a diff that has context in place of line numbers."""
    file = Path(block.file)
    if block.language != "diff":
        file.parent.mkdir(exist_ok=True)
        file.write_text(block.text)
        return
    for hunk in block.text.split("@@\n"):
        before, after = (re.sub(r"(?m)^.", "", re.sub(rf"(?m)^[{sign}].*\n", "", hunk)) for sign in "+-")
        assert file.read_text().count(before) == 1, f"{file} no longer has:\n{before}"
        file.write_text(file.read_text().replace(before, after))


def test_contributings_stage_provider_importer_and_detector_work_as_written(stand_ins):
    shutil.copytree(REPOSITORY / "xpose_ray", "xpose_ray")
    for block in PAGES["CONTRIBUTING.md"].blocks:
        if block.file:
            apply(block)

    with WebServer(archive) as server:
        here = {"search.archive.base_url": server.url, "fetch.allow_private_addresses": True, "fetch.host_gap_s": 0}
        path = os.pathsep.join([str(Path.cwd()), str(REPOSITORY)])
        command = [sys.executable, "-m", "tests.manual.reader", "CONTRIBUTING.md", json.dumps(stand_ins | here)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
    report = ["review", "-w", "loud", "--report", "loud.html", "--post", *rows("posts", "loud", "post_id")]
    xpose(*report, env=os.environ | {"PYTHONPATH": path}, check=True)

    (shouted,) = csv.DictReader(Path("loud.csv").read_text(encoding="utf-8-sig").splitlines())
    assert shouted["shouted_words"] == "2" and "Words in capitals: 2" in Path("loud.html").read_text()

    found = [hit for hit in rows("hits", "news") if hit["provider"] == "archive"]
    assert len(found) == 8 and "Port Quillon" in next(hit["title"] for hit in found if hit["post_id"] == "flood")
    assert f"{server.url}/dam" in rows("fetches", "news", "url")
    assert [(tip["post_id"], tip["label"], len(tip["images"])) for tip in rows("posts", "tips")] == [
        ("tip-7", "false", 1)
    ]
    assert [0 < row["Detector's probability"] < 1 for row in checked_rows()] == [True, True]
    assert any(model.startswith("mean-evidence") for model in rows("verdicts", "work", "model"))
