"""An evaluation as Markdown, JSON and plots."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from xpose_ray.evaluation.audit.leaks import leak_remedy, leak_sentence
from xpose_ray.evaluation.plot_captions import PLOT_CAPTIONS
from xpose_ray.evaluation.plots import coverage_plot, epoch_plot, reliability_plot, score_plot
from xpose_ray.workspace.store import Store

HIGH_AGREEMENT = ("80", "90")
SHOWN_COVERAGES = (20, 50, 80, 100)
COVERAGE_HEADING = "Accuracy of misleading or not, on the test posts that the first seed's model is surest of:"

SPREAD_HEADING = "By language and class; ± is the standard deviation over the seeds:"
BASELINES_HEADING = "Baselines that use no evidence, on the same test posts. A useful detector beats them all:"
BASELINE_NAMES = {
    "majority": "Always the majority class",
    "text_alone": "Text alone (TF-IDF)",
    "without_evidence": "The same detector, trained without evidence",
}
EARLY_HEADING = "Macro-F1 of the same models, given only the replies of the first minutes:"

Scores = Mapping[str, Any]


def write_report(report: Mapping[str, Any], store: Store) -> None:
    plots = _plots(report)
    name = next((part for part in ("ablations", "comparison") if part in report), "report")
    for file, image in plots.items():
        store.write(file, image)
    store.write(f"{name}.json", json.dumps(report, indent=2).encode())
    figures = (f"\n{PLOT_CAPTIONS[file]}:\n\n![{PLOT_CAPTIONS[file]}]({file})\n" for file in plots)
    store.write(f"{name}.md", "".join([markdown(report), *figures]).encode())


def _plots(report: Mapping[str, Any]) -> dict[str, bytes]:
    plots = {}
    curves = {
        row["name"]: {0: row["test"]} | row["by_helpfulness"] for row in report.get("rows", ()) if row["by_helpfulness"]
    }
    if curves:
        plots["helpfulness.png"] = score_plot(curves, "Least helpfulness of the test posts (%)")
    if by_m := report.get("by_m"):
        curves = {"all test posts": {row["m"]: row["test"] for row in by_m}}
        for least in filter(by_m[0]["by_helpfulness"].__contains__, HIGH_AGREEMENT):
            curves[f"helpfulness ≥ {least}"] = {row["m"]: row["by_helpfulness"][least] for row in by_m}
        plots["evidence_amount.png"] = score_plot(curves, "Evidence items for each route (M)")
    if rows := {row["name"]: row["reliability"] for row in report.get("rows", ())}:
        plots |= {"coverage.png": coverage_plot(rows), "reliability.png": reliability_plot(rows)}
    if curves := _early_curves(report):
        plots["early_detection.png"] = score_plot(curves, "Minutes of replies", evenly=True)
    if histories := {row["name"]: row["history"] for row in report.get("rows", ()) if row["history"]}:
        plots["training_loss.png"] = epoch_plot(histories, "loss", "Training loss")
        plots["validation_score.png"] = epoch_plot(histories, "validation_macro_f1", "Macro-F1 on validation (%)")
    return plots


def markdown(report: Mapping[str, Any]) -> str:
    seeds = f", as the mean over seeds {', '.join(map(str, report['seeds']))}" if report["seeds"] else ""
    whose = f" of {report['detector']}" if "detector" in report else ""
    sections = [f"Scores{whose} on the test posts{seeds}. In brackets: 95% bootstrap intervals."]
    for rows in filter(None, map(report.get, ("rows", "ablations"))):
        sections += [_table(rows, report["classes"]), *_spread(rows, report["classes"])]
    for table in report.get("comparison", ()):
        sections += [*_comparison(table), *_spread(table["rows"], table["classes"])]
    sections += [BASELINES_HEADING, _baseline_table(report["baselines"]), *map(_leaks, report["baselines"])]
    if curves := _early_curves(report):
        sections += [EARLY_HEADING, _early_table(curves)]
    if rows := report.get("rows"):
        sections += [COVERAGE_HEADING, _coverage_table(rows)]
    return "\n\n".join([*sections, *report["notes"]]) + "\n"


def _table(rows: Sequence[Mapping[str, Any]], classes: Sequence[str]) -> str:
    return _records(
        {
            "Run": escaped(row["name"]),
            "Split": _split(row),
            "Train / validation / test": " / ".join(f"{size:,}" for size in row["posts"].values()),
            **_score_cells(row),
            **{f"F1 {name}": f"{f1:.1f}" for name, f1 in zip(classes, row["test"]["f1_per_class"], strict=True)},
            "Chosen on validation": _chosen(row),
        }
        for row in rows
    )


def _baseline_table(runs: Sequence[Mapping[str, Any]]) -> str:
    return _records(
        {
            "Run": escaped(run["name"]),
            "Baseline": BASELINE_NAMES[name],
            "Macro-F1": with_interval(scores, "macro_f1"),
            "Accuracy": with_interval(scores, "accuracy"),
            "Gain from evidence, paired": _lead(scores["gain_from_evidence"]) if name == "without_evidence" else "",
        }
        for run in runs
        for name, scores in run["scores"].items()
    )


def _leaks(run: Mapping[str, Any]) -> str:
    found = [leak for leak in run["leaks"].values() if leak["count"]]
    lines = [f"- {leak_sentence(leak)}. Remove with `{leak_remedy(leak)}`." for leak in found]
    lines += [
        f"- Not measured: {name.replace('_', ' ')} ({escaped(why)})." for name, why in run["not_measured"].items()
    ]
    name = escaped(run["name"])
    heading = f"Leaks remain under {name}, and may raise its scores:" if found else f"No leak was found under {name}."
    return "\n\n".join(filter(None, [heading, "\n".join(lines)]))


def _spread(rows: Sequence[Mapping[str, Any]], classes: Sequence[str]) -> list[str]:
    """As MR2 reports its results."""
    if not any(row["by_language"] or row["test"]["deviation"] for row in rows):
        return []

    def cells(scores: Scores) -> dict[str, str]:
        names = ["Accuracy", "Macro-F1", *(f"F1 {name}" for name in classes)]
        means, deviations = (
            [of["accuracy"], of["macro_f1"], *of["f1_per_class"]] if of else [] for of in (scores, scores["deviation"])
        )
        texts = [
            f"{mean:.1f}" + ("" if spread is None else f" ± {spread:.1f}")
            for mean, spread in zip_longest(means, deviations)
        ]
        return {"Posts": f"{scores['posts']:,}", **dict(zip(names, texts, strict=True))}

    records = (
        {"Run": escaped(row["name"]), "Language": escaped(language), **cells(scores)}
        for row in rows
        for language, scores in [("all", row["test"]), *row["by_language"].items()]
    )
    return [SPREAD_HEADING, _records(records)]


def _early_curves(report: Mapping[str, Any]) -> dict[str, dict[str, Scores]]:
    """Of the first condition, in a comparison."""
    rows = report["comparison"][0]["rows"] if report.get("comparison") else report.get("rows", ())
    return {row["name"]: row["by_reply_minutes"] for row in rows if row["by_reply_minutes"]}


def _f1(scores: Scores) -> str:
    return f"{scores['macro_f1']:.1f}" + (f" ± {scores['deviation']['macro_f1']:.1f}" if scores["deviation"] else "")


def _early_table(curves: Mapping[str, Mapping[str, Scores]]) -> str:
    return _records(
        {
            "Run": escaped(name),
            **{f"{minutes} min".replace("all min", "All"): _f1(scores) for minutes, scores in points.items()},
        }
        for name, points in curves.items()
    )


def _comparison(table: Mapping[str, Any]) -> list[str]:
    sizes = ", ".join(f"{size:,} {split}" for split, size in table["posts"].items())
    if "workspace" in table:
        title = f"## Tested on {escaped(table['name'])}, as misleading or not ({sizes} posts)"
    else:
        title = f"## {table['name']}: {_split(table)} split ({sizes} posts)"
    reference = "TRENT" if table["reference"] == "trent" else table["reference"]
    records = (
        {
            "Detector": escaped(row["name"]),
            **_score_cells(row),
            f"Macro-F1 less {reference}'s, paired": _lead(row["against_reference"])
            if "against_reference" in row
            else "",
            "Parameters": f"{row['parameters']:,}" if "parameters" in row else "",
            "Training, s": f"{row['training_seconds']:,.1f}" if "training_seconds" in row else "",
            "Chosen on validation": _chosen(row) if "chosen" in row else "zero-shot",
        }
        for row in table["rows"]
    )
    return [title, _records(records)]


def _score_cells(row: Mapping[str, Any]) -> dict[str, str]:
    subsets = {least: row["by_helpfulness"][least] for least in HIGH_AGREEMENT if least in row["by_helpfulness"]}
    return {
        "Macro-F1": with_interval(row["test"], "macro_f1"),
        **{f"Macro-F1, h ≥ {least}": with_interval(scores, "macro_f1") for least, scores in subsets.items()},
        "Accuracy": with_interval(row["test"], "accuracy"),
        **{f"Accuracy against {kind}": with_interval(scores, "accuracy") for kind, scores in row["by_kind"].items()},
    }


def _split(row: Mapping[str, Any]) -> str:
    return str(row["split"] + ", past only" * row["past_only"])


def _chosen(row: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in row["chosen"].items())


def _lead(lead: Scores) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(lead["macro_f1"], *lead["interval"]["macro_f1"])


def _records(records: Iterable[Mapping[str, str]]) -> str:
    """A table of the columns that any record fills."""
    rows = list(records)
    header = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    header = [name for name in header if any(row.get(name) for row in rows)]
    return grid([list(map(escaped, header)), *([row.get(name, "") for name in header] for row in rows)])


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


def with_interval(scores: Scores, name: str) -> str:
    return "{:.1f} ({:.1f}–{:.1f})".format(scores[name], *scores["interval"][name])
