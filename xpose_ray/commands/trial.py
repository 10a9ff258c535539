"""`doctor --trial`: two of the demo's posts through the configured models, in a workspace that is then deleted."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from xpose_ray.commands.build import build_evidence
from xpose_ray.common.plain_text import counted
from xpose_ray.common.progress import Progress
from xpose_ray.config import Config
from xpose_ray.config.loading import with_overrides
from xpose_ray.engine.spending import spent_usd
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.sources.formats import run_import
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.store import Store, resolve
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.timings import last_run

DEMO_DATA = Path(__file__).parents[1] / "demo_data"
POSTS = 2


def run_trial(location: str | Path | None, config: Config, progress: Progress) -> list[tuple[str, str | None]]:
    """For each stage that had work, its rate, and what went wrong in it if anything did."""
    with ExitStack() as cleanup:
        own = open_workspace(location) if location and Workspace.exists(location) else None
        left_usd = max(config.spending.cap_usd - (spent_usd(own) if own else 0), 0)
        # The demo's pages are searched too, so that the later stages have work whatever a service finds.
        providers = list(dict.fromkeys(["local", *config.search.text_providers]))
        changes = {"spending.cap_usd": left_usd, "search.text_providers": providers, "credibility.lists": []}
        config = with_overrides(config, changes)
        workspace = cleanup.enter_context(_scratch_workspace(location, config))
        if own and left_usd:
            cleanup.callback(_charge, own, cleanup.enter_context(own.writing()), workspace)
        report = build_evidence(workspace, config, progress)
        failures = {row["stage"]: row for row in workspace.current("failures").to_pylist()}
        stages = (last_run(workspace) or {"stages": {}})["stages"]
    results = [
        (_rate(name, stage), (failure := failures.get(name)) and f"{failure['reason']}: {failure['detail']}")
        for name, stage in stages.items()
        if stage["units"]
    ]
    if report.calls_held_back:
        results.append(("the later stages", "spending.cap_usd leaves too little to reach them. Raise it."))
    return results


@contextmanager
def _scratch_workspace(location: str | Path | None, config: Config) -> Iterator[Workspace]:
    """Where the user's own is, since every node must see it."""
    with TemporaryFolder("trial") as folder:
        shutil.copytree(DEMO_DATA / "images", folder / "images")
        lines = (DEMO_DATA / "posts.csv").read_text(encoding="utf-8").splitlines(keepends=True)
        (folder / "posts.csv").write_text("".join(lines[: POSTS + 1]), encoding="utf-8")
        address, mark, options = str(location or folder / "workspace").partition("?")
        name = f"trial-{uuid.uuid4().hex[:8]}"
        inside = Workspace.exists(location or address)
        place = f"{address.rstrip('/')}{'/' if inside else '-'}{name}{mark}{options}"
        try:
            run_import("posts", [folder / "posts.csv"], place, config)
            run_import("pages", [DEMO_DATA / "pages"], place, config)
            yield open_workspace(place)
        finally:
            filesystem, path = resolve(place)
            parent, _, own = path.rpartition("/")
            Store(filesystem, parent).delete_folder(own)


def _charge(own: Workspace, run_id: str, trial: Workspace) -> None:
    if rows := trial.query("SELECT provider, calls, micro_usd, spent_at FROM spending").to_pylist():
        own.append(run_id, "spending", rows)


def _rate(name: str, stage: dict[str, float]) -> str:
    units, rate = counted(int(stage["units"]), "unit"), stage["units"] / max(stage["busy_s"], 0.001)
    return f"{name}: {units} at {rate:,.1f} a second, after {stage['starting_s']:,.0f} s to start"
