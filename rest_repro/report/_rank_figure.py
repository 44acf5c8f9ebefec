"""How far a metric misplaces each model on each target (the paper's Figure 4)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rest_repro.analysis import MetricMethod
from rest_repro.report._figure import LABEL_POINTS, text_inches
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CELL_WIDTH, _CELL_HEIGHT = 0.62, 0.24
_MINUS = "\N{MINUS SIGN}"


def rank_difference(figure: Figure, report: Report, method: MetricMethod) -> str:
    import seaborn
    from matplotlib.ticker import MaxNLocator

    table, labels = method.rank_differences(), report.model_labels(method.hub)
    models = [labels[model] for model in table.index]
    targets = [report.target_title(target) for target in table.columns]
    slanted = text_inches(targets) > _CELL_WIDTH - 0.05
    figure.set_size_inches(
        max(4.5, text_inches(models) + _CELL_WIDTH * len(targets) + 1.2),
        max(1.7, _CELL_HEIGHT * len(models)) + 0.4 + (0.6 * text_inches(targets) if slanted else 0),
    )
    axes = figure.add_subplot()
    limit = max((len(models) - 1) / 2, 1, table.abs().max().max())
    seaborn.heatmap(
        table,
        ax=axes,
        cmap="RdBu",
        vmin=-limit,
        vmax=limit,
        annot=table.map(lambda value: f"{value:+g}".replace("-", _MINUS) if value else "0"),
        fmt="",
        annot_kws={"fontsize": LABEL_POINTS},
        linewidths=0.5,
        xticklabels=targets,
        yticklabels=models,
        cbar_kws={"label": "Places too low", "ticks": MaxNLocator(7, integer=True), "pad": 0.02},
    )
    axes.set(xlabel="", ylabel="")
    axes.tick_params(length=0)
    axes.set_yticklabels(models, rotation=0)
    axes.set_xticklabels(
        targets, rotation=35 if slanted else 0, ha="right" if slanted else "center", rotation_mode="anchor"
    )
    name = report.method_label(method.metric)
    return (
        f"A model's place by {name} minus its place by accuracy. Positive (blue): {name} underestimates it. "
        f"Negative (red): {name} overestimates it. Tied models share the mean of their places."
    )
