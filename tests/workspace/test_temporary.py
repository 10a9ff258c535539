"""A later run clears the temporary folders of a killed one, and no others."""

import os
import subprocess
import sys

import pytest

from xpose_ray.workspace.table_files import writing_whole
from xpose_ray.workspace.temporary import PREFIX, TemporaryFolder

WRITER = """
import sys
from xpose_ray.workspace.table_files import writing_whole
with writing_whole(sys.argv[1]) as draft:
    draft.write_text("half")
    print(draft, flush=True)
    sys.stdin.read()
"""


def abandoned(folder):
    (folder / "files").mkdir(parents=True)
    return folder


@pytest.mark.slow
def test_a_draft_stays_while_its_process_lives_and_goes_after_a_kill(tmp_path):
    def write():
        with writing_whole(tmp_path / "out.csv") as draft:
            draft.write_text("whole")

    command = [sys.executable, "-c", WRITER, tmp_path / "theirs.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        theirs = tmp_path / writer.stdout.readline().strip()
        write()
        assert theirs.read_text() == "half"
        writer.kill()
    write()
    assert [file.name for file in tmp_path.iterdir()] == ["out.csv"]


def test_only_abandoned_folders_are_cleared(tmp_path):
    live, gone = TemporaryFolder("live", tmp_path), abandoned(tmp_path / f"{PREFIX}killed")
    unrelated = abandoned(tmp_path / "photos")
    (tmp_path / f"{PREFIX}link").symlink_to(unrelated)
    TemporaryFolder("later", tmp_path).close()
    assert (live.path.exists(), (unrelated / "files").exists(), gone.exists()) == (True, True, False)


def test_another_users_folder_stays(tmp_path, monkeypatch):
    theirs = abandoned(tmp_path / f"{PREFIX}theirs")
    monkeypatch.setattr(os, "getuid", lambda: theirs.stat().st_uid + 1)
    TemporaryFolder("later", tmp_path).close()
    assert list(tmp_path.iterdir()) == [theirs]
