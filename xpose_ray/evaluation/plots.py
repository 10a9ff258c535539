"""An evaluation's plots, as PNG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Measured = Mapping[str, Any]


def score_plot(curves: Mapping[str, Mapping[Any, Measured]], x_label: str, evenly: bool = False) -> bytes:
    """The two of the paper's Figure 3, and early detection, whose points are spaced `evenly`."""
    axes = _axes(xlabel=x_label, ylabel="Macro-F1 (%), with 95% interval")
    for name, points in curves.items():
        xs = list(range(len(points)) if evenly else map(int, points))
        (line,) = axes.plot(xs, [point["macro_f1"] for point in points.values()], marker="o", label=_label(name))
        low, high = zip(*(point["interval"]["macro_f1"] for point in points.values()), strict=True)
        axes.fill_between(xs, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        axes.set_xticks(xs, list(map(str, points)))
    return _png(axes)


def coverage_plot(runs: Mapping[str, Measured]) -> bytes:
    axes = _axes(xlabel="Posts judged, surest first (%)", ylabel="Accuracy on them (%)")
    for name, run in runs.items():
        xs, ys = ([point[key] for point in run["by_coverage"]] for key in ("coverage", "accuracy"))
        axes.plot(xs, ys, marker="o", label=_label(name))
    return _png(axes)


def reliability_plot(runs: Mapping[str, Measured]) -> bytes:
    axes = _axes(xlabel="Probability of being misleading", ylabel="Share that are (a dot's area is its posts)")
    axes.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="perfectly calibrated")
    for name, run in runs.items():
        xs, ys, posts = ([each[key] for each in run["bins"]] for key in ("predicted", "seen", "posts"))
        (line,) = axes.plot(xs, ys, label=f"{_label(name)} (error {run['calibration_error']:.3f})")
        axes.scatter(xs, ys, [600 * count / sum(posts) for count in posts], color=line.get_color(), alpha=0.6)
    return _png(axes)


def epoch_plot(histories: Mapping[str, Sequence[Measured]], metric: str, y_label: str) -> bytes:
    axes = _axes(xlabel="Epoch", ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, history in histories.items():
        xs, ys = ([epoch[key] for epoch in history] for key in ("epoch", metric))
        axes.plot(xs, ys, marker=".", label=_label(name))
    return _png(axes)


def _label(name: str) -> str:
    return name.replace("_", " ")


def _axes(**labels: str) -> Axes:
    axes = Figure(figsize=(6, 4), dpi=150, layout="constrained").subplots()
    axes.set(**labels)
    axes.grid(alpha=0.3)
    return axes


def _png(axes: Axes) -> bytes:
    axes.legend()
    image, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(image, format="png")
    return image.getvalue()
