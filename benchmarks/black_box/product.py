"""Runs the commands of the working tree, or of an earlier commit, with the stand-in models in every process."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.black_box.invented import write_fact_checks, write_posts
from benchmarks.black_box.processes import running
from benchmarks.black_box.substitution import CODE_VARIABLE
from xpose_ray.pipelines.cluster import loopback_environment

RELEASE = "b489fd6"
REPOSITORY = Path(__file__).resolve().parents[2]
FACT_CHECKS = 100
# A build that left one of these empty has skipped the work of a default stage.
FILLED_TABLES = ("image_texts", "hits", "pages", "excerpts", "stances", "findings", "embeddings")
_PRINT_STATUS = "import json, sys, xpose_ray; print(json.dumps(xpose_ray.status(sys.argv[1]), default=str))"


class Product:
    def __init__(self, folder: Path, commit: str | None = None, variables: Mapping[str, str] = {}) -> None:
        """Keeps its files in `folder`. Without a `commit`, the code is that of the working tree."""
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._code = checked_out(commit, self._new_folder()) if commit else REPOSITORY
        self._fact_check_importer = "claim-reviews" if commit == RELEASE else "fact-checks"
        # The user's own settings, cluster and list of trusted settings have no part in a benchmark.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("XPOSE_", "XDG_"))}
        self.environment = {
            **inherited,
            **loopback_environment(self._new_folder()),
            "RAY_ADDRESS": "local",
            "RAY_ENABLE_AUTO_CONNECT": "0",
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.pathsep.join(map(str, [self._code, REPOSITORY, Path(__file__).parent / "startup"])),
            CODE_VARIABLE: str(self._code),
            **variables,
        }

    def config(self, preset: str, settings: Mapping[str, Any]) -> Path:
        file = self._new_folder() / "config.yaml"
        file.write_text(json.dumps({"extends": preset, **settings}), encoding="utf-8")
        return file

    def import_posts(self, workspace: str | Path, posts: int) -> None:
        """With a library of fact-checks, without which they would not be matched."""
        folder = self._new_folder()
        self.run("import", "posts", write_posts(folder, posts), "-w", workspace)
        self.run("import", self._fact_check_importer, write_fact_checks(folder, FACT_CHECKS), "-w", workspace)

    @contextmanager
    def start(self, *arguments: str | Path, variables: Mapping[str, str] = {}) -> Iterator[subprocess.Popen[str]]:
        """Starts `xpose`. As the block ends, it waits for the command and requires that it succeeded."""
        command, environment = [sys.executable, "-m", "xpose_ray", *arguments], {**self.environment, **variables}
        with running(command, cwd=self._code, env=environment, stdout=sys.stderr) as process:
            yield process
            if process.wait():
                raise SystemExit(f"`xpose {arguments[0]}` ended with status {process.returncode}.")

    def run(self, *arguments: str | Path) -> None:
        with self.start(*arguments):
            pass

    def require_built(self, workspace: str | Path, posts: int, filled: tuple[str, ...] = FILLED_TABLES) -> None:
        command = [sys.executable, "-c", _PRINT_STATUS, str(workspace)]
        status = json.loads(subprocess.check_output(command, cwd=self._code, env=self.environment))
        rows = status["tables"]
        if status["unfinished_posts"] or status["failures"] or rows["posts"] < posts or not all(map(rows.get, filled)):
            facts = {name: status[name] for name in ("unfinished_posts", "failures", "tables")}
            raise SystemExit(f"The build of {posts:,} posts did not finish cleanly: {facts}")

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))


def checked_out(commit: str, folder: Path) -> Path:
    """Only the package is taken, so that the stand-ins are still those of the working tree."""
    archive = subprocess.check_output(["git", "archive", commit, "xpose_ray"], cwd=REPOSITORY)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Otherwise the first build would pay for compiling it.
    compileall.compile_dir(folder, quiet=1)
    return folder
