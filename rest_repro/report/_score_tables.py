"""Tables that need no ground truth: the scores themselves, and the ensembles that they select."""

from collections.abc import Iterator

import pandas as pd

from rest_repro import published
from rest_repro._records import REPORTED
from rest_repro.analysis import Mean, Provenance, mean_scores, select_ensemble
from rest_repro.report._report import Report, heading, new_section
from rest_repro.report._table import Cell, Column, Row, Section, Table, mean_cell, value_cell

_ENSEMBLE_SIZES = (2, 3)


def scores_table(report: Report) -> Table:
    sections = []
    for section, rows in _method_sections(report):
        scores = mean_scores(rows)
        hub = section.keys["hub"]
        ran = set(report.results.scores.loc[report.results.scores["hub"] == hub, "model"]) if scores else ()
        for model, label in report.model_labels(hub).items():
            if model not in ran:
                continue
            cells = [mean_cell(scores.get((model, target), Mean()), ".4f") for target in report.targets]
            section.rows.append(Row(label, {"model": model}, cells))
        for column in range(len(report.targets)):
            section.mark_best(column, least_size=0)
        sections.append(section)
    notes = ["Compare scores only within one method and target.", *report.notes(report.results.scores)]
    return Table("Scores (higher is better)", "Model", report.target_columns, sections, notes)


def ensemble_table(report: Report) -> Table:
    sections = []
    for section, rows in _method_sections(report):
        labels = report.model_labels(section.keys["hub"])
        for target, own in rows.groupby("target", sort=False):
            cells = [_ensemble(own, size, labels) for size in _ENSEMBLE_SIZES]
            section.rows.append(Row(report.target_label(str(target)), {"target": str(target)}, cells))
        sections.append(section)
    notes = [
        "The top-scored models, best first, by the mean score over seeds. No ensemble is trained.",
        *report.notes(report.results.scores),
    ]
    columns = [Column(f"top_{size}", f"Top {size}") for size in _ENSEMBLE_SIZES]
    return Table("Models selected for an ensemble", "Target", columns, sections, notes, numeric=False)


def ensemble_accuracy_table(report: Report) -> Table:
    sections = []
    for hub in report.manifest.hubs:
        printed = report.choice.reported("ensembles", hub)
        for (name, size), rows in printed.groupby(["reference", "size"]):
            provenance = Provenance(hub, REPORTED, published.REFERENCES[name].title)
            section = new_section(provenance, f"{size} models", size=str(size))
            for metric, accuracies in rows.set_index("metric")[list(published.TARGET_LABELS)].iterrows():
                cells = [value_cell(accuracies.get(target), ".2f") for target in report.targets]
                section.rows.append(
                    Row(report.method_label(metric, origin=REPORTED), {"metric": metric}, cells)
                )
            for column in range(len(report.targets)):
                section.mark_best(column)
            sections.append(section)
    return Table(
        "Accuracy of the fine-tuned ensemble, in percent",
        "Selected by",
        report.target_columns,
        sections or [Section("Nothing to show", {}, summary="none is printed for this hub")],
        ["Copied from a paper, for the models that its authors selected. This program trains no ensemble."],
    )


def _method_sections(report: Report) -> Iterator[tuple[Section, pd.DataFrame]]:
    """An empty section for each method, with its rows of the scores table."""
    for provenance, scores in report.by_provenance(report.results.scores):
        if scores.empty:
            yield new_section(provenance, "not measured"), scores
        for metric, variant, own in report.by_method(scores):
            title = f"{report.method_label(metric, variant)} on {heading(provenance)}"
            keys = provenance._asdict() | {"metric": metric, "variant": variant}
            yield Section(title, keys, summary="" if len(own) else "not measured"), own


def _ensemble(rows: pd.DataFrame, size: int, labels: dict[str, str]) -> Cell:
    chosen, ties = select_ensemble(rows, size)
    if not ties and len(chosen) < size:
        return Cell(remark=f"only {len(chosen)} models were scored")
    tie = [f"a tie of {ties}"] if ties else []
    return Cell(", ".join([labels[name] for name in chosen] + tie), ", ".join(chosen), remark="".join(tie))
