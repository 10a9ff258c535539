"""Reports as text for a terminal or a job's log."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xpose_ray.common.plain_text import counted, outdated_note, printable, table

if TYPE_CHECKING:
    from xpose_ray.commands.check.results import CheckReport
    from xpose_ray.commands.doctor import Diagnosis
    from xpose_ray.engine.build import BuildReport
    from xpose_ray.removal.erasing import RemovalReport
    from xpose_ray.sources.importer import ImportReport
    from xpose_ray.training.models import Model
    from xpose_ray.training.sweep import Sweep

STATUSES = ("ok", "reused", "empty", "skipped", "failed")
EXAMPLES_PER_REASON = 3
POSTS_SHOWN = 10
FEW_VALIDATION_POSTS = 30
QUOTES_SHOWN = FACTS_SHOWN = 3
NEXT_COMMANDS = """
Next, go through these in a browser and try a post of your own, or start on your own pages and posts:
  xpose serve -w {workspace} --open
  xpose serve -w work --open"""
TIME_GOES_TO = {
    "planning": "Most of that was planning: raise the smallest pool.batch_size, so that posts are planned in bulk.",
    "starting": "Most of that was start-up, which does not grow with the build.",
    "busy": "Its workers were mostly busy: give it more of them, or a smaller model.",
    "saving": "Its workers were mostly saving: raise its pool.batch_size.",
    "waiting": "Its workers were mostly waiting for work that several posts share.",
}


def stage_table(stages: Mapping[str, Mapping[tuple[str, str | None], int]], statuses: Sequence[str] = STATUSES) -> str:
    rows = []
    for stage, counts in stages.items():
        totals = [sum(units for (status, _), units in counts.items() if status == wanted) for wanted in statuses]
        reasons = [f"{reason} {units:,}" for (_, reason), units in Counter(counts).most_common() if reason]
        rows.append([stage, *totals, ", ".join(reasons)])
    return table(["stage", *statuses, "reasons"], rows)


def build_summary(report: "BuildReport") -> str:
    totals = f"{counted(report.posts, 'post')} in {report.seconds:,.0f} s."
    lines = [stage_table(report.stages), totals, *_build_warnings(report)]
    if report.stages.get("search", {}).keys() & {("skipped", "nothing_to_search")} and not (
        report.stages["excerpts"] or report.stages["fact_checks"]
    ):
        lines.append("No post has evidence. To give the search something to find, run `xpose import pages FOLDER`.")
    return "\n".join(lines)


def _build_warnings(report: "BuildReport") -> list[str]:
    lines = []
    if report.spent_usd:
        lines.append(f"Spent on paid services so far: ${report.spent_usd:,.4f}")
    if report.calls_held_back:
        lines.append(
            f"The spending cap held back {counted(report.calls_held_back, 'call')}, so some posts are unfinished. "
            "`xpose build --dry-run` says what they cost; build again with a higher spending.cap_usd."
        )
    if any(status == "failed" for counts in report.stages.values() for status, _ in counts):
        lines.append("For each failure's detail, run `xpose export failures failures.csv`.")
    return lines


def import_summary(report: "ImportReport") -> str:
    lines = [
        f"{kind}: {', '.join(f'{number:,} {change}' for change, number in counts.items())}"
        for kind, counts in report.counts.items()
        if counts
    ]
    return "\n".join([*lines, *_problem_lines(report.problems), *map(printable, report.notes)])


def _problem_lines(problems: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for reason, items in problems.items():
        yield f"{reason}: {len(items):,}"
        yield from (f"  {printable(item)}" for item in items[:EXAMPLES_PER_REASON])


def risk(post: Mapping[str, Any]) -> float:
    from xpose_ray.workspace.labels import RISK_OF_VERDICT

    return RISK_OF_VERDICT.get(post["verdict"], 0.5) if post["probability"] is None else post["probability"]


def check_summary(report: "CheckReport", out: str | None) -> str:
    """The most doubtful posts first."""
    by_risk = sorted(report.posts, key=lambda post: -risk(post))
    shown = [post | {"excerpts": post["excerpts"][:QUOTES_SHOWN]} for post in by_risk[:POSTS_SHOWN]]
    findings = Counter((post.get("finding") or "no_finding").replace("_", " ") for post in by_risk)
    lines = [*_problem_lines(report.problems), *map(printable, report.notes)]
    if report.build:
        lines += _build_warnings(report.build)
    if report.model not in ("none", "finding"):
        lines.append(f"The probabilities are from {printable(report.model)}.")
    more = f" The {len(shown)} riskiest are above." if len(by_risk) > len(shown) else ""
    lines.append(f"{len(by_risk):,} checked: {', '.join(f'{n:,} {name}' for name, n in findings.most_common())}.{more}")
    if findings.keys() & {"supported", "refuted"}:
        lines.append("Read a finding's quote before you rely on it.")
    if troubled := sum(bool(post["problems"]) for post in report.posts):
        lines.append(f"{counted(troubled, 'post has', 'posts have')} a problem, so some evidence may be missing.")
    lines.append(f"{f'All are in {out}. ' if out else ''}To go through them: xpose review -w {report.workspace}")
    return f"{evidence_summary(shown)}\n\n" + "\n".join(lines)


def removal_summary(report: "RemovalReport", is_done: bool) -> str:
    if report.is_empty:
        return "There is nothing left to erase."
    amounts = [*report.rows.items(), ("images and copies of pages", report.files), ("search indexes", report.indexes)]
    lines = [printable(f"{name}  {words}") for name, words in report.items.items()]
    lines.append(table(["erased" if is_done else "to be erased", "count"], [row for row in amounts if row[1]]))
    if report.outdated_posts:
        lines.append(f"This leaves {counted(report.outdated_posts, 'post')} out of date until the next `xpose check`.")
    if report.derived:
        lines.append(f"These were made with it, and stay until you delete them: {printable(', '.join(report.derived))}")
    lines += ["Reports and exports that you saved elsewhere are not changed."] * bool(report.items)
    return "\n".join(lines)


def model_summary(model: "Model") -> str:
    card = model.card
    rows = [
        [split, card["data"]["posts"][split], f"{scores['macro_f1']:.1f}", f"{scores['accuracy']:.1f}"]
        for split, scores in card["scores"].items()
    ]
    heading = f"{card['data']['split']} split; the best of {counted(card['epochs'], 'epoch')} was {card['best_epoch']}"
    lines = [table(["split", "posts", "macro-F1", "accuracy"], rows), f"Saved {model.location} ({heading})."]
    if (chose := card["data"]["posts"]["validation"]) < FEW_VALIDATION_POSTS:
        lines.append(f"Only {counted(chose, 'post')} chose this model, so trust neither it nor its scores. Label more.")
    return "\n".join(lines)


def sweep_summary(sweep: "Sweep") -> str:
    rows = []
    for changes, result in sweep.results:
        note = "best" if changes == sweep.winner.changes else "stopped early" if result.stopped_early else ""
        score = "diverged" if result.score is None else f"{result.score:.1f}"
        rows.append([*map(str, changes.values()), result.epochs, score, note])
    return table([*sweep.winner.changes, "epochs", "validation macro-F1", ""], rows)


def status_summary(status: Mapping[str, Any]) -> str:
    sections = [table(["table", "rows"], [row for row in status["tables"].items() if row[1] or row[0] == "posts"])]
    if status["stages"]:
        stages = {
            stage: {(end["status"], end["reason"]): end["units"] for end in ends}
            for stage, ends in status["stages"].items()
        }
        sections.append(stage_table(stages, [name for name in STATUSES if name != "reused"]))
    if failures := [(stage, *pair) for stage, reasons in status["failures"].items() for pair in reasons.items()]:
        sections.append(table(["failed in", "reason", "count"], failures))
    if status["models"]:
        sections.append(_model_table(status["models"]))
    if status["last_run"]:
        sections.append(timing_summary(status["last_run"]))
    if status["spent_usd"]:
        sections.append(f"Spent on paid services: ${status['spent_usd']:,.4f}")
    if "description" in status:
        from xpose_ray.datasets.description import description_summary

        sections.append(description_summary(status["description"]))
    models = status["models"].values()
    needs_no_build = models and not status["stages"] and not any(model["reads_evidence"] for model in models)
    if writer := status["writer"]:
        sections.append(printable(f"Process {writer['pid']} on {writer['host']} is writing to this workspace now."))
    elif status["unfinished_posts"] and not needs_no_build:
        unbuilt = counted(status["unfinished_posts"], "post is", "posts are")
        sections.append(f"{unbuilt} not built yet. To gather evidence, run `xpose build`.")
    if outdated := status["tables"]["outdated_posts"]:
        sections.append(outdated_note(outdated))
    return "\n\n".join(sections)


def _model_table(models: Mapping[str, Mapping[str, Any]]) -> str:
    splits, rows = ("validation", "test"), []
    for name, model in models.items():
        scores = [f"{model['macro_f1'][split]:.1f}" if split in model["macro_f1"] else "" for split in splits]
        rows.append([*map(printable, (name, model["detector"], model["trained_at"][:16].replace("T", " "))), *scores])
    return table(["model", "detector", "trained (UTC)", *(f"{split} macro-F1" for split in splits)], rows)


def doctor_summary(diagnoses: Sequence["Diagnosis"]) -> str:
    """The problems come last, where a terminal leaves them in view."""
    lines = [f"ok       {each.area:<9}{printable(each.subject)}" for each in diagnoses if not each.problem]
    problems = [each for each in diagnoses if each.problem]
    for each in problems:
        lines.append(f"PROBLEM  {each.area:<9}{printable(each.subject)}")
        lines += [f"{'':<18}{printable(line)}" for line in str(each.problem).splitlines()]
    return "\n".join([*lines, f"{counted(len(problems), 'problem') if problems else 'No problem'} found."])


def timing_summary(run: Mapping[str, Any]) -> str:
    rows = [
        [name, stage["units"], stage["workers"], round(stage["units_per_s"], 1)]
        + [round(stage[f"{share}_s"], 1) for share in TIME_GOES_TO]
        for name, stage in run["stages"].items()
    ]
    header = ["last run", "units", "workers", "units/s", *(f"{share} s" for share in TIME_GOES_TO)]
    slowest = run["bottleneck"]
    share = f"{slowest['share']:.0%} of {run['seconds']:,.0f} s"
    return f"{table(header, rows)}\nBottleneck: {slowest['stage']}, with {share}. {TIME_GOES_TO[slowest['mostly']]}"


def evidence_summary(posts: Iterable[Mapping[str, Any]]) -> str:
    from xpose_ray.assessing.facts import fact_sentence
    from xpose_ray.workspace.labels import by_class, why_unsure

    sections = []
    for post in posts:
        # A row that could not be read has no id.
        lines = [printable(f"[{post['post_id']}] {post['text']}" if post["post_id"] else post["text"])]
        if post.get("image_text"):
            lines.append(f"  In the image: {printable(post['image_text'])}")
        if post.get("image_origin"):
            lines.append(f"  Its origin: {printable(post['image_origin'])}")
        if post["review"]:
            lines.append(
                f"  Reviewer's {'verdict' if post['reviewer_verdict'] else 'note'}: {printable(post['review'])}"
            )
        if post.get("finding"):
            lines.append(f"  Finding: {post['finding'].replace('_', ' ')}. {printable(post['finding_reason'])}")
        elif why := why_unsure(post["reason"], bool(post["excerpts"])):
            lines.append(f"  No finding. {why}")
        if post["probability"] is not None:
            chance = by_class(post) or f"{post['probability']:.0%} misleading"
            lines.append(f"  Detector: {printable(chance)}" + ", not calibrated" * (not post["calibrated"]))
        lines += [f"  Problem: {printable(problem)}" for problem in post["problems"]]
        for fact in post.get("facts", ())[:FACTS_SHOWN]:
            lines.append(f"  {printable(fact_sentence(fact))}: {printable(fact['source'] or fact['title'] or '')}")
        for excerpt in post["excerpts"]:
            date = excerpt["published_at"][:10] if excerpt["published_at"] else "undated"
            lines.append(f'  "{printable(excerpt["cited"])}"')
            stance = f": {excerpt['stance']}" if excerpt.get("stance") else ""
            routes = " and ".join(excerpt.get("routes") or [excerpt["route"]])
            lines.append(f"      {printable(excerpt['source'] or 'no address')}, {date}, by {routes}{stance}")
        if post.get("duplicates"):
            lines.append(f"  Near duplicates: {printable(', '.join(post['duplicates']))}")
        if post.get("search_links") and not post["excerpts"]:
            lines += ["  Search by hand:", *(f"    {name}: {link}" for name, link in post["search_links"].items())]
        sections.append("\n".join(lines))
    return "\n\n".join(sections)
