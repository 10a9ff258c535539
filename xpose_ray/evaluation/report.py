"""An evaluation as Markdown, JSON and plots."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap

import numpy as np

from xpose_ray.evaluation.audit.leaks import leak_remedy, leak_sentence
from xpose_ray.evaluation.plot_captions import PLOT_CAPTIONS
from xpose_ray.evaluation.plots import HIGH_AGREEMENT, draw_plots, early_curves
from xpose_ray.evaluation.scoring import Result
from xpose_ray.workspace.store import Store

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


def write_report(report: Result, store: Store) -> None:
    plots = draw_plots(report)
    name = next((part for part in ("ablations", "comparison") if part in report), "report")
    for file, image in plots.items():
        store.write(file, image)
    store.write(f"{name}.json", json.dumps(report, indent=2).encode())
    figures = (f"\n{PLOT_CAPTIONS[file]}:\n\n![{PLOT_CAPTIONS[file]}]({file})\n" for file in plots)
    store.write(f"{name}.md", "".join([markdown(report), *figures]).encode())


def markdown(report: Result) -> str:
    seeds = f", as the mean over seeds {', '.join(map(str, report['seeds']))}" if report["seeds"] else ""
    whose = f" of {report['detector']}" if "detector" in report else ""
    sections = [f"Scores{whose} on the test posts{seeds}. In brackets: 95% bootstrap intervals."]
    for rows in filter(None, map(report.get, ("rows", "ablations"))):
        sections += [_table(rows, report["classes"]), *_spread(rows, report["classes"])]
    for table in report.get("comparison", ()):
        sections += [*_comparison(table), *_spread(table["rows"], table["classes"])]
    sections += [BASELINES_HEADING, _baseline_table(report["baselines"]), *map(_leaks, report["baselines"])]
    if curves := early_curves(report):
        sections += [EARLY_HEADING, _records(starmap(_early_record, curves.items()))]
    if rows := report.get("rows"):
        sections += [COVERAGE_HEADING, _records(map(_coverage_record, rows))]
    return "\n\n".join([*sections, *report["notes"]]) + "\n"


def _table(rows: Sequence[Result], classes: Sequence[str]) -> str:
    return _records(
        {
            "Run": row["name"],
            "Split": _split(row),
            "Train / validation / test": " / ".join(f"{size:,}" for size in row["posts"].values()),
            **_score_cells(row),
            **{f"F1 {name}": f"{f1:.1f}" for name, f1 in zip(classes, row["test"]["f1_per_class"], strict=True)},
            "Chosen on validation": _chosen(row),
        }
        for row in rows
    )


def _baseline_table(runs: Sequence[Result]) -> str:
    return _records(
        {
            "Run": run["name"],
            "Baseline": BASELINE_NAMES[name],
            "Macro-F1": with_interval(scores, "macro_f1"),
            "Accuracy": with_interval(scores, "accuracy"),
            "Gain from evidence, paired": _lead(scores.get("gain_from_evidence")),
        }
        for run in runs
        for name, scores in run["scores"].items()
    )


def _leaks(run: Result) -> str:
    found = [leak for leak in run["leaks"].values() if leak["count"]]
    lines = [f"- {leak_sentence(leak)}. Remove with `{leak_remedy(leak)}`." for leak in found]
    lines += [
        f"- Not measured: {name.replace('_', ' ')} ({escaped(why)})." for name, why in run["not_measured"].items()
    ]
    name = escaped(run["name"])
    heading = f"Leaks remain under {name}, and may raise its scores:" if found else f"No leak was found under {name}."
    return "\n\n".join(filter(None, [heading, "\n".join(lines)]))


def _spread(rows: Sequence[Result], classes: Sequence[str]) -> list[str]:
    """As MR2 reports its results."""
    if not any(row["by_language"] or row["test"]["deviation"] for row in rows):
        return []

    def cells(scores: Result) -> dict[str, str]:
        per_class = {f"F1 {name}": _mean(scores, "f1_per_class", place) for place, name in enumerate(classes)}
        return {"Accuracy": _mean(scores, "accuracy"), "Macro-F1": _mean(scores, "macro_f1"), **per_class}

    records = (
        {"Run": row["name"], "Language": language, "Posts": f"{scores['posts']:,}", **cells(scores)}
        for row in rows
        for language, scores in [("all", row["test"]), *row["by_language"].items()]
    )
    return [SPREAD_HEADING, _records(records)]


def _mean(scores: Result, name: str, place: int = 0) -> str:
    """With its deviation, if there were several seeds. `place` picks a class's."""
    return " ± ".join(f"{np.ravel(of[name])[place]:.1f}" for of in (scores, scores["deviation"]) if of)


