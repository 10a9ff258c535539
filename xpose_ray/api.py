"""One function for each command. Each imports what it needs when called, so that the light ones start quickly.

`workspace` is a folder or URI, and `config` a preset or file; `XPOSE_WORKSPACE` and `XPOSE_CONFIG` stand in for them.
`overrides` are `dotted.key=value` strings, or a mapping of dotted keys to values.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xpose_ray.common.progress import OnProgress, Progress
from xpose_ray.errors import SetupError

if TYPE_CHECKING:
    import pyarrow as pa

    from xpose_ray.commands.check.results import CheckReport
    from xpose_ray.commands.doctor import Diagnosis
    from xpose_ray.config import Config
    from xpose_ray.config.loading import Overrides
    from xpose_ray.engine.build import BuildReport
    from xpose_ray.engine.dry_run import Estimate
    from xpose_ray.removal.erasing import RemovalReport
    from xpose_ray.sources.importer import ImportReport
    from xpose_ray.training.models import Model
    from xpose_ray.training.sweep import Sweep
    from xpose_ray.workspace import Workspace

Location = str | Path

DEMO_WORKSPACE = "xpose-demo"
CHECK_WORKSPACE = "xpose-check"

# The sections that a command acts on when it gathers no evidence. A stranger's endpoints are then no obstacle.
_LEARNING = ("credibility", "encoder", "detector", "tune")
_IMPORTING = {"community-notes": ("spending",), "fact-check-set": ("search", "spending")}


def import_data(
    format: str,
    sources: Location | Sequence[Location],
    workspace: Location | None = None,
    *,
    dry_run: bool = False,
    config: Location | None = None,
    overrides: "Overrides" = (),
) -> "ImportReport":
    """Adds files to a workspace, which is made if it does not exist. Importing twice adds nothing.

    `pages` and `fact-checks` also take web addresses.
    """
    from xpose_ray.config.loading import load_for_workspace, with_overrides
    from xpose_ray.sources.formats import run_import

    location = _location(workspace)
    settings = load_for_workspace(location, config, overrides, ("fetch", *_IMPORTING.get(format, ())))
    settings = with_overrides(settings, {"imports.dry_run": True} if dry_run else {})
    return run_import(format, _several(sources), location, settings)


def build(
    workspace: Location | None = None,
    *,
    web: bool | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
) -> "BuildReport":
    """Takes every post to claims, hits, pages, excerpts and embeddings, doing only what is missing.

    `web` turns on the live providers that need no key, or if False turns all off. The workspace remembers it.
    """
    from xpose_ray.commands.build import build_evidence
    from xpose_ray.commands.check.evidence_sources import with_web

    overrides = with_web(web, _location(workspace), config, overrides)
    return build_evidence(*_open_with_settings(workspace, config, overrides), Progress(quiet))


def estimate(
    workspace: Location | None = None,
    *,
    web: bool | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
) -> "Estimate":
    """`build --dry-run`: the calls that a build still needs, and their cost. It calls and writes nothing."""
    from xpose_ray.commands.build import estimate_build
    from xpose_ray.commands.check.evidence_sources import with_web
    from xpose_ray.config import load_config

    opened, overrides = _open(workspace), with_web(web, _location(workspace), config, overrides)
    return estimate_build(opened, load_config(config, overrides, opened.manifest.settings))


def embed(
    workspace: Location | None = None,
    *,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
) -> "BuildReport":
    """Embeds posts and evidence with the settings' encoder, beside the vectors already there. Nothing else changes."""
    from xpose_ray.commands.build import embed_again

    return embed_again(*_open_with_settings(workspace, config, overrides, _LEARNING), Progress(quiet))


def train(
    workspace: Location | None = None,
    *,
    name: str | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
    callbacks: Any = (),
) -> "Model":
    """Fits a detector and saves it under the workspace's `models/`. Its `card` has the scores.

    `callbacks` are Ray Tune's logger callbacks, such as `MLflowLoggerCallback`. They get the settings and each epoch.
    """
    opened, settings = _open_with_settings(workspace, config, overrides, _LEARNING)
    from xpose_ray.commands import experiments

    return experiments.train(opened, settings, name, Progress(quiet), callbacks)


def tune(
    workspace: Location | None = None,
    *,
    name: str | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
    callbacks: Any = (),
) -> tuple["Model", "Sweep"]:
    """Sweeps `tune.space` on Ray Tune, and saves the model that is best on validation. See `train` for `callbacks`."""
    opened, settings = _open_with_settings(workspace, config, overrides, _LEARNING)
    from xpose_ray.commands import experiments

    return experiments.tune(opened, settings, name, Progress(quiet), callbacks)


