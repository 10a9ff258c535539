"""Follows a page from top to bottom in the current folder, as a reader would, but small and without Ray."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import HTTPCookieProcessor, build_opener

import pytest
import typer

from tests.manual.elsewhere import kind_of
from tests.manual.pages import PAGES
from tests.manual.samples import BUILT, SMALL
from tests.without_ray import run_without_ray
from xpose_ray.cli import app
from xpose_ray.evidence.stages import open_workspace

# The arguments that name a file which the command must write.
OUTPUTS = ("out", "file", "report")


def is_ray_data_example(block):
    """These need Ray, so tests/data runs them."""
    return block.language == "python" and "xd." in block.text


def follow(page, settings):
    """`settings` come before a command's own `--set`, and so give way to it."""
    defaults = [
        f"--set={key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in (SMALL | settings).items()
    ]
    with pytest.MonkeyPatch.context() as patches:
        # Ray takes tens of seconds to start each stage and training run. The jobs' own tests pay for that.
        run_without_ray(patches)
        patches.setattr("ray.init", lambda *_, **__: pytest.fail("a page would start Ray"))
        for block in page.blocks:
            if block.language == "python" and not (block.file or is_ray_data_example(block)):
                exec(block.text, {})
            for command in block.commands:
                if kind_of(command) == "run":
                    print(f"$ {command}")
                    _run(*command.words[1:], defaults=defaults)
                elif command.words[:2] == ("xpose", "import") and "-w" in command.words:
                    # It is not run, but the commands after it expect the workspace that it would have made.
                    open_workspace(command.words[command.words.index("-w") + 1], create=True)


def _run(name, *own, defaults):
    if name.startswith("--"):
        assert not app([name], standalone_mode=False)
        return
    arguments = [*defaults, *own]
    given = typer.main.get_command(app).commands[name].make_context(name, list(arguments)).params
    is_new = given["workspace"] and not Path(given["workspace"]).exists()
    if is_new and name not in ("import", "demo", "serve"):
        shutil.copytree(BUILT, given["workspace"])
    if name == "serve":
        assert ("Library" if is_new else "Port Quillon") in _first_page(arguments)
    else:
        assert not app([name, *arguments], standalone_mode=False), "it exited with an error"
    for output in filter(None, map(given.get, OUTPUTS)):
        assert Path(output).stat().st_size


def _first_page(arguments):
    command = [sys.executable, "-m", "xpose_ray", "serve", *arguments, "--port=0"]
    # `true` stands in for the browser that `--open` starts.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"BROWSER": "true"}) as server:
        try:
            link = next(line for line in server.stdout if line.startswith("http://127.0.0.1:")).strip()
            with build_opener(HTTPCookieProcessor()).open(link) as page:
                return page.read().decode()
        finally:
            server.terminate()


if __name__ == "__main__":
    follow(PAGES[sys.argv[1]], json.loads(sys.argv[2]))
