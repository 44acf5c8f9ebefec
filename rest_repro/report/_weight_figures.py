"""Agreement as settings vary: one at a time (the paper's Figure 3), and two together (Figure 5a).

They are ReST's alpha and gamma, or the keys that a sweep varied for any other metric.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from rest_repro.analysis import WEIGHT_STEPS, RestMethod, SweptMethod, best_weights
from rest_repro.report._figure import ALPHA, COLOURS, GAMMA, TAU, VERMILION, NotDrawableError, text_inches
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ALPHA_LABEL = f"{ALPHA} (weight of the penultimate layer)"
_GAMMA_LABEL = f"{GAMMA} (weight of the activations)"
_MEAN_LABEL = f"Mean weighted Kendall {TAU}"
_OPTIMISTIC = "It is chosen on the targets that it is measured on, so it is optimistic."


class _Panel(NamedTuple):
    label: str
    title: str
    steps: Any  # numbers, or a sweep's values as text
    chosen: float | str
    curves: Any  # (targets, steps)


def weight_curves(figure: Figure, report: Report, method: RestMethod | SweptMethod) -> str:
    if isinstance(method, SweptMethod):
        _draw_curves(figure, report, method.targets, [_sweep_panel(method, key) for key in method.settings])
        return (
            f"{report.method_label(method.metric)}'s agreement with accuracy as each swept setting varies. "
            f"The dotted upright line is the best setting. {_OPTIMISTIC}"
        )
    alpha, gamma = method.weights
    panels = [
        _Panel(
            _ALPHA_LABEL,
            f"{GAMMA} = {gamma:g}",
            WEIGHT_STEPS,
            alpha,
            method.tau_grid(gammas=[gamma])[:, :, 0],
        )
    ]
    if method.has_images:
        panels.append(
            _Panel(
                _GAMMA_LABEL,
                f"{ALPHA} = {alpha:g}",
                WEIGHT_STEPS,
                gamma,
                method.tau_grid(alphas=[alpha])[:, 0],
            )
        )
    _draw_curves(figure, report, method.targets, panels)
    varied = "alpha or gamma varies" if method.has_images else "alpha varies"
    return f"Agreement with accuracy as {varied}. The dotted upright line is the run's setting."


def weight_grid(figure: Figure, report: Report, method: RestMethod | SweptMethod) -> str:
    return (
        _sweep_grid(figure, report, method) if isinstance(method, SweptMethod) else _rest_grid(figure, method)
    )


def _draw_curves(figure: Figure, report: Report, targets: Sequence[str], panels: Sequence[_Panel]) -> None:
    names = [*map(report.target_title, targets), f"Mean of {len(targets)}"]
    width = max(2.3, 1.25 * text_inches([text for panel in panels for text in (panel.label, panel.title)]))
    figure.set_size_inches(
        1.5 + width * len(panels) + text_inches(names) + 1, max(2.9, 0.17 * len(names) + 0.6)
    )
    for axes, (label, title, steps, chosen, curves) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
    ):
        styles = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
        lines = [
            axes.plot(steps, curve, linestyle=dashes, color=colour, linewidth=1)[0]
            for curve, (dashes, colour) in zip(curves, styles, strict=False)
        ]
        if len(curves) > 1:
            lines += axes.plot(steps, curves.mean(axis=0), color="black", linewidth=2)
        axes.axvline(axes.convert_xunits(chosen), color="0.4", linestyle=":", linewidth=0.8)
        axes.set(xlabel=label, title=title, xmargin=0.04 if isinstance(chosen, str) else 0)
        axes.grid(color="0.92", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(f"Weighted Kendall {TAU}")
    figure.axes[-1].legend(
        lines, names[: len(lines)], loc="center left", bbox_to_anchor=(1.03, 0.5), frameon=False
    )


def _along(sweep: SweptMethod, keys: list[str]) -> tuple[pd.DataFrame, str]:
    """The settings that differ from the best only in `keys`, by rising value, and what they hold fixed."""
    settings = sweep.settings
    held = settings.loc[sweep.best].drop(keys)
    line = settings[(settings[held.index] == held).all(axis="columns")]
    line = line.sort_values(keys, key=lambda values: pd.to_numeric(values, errors="coerce"), kind="stable")
    return line[keys].drop_duplicates(), ", ".join(f"{key} = {value}" for key, value in held.items())


def _sweep_panel(sweep: SweptMethod, key: str) -> _Panel:
    line, held = _along(sweep, [key])
    return _Panel(
        key,
        held,
        list(line[key]),
        sweep.settings.loc[sweep.best, key],
        sweep.taus.loc[line.index].to_numpy().T,
    )


def _sweep_grid(figure: Figure, report: Report, sweep: SweptMethod) -> str:
    import seaborn

    keys = list(sweep.settings)[:2]
    if len(keys) < 2:
        raise NotDrawableError(f"it needs two swept settings, and only {keys[0]} varies.")
    cells, held = _along(sweep, keys)
    means = sweep.taus.mean(axis="columns")
    grid = means[cells.index].set_axis(pd.MultiIndex.from_frame(cells)).unstack(keys[0])
    grid = grid.reindex(index=cells[keys[1]].unique()[::-1], columns=cells[keys[0]].unique())
    figure.set_size_inches(max(5.2, 2 + 0.55 * grid.shape[1]), max(3.4, 1 + 0.25 * grid.shape[0]))
    axes = figure.add_subplot()
    seaborn.heatmap(grid, ax=axes, cmap="viridis", annot=True, fmt="z.3f", cbar_kws={"label": _MEAN_LABEL})
    axes.set(xlabel=keys[0], ylabel=keys[1], title=held)
    return (
        f"{report.method_label(sweep.metric)}'s mean agreement with accuracy. The best value is "
        f"{means.max():z.3f}, at {sweep.candidates[sweep.best].variant}. {_OPTIMISTIC}"
    )


def _rest_grid(figure: Figure, rest: RestMethod) -> str:
    from matplotlib.patheffects import withStroke

    alpha, gamma = rest.weights
    if not rest.has_images:
        raise NotDrawableError("gamma weighs activations, and a zero-shot run has none.")
    grid = rest.tau_grid().mean(axis=0)
    (best_alpha, best_gamma), plateau = best_weights(grid)

    figure.set_size_inches(5.2, 4.4)
    axes = figure.add_subplot()
    image = axes.imshow(
        grid.T, origin="lower", extent=(-0.005, 1.005, -0.005, 1.005), interpolation="none", aspect="auto"
    )
    figure.colorbar(image, label=_MEAN_LABEL, pad=0.03)
    # Tripled and padded, so that the outline follows the cells' edges and closes at the border.
    outline = np.pad(np.kron(plateau, np.ones((3, 3))), 1)
    edges = (np.arange(len(outline)) - 2) / 300
    axes.contour(edges, edges, outline.T, [0.5], colors=VERMILION, linewidths=0.9)
    rim = [withStroke(linewidth=2.5, foreground="white")]
    at_setting = rest.tau_grid([alpha], [gamma]).mean()
    for name, x, y, tau, marker, colour in (
        ("Best", best_alpha, best_gamma, grid.max(), "s", VERMILION),
        ("Run", alpha, gamma, at_setting, "o", "black"),
    ):
        label = f"{name}: {tau:z.3f} at {ALPHA} = {x:g}, {GAMMA} = {y:g}"
        axes.plot(x, y, marker, color=colour, fillstyle="none", clip_on=False, path_effects=rim, label=label)
    axes.set(xlabel=_ALPHA_LABEL, ylabel=_GAMMA_LABEL, xlim=(-0.005, 1.005), ylim=(-0.005, 1.005))
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
        handletextpad=0.1,
        columnspacing=1,
    )
    shared = f"; {plateau.sum():,} cells (outlined) share it" if plateau.sum() > 1 else ""
    return (
        f"Mean agreement with accuracy on a {len(WEIGHT_STEPS)} by {len(WEIGHT_STEPS)} grid. The best value "
        f"is {grid.max():z.3f}, at alpha {best_alpha:g} and gamma {best_gamma:g}{shared}. {_OPTIMISTIC}"
    )
