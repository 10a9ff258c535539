"""The `xpose` command: arguments in, one call to the API, a summary out."""

import io
import json
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from xpose_ray import __version__, api
from xpose_ray.commands import display
from xpose_ray.common.collector import collect_rarely
from xpose_ray.common.plain_text import counted
from xpose_ray.errors import XposeError

# The status that Typer exits with after a KeyboardInterrupt.
INTERRUPTED = 130

app = typer.Typer(
    help="Gathers quoted evidence for image-and-text posts, and says whether it supports or refutes them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

WorkspaceOption = Annotated[
    str | None, typer.Option("--workspace", "-w", metavar="DIR|URI", help="Default: $XPOSE_WORKSPACE.")
]
ConfigOption = Annotated[
    str | None,
    typer.Option(
        "--config",
        metavar="PRESET|FILE",
        help="cpu, gpu, xpose or a YAML file. Default: $XPOSE_CONFIG, else the last build's settings, else cpu.",
    ),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Changes one setting; can be repeated.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Print the paid calls still needed, and do nothing.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
HostOption = Annotated[str, typer.Option(help="The address to listen on.")]
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]
OpenOption = Annotated[bool, typer.Option("--open", help="Open the page in a browser.")]
ModelOption = Annotated[
    str | None, typer.Option(help="A saved model, or `zero-shot`. Default: the workspace's own, if it has one.")
]
WebOption = Annotated[
    bool | None,
    typer.Option("--web/--no-web", help="Search the live services that need no key, or none. The workspace remembers."),
]
YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
NameOption = Annotated[str | None, typer.Option(help="What to call the model; it replaces one of that name.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"xpose-ray {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(workspace: WorkspaceOption = None, config: ConfigOption = None, overrides: SetOption = None) -> None:
    """Build and check a few fictional posts, in ./xpose-demo unless -w is given. No key, no GPU."""
    report, posts = api.demo(workspace, config=config, overrides=overrides or ())
    print(f"{display.build_summary(report)}\n\n{display.evidence_summary(posts)}")
    print(display.NEXT_COMMANDS.format(workspace=shlex.quote(workspace or api.DEMO_WORKSPACE)))


@app.command()
def doctor(
    trial: Annotated[
        bool, typer.Option("--trial", help="Also take two built-in posts through the models, within the spending cap.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Test the storage, models, keys, GPUs and cluster that your settings need."""
    diagnoses = api.doctor(workspace, trial=trial, config=config, overrides=overrides or ())
    print(json.dumps(list(map(asdict, diagnoses))) if as_json else display.doctor_summary(diagnoses))
    if any(diagnosis.problem for diagnosis in diagnoses):
        raise typer.Exit(1)


@app.command("import")
def import_data(
    format: Annotated[
        str,
        typer.Argument(
            help="posts, replies, pages, fact-checks, community-notes, fact-check-set, xpose, mr2, verite, "
            "newsclippings, mediaeval, rumoureval or ced."
        ),
    ],
    sources: Annotated[
        list[str] | None,
        typer.Argument(help="Files or folders, and for pages and fact-checks also URLs. fact-check-set needs none."),
    ] = None,
    dry_run: DryRunOption = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Add posts, pages, fact-checks or a data set to a workspace."""
    report = api.import_data(
        format, sources or (), workspace, dry_run=dry_run, config=config, overrides=overrides or ()
    )
    print(display.import_summary(report))


@app.command()
def build(
    dry_run: DryRunOption = False,
    web: WebOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Gather the evidence for every post in the workspace. Only what is missing is done."""
    if dry_run:
        estimate = api.estimate(workspace, web=web, config=config, overrides=overrides or ())
        totals = {"calls": estimate.calls, "usd": estimate.usd}
        print(json.dumps(asdict(estimate) | totals) if as_json else estimate.summary())
    else:
        report = api.build(workspace, web=web, config=config, overrides=overrides or ())
        print(json.dumps(report.as_json()) if as_json else display.build_summary(report))


@app.command()
def embed(workspace: WorkspaceOption = None, config: ConfigOption = None, overrides: SetOption = None) -> None:
    """Embed posts and evidence with another encoder. The old vectors are kept."""
    print(display.build_summary(api.embed(workspace, config=config, overrides=overrides or ())))


@app.command()
def train(
    name: NameOption = None, workspace: WorkspaceOption = None, config: ConfigOption = None, overrides: SetOption = None
) -> None:
    """Fit a detector on the labelled posts. A killed run resumes."""
    print(display.model_summary(api.train(workspace, name=name, config=config, overrides=overrides or ())))
    _print_leaks(workspace, config, overrides)


@app.command()
def tune(
    name: NameOption = None, workspace: WorkspaceOption = None, config: ConfigOption = None, overrides: SetOption = None
) -> None:
    """Sweep M and the learning rate, and keep the model that is best on validation. A killed sweep resumes."""
    model, sweep = api.tune(workspace, name=name, config=config, overrides=overrides or ())
    print(f"{display.sweep_summary(sweep)}\n\n{display.model_summary(model)}")
    _print_leaks(workspace, config, overrides)


def _print_leaks(workspace: str | None, config: str | None, overrides: Sequence[str] | None) -> None:
    from xpose_ray.evaluation.audit.report import audit_summary

    print(audit_summary(api.audit(workspace, shortcuts=False, config=config, overrides=overrides or ())))


@app.command()
def evaluate(
    model: Annotated[
        str | None, typer.Option(help="Score a saved model (a name, `latest` or a path); fills `verdicts`.")
    ] = None,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Run the ablations from the detector's paper.")
    ] = False,
    compare: Annotated[bool, typer.Option("--compare", help="Compare the other detectors with TRENT.")] = False,
    test_on: Annotated[
        list[str] | None, typer.Option(metavar="DIR|URI", help="With --compare, another workspace to score them on.")
    ] = None,
    out: Annotated[str | None, typer.Option(help="Where the report goes. Default: the workspace's reports/.")] = None,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Train and score detectors under the paper's conditions; write a table, JSON and plots."""
    shared: dict[str, Any] = {"out": out, "config": config, "overrides": overrides or ()}
    if compare and (model or ablations):
        raise typer.BadParameter("--compare trains its own models, so it goes with neither --model nor --ablations.")
    if test_on and not compare:
        raise typer.BadParameter("--test-on needs --compare. To score one model elsewhere, use --model with -w.")
    if compare:
        report = api.compare(workspace, test_on=test_on or (), **shared)
    else:
        report = api.evaluate(workspace, model=model, ablations=ablations, **shared)
    print(f"{report['markdown']}\nThe report is in {report['location']}.")


@app.command()
def audit(
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Look for leaks and shortcuts in the labelled posts, under the settings that `train` would use."""
    from xpose_ray.evaluation.audit.report import audit_text

    found = api.audit(workspace, config=config, overrides=overrides or ())
    print(json.dumps(found) if as_json else audit_text(found))


@app.command()
def check(
    posts: Annotated[str | None, typer.Argument(help="A table of posts, or the URL of an article or a post.")] = None,
    text: Annotated[str | None, typer.Option(help="One post's text, in place of a file.")] = None,
    image: Annotated[list[str] | None, typer.Option(help="A photo or clip, as a file or URL; repeatable.")] = None,
    posted_at: Annotated[str | None, typer.Option(help="When it was posted.")] = None,
    model: ModelOption = None,
    out: Annotated[str | None, typer.Option(help="Your rows with findings: .csv, .xlsx, .jsonl or .parquet.")] = None,
    web: WebOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Give posts their findings, in ./xpose-check unless a workspace is named."""
    one_post: dict[str, Any] = {"text": text, "images": image or (), "posted_at": posted_at}
    settings: dict[str, Any] = {"web": web, "config": config, "overrides": overrides or ()}
    report = api.check(posts, workspace, **one_post, model=model, out=out, **settings)
    print(json.dumps(report.as_json()) if as_json else display.check_summary(report, out))


@app.command()
def review(
    host: HostOption = "127.0.0.1",
    port: PortOption = 8800,
    model: Annotated[str | None, typer.Option(help="Whose probabilities to show. Default: the latest.")] = None,
    open_browser: OpenOption = False,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report instead of serving the page.")] = None,
    post: Annotated[
        list[str] | None, typer.Option(help="A post for the report; can be repeated. Default: the reviewed ones.")
    ] = None,
    notes: Annotated[bool, typer.Option("--notes", help="Put the reviewers' notes in the report.")] = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Read the findings and their evidence in a browser, and give your verdicts."""
    _check_settings(config, overrides)
    if report:
        posts = api.review_report(report, workspace, post_ids=post or None, model=model, notes=notes)
        print(f"{counted(posts, 'post')} in {report}")
    elif post:
        raise typer.BadParameter("--post chooses the posts of a --report.")
    elif notes:
        raise typer.BadParameter("--notes puts the notes in a --report.")
    else:
        api.review(workspace, host=host, port=port, model=model, open_browser=open_browser)


@app.command()
def serve(
    host: HostOption = "127.0.0.1",
    port: PortOption = 8800,
    model: ModelOption = None,
    open_browser: OpenOption = False,
    web: WebOption = None,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Do the whole job in a browser or over HTTP: add pages, check posts, review them and download the sheet."""
    address: dict[str, Any] = {"host": host, "port": port, "open_browser": open_browser}
    api.serve(workspace, **address, model=model, web=web, config=config, overrides=overrides or ())


@app.command()
def status(
    as_json: JsonOption = False,
    describe: Annotated[bool, typer.Option("--describe", help="Add languages, topics, domains and dates.")] = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Count a workspace's rows, outcomes and failures, and list its models."""
    _check_settings(config, overrides)
    found = api.status(workspace) | ({"description": api.describe(workspace)} if describe else {})
    print(json.dumps(found) if as_json else display.status_summary(found))


@app.command()
def export(
    table: Annotated[
        str,
        typer.Argument(help="A table; `results`, one row for each post; `evidence`; `embeddings`; or `claim-reviews`."),
    ],
    file: Annotated[str, typer.Argument(help="A file or URI that ends in .parquet, .jsonl, .csv or .xlsx.")],
    workspace: WorkspaceOption = None,
    encoder: Annotated[
        str | None, typer.Option(help="For `embeddings`: the encoder's name, or a part of it. Default: the posts'.")
    ] = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Write a table's current rows to a file."""
    _check_settings(config, overrides)
    print(f"{counted(api.export(table, file, workspace, encoder=encoder), 'row')} in {file}")


@app.command()
def remove(
    kind: Annotated[str, typer.Argument(help="posts, pages or fact-checks.")],
    names: Annotated[list[str], typer.Argument(metavar="ID-OR-URL...")],
    yes: YesOption = False,
    workspace: WorkspaceOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
) -> None:
    """Erase posts, pages or fact-checks for good, with all that nothing else uses. It asks first."""
    _check_settings(config, overrides)
    _erase(partial(api.remove, kind, names, workspace), yes)


@app.command()
def clean(
    yes: YesOption = False, workspace: WorkspaceOption = None, config: ConfigOption = None, overrides: SetOption = None
) -> None:
    """Erase the work that only earlier settings needed. It asks first."""
    _check_settings(config, overrides)
    _erase(partial(api.clean, workspace), yes)


def _erase(erase: Callable[..., Any], without_asking: bool) -> None:
    report = erase(dry_run=not without_asking)
    print(display.removal_summary(report, is_done=without_asking))
    if not (without_asking or report.is_empty):
        typer.confirm("This cannot be undone. Erase them?", abort=True)
        erase()
        print("Erased.")


def _check_settings(config: str | None, overrides: Sequence[str] | None) -> None:
    """Every command takes the same options, so that a script can pass them to all. A wrong one is still an error."""
    if config or overrides:
        from xpose_ray.config import load_config

        load_config(config, overrides or (), uses=())


def main(command: str | None = None) -> None:
    """Runs `xpose`, or for a job script one of its commands."""
    # A quote can be in any script, and a terminal or a redirected file in a narrow encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A scheduler's request to stop gets the same orderly end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    collect_rarely()
    try:
        app([command, *sys.argv[1:]] if command else None, prog_name="xpose")
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            print("Stopped. Finished work is kept: run the same command again to resume.", file=sys.stderr)
        raise
    except (XposeError, OSError) as error:
        sys.exit(f"Error: {error}")
