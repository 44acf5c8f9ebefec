"""How far a metric misplaces each model on each target (the paper's Figure 4)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rest_repro.analysis import MetricMethod
from rest_repro.report._figure import LABEL_POINTS, SMALL_POINTS, fit_page, text_inches
from rest_repro.report._figure_words import MINUS
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELL_WIDTH, _CELL_HEIGHT, _BAR_WIDTH = 0.32, 0.18, 0.85


def rank_difference(figure: Figure, report: Report, method: MetricMethod) -> str:
    import seaborn
    from matplotlib.ticker import MaxNLocator

    table, labels = method.rank_differences(), report.model_labels(method.hub)
    models = [labels[model] for model in table.index]
    targets = [report.target_title(target) for target in table.columns]
    name = report.method_label(method.metric)
    measure = f"{name} rank {MINUS} accuracy rank\n(+ underestimated, {MINUS} overestimated)"
    margins = text_inches(models) + _BAR_WIDTH
    height = max(_CELL_HEIGHT * len(models), text_inches([measure], LABEL_POINTS) + 0.1) + 0.25
    fit_page(figure, margins + _CELL_WIDTH * len(targets), height)
    slanted = text_inches(targets) > (figure.get_figwidth() - margins) / len(targets) - 0.02
    if slanted:
        figure.set_figheight(figure.get_figheight() + 0.6 * text_inches(targets))
    axes = figure.add_subplot()
    limit = max((len(models) - 1) / 2, 1, table.abs().max().max())
    seaborn.heatmap(
        table,
        ax=axes,
        cmap="RdBu",
        vmin=-limit,
        vmax=limit,
        annot=table.map(lambda value: f"{value:+g}".replace("-", MINUS) if value else "0"),
        fmt="",
        annot_kws={"fontsize": SMALL_POINTS},
        linewidths=0.5,
        xticklabels=False,  # seaborn would lay the figure out with long names on end
        yticklabels=False,
        cbar_kws={"label": measure, "ticks": MaxNLocator(7, integer=True), "pad": 0.02},
    )
    axes.set(xlabel="", ylabel="")
    axes.tick_params(length=0)
    axes.set_yticks(np.arange(len(models)) + 0.5, models, rotation=0)
    angle, side = (35, "right") if slanted else (0, "center")
    axes.set_xticks(np.arange(len(targets)) + 0.5, targets, rotation=angle, ha=side, rotation_mode="anchor")
    return (
        f"A model's rank by {name} minus its rank by accuracy, 1 being the best. Positive (blue): {name} "
        f"underestimates it. Negative (red): {name} overestimates it. Tied models share their mean rank."
    )
