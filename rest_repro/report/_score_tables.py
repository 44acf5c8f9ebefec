"""Tables that need no ground truth: the scores themselves, and the ensembles that they select."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from rest_repro import published
from rest_repro._records import REPORTED
from rest_repro.report._run import Block, Run
from rest_repro.report._table import Cell, Row, Section, Table, mark_places, number_cell

_ENSEMBLE_SIZES = (2, 3)


def scores_table(run: Run) -> Table:
    sections = _method_sections(run, _score_rows)
    notes = ["Compare scores only within one method and target.", *run.notes(run.results.scores)]
    return Table("Scores (higher is better)", "Model", list(run.target_columns.items()), sections, notes)


def ensemble_table(run: Run) -> Table:
    sections = _method_sections(run, _selection_rows)
    notes = [
        "The top-scored models, best first, by the mean score over seeds. No ensemble is trained.",
        *run.notes(run.results.scores),
    ]
    columns = [(f"top_{size}", f"Top {size}") for size in _ENSEMBLE_SIZES]
    return Table("Models selected for an ensemble", "Target", columns, sections, notes, numeric=False)


def ensemble_accuracy_table(run: Run) -> Table:
    sections = []
    for hub in run.hubs:
        printed = published.reported("ensembles", hub, run.references, list(run.metrics))
        for (name, size), rows in printed.groupby(["reference", "size"]):
            block = Block(hub, REPORTED, published.REFERENCES[name].title)
            section = Section(block.heading, block.keys | {"size": str(size)}, summary=f"{size} models")
            for row in rows.to_dict("records"):
                cells = [
                    Cell(f"{row[target]:.2f}", row[target]) if target in published.TARGET_LABELS else Cell()
                    for target in run.targets
                ]
                label = run.method_label(row["metric"], "", REPORTED)
                section.rows.append(Row(label, {"metric": row["metric"]}, cells))
            _mark_columns(section.rows)
            sections.append(section)
    return Table(
        "Accuracy of the fine-tuned ensemble, in percent",
        "Selected by",
        list(run.target_columns.items()),
        sections or [Section("Nothing to show", {}, summary="none is printed for this hub")],
        ["Copied from a paper, for the models that its authors selected. This program trains no ensemble."],
    )


def _method_sections(run: Run, rows_of: Callable[[Run, str, pd.DataFrame], list[Row]]) -> list[Section]:
    """A section for each method of each block. `rows_of` takes the hub and that method's scores."""
    sections = []
    for block, scores in run.blocks(run.results.scores):
        if scores.empty:
            sections.append(Section(block.heading, block.keys, summary="not measured"))
            continue
        for metric, variant, own in run.methods(block, scores):
            heading = f"{run.method_label(metric, variant, block.origin)} on {block.heading}"
            keys = block.keys | {"metric": metric, "variant": variant}
            if own.empty:
                sections.append(Section(heading, keys, summary="not measured"))
            else:
                sections.append(Section(heading, keys, rows_of(run, block.hub, own)))
    return sections


def _score_rows(run: Run, hub: str, own: pd.DataFrame) -> list[Row]:
    scores = dict(iter(own.dropna(subset="score").groupby(["model", "target"])["score"]))
    rows = []
    for model, label in run.models(hub).items():
        cells = [
            number_cell(scores[model, target], ".4f") if (model, target) in scores else Cell()
            for target in run.targets
        ]
        rows.append(Row(label, {"model": model}, cells))
    _mark_columns(rows)
    return rows


def _selection_rows(run: Run, hub: str, own: pd.DataFrame) -> list[Row]:
    rows = []
    for target in own["target"].unique():
        scores = own[own["target"] == target].groupby("model", sort=False)["score"].mean().dropna()
        cells = [_selection(scores, size, run.models(hub)) for size in _ENSEMBLE_SIZES]
        rows.append(Row(run.target_label(target), {"target": target}, cells))
    return rows


def _mark_columns(rows: list[Row]) -> None:
    for column in zip(*(row.cells for row in rows), strict=True):
        mark_places(list(column))


def _selection(scores: pd.Series, size: int, labels: dict[str, str]) -> Cell:
    """The `size` best models. Where the last place is shared, no model gets it."""
    if len(scores) < size:
        return Cell(remark=f"only {len(scores)} models were scored")
    ranked = scores.sort_values(ascending=False, kind="stable")
    tied = np.isclose(ranked, ranked.iloc[size - 1], rtol=1e-9, atol=0)
    if not tied[size:].any():
        chosen = list(ranked.index[:size])
        return Cell(", ".join(labels[model] for model in chosen), ", ".join(chosen))
    chosen = list(ranked.index[: tied.argmax()])
    tie = f"a tie of {tied.sum()}"
    return Cell(", ".join([*(labels[model] for model in chosen), tie]), ", ".join(chosen), remark=tie)
