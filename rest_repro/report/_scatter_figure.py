"""Score against accuracy, one panel for each target (the paper's Figure 2)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rest_repro.analysis import MetricMethod
from rest_repro.report._figure import COLOURS, LABEL_POINTS, TAU, text_inches
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

_LINE_INCHES = 0.135
_PAGE_INCHES = 11.5
_MARKERS = "os^Dv*P"  # seven beside six colours: 42 models before a pair repeats


def score_accuracy(figure: Figure, report: Report, method: MetricMethod) -> str:
    targets, labels = method.targets, report.model_labels(method.hub)
    models, name = method.rows["model"].unique(), report.method_label(method.metric)
    titles = [f"{report.target_title(target)}\n{_describe_tau(method, target)}" for target in targets]
    plot_width = max(1.9, 1.25 * text_inches("\n".join([*titles, f"{name} score"]).splitlines()))
    width = plot_width + 1.1 + text_inches([labels[model] for model in models])
    plot_height = max(1.6, _LINE_INCHES * (len(models) + 1))
    page = max(_PAGE_INCHES, 3.5 * plot_height)  # tall panels get more columns
    rows = math.ceil(len(targets) / max(1, min(4, int(page / width))))
    columns = math.ceil(len(targets) / rows)
    figure.set_size_inches(max(columns * width, 4.5), rows * (plot_height + 0.85))
    for position, (target, title) in enumerate(zip(targets, titles, strict=True)):
        axes = figure.add_subplot(rows, columns, position + 1)
        _panel(axes, method.points(target), labels, _LINE_INCHES / plot_height)
        axes.set_title(title, loc="left")
        axes.set_xlabel(f"{name} score" if position + columns >= len(targets) else "")
        axes.set_ylabel("Accuracy (%)" if position % columns == 0 else "")
    spread = (
        " Bars and ± give the standard deviation over seeds." if method.rows["seed"].nunique() > 1 else ""
    )
    return f"{name} score against accuracy, a point for each model. Dashed: the least-squares fit.{spread}"


def _describe_tau(method: MetricMethod, target: str) -> str:
    agreement = method.agreement_on(target)
    sd = f" ± {agreement.tau.std(ddof=1):.3f}" if len(agreement.tau) > 1 else ""
    return f"weighted {TAU} = {agreement.tau.mean():z.3f}{sd}{' (ties as chance)' if agreement.ties else ''}"


def _panel(axes: Axes, points: pd.DataFrame, labels: dict[str, str], line_height: float) -> None:
    points = points.sort_values(["accuracy", "score"])
    score, accuracy = points["score"].to_numpy(), points["accuracy"].to_numpy()
    styles = [_style(list(labels).index(model)) for model in points.index]
    for x, y, sd, style in zip(score, accuracy, points["sd"].fillna(0), styles, strict=True):
        axes.plot([x - sd, x + sd], [y, y], color=style["color"], linewidth=1.2)
        axes.plot(x, y, zorder=3, **style)
    axes.margins(0.08)
    low, high = axes.get_ylim()
    if len(points) > 2 and np.ptp(score) > 0:
        ends = np.array([score.min(), score.max()])
        axes.plot(ends, np.polyval(np.polyfit(score, accuracy, 1), ends), "k--", linewidth=0.8)
    axes.set_ylim(low, high)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)

    # Names stand in a column beside the plot, in the order of accuracy, so that no lines cross.
    left, right = axes.get_xlim()
    heights = (accuracy - low) / (high - low)
    beside: dict[str, Any] = {"transform": axes.transAxes, "clip_on": False}
    for row, at in enumerate(_spread(heights, line_height)):
        path = ([(score[row] - left) / (right - left), 1, 1.1], [heights[row], heights[row], at])
        axes.plot(*path, color="0.78", linewidth=0.5, zorder=1, **beside)
        axes.plot(1.12, at, **styles[row], **beside)
        axes.text(1.16, at, f"{labels[points.index[row]]}  ", va="center", fontsize=LABEL_POINTS, **beside)


def _style(position: int) -> dict[str, Any]:
    """Tells apart the models of equal accuracy, whose lines run together."""
    marker = _MARKERS[position % len(_MARKERS)]
    size = {"*": 6, "D": 3.5, "s": 3.8}.get(marker, 4.5)
    return {"color": COLOURS[position % len(COLOURS)], "marker": marker, "markersize": size, "linestyle": ""}


def _spread(heights: NDArray[np.float64], gap: float) -> NDArray[np.float64]:
    """The nearest positions to these rising ones that are `gap` apart and lie in 0..1."""
    from scipy.optimize import isotonic_regression

    steps = gap * np.arange(len(heights))
    return np.clip(isotonic_regression(heights - steps).x, gap / 2, 1 - gap / 2 - steps[-1]) + steps
