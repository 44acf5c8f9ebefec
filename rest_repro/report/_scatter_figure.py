"""Score against accuracy, one panel for each target (the paper's Figure 2)."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rest_repro.analysis import MetricMethod
from rest_repro.report._figure import (
    COLUMN_INCHES,
    LABEL_POINTS,
    TEXT_INCHES,
    fit_page,
    settle_layout,
    text_inches,
)
from rest_repro.report._figure_words import MINUS, WEIGHTED_TAU, accuracy_label
from rest_repro.report._point_labels import label_points
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

# Dark enough for text. A name has its point's colour, which settles whose it is in a cluster.
_COLOURS = ("#0060A0", "#C24E00", "#007A58", "#9C3D86", "#333333")
_PAGE_INCHES = 8.6  # the height of a page's text, less a caption
_MOST_LABELLED_ROWS = 3  # more share one label for each axis
_LONG_NAME = 1.3  # inches. Such names seldom share a line, and a low panel pushes them far from their points
_MOST_IN_A_COLUMN = 14  # models. More need the width of the page for their names


def score_accuracy(figure: Figure, report: Report, method: MetricMethod) -> str:
    targets, labels = method.targets, report.model_labels(method.hub)
    name, accuracy = report.method_label(method.metric), accuracy_label(report, method)
    # In the order of the scores, so that neighbours differ.
    colours = dict(
        zip(method.rows.groupby("model")["score"].mean().sort_values().index, itertools.cycle(_COLOURS))
    )
    points = [
        method.points(target).assign(colour=pd.Series(colours)).rename(index=labels) for target in targets
    ]
    titles = [f"{report.target_title(target)}: {_describe_tau(method, target)}" for target in targets]
    models, longest = max(map(len, points)), text_inches([label for one in points for label in one.index])
    width = 0.5 + max(
        text_inches([*titles, f"{name} score"], LABEL_POINTS),
        1.8 * longest,
        0 if models <= _MOST_IN_A_COLUMN else COLUMN_INCHES,
    )
    columns = 2 if len(targets) > 1 and 2 * width <= TEXT_INCHES else 1
    rows = math.ceil(len(targets) / columns)
    height = max(min(2.3, _PAGE_INCHES / rows), 1.4, 0.4 + models * (0.15 if longest > _LONG_NAME else 0.1))
    fit_page(figure, width if columns == 1 else TEXT_INCHES, rows * height)
    for position, (own, title) in enumerate(zip(points, titles, strict=True)):
        axes = figure.add_subplot(rows, columns, position + 1)
        _panel(axes, own, height)
        axes.set_title(title)
        if rows <= _MOST_LABELLED_ROWS:
            axes.set_xlabel(f"{name} score" if position + columns >= len(targets) else "")
            axes.set_ylabel(f"{accuracy} (%)" if position % columns == 0 else "")
    if rows > _MOST_LABELLED_ROWS:
        figure.supxlabel(f"{name} score", fontsize=LABEL_POINTS)
        figure.supylabel(f"{accuracy} (%)", fontsize=LABEL_POINTS)
    settle_layout(figure)
    unnamed = sum(_draw_points(axes, own) for axes, own in zip(figure.axes, points, strict=True))
    caption = f"{name} score against accuracy, a point for each model. Dashed: the least-squares fit."
    if method.rows["seed"].nunique() > 1:
        caption += " Bars and ± give the standard deviation over seeds."
    if unnamed:
        caption += f" There is no room for the names of {unnamed:,} point(s)."
    return caption


def _describe_tau(method: MetricMethod, target: str) -> str:
    agreement = method.agreement_on(target)
    mean = f"{agreement.tau.mean():z.3f}".replace("-", MINUS)
    sd = f" ± {agreement.tau.std(ddof=1):.3f}" if len(agreement.tau) > 1 else ""
    return f"{WEIGHTED_TAU} = {mean}{sd}{' (ties as chance)' if agreement.ties else ''}"


def _panel(axes: Axes, points: pd.DataFrame, height: float) -> None:
    """All but the points and their names, which depend on the final layout."""
    score, accuracy, sd = points["score"], points["accuracy"], points["sd"].fillna(0)
    axes.hlines(accuracy, score - sd, score + sd, colors=points["colour"], linewidth=0.6, alpha=0.6)
    # The best models crowd at the upper right, where their names need room.
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    axes.set_xlim(left, right + 0.18 * (right - left))
    axes.set_ylim(low - 0.02 * (high - low), high + 0.2 / (height - 0.65) * (high - low))
    if (trend := _trend(points)) is not None:
        axes.plot(*trend.T, "k--", linewidth=0.7)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)


def _draw_points(axes: Axes, points: pd.DataFrame) -> int:
    """Returns how many names found no room."""
    at, colours = points[["score", "accuracy"]].to_numpy(), list(points["colour"])
    # A point that a later one covers is larger, and so shows as a ring around it.
    inches = axes.transData.transform(at) / axes.figure.dpi
    is_covered = np.triu(np.linalg.norm(inches[:, None] - inches, axis=2) < 0.02, 1).any(axis=1)
    sizes = np.where(is_covered, 34, 15)
    axes.scatter(at[:, 0], at[:, 1], s=sizes, c=colours, edgecolors="w", linewidths=0.3, zorder=3)
    return label_points(axes, at, list(points.index), colours, _trend(points))


def _trend(points: pd.DataFrame) -> NDArray[np.float64] | None:
    """The ends of the least-squares line."""
    ends = np.array([points["score"].min(), points["score"].max()])
    if len(points) < 3 or ends[0] == ends[1]:
        return None
    return np.column_stack([ends, np.polyval(np.polyfit(points["score"], points["accuracy"], 1), ends)])
