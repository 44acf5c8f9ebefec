"""How well scores rank the models: by target, by measure, and against print."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from rest_repro._records import REPLAYED, REPORTED
from rest_repro.analysis import PRINT_TOLERANCE, Mean, Provenance, beside_print, mean_agreement
from rest_repro.report._report import Report, new_section
from rest_repro.report._table import (
    FEWER,
    Cell,
    Column,
    Row,
    Section,
    Table,
    mean_cell,
    sign_notes,
    value_cell,
)

_MEASURES = [
    Column("rel_at_1", "Rel@1"),
    Column("rel_at_3", "Rel@3"),
    Column("pearson", "Pearson"),
    Column("pearson_w", "Weighted Pearson"),
    Column("tau", "Kendall"),
    Column("tau_w", "Weighted Kendall"),
    Column("regret", "Regret"),
]
_REGRET_NOTE = (
    "Regret: the points of accuracy lost by taking the top-ranked model, against the best of those ranked. "
    "A tie for first place gives the mean."
)
_DASH_NOTE = "A dash: no such value; manifest.json says what was not measured. A mean needs every cell."


def agreement_table(report: Report) -> Table:
    agreement = report.agreement
    columns = [*report.target_columns, Column("mean", "Mean")]
    means, notes = _by_target(report, "tau_w"), []
    if "regret" not in report.manifest.experiment.tables:
        columns.append(Column("mean_regret", "Regret"))
        means.append(("regret", report.targets))
        notes = [_REGRET_NOTE] if len(agreement) else []
    sections = [*_sections(report, agreement, means), *_printed_means_alone(report, len(columns))]
    sections.sort(key=lambda section: list(report.manifest.hubs).index(section.keys["hub"]))
    notes += _legend(report, agreement, sections)
    notes += dict.fromkeys(
        f"{reference} prints {printed.value:.3f} as the mean of "
        f"{report.method_label(metric, variant, REPORTED)}, but its cells average {printed.of_cells:.3f}."
        for (_, reference, metric, variant), printed in report.printed_means.items()
        if printed.is_wrong
    )
    notes += [*report.reference_notes(), *report.notes(agreement)]
    return Table("Weighted Kendall tau between score and accuracy", "Method", columns, sections, notes)


def regret_table(report: Report) -> Table:
    agreement = report.agreement[report.agreement["origin"] != REPORTED]
    sections = list(_sections(report, agreement, _by_target(report, "regret")))
    columns = [*report.target_columns, Column("mean", "Mean")]
    notes = [_REGRET_NOTE, *_legend(report, agreement, sections), *report.notes(agreement)]
    return Table("Regret in points of accuracy (lower is better)", "Method", columns, sections, notes)


def measures_table(report: Report) -> Table:
    agreement, sections = report.agreement, []
    for target in report.targets:
        means = [(column.name, [target]) for column in _MEASURES]
        for section in _sections(report, agreement[agreement["target"] == target], means):
            section.heading = f"{report.target_label(target)}, {section.heading}"
            section.keys["target"] = target
            sections.append(section)
    notes = [
        "Rel@k: the best accuracy among the k top-scored models, over the best of all.",
        _REGRET_NOTE,
        *_legend(report, agreement, sections),
        *report.notes(agreement),
    ]
    return Table("Agreement between score and accuracy", "Method", _MEASURES, sections, notes)


def differences_table(report: Report) -> Table:
    agreement = report.agreement[~report.is_baseline(report.agreement)]
    is_printed, sections = agreement["origin"] == REPORTED, []
    for provenance, ours in report.by_provenance(agreement[~is_printed]):
        same_hub = agreement[is_printed & (agreement["hub"] == provenance.hub)]
        for reference, printed in same_hub.groupby("reference", sort=False):
            if pairs := list(_beside_print(report, provenance, ours, printed)):
                rows = [row for row, difference in pairs if not abs(difference) <= PRINT_TOLERANCE]
                section = new_section(provenance, f"{len(rows)} of {len(pairs)} differ", reference=reference)
                sections.append(
                    replace(section, heading=f"{section.heading}, against {reference}", rows=rows)
                )
    return Table(
        f"Cells that differ from print by more than {PRINT_TOLERANCE}",
        "Cell",
        [Column("ours", "Ours"), Column("printed", "Printed"), Column("difference", "Difference")],
        sections
        or [Section("Nothing to compare", {}, summary="no measured or replayed cell has a printed one")],
        [*_legend(report, agreement, sections), *report.notes(agreement)] if sections else [],
    )


def _by_target(report: Report, measure: str) -> list[tuple[str, list[str]]]:
    return [*((measure, [target]) for target in report.targets), (measure, report.targets)]


def _sections(
    report: Report, agreement: pd.DataFrame, means: list[tuple[str, list[str]]]
) -> Iterator[Section]:
    """`means` gives each column's measure, and the targets that it is averaged over."""
    for provenance, rows in report.by_provenance(agreement):
        hub, origin, reference = provenance
        section = new_section(provenance, "" if len(rows) else report.why_no_agreement(hub))
        for metric, variant, own in report.by_method(rows):
            printed = report.printed_means.get((hub, reference, metric, variant))
            records, cells = own.to_dict("records"), []
            for measure, targets in means:
                mean = mean_agreement(records, measure, targets)
                if printed and not printed.is_wrong and len(targets) > 1 and pd.notna(mean.value):
                    mean = Mean(printed.value)  # it comes from unrounded cells
                cells.append(mean_cell(mean, _form(origin, measure), report.hub_size(hub)))
            section.rows.append(report.method_row(metric, variant, origin, cells))
        for column, (measure, _) in enumerate(means):
            section.mark_best(column, lowest=measure == "regret")
        yield section