def evaluate(
    workspace: Location | None = None,
    *,
    model: Location | None = None,
    ablations: bool = False,
    out: Location | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs the paper's experiments, or its ablations, or scores one saved `model`. Writes the report to `out`."""
    if model and ablations:
        raise SetupError("Ablations train their own models. Leave out --model or --ablations.")
    opened, settings = _open_with_settings(workspace, config, overrides, None if ablations else _LEARNING)
    from xpose_ray.commands import experiments
    from xpose_ray.config.loading import require_trust, with_overrides
    from xpose_ray.training.models import open_model

    saved = open_model(opened, model, settings) if model else None
    if saved:
        settings = with_overrides(with_overrides(settings, saved.settings()), overrides)
        require_trust(settings, saved.settings(), f"The model {saved.name}", [overrides], _LEARNING)
    return experiments.evaluate(opened, settings, saved, ablations, out, Progress(quiet))


def compare(
    workspace: Location | None = None,
    *,
    test_on: Location | Sequence[Location] = (),
    out: Location | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
) -> dict[str, Any]:
    """`evaluate --compare`: scores the detectors and each of `evaluate.judges` against TRENT, here and on the
    workspaces in `test_on`. Writes the report to `out`.
    """
    opened, settings = _open_with_settings(workspace, config, overrides, (*_LEARNING, "judge", "evaluate"))
    others = [_open(other) for other in _several(test_on)]
    from xpose_ray.commands import experiments
    from xpose_ray.config.loading import config_from, require_trust

    for other in others:
        stored = other.manifest.settings or {}
        theirs = config_from(stored | {"run": settings.run.model_dump()})
        require_trust(theirs, stored, other.location, uses=["credibility"])
    return experiments.compare(opened, settings, others, out, Progress(quiet))


def check(
    posts: Location | Iterable[Mapping[str, Any]] | Any = None,
    workspace: Location | None = None,
    *,
    text: str | None = None,
    images: Location | Sequence[Location] = (),
    posted_at: str | None = None,
    model: Location | None = None,
    out: Location | None = None,
    web: bool | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
    on_progress: OnProgress | None = None,
) -> "CheckReport":
    """Imports `posts` and gives each a finding, or does so for the one post that `text` and `images` give.

    `posts` is a file, a link, a list of dictionaries or a data frame. `on_progress` is called with a step's name, how
    many of its units are done, and how many there are. Models stay loaded for the next call. See `build` for `web`.

    `model` is a saved model or `zero-shot`; the default is the workspace's own, if it has one. `out` gets the file's
    rows with our columns added. The workspace is made if it does not exist, by default as `xpose-check`.
    """
    from xpose_ray.commands.check.evidence_sources import WEB_NOTES, with_web
    from xpose_ray.commands.check.request import prepare, reader_of
    from xpose_ray.commands.check.results import add_duplicates, write_results
    from xpose_ray.commands.check.run import catch_up, check

    location = _location(workspace, CHECK_WORKSPACE)
    images = [images] if isinstance(images, str | Path) else images
    read = reader_of(posts, (text, images, posted_at), out)
    opened, asked, chosen, settings = prepare(location, read, model, config, with_web(web, location, config, overrides))
    report = check(opened, asked, chosen, settings, Progress(quiet, on_progress))
    add_duplicates(opened, report.posts)
    if web is not None:
        report.notes.append(WEB_NOTES[web])
    if out:
        write_results(out, asked, report.posts)
    report.notes.extend(catch_up(opened, asked, chosen, settings, Progress(quiet)))
    return report


def review(
    workspace: Location | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8800,
    model: str | None = None,
    open_browser: bool = False,
) -> None:
    """Serves the review page until it is interrupted. It shows the probabilities of `model`, or the latest."""
    from xpose_ray.reviewing.server import serve

    serve(_open(workspace), host=host, port=port, model=model, open_browser=open_browser)


def serve(
    workspace: Location | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8800,
    model: Location | None = None,
    open_browser: bool = False,
    web: bool | None = None,
    config: Location | None = None,
    overrides: "Overrides" = (),
) -> None:
    """Like `review`, but it also checks new posts, from the page or over HTTP, as `check` would with these settings."""
    from xpose_ray.commands.check.checker import WarmChecker
    from xpose_ray.commands.check.evidence_sources import with_web
    from xpose_ray.reviewing.server import serve

    location = _location(workspace, CHECK_WORKSPACE)
    checker = WarmChecker(location, model, config, with_web(web, location, config, overrides))
    serve(checker.workspace, host=host, port=port, open_browser=open_browser, checker=checker)


def review_report(
    file: Location,
    workspace: Location | None = None,
    *,
    post_ids: Sequence[str] | None = None,
    model: str | None = None,
    notes: bool = False,
) -> int:
    """`review --report`: writes these posts, or the reviewed ones, as one HTML file, and returns their number.

    Reviewers' notes are left out unless `notes` asks for them.
    """
    from xpose_ray.reviewing.report import write_report

    post_ids = [post_ids] if isinstance(post_ids, str) else post_ids
    return write_report(_open(workspace), Path(file).expanduser(), post_ids, model, notes)


def remove(
    kind: str, names: str | Sequence[str], workspace: Location | None = None, *, dry_run: bool = False
) -> "RemovalReport":
    """Erases `posts`, `pages` or `fact-checks` for good, by id or URL, with all that nothing else uses.

    It does not ask. With `dry_run`, it only reports what would go.
    """
    from xpose_ray.removal.erasing import remove

    return remove(_open(workspace), kind, [names] if isinstance(names, str) else list(names), dry_run)


def clean(workspace: Location | None = None, *, dry_run: bool = False) -> "RemovalReport":
    """Erases the work that only earlier settings needed. With `dry_run`, it only reports what would go."""
    from xpose_ray.commands.clean import clean

    return clean(_open(workspace), dry_run)


def audit(
    workspace: Location | None = None,
    *,
    shortcuts: bool = True,
    config: Location | None = None,
    overrides: "Overrides" = (),
) -> dict[str, Any]:
    """Counts the leaks in a labelled workspace's split and evidence, and scores the `shortcuts`."""
    from xpose_ray.evaluation.audit.report import audit

    return audit(*_open_with_settings(workspace, config, overrides, _LEARNING), shortcuts=shortcuts)


def status(workspace: Location | None = None) -> dict[str, Any]:
    """The format version, each table's current rows, failures by stage and reason, and the saved models."""
    from xpose_ray.commands.status import status

    return status(_open(workspace))


def describe(workspace: Location | None = None) -> dict[str, Any]:
    """The set's classes, languages, topics and evidence domains, and how much evidence is later than its post."""
    from xpose_ray.datasets.description import describe

    return describe(_open(workspace))


def read(table: str, workspace: Location | None = None, *, columns: Sequence[str] | None = None) -> "pa.Table":
    """A table's current rows."""
    return _open(workspace).current(table, [columns] if isinstance(columns, str) else columns)


def export(table: str, file: Location, workspace: Location | None = None, *, encoder: str | None = None) -> int:
    """Writes a table's current rows as `.parquet`, `.jsonl`, `.csv` or `.xlsx`, and returns how many there were.

    `results` gives one row for each post, and `claim-reviews` the reviewed posts as ClaimReview JSON-LD. `embeddings`
    gives the vectors of one `encoder`, with what each is of.
    """
    from xpose_ray.commands.export import export

    return export(_open(workspace), table, file, encoder)


def read_evidence(workspace: Location | None = None) -> list[dict[str, Any]]:
    """Each post, with its excerpts and their sources under `excerpts`. An excerpt's `cited` is its `text`, with ` … `
    where the page does not read on.
    """
    from xpose_ray.evidence.texts import posts_with_evidence

    return posts_with_evidence(_open(workspace))


def demo(
    workspace: Location | None = None,
    *,
    config: Location | None = None,
    overrides: "Overrides" = (),
    quiet: bool = False,
) -> tuple["BuildReport", list[dict[str, Any]]]:
    """Builds the fictional posts that ship in the package on Ray, and checks them.

    Returns the build's report, and the posts as `check` gives them.
    """
    # Not XPOSE_WORKSPACE: invented posts must never slip into a real workspace.
    workspace = workspace or DEMO_WORKSPACE
    data = Path(__file__).parent / "demo_data"
    import_data("posts", data / "posts.csv", workspace, config=config, overrides=overrides)
    import_data("pages", data / "pages", workspace, config=config, overrides=overrides)
    report = build(workspace, config=config, overrides=overrides, quiet=quiet)
    checked = check(data / "posts.csv", workspace, model="zero-shot", config=config, overrides=overrides, quiet=True)
    stored = {post["post_id"]: post for post in read_evidence(workspace)}
    return report, [stored[post["post_id"]] | post for post in checked.posts]


def doctor(
    workspace: Location | None = None,
    *,
    trial: bool = False,
    config: Location | None = None,
    overrides: "Overrides" = (),
) -> list["Diagnosis"]:
    """Tries the store, models, keys, GPUs and cluster that the settings need. Each one's `problem` is None if all is
    well. It makes no paid call and downloads no weights, unless `trial` has it take two posts through every stage.
    """
    from xpose_ray.commands.doctor import diagnose

    return diagnose(workspace or os.environ.get("XPOSE_WORKSPACE"), config, overrides, trial)


def _several(locations: Location | Sequence[Location]) -> Sequence[Location]:
    return [locations] if isinstance(locations, str | Path) else locations


def _location(workspace: Location | None, default: str | None = None) -> Location:
    location = workspace or os.environ.get("XPOSE_WORKSPACE") or default
    if not location:
        raise SetupError("Name a workspace with -w DIR, or set XPOSE_WORKSPACE.")
    if "://" not in str(location) and "runtime_resources/working_dir_files" in Path(location).absolute().as_posix():
        raise SetupError(f"{location} is inside the job's working folder, which Ray deletes. Give an absolute path.")
    return location


def _open(workspace: Location | None) -> "Workspace":
    from xpose_ray.evidence.stages import open_workspace

    return open_workspace(_location(workspace))


def _open_with_settings(
    workspace: Location | None, config: Location | None, overrides: "Overrides", uses: Collection[str] | None = None
) -> tuple["Workspace", "Config"]:
    from xpose_ray.config import load_config

    opened = _open(workspace)
    opened.adopt_new_defaults()
    return opened, load_config(config, overrides, opened.manifest.settings, uses)
