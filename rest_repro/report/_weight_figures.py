"""Agreement as alpha and gamma vary: one at a time (the paper's Figure 3), and together (Figure 5a)."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rest_repro.agreement import weighted_tau
from rest_repro.metrics import rest_grid
from rest_repro.report._figure import (
    ALPHA,
    COLOURS,
    GAMMA,
    TAU,
    VERMILION,
    NotDrawableError,
    text_inches,
)
from rest_repro.report._views import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Array = NDArray[np.float64]
STEPS = np.arange(101) / 100
_ALPHA_LABEL = f"{ALPHA} (weight of the penultimate layer)"
_GAMMA_LABEL = f"{GAMMA} (weight of the activations)"


def tau_grid(view: View, alphas: Array, gammas: Array) -> Array:
    """Weighted tau, averaged over seeds: (targets, alphas, gammas)."""
    grids = []
    for target in view.targets:
        accuracy = view.points(target)["accuracy"]
        by_seed = []
        for _, hub in view.components[view.components["target"] == target].groupby("seed", dropna=False):
            scores = rest_grid(hub, alphas, gammas, hub["shift"].iloc[0] or "absolute")
            judged = hub["model"].isin(accuracy.index).to_numpy()
            by_seed.append(weighted_tau(scores[..., judged], accuracy[hub["model"][judged]].to_numpy()))
        grids.append(np.mean(by_seed, axis=0))
    return np.array(grids)


def weight_curves(figure: Figure, view: View) -> str:
    (alpha, gamma), has_images = view.weights, view.has_images
    panels = [
        (_ALPHA_LABEL, f"{GAMMA} = {gamma:g}", alpha, tau_grid(view, STEPS, np.array([gamma]))[:, :, 0])
    ]
    if has_images:
        panels.append(
            (_GAMMA_LABEL, f"{ALPHA} = {alpha:g}", gamma, tau_grid(view, np.array([alpha]), STEPS)[:, 0])
        )
    names = [*map(view.run.target_title, view.targets), f"Mean of {len(view.targets)}"]
    figure.set_size_inches(
        1.5 + 2.3 * len(panels) + text_inches(names) + 1, max(2.9, 0.17 * len(names) + 0.6)
    )
    for axes, (label, title, chosen, curves) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
    ):
        styles = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
        lines = [
            axes.plot(STEPS, curve, linestyle=dashes, color=colour, linewidth=1)[0]
            for curve, (dashes, colour) in zip(curves, styles, strict=False)
        ]
        if len(curves) > 1:
            lines += axes.plot(STEPS, curves.mean(axis=0), color="black", linewidth=2)
        axes.axvline(chosen, color="0.4", linestyle=":", linewidth=0.8)
        axes.set(xlabel=label, title=title, xlim=(0, 1))
        axes.grid(color="0.92", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(f"Weighted Kendall {TAU}")
    figure.axes[-1].legend(
        lines, names[: len(lines)], loc="center left", bbox_to_anchor=(1.03, 0.5), frameon=False
    )
    varied = "alpha or gamma varies" if has_images else "alpha varies"
    return f"Agreement with accuracy as {varied}. The dotted upright line is the run's setting."


def best_cells(grid: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of all cells that share the highest value, and of the most central of them."""
    cells = np.argwhere(np.isclose(grid, np.nanmax(grid), rtol=0, atol=1e-12))
    return cells, cells[np.linalg.norm(cells - cells.mean(axis=0), axis=1).argmin()]


def weight_grid(figure: Figure, view: View) -> str:
    from matplotlib.patheffects import withStroke

    alpha, gamma = view.weights
    if not view.has_images:
        raise NotDrawableError("gamma weighs activations, and a zero-shot run has none.")
    grid = tau_grid(view, STEPS, STEPS).mean(axis=0)
    if np.isnan(grid).all():
        raise NotDrawableError("tau is undefined, since all models tie on a target.")
    cells, centre = best_cells(grid)
    best_alpha, best_gamma = STEPS[centre]

    figure.set_size_inches(5.2, 4.4)
    axes = figure.add_subplot()
    image = axes.imshow(
        grid.T, origin="lower", extent=(-0.005, 1.005, -0.005, 1.005), interpolation="none", aspect="auto"
    )
    figure.colorbar(image, label=f"Mean weighted Kendall {TAU}", pad=0.03)
    plateau = np.zeros(grid.shape)
    plateau[tuple(cells.T)] = 1
    # Tripled and padded, so that the outline follows the cells' edges and closes at the border.
    outline = np.pad(np.kron(plateau, np.ones((3, 3))), 1)
    edges = (np.arange(len(outline)) - 2) / 300
    axes.contour(edges, edges, outline.T, [0.5], colors=VERMILION, linewidths=0.9)
    rim = [withStroke(linewidth=2.5, foreground="white")]
    at_setting = tau_grid(view, np.array([alpha]), np.array([gamma])).mean()
    for name, x, y, tau, marker, colour in (
        ("Best", best_alpha, best_gamma, np.nanmax(grid), "s", VERMILION),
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
    shared = f"; {len(cells):,} cells (outlined) share it" if len(cells) > 1 else ""
    return (
        f"Mean agreement with accuracy on a {len(STEPS)} by {len(STEPS)} grid. The best value is "
        f"{np.nanmax(grid):z.3f}, at alpha {best_alpha:g} and gamma {best_gamma:g}{shared}. "
        "It is chosen on the targets that it is measured on, so it is optimistic."
    )
