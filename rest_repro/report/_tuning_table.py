"""How much of ReST's agreement comes from choosing alpha and gamma on the targets that it is judged on."""

from collections.abc import Iterator

import numpy as np

from rest_repro._presets import read_preset
from rest_repro.report._audit_cells import (
    INTERVALS,
    INTERVALS_NOTE,
    MEAN_COLUMNS,
    MEANS_NOTE,
    audit_notes,
    mean_cells,
    or_why_not,
)
from rest_repro.report._rescoring import Rescorer, rescorers
from rest_repro.report._run import Run
from rest_repro.report._table import Cell, Row, Section, Table
from rest_repro.report._trials import Array, trials
from rest_repro.report._weight_figures import STEPS, best_cells, tau_grid

Weights = tuple[float, float]
_PAPERS = {"cnn": "CNNs", "transformers": "transformers", "zero_shot": "zero-shot"}


def tuning_table(run: Run) -> Table:
    found = trials(run)
    sections = [
        Section(rescorer.heading, rescorer.trial.keys, list(_rows(run, rescorer)), rescorer.view.shared)
        for rescorer in rescorers(run, found)
    ]
    notes = [
        "Tuning takes the best mean tau in steps of 0.01, and the middle of a plateau. Without images only "
        "alpha is tuned. The best in sample is chosen on the targets that judge it, as the paper's values "
        "were on the paper's targets, so it is optimistic.",
        "Leave one target out: each target is judged with the values that are best on the others, so it "
        "needs two targets. Its folds share their data, so its interval is too narrow if anything.",
        MEANS_NOTE,
        INTERVALS_NOTE,
        *audit_notes(run, sections, []),
    ]
    return Table(
        "ReST with alpha and gamma tuned in and out of sample",
        "Weights",
        [("alpha", "Alpha"), ("gamma", "Gamma"), *MEAN_COLUMNS],
        or_why_not(run, sections, "it needs ReST's scores"),
        notes,
        intervals=INTERVALS,
    )


def _rows(run: Run, rescorer: Rescorer) -> Iterator[Row]:
    view, targets = rescorer.view, rescorer.trial.targets

    def row(label: str, choice: str, weights: list[Weights], target: str = "") -> Row:
        within = np.array([[target in ("", name)] for name in targets])
        used = np.array(weights)[within[:, 0]]
        cells = [*map(_span, used.T), *mean_cells(rescorer.rescored(weights).outcome(within))]
        return Row(label, rescorer.method.keys | {"weights": choice, "target": target}, cells)

    papers = {
        name: (preset["alpha"], preset["gamma"] if view.has_images else 0.0)
        for name in (("cnn", "transformers") if view.has_images else ("zero_shot", "cnn"))
        for preset in [read_preset("weighting", name)]
    }
    if view.weights not in papers.values():
        yield row("This run's", "run", [view.weights] * len(targets))
    for name, weights in papers.items():
        label = f"Paper's, {_PAPERS[name]}" + (" (this run)" if weights == view.weights else "")
        yield row(label, f"paper_{name}", [weights] * len(targets))

    gammas = STEPS if view.has_images else STEPS[:1]
    grids = np.nan_to_num(tau_grid(view, STEPS, gammas))
    best = _best(grids)
    yield row("Best in sample", "in_sample", [best] * len(targets))
    if len(grids) > 1:
        folds = {target: _best(np.delete(grids, at, axis=0)) for at, target in enumerate(view.targets)}
        held_out = [folds.get(target, best) for target in targets]  # a target without a fold has no scores
        yield row("Leave one target out", "held_out", held_out)
        for target in view.targets:
            if rescorer.method.covers[targets.index(target)].any():
                yield row(f"  {run.target_label(target)} left out", "held_out", held_out, target)


def _best(grids: Array) -> Weights:
    alpha, gamma = STEPS[best_cells(grids.mean(axis=0))[1]]
    return alpha, gamma


def _span(values: Array) -> Cell:
    low, high = float(values.min()), float(values.max())
    return Cell(f"{low:g}", low) if low == high else Cell(f"{low:g}-{high:g}")
