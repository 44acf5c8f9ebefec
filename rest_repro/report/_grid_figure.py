"""Agreement as two settings vary together (the paper's Figure 5a).

The grid is the one that a sweep ran, or else a fine one of ReST's alpha and gamma.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rest_repro._ties import tied
from rest_repro.analysis import WEIGHT_STEPS, RestMethod, SweptMethod, best_weights
from rest_repro.report._figure import (
    COLUMN_INCHES,
    LABEL_POINTS,
    SMALL_POINTS,
    TEXT_INCHES,
    NotDrawableError,
    fit_page,
    text_inches,
)
from rest_repro.report._figure_words import (
    MINUS,
    OPTIMISTIC,
    TAU,
    WEIGHTED_TAU,
    axis_label,
    describe_values,
    value_label,
)
from rest_repro.report._report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AVERAGE = f"Average {WEIGHTED_TAU}"
_RED = "#E00000"
_CELL_WIDTH, _CELL_HEIGHT = 0.38, 0.2  # with room for a value


def weight_grid(figure: Figure, report: Report, method: RestMethod | SweptMethod) -> str:
    found = _sweep_grid(figure, method) if isinstance(method, SweptMethod) else _rest_grid(figure, method)
    name = report.method_label(method.metric)
    return f"{_AVERAGE} between {name} and accuracy, over the targets, {found}. {OPTIMISTIC}"


def _sweep_grid(figure: Figure, sweep: SweptMethod) -> str:
    import seaborn
    from matplotlib.patches import Rectangle

    # Alpha goes across as in the paper, in whichever order the command line has the keys.
    keys = sorted(sweep.settings, key=lambda key: (key != "alpha", key != "gamma"))[:2]
    cells, held = sweep.along(keys)
    means = sweep.taus.mean(axis="columns")
    across, up = keys[0], keys[1] if len(keys) > 1 else ""
    cells = cells if up else cells.assign(**{up: ""})
    grid = means[cells.index].set_axis(pd.MultiIndex.from_frame(cells)).unstack(across)
    grid = grid.reindex(index=sweep.values(up)[::-1] if up else [""], columns=sweep.values(across))
    columns = [value_label(across, value) for value in grid.columns]
    rows = [value_label(up, value) for value in grid.index]

    title, margins = describe_values(held), 1.05 + text_inches(rows)
    width = margins + max(_CELL_WIDTH, text_inches(columns) + 0.06) * len(columns)
    has_room = width <= TEXT_INCHES
    least = max(min(width, TEXT_INCHES), margins + text_inches([title, axis_label(across)], LABEL_POINTS))
    height = max(2.2, 0.6 + _CELL_HEIGHT * len(rows))
    fit_page(figure, least, height if has_room else height + text_inches(columns))
    axes = figure.add_subplot()
    seaborn.heatmap(
        grid,
        ax=axes,
        cmap="viridis",
        annot=grid.map(lambda tau: f"{tau:z.3f}".replace("-", MINUS)) if has_room else False,
        fmt="",
        annot_kws={"fontsize": SMALL_POINTS},
        xticklabels=columns,
        yticklabels=rows,
        cbar_kws={"label": _AVERAGE, "pad": 0.03},
    )
    best = np.argwhere(tied(grid.fillna(-2).to_numpy(), means.max(), least_size=1))
    for row, column in best:
        axes.add_patch(Rectangle((column, row), 1, 1, fill=False, color=_RED, linewidth=1.3, clip_on=False))
    axes.set(xlabel=axis_label(across), ylabel=axis_label(up), title=title)
    axes.tick_params(length=0, labelrotation=0)
    axes.tick_params("x", labelrotation=0 if has_room else 90)
    shared = f"; {len(best):,} cells share it" if len(best) > 1 else ""
    return (
        f"at each swept setting. The best value is {means.max():z.3f}, at "
        f"{describe_values(sweep.settings.loc[sweep.best].to_dict())} (red box){shared}"
    )


def _rest_grid(figure: Figure, rest: RestMethod) -> str:
    from matplotlib.patheffects import withStroke

    if not rest.has_images:
        raise NotDrawableError("gamma weighs activations, and a zero-shot run has none.")
    grid = rest.tau_grid().mean(axis=0)
    best, plateau = best_weights(grid)

    fit_page(figure, COLUMN_INCHES, 2.9)
    axes = figure.add_subplot()
    limits = (-0.005, 1.005)
    image = axes.imshow(
        grid.T, origin="lower", extent=(*limits, *limits), interpolation="none", aspect="auto"
    )
    figure.colorbar(image, label=_AVERAGE, pad=0.03).outline.set_visible(False)
    # Tripled and padded, so that the outline follows the cells' edges and closes at the border.
    outline = np.pad(np.kron(plateau, np.ones((3, 3))), 1)
    edges = (np.arange(len(outline)) - 2) / 300
    axes.contour(edges, edges, outline.T, [0.5], colors="0.25", linewidths=0.4)
    rim = [withStroke(linewidth=2, foreground="white")]
    for name, (x, y), marker, colour in (("Optimum", best, "s", _RED), ("Used", rest.weights, "o", "black")):
        label = f"{name}: {_at(x, y)} ({TAU} = {rest.tau_grid([x], [y]).mean():z.3f})"
        size = 7 if marker == "s" else 4  # the circle fits in the box, where the run used the optimum
        axes.plot(
            x,
            y,
            marker,
            ms=size,
            color=colour,
            fillstyle="none",
            clip_on=False,
            path_effects=rim,
            label=label,
        )
    axes.set(xlabel=axis_label("alpha"), ylabel=axis_label("gamma"), xlim=limits, ylim=limits)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), handletextpad=0.1, borderpad=0.1, borderaxespad=0.4)
    shared = f"; {plateau.sum():,} cells (outlined) share it" if plateau.sum() > 1 else ""
    return (
        f"on a {len(WEIGHT_STEPS)} by {len(WEIGHT_STEPS)} grid. The best value is {grid.max():z.3f}, at "
        f"{_at(*best)} (red box){shared}"
    )


def _at(alpha: float, gamma: float) -> str:
    return describe_values({"alpha": alpha, "gamma": gamma})
