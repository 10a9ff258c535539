"""An evaluation as Markdown, JSON and the two plots of the paper's Figure 3."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from xpose_ray.workspace.store import Store

HIGH_AGREEMENT = ("80", "90")

Scores = Mapping[str, Any]


def write_report(report: Mapping[str, Any], store: Store) -> None:
    plots = {}
    curves = {
        row["name"]: {0: row["test"]} | row["by_helpfulness"] for row in report.get("rows", ()) if row["by_helpfulness"]
    }
    if curves:
        plots["figure3a.png"] = _plot(curves, "Least helpfulness of the test posts (%)")
    if by_m := report.get("by_m"):
        curves = {"all test posts": {row["m"]: row["test"] for row in by_m}}
        for least in filter(by_m[0]["by_helpfulness"].__contains__, HIGH_AGREEMENT):
            curves[f"helpfulness ≥ {least}"] = {row["m"]: row["by_helpfulness"][least] for row in by_m}
        plots["figure3b.png"] = _plot(curves, "Evidence items for each route (M)")
    name = "report" if "rows" in report else "ablations"
    for file, image in plots.items():
        store.write(file, image)
    store.write(f"{name}.json", json.dumps(report, indent=2).encode())
    store.write(f"{name}.md", (markdown(report) + "".join(f"\n![]({file})\n" for file in plots)).encode())


def markdown(report: Mapping[str, Any]) -> str:
    seeds = f", as the mean over seeds {', '.join(map(str, report['seeds']))}" if report["seeds"] else ""
    sections = [f"Scores on the test posts{seeds}. In brackets: 95% bootstrap intervals over those posts."]
    sections += [_table(report[part], report["classes"]) for part in ("rows", "ablations") if report.get(part)]
    return "\n\n".join([*sections, *report["notes"]]) + "\n"


def _table(rows: Sequence[Mapping[str, Any]], classes: Sequence[str]) -> str:
    subsets = [least for least in HIGH_AGREEMENT if any(least in row["by_helpfulness"] for row in rows)]
    header = ["Run", "Split", "Train / validation / test", "Macro-F1", *(f"Macro-F1, h ≥ {least}" for least in subsets)]
    header += ["Accuracy", *(f"F1 {name}" for name in classes), "Chosen on validation"]
    lines = [list(map(_escaped, header)), ["---"] * len(header)]
    for row in rows:
        test = row["test"]
        lines.append(
            [
                _escaped(row["name"]),
                row["split"] + ", past only" * row["past_only"],
                " / ".join(f"{size:,}" for size in row["posts"].values()),
                _with_interval(test, "macro_f1"),
                *(_with_interval(row["by_helpfulness"].get(least), "macro_f1") for least in subsets),
                _with_interval(test, "accuracy"),
                *(f"{f1:.1f}" for f1 in test["f1_per_class"]),
                ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in row["chosen"].items()),
            ]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escaped(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(text.split()))


def _with_interval(scores: Scores | None, name: str) -> str:
    return "{:.1f} ({:.1f}–{:.1f})".format(scores[name], *scores["interval"][name]) if scores else ""


def _plot(curves: Mapping[str, Mapping[Any, Scores]], x_label: str) -> bytes:
    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        xs = list(map(int, points))
        (line,) = axes.plot(
            xs, [point["macro_f1"] for point in points.values()], marker="o", label=name.replace("_", " ")
        )
        low, high = zip(*(point["interval"]["macro_f1"] for point in points.values()), strict=True)
        axes.fill_between(xs, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        axes.set_xticks(xs)
    axes.set(xlabel=x_label, ylabel="Macro-F1 (%), with 95% interval")
    axes.grid(alpha=0.3)
    axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
