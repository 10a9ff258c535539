"""Reports as text for a terminal or a job's log."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xpose_ray.plain_text import printable, table

if TYPE_CHECKING:
    from xpose_ray.experiments.models import Model
    from xpose_ray.experiments.sweep import Sweep
    from xpose_ray.sources.importer import ImportReport
    from xpose_ray.stages.build import BuildReport

STATUSES = ("ok", "reused", "empty", "skipped", "failed")
EXAMPLES_PER_REASON = 3


def stage_table(stages: Mapping[str, Mapping[tuple[str, str | None], int]], statuses: Sequence[str] = STATUSES) -> str:
    rows = []
    for stage, counts in stages.items():
        totals = [sum(units for (status, _), units in counts.items() if status == wanted) for wanted in statuses]
        reasons = [f"{reason} {units:,}" for (_, reason), units in Counter(counts).most_common() if reason]
        rows.append([stage, *totals, ", ".join(reasons)])
    return table(["stage", *statuses, "reasons"], rows)


def build_summary(report: "BuildReport") -> str:
    lines = [stage_table(report.stages), f"{report.posts:,} posts in {report.seconds:,.0f} s."]
    if report.spent_usd:
        lines.append(f"Spent on paid services so far: ${report.spent_usd:,.4f}")
    if report.calls_held_back:
        lines.append(
            f"The spending cap held back {report.calls_held_back:,} calls, so some posts are unfinished. "
            "`xpose build --dry-run` says what they cost; build again with a higher spending.cap_usd."
        )
    if any(status == "failed" for counts in report.stages.values() for status, _ in counts):
        lines.append("For each failure's detail, run `xpose export failures failures.csv`.")
    if report.stages.get("search", {}).keys() & {("skipped", "nothing_to_search")} and not report.stages["excerpts"]:
        lines.append("No post has evidence. To give the search something to find, run `xpose import pages FOLDER`.")
    return "\n".join(lines)


def import_summary(report: "ImportReport") -> str:
    lines = [
        f"{kind}: {', '.join(f'{number:,} {change}' for change, number in counts.items())}"
        for kind, counts in report.counts.items()
    ]
    for reason, items in report.problems.items():
        lines.append(f"{reason}: {len(items):,}")
        lines += [f"  {printable(item)}" for item in items[:EXAMPLES_PER_REASON]]
    return "\n".join([*lines, *map(printable, report.notes)])


def model_summary(model: "Model") -> str:
    card = model.card
    rows = [
        [split, card["data"]["posts"][split], f"{scores['macro_f1']:.1f}", f"{scores['accuracy']:.1f}"]
        for split, scores in card["scores"].items()
    ]
    heading = f"{card['data']['split']} split; the best of {card['epochs']} epochs was {card['best_epoch']}"
    return f"{table(['split', 'posts', 'macro-F1', 'accuracy'], rows)}\nSaved {model.location} ({heading})."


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
    if status["spent_usd"]:
        sections.append(f"Spent on paid services: ${status['spent_usd']:,.4f}")
    if "description" in status:
        from xpose_ray.workspace.description import description_summary

        sections.append(description_summary(status["description"]))
    if status["unfinished_posts"]:
        sections.append(f"{status['unfinished_posts']:,} posts are not built yet; `xpose build` does them.")
    return "\n\n".join(sections)


def evidence_summary(posts: Iterable[Mapping[str, Any]]) -> str:
    sections = []
    for post in posts:
        lines = [f"[{printable(post['post_id'])}] {printable(post['text'])}"]
        if "verdict" in post:
            lines.append(f"  Verdict: {printable(post['verdict'])} ({post['probability']:.0%} misleading)")
        for excerpt in post["excerpts"]:
            date = f"{excerpt['published_at']:%Y-%m-%d}" if excerpt["published_at"] else "undated"
            lines.append(f'  "{printable(excerpt["text"])}"')
            lines.append(f"      {printable(excerpt['source'] or '')}, {date}, by {' and '.join(excerpt['routes'])}")
        sections.append("\n".join(lines if post["excerpts"] else [*lines, "  No evidence found."]))
    return "\n\n".join(sections)
