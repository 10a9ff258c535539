"""An evaluation's plots, as PNG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xpose_ray.evaluation.scoring import Result

HIGH_AGREEMENT = ("80", "90")


def draw_plots(report: Result) -> dict[str, bytes]:
    """Those that it has the figures for, by their files' names."""
    plots, runs = {}, {row["name"]: row for row in report.get("rows", ())}
    if curves := {
        name: {0: run["test"]} | run["by_helpfulness"] for name, run in runs.items() if run["by_helpfulness"]
    }:
        plots["helpfulness.png"] = _score_plot(curves, "Least helpfulness of the test posts (%)")
    if by_m := report.get("by_m"):
        curves = {"all test posts": {row["m"]: row["test"] for row in by_m}}
        for least in filter(by_m[0]["by_helpfulness"].__contains__, HIGH_AGREEMENT):
            curves[f"helpfulness ≥ {least}"] = {row["m"]: row["by_helpfulness"][least] for row in by_m}
        plots["evidence_amount.png"] = _score_plot(curves, "Evidence items for each route (M)")
    if surest := {name: run["reliability"]["by_coverage"] for name, run in runs.items()}:
        labels = {"coverage": "Posts answered, surest first (%)", "accuracy": "Accuracy on them (%)"}
        plots |= {"coverage.png": _line_plot(surest, **labels), "reliability.png": _reliability_plot(runs)}
    if curves := early_curves(report):
        plots["early_detection.png"] = _score_plot(curves, "Minutes of replies", evenly=True)
    if epochs := {name: run["history"] for name, run in runs.items() if run["history"]}:
        plots["training_loss.png"] = _line_plot(epochs, epoch="Epoch", loss="Training loss")
        plots["validation_score.png"] = _line_plot(
            epochs, epoch="Epoch", validation_macro_f1="Macro-F1 on validation (%)"
        )
    return {file: _png(axes) for file, axes in plots.items()}


def early_curves(report: Result) -> dict[str, Any]:
    """Each run's scores by the minutes of replies; in a comparison, under the first condition."""
    rows = report["comparison"][0]["rows"] if report.get("comparison") else report.get("rows", ())
    return {row["name"]: row["by_reply_minutes"] for row in rows if row["by_reply_minutes"]}


def _score_plot(curves: Mapping[str, Mapping[Any, Result]], x_label: str, evenly: bool = False) -> Axes:
    """The two of the paper's Figure 3, and early detection, whose points are spaced `evenly`."""
    axes = _axes(x_label, "Macro-F1 (%), with 95% interval")
    for name, points in curves.items():
        xs = list(range(len(points)) if evenly else map(int, points))
        (line,) = axes.plot(xs, [point["macro_f1"] for point in points.values()], marker="o", label=name)
        low, high = zip(*(point["interval"]["macro_f1"] for point in points.values()), strict=True)
        axes.fill_between(xs, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        axes.set_xticks(xs, list(map(str, points)))
    return axes


def _line_plot(lines: Mapping[str, Sequence[Result]], **labels: str) -> Axes:
    """`labels` has the key of a point's x and then that of its y, each with its axis's label."""
    axes = _axes(*labels.values())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, points in lines.items():
        axes.plot(*([point[key] for point in points] for key in labels), marker=".", label=name)
    return axes


def _reliability_plot(runs: Mapping[str, Result]) -> Axes:
    axes = _axes("Probability of being misleading", "Share that are (a dot's area is its posts)")
    axes.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="perfectly calibrated")
    for name, run in runs.items():
        xs, ys, posts = ([each[key] for each in run["reliability"]["bins"]] for key in ("predicted", "seen", "posts"))
        (line,) = axes.plot(xs, ys, label=f"{name} (error {run['reliability']['calibration_error']:.3f})")
        axes.scatter(xs, ys, [600 * count / sum(posts) for count in posts], color=line.get_color(), alpha=0.6)
    return axes


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(6, 4), dpi=150, layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    return axes


def _png(axes: Axes) -> bytes:
    axes.legend(axes.lines, [str(line.get_label()).replace("_", " ") for line in axes.lines])
    image, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(image, format="png")
    return image.getvalue()
