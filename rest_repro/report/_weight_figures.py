"""Agreement as alpha and gamma vary: one at a time (the paper's Figure 3), and together (Figure 5a)."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from rest_repro.analysis import WEIGHT_STEPS, RestMethod, best_weights
from rest_repro.report._figure import ALPHA, COLOURS, GAMMA, TAU, VERMILION, NotDrawableError, text_inches
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ALPHA_LABEL = f"{ALPHA} (weight of the penultimate layer)"
_GAMMA_LABEL = f"{GAMMA} (weight of the activations)"


def weight_curves(figure: Figure, report: Report, rest: RestMethod) -> str:
    alpha, gamma = rest.weights
    panels = [(_ALPHA_LABEL, f"{GAMMA} = {gamma:g}", alpha, rest.tau_grid(gammas=[gamma])[:, :, 0])]
    if rest.has_images:
        panels.append((_GAMMA_LABEL, f"{ALPHA} = {alpha:g}", gamma, rest.tau_grid(alphas=[alpha])[:, 0]))
    names = [*map(report.target_title, rest.targets), f"Mean of {len(rest.targets)}"]
    figure.set_size_inches(
        1.5 + 2.3 * len(panels) + text_inches(names) + 1, max(2.9, 0.17 * len(names) + 0.6)
    )
    for axes, (label, title, chosen, curves) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
    ):
        styles = itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))
        lines = [
            axes.plot(WEIGHT_STEPS, curve, linestyle=dashes, color=colour, linewidth=1)[0]
            for curve, (dashes, colour) in zip(curves, styles, strict=False)
        ]
        if len(curves) > 1:
            lines += axes.plot(WEIGHT_STEPS, curves.mean(axis=0), color="black", linewidth=2)
        axes.axvline(chosen, color="0.4", linestyle=":", linewidth=0.8)
        axes.set(xlabel=label, title=title, xlim=(0, 1))
        axes.grid(color="0.92", linewidth=0.5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(f"Weighted Kendall {TAU}")
    figure.axes[-1].legend(
        lines, names[: len(lines)], loc="center left", bbox_to_anchor=(1.03, 0.5), frameon=False
    )
    varied = "alpha or gamma varies" if rest.has_images else "alpha varies"
    return f"Agreement with accuracy as {varied}. The dotted upright line is the run's setting."


def weight_grid(figure: Figure, report: Report, rest: RestMethod) -> str:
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
    figure.colorbar(image, label=f"Mean weighted Kendall {TAU}", pad=0.03)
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
        f"is {grid.max():z.3f}, at alpha {best_alpha:g} and gamma {best_gamma:g}{shared}. "
        "It is chosen on the targets that it is measured on, so it is optimistic."
    )
