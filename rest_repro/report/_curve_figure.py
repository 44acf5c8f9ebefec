"""Agreement as one setting varies at a time (the paper's Figure 3).

The settings are ReST's alpha and gamma, or the keys that a sweep varied.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rest_repro.analysis import WEIGHT_STEPS, RestMethod, SweptMethod
from rest_repro.report._figure import COLOURS, LABEL_POINTS, fit_page, text_inches
from rest_repro.report._figure_words import (
    OPTIMISTIC,
    TAU,
    axis_label,
    describe_values,
    key_label,
    value_label,
)
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from numpy.typing import NDArray

_MARKERS = "os^DvP<X>ph"  # eleven beside six colours: 66 targets before a pair repeats
_LEGEND_LINE_INCHES = 0.16
_DODGE = 0.03  # a sweep has too few steps to take turns, so its markers stand side by side


class _Panel(NamedTuple):
    key: str
    held: dict[str, Any]  # the other settings
    curves: NDArray[np.float64]  # (targets, steps)
    chosen: float  # a weight, or a position among `swept`
    swept: Sequence[str] = ()  # a sweep's values. Without them, the steps are `WEIGHT_STEPS`


def weight_curves(figure: Figure, report: Report, method: RestMethod | SweptMethod) -> str:
    if isinstance(method, SweptMethod):
        panels = [_sweep_panel(method, key) for key in method.settings]
        chosen = f"the best setting. {OPTIMISTIC}"
    else:
        panels, chosen = _rest_panels(method), "the run's setting."
    _draw(figure, [report.target_title(target) for target in method.targets], panels)
    varied = " or ".join(key_label(panel.key) for panel in panels)
    return (
        f"Weighted Kendall {TAU} between {report.method_label(method.metric)} and accuracy as {varied} "
        f"varies. The dotted upright line is {chosen}"
    )


def _rest_panels(rest: RestMethod) -> list[_Panel]:
    alpha, gamma = rest.weights
    panels = [_Panel("alpha", {"gamma": gamma}, rest.tau_grid(gammas=[gamma])[:, :, 0], alpha)]
    if rest.has_images:
        panels.append(_Panel("gamma", {"alpha": alpha}, rest.tau_grid(alphas=[alpha])[:, 0], gamma))
    return panels


def _sweep_panel(sweep: SweptMethod, key: str) -> _Panel:
    line, held = sweep.along([key])
    values = list(line[key])
    best = values.index(sweep.settings.loc[sweep.best, key])
    curves = sweep.taus.loc[line.index].to_numpy().T
    return _Panel(key, held, curves, best, [value_label(key, value) for value in values])


def _draw(figure: Figure, targets: Sequence[str], panels: Sequence[_Panel]) -> None:
    # Targets with the same curves share one line, which would otherwise show only the last of them.
    alike: dict[tuple[float, ...], list[int]] = {}
    for row, curve in enumerate(np.hstack([panel.curves for panel in panels]).round(9)):
        alike.setdefault(tuple(curve), []).append(row)
    names = [_same_curve([targets[row] for row in rows]) for rows in alike.values()]
    names += ["Average"] if len(alike) > 1 else []
    titles = [describe_values(panel.held) for panel in panels]
    width = max(
        text_inches([*titles, *(axis_label(panel.key) for panel in panels)], LABEL_POINTS) + 0.2,
        *((text_inches(panel.swept) + 0.06) * len(panel.swept) for panel in panels),
        1.8 if len(alike) < 4 else 2.4,
    )
    height = max(2.2, _LEGEND_LINE_INCHES * (len(targets) + 1) + 0.5)
    fit_page(figure, 0.95 + width * len(panels) + text_inches(names), height)
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, panel, title in zip(grid, panels, titles, strict=True):
        lines = _curves(axes, panel, [rows[0] for rows in alike.values()])
        axes.axvline(panel.chosen, color="0.3", linestyle=":", linewidth=0.8, zorder=1)
        axes.set(
            xlabel=axis_label(panel.key), title=title, xmargin=0.04 if panel.swept else 0, axisbelow=True
        )
        if panel.swept:
            axes.set_xticks(range(len(panel.swept)), panel.swept)
        axes.grid(color="0.92", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    grid[0].set_ylabel(f"Weighted Kendall {TAU}")
    grid[-1].legend(lines, names, loc="center left", bbox_to_anchor=(1.01, 0.5), borderpad=0)


def _same_curve(targets: Sequence[str]) -> str:
    return (" = " if sum(map(len, targets)) < 20 else "\n= ").join(targets)


def _curves(axes: Axes, panel: _Panel, rows: Sequence[int]) -> list[Line2D]:
    """Tau moves in steps, so curves run together for long stretches. No two have a marker at the same x."""
    steps = np.arange(len(panel.swept)) if panel.swept else WEIGHT_STEPS
    gap = min(max(len(rows), 3) * 2, len(steps))
    lines = []
    for at, row in enumerate(rows):
        share = (at + 0.5) / len(rows)
        lines += axes.plot(
            steps + _DODGE * min(len(rows), len(steps)) * (share - 0.5) if panel.swept else steps,
            panel.curves[row],
            color=COLOURS[at % len(COLOURS)],
            linewidth=0.7,
            linestyle="--" if at // len(COLOURS) % 2 else "-",
            marker=_MARKERS[at % len(_MARKERS)],
            markersize=3.6,
            markeredgewidth=0,
            markevery=None if panel.swept else (int(share * gap), gap),
        )
    if len(rows) > 1:  # wider than the others and beneath them, so that both show
        lines += axes.plot(steps, panel.curves.mean(axis=0), color="black", linewidth=2, zorder=1.5)
    return lines
