"""The report's plots, as SVG coordinates. Importing matplotlib would take a third of a warm run."""

import math
from dataclasses import dataclass, replace

import pandas as pd

from rest_repro.report._standings import capitalised, rank_cells
from rest_repro.results import Estimate, Manifest, VerdictRecord

_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 384, 16, 232  # the drawing area


@dataclass(frozen=True)
class Plot:
    x_title: str
    y_title: str
    points: list[tuple[float, float, str, str]]  # x, y, place, model
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    line: list[tuple[float, float]]  # the Pareto front
    area: tuple[int, int, int, int] = (_LEFT, _RIGHT, _TOP, _BOTTOM)


def cost_plots(table: pd.DataFrame, manifest: Manifest, verdict: VerdictRecord) -> dict[str, Plot]:
    """The estimate, or else the ranking metric, against each cost. `table` is that of `standings`."""
    (models,), (hub,) = manifest.models.values(), manifest.hubs.values()
    estimates, names = verdict.estimates, table["model"]
    if estimates:
        title = capitalised(next(iter(estimates.values())).measure)
        heights = names.map({name: estimate.value for name, estimate in estimates.items()})
    else:
        title, heights = manifest.metrics[verdict.metric].label, table[verdict.metric]
    dots = pd.DataFrame({"place": rank_cells(table), "label": names.map(hub.models), "score": heights})
    latencies = pd.to_numeric(names.map(lambda name: models[name].latency_ms))
    plots = {
        "slower": _plot("Milliseconds for one image at a time", title, dots.assign(cost=latencies)),
        "larger": _plot("Parameters (millions)", title, dots.assign(cost=table["parameters"] / 1e6)),
    }
    return {costlier: plot for costlier, plot in plots.items() if plot and len(plot.points) > 1}


def learning_curve(estimate: Estimate | None) -> Plot | None:
    if estimate is None or len(estimate.curve) < 2:
        return None
    dots = pd.DataFrame(estimate.curve, columns=["cost", "score"]).assign(
        place="", label=[f"{images:,} images: {value:.3g}" for images, value in estimate.curve]
    )
    plot = _plot("Labelled images", capitalised(estimate.measure), dots)
    return plot and replace(plot, line=[point[:2] for point in plot.points])


def first_round(manifest: Manifest) -> Plot | None:
    """The one round in which every candidate of a search saw the same images."""
    if not (search := manifest.search):
        return None
    entrants = [one for one in search.entrants if one.scores]
    dots = [(place, one.name, one.scores[0], one.batched_ms) for place, one in enumerate(entrants, 1)]
    table = pd.DataFrame(dots, columns=["place", "label", "score", "cost"])
    return _plot("Milliseconds per image, in batches", search.metric.capitalize(), table)


def _plot(x_title: str, y_title: str, dots: pd.DataFrame) -> Plot | None:
    shown = dots.dropna(subset=["cost", "score"])
    if shown.empty:
        return None
    x_ticks, y_ticks = _ticks(0, shown["cost"].max()), _ticks(shown["score"].min(), shown["score"].max())

    def x(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (value - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    rising = shown.sort_values(["cost", "score"], ascending=[True, False])
    frontier = rising[rising["score"] == rising["score"].cummax()]
    return Plot(
        x_title,
        y_title,
        [(x(row.cost), y(row.score), row.place, row.label) for row in shown[::-1].itertuples()],
        [(x(tick), f"{tick:.4g}") for tick in x_ticks],
        [(y(tick), f"{tick:.4g}") for tick in y_ticks],
        [(x(row.cost), y(row.score)) for row in frontier.itertuples()],
    )


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose the range."""
    if math.isclose(low, high, rel_tol=1e-6):
        low, high = low - 1, high + 1
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 5.001)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