def _form(origin: str, measure: str = "tau_w") -> str:
    if measure == "regret":
        return ".2f"
    # A replay is exact, and its fourth decimal shows how it rounds to print.
    return ".4f" if origin == REPLAYED else ".3f"


def _legend(report: Report, agreement: pd.DataFrame, sections: list[Section]) -> list[str]:
    notes = [*report.accuracy_notes(agreement), *sign_notes(sections, absent=_DASH_NOTE)]
    fewest = agreement.groupby(["hub", "metric"], sort=False)["models"].min().dropna()
    for (hub, metric), count in fewest.items():
        label, size = report.method_label(metric), report.hub_size(hub)
        if count < size:
            notes.append(f"{FEWER} {label} rests on as few as {count} of {hub}'s {size} models.")
    return notes + (report.baseline_notes() if report.is_baseline(agreement).any() else [])


def _printed_means_alone(report: Report, columns: int) -> list[Section]:
    """The rows of which a paper gives only the mean."""
    sections: dict[Provenance, Section] = {}
    for (hub, reference, metric, variant), printed in report.printed_means.items():
        if pd.isna(printed.of_cells):
            cells = [Cell() for _ in range(columns)]
            cells[len(report.targets)] = value_cell(printed.value, "g")
            provenance = Provenance(hub, REPORTED, reference)
            section = sections.setdefault(provenance, new_section(provenance))
            section.rows.append(report.method_row(metric, variant, REPORTED, cells))
    return list(sections.values())


def _beside_print(
    report: Report, provenance: Provenance, ours: pd.DataFrame, printed: pd.DataFrame
) -> Iterator[tuple[Row, float]]:
    form = _form(provenance.origin)
    for metric, variant, own in report.by_method(ours):
        for target, mean, tau in beside_print(own, printed):
            cells = [
                mean_cell(mean, form, report.hub_size(provenance.hub)),
                value_cell(tau, ".3f"),
                value_cell(mean.value - tau, f"+{form}"),
            ]
            label = f"{report.method_label(metric, variant)}, {report.target_label(target)}"
            yield (
                Row(label, {"metric": metric, "variant": variant, "target": target}, cells),
                mean.value - tau,
            )