def _early_record(name: str, points: Result) -> dict[str, str]:
    return {"Run": name} | {"All" if m == "all" else f"{m} min": _mean(of, "macro_f1") for m, of in points.items()}


def _comparison(table: Result) -> list[str]:
    sizes = ", ".join(f"{size:,} {split}" for split, size in table["posts"].items())
    if "workspace" in table:
        title = f"## Tested on {escaped(table['name'])}, as misleading or not ({sizes} posts)"
    else:
        title = f"## {table['name']}: {_split(table)} split ({sizes} posts)"
    reference = "TRENT" if table["reference"] == "trent" else table["reference"]
    records = (
        {
            "Detector": row["name"],
            **_score_cells(row),
            f"Macro-F1 less {reference}'s, paired": _lead(row.get("against_reference")),
            "Parameters": f"{row['parameters']:,}" if "parameters" in row else "",
            "Training, s": f"{row['training_seconds']:,.1f}" if "training_seconds" in row else "",
            "Chosen on validation": _chosen(row) if "chosen" in row else "zero-shot",
        }
        for row in table["rows"]
    )
    return [title, _records(records)]


def _score_cells(row: Result) -> dict[str, str]:
    subsets = {least: row["by_helpfulness"][least] for least in HIGH_AGREEMENT if least in row["by_helpfulness"]}
    return {
        "Macro-F1": with_interval(row["test"], "macro_f1"),
        **{f"Macro-F1, h ≥ {least}": with_interval(scores, "macro_f1") for least, scores in subsets.items()},
        "Accuracy": with_interval(row["test"], "accuracy"),
        **{f"Accuracy against {kind}": with_interval(scores, "accuracy") for kind, scores in row["by_kind"].items()},
    }


def _split(row: Result) -> str:
    return str(row["split"] + ", past only" * row["past_only"])


def _chosen(row: Result) -> str:
    return ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in row["chosen"].items())


def _lead(lead: Result | None) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(lead["macro_f1"], *lead["interval"]["macro_f1"]) if lead else ""


def _coverage_record(row: Result) -> dict[str, str]:
    measured = row["reliability"]
    error = f"{measured['calibration_error']:.3f}" + " (not calibrated)" * (not measured["calibrated"])
    shown = [point for point in measured["by_coverage"] if point["coverage"] in SHOWN_COVERAGES]
    accuracies = {f"Surest {point['coverage']}%": f"{point['accuracy']:.1f}" for point in shown}
    return {"Run": row["name"], "Calibration error": error, **accuracies}


def _records(records: Iterable[Mapping[str, str]]) -> str:
    """A Markdown table of the columns that any record fills."""
    rows = list(records)
    header = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    header = [name for name in header if any(row.get(name) for row in rows)]
    lines = [header, ["---"] * len(header), *([row.get(name, "") for name in header] for row in rows)]
    return "\n".join(f"| {' | '.join(map(escaped, cells))} |" for cells in lines)


def escaped(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(text.split()))


def with_interval(scores: Result, name: str) -> str:
    return "{:.1f} ({:.1f}–{:.1f})".format(scores[name], *scores["interval"][name])
