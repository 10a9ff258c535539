"""An evaluation as Markdown, JSON and plots."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from xpose_ray.experiments.plots import coverage_plot, reliability_plot, score_plot
from xpose_ray.workspace.store import Store

HIGH_AGREEMENT = ("80", "90")
SHOWN_COVERAGES = (20, 50, 80, 100)
COVERAGE_HEADING = "Accuracy of misleading or not, on the test posts that the first seed's model is surest of:"

Scores = Mapping[str, Any]


def write_report(report: Mapping[str, Any], store: Store) -> None:
    plots = {}
    curves = {
        row["name"]: {0: row["test"]} | row["by_helpfulness"] for row in report.get("rows", ()) if row["by_helpfulness"]
    }
    if curves:
        plots["figure3a.png"] = score_plot(curves, "Least helpfulness of the test posts (%)")
    if by_m := report.get("by_m"):
        curves = {"all test posts": {row["m"]: row["test"] for row in by_m}}
        for least in filter(by_m[0]["by_helpfulness"].__contains__, HIGH_AGREEMENT):
            curves[f"helpfulness ≥ {least}"] = {row["m"]: row["by_helpfulness"][least] for row in by_m}
        plots["figure3b.png"] = score_plot(curves, "Evidence items for each route (M)")
    if rows := {row["name"]: row["reliability"] for row in report.get("rows", ())}:
        plots |= {"coverage.png": coverage_plot(rows), "reliability.png": reliability_plot(rows)}
    name = "report" if "rows" in report else "ablations"
    for file, image in plots.items():
        store.write(file, image)
    store.write(f"{name}.json", json.dumps(report, indent=2).encode())
    store.write(f"{name}.md", (markdown(report) + "".join(f"\n![]({file})\n" for file in plots)).encode())


def markdown(report: Mapping[str, Any]) -> str:
    seeds = f", as the mean over seeds {', '.join(map(str, report['seeds']))}" if report["seeds"] else ""
    sections = [f"Scores on the test posts{seeds}. In brackets: 95% bootstrap intervals over those posts."]
    sections += [_table(report[part], report["classes"]) for part in ("rows", "ablations") if report.get(part)]
    if rows := report.get("rows"):
        sections += [COVERAGE_HEADING, _coverage_table(rows)]
    return "\n\n".join([*sections, *report["notes"]]) + "\n"


def _table(rows: Sequence[Mapping[str, Any]], classes: Sequence[str]) -> str:
    subsets = [least for least in HIGH_AGREEMENT if any(least in row["by_helpfulness"] for row in rows)]
    header = ["Run", "Split", "Train / validation / test", "Macro-F1", *(f"Macro-F1, h ≥ {least}" for least in subsets)]
    header += ["Accuracy", *(f"F1 {name}" for name in classes), "Chosen on validation"]
    lines = [list(map(escaped, header))]
    for row in rows:
        test = row["test"]
        lines.append(
            [
                escaped(row["name"]),
                row["split"] + ", past only" * row["past_only"],
                " / ".join(f"{size:,}" for size in row["posts"].values()),
                with_interval(test, "macro_f1"),
                *(with_interval(row["by_helpfulness"].get(least), "macro_f1") for least in subsets),
                with_interval(test, "accuracy"),
                *(f"{f1:.1f}" for f1 in test["f1_per_class"]),
                ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in row["chosen"].items()),
            ]
        )
    return grid(lines)


def _coverage_table(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = [["Run", "Calibration error", *(f"Surest {share}%" for share in SHOWN_COVERAGES)]]
    for row in rows:
        measured = row["reliability"]
        accuracy = {point["coverage"]: point["accuracy"] for point in measured["by_coverage"]}
        error = f"{measured['calibration_error']:.3f}" + " (not calibrated)" * (not measured["calibrated"])
        lines.append([escaped(row["name"]), error, *(f"{accuracy[share]:.1f}" for share in SHOWN_COVERAGES)])
    return grid(lines)


def grid(lines: Sequence[Sequence[str]]) -> str:
    """A Markdown table, whose first line is its header."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [lines[0], ["---"] * len(lines[0]), *lines[1:]])


def escaped(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(text.split()))


def with_interval(scores: Scores | None, name: str) -> str:
    return "{:.1f} ({:.1f}–{:.1f})".format(scores[name], *scores["interval"][name]) if scores else ""
