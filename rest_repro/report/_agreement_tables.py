"""How well scores rank the models: by target, by measure, and against the reported values."""

from collections.abc import Container, Iterator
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

Means = list[tuple[str, list[str]]]  # each column's measure, and the targets that it is averaged over
_TAU_TITLE = "Weighted Kendall tau between score and accuracy"
_MEASURES = [
    Column("rel_at_1", "Rel@1"),
    Column("rel_at_3", "Rel@3"),
    Column("pearson", "Pearson"),
    Column("pearson_w", "Weighted Pearson"),
    Column("tau", "Kendall"),
    Column("tau_w", "Weighted Kendall"),
    Column("regret", "Regret"),
]
REGRET_NOTE = (
    "Regret: the points of accuracy lost by taking the top-ranked model instead of the best one ranked. "
    "A tie for first place gives the mean."
)
_DASH_NOTE = (
    "A dash marks a missing value; manifest.json says what was not measured. A mean needs every cell."
)


def agreement_table(report: Report) -> Table:
    agreement = report.agreement
    columns = [*report.target_columns, Column("mean", "Mean")]
    means, notes = _by_target(report, "tau_w"), []
    if "regret" not in report.manifest.experiment.tables:
        columns.append(Column("mean_regret", "Regret"))
        means.append(("regret", report.targets))
        notes = [REGRET_NOTE] if len(agreement) else []
    sections = [
        *agreement_sections(report, agreement, means),
        *printed_means_alone(report, len(columns), len(report.targets)),
    ]
    sections.sort(key=lambda section: list(report.manifest.hubs).index(section.keys["hub"]))
    notes += _legend(report, agreement, sections)
    notes += [*wrong_mean_notes(report), *report.reference_notes(), *report.notes(agreement)]
    return Table(_TAU_TITLE, "Method", columns, sections, notes)


def wrong_mean_notes(report: Report, only: Container[tuple[str, str]] | None = None) -> list[str]:
    """`only` holds the printed table and the metric of each row that is shown."""
    notes = (
        f"{reference} prints {printed.value:.3f} as the mean of "
        f"{report.method_label(metric, variant, REPORTED)}, but its cells average {printed.of_cells:.3f}."
        for (_, reference, metric, variant), printed in report.printed_means.items()
        if printed.is_wrong and (only is None or (reference, metric) in only)
    )
    return list(dict.fromkeys(notes))


def regret_table(report: Report) -> Table:
    agreement = report.agreement[report.agreement["origin"] != REPORTED]
    sections = list(agreement_sections(report, agreement, _by_target(report, "regret")))
    columns = [*report.target_columns, Column("mean", "Mean")]
    notes = [REGRET_NOTE, *_legend(report, agreement, sections), *report.notes(agreement)]
    return Table("Regret in points of accuracy (lower is better)", "Method", columns, sections, notes)


def measures_table(report: Report) -> Table:
    agreement, sections = report.agreement, []
    for target in report.targets:
        means = [(column.name, [target]) for column in _MEASURES]
        for section in agreement_sections(report, agreement[agreement["target"] == target], means):
            section.heading = f"{report.target_label(target)}, {section.heading}"
            section.keys["target"] = target
            sections.append(section)
    notes = [
        "Rel@k: the best accuracy among the k top-scored models, over the best of all.",
        REGRET_NOTE,
        *_legend(report, agreement, sections),
        *report.notes(agreement),
    ]
    return Table("Agreement between score and accuracy", "Method", _MEASURES, sections, notes)


def differences_table(report: Report) -> Table:
    agreement = report.agreement[~report.is_baseline(report.agreement)]
    partial = [
        report.coverage.is_partial(row.hub, row.origin, row.metric, [row.target])
        for row in agreement.itertuples()
    ]
    agreement = agreement[~pd.Series(partial, agreement.index, bool)]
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
    notes = [*_legend(report, agreement, sections), *report.notes(agreement)] if sections else []
    if any(partial):
        notes.insert(
            0, "A tau over a part of its hub is not compared: the printed ones cover all its models."
        )
    return Table(
        f"Cells that differ from the printed value by more than {PRINT_TOLERANCE}",
        "Cell",
        [Column("ours", "Ours"), Column("printed", "Printed"), Column("difference", "Difference")],
        sections
        or [Section("Nothing to compare", {}, summary="no measured or replayed cell has a printed one")],
        notes,
    )


def _by_target(report: Report, measure: str) -> Means:
    return [*((measure, [target]) for target in report.targets), (measure, report.targets)]


def agreement_sections(
    report: Report, agreement: pd.DataFrame, means: Means, *, exact: bool = True
) -> Iterator[Section]:
    """One for each provenance. With `exact`, a replay of published records shows a fourth decimal."""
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
                form = _form(measure, exact and _is_exact(report, origin))
                cells.append(mean_cell(mean, form, report.hub_size(hub)))
                cells[-1].is_partial = report.coverage.is_partial(hub, origin, metric, targets)
            section.rows.append(report.method_row(metric, variant, origin, cells))
        for column, (measure, _) in enumerate(means):
            section.mark_best(column, lowest=measure == "regret")
        yield section


def _is_exact(report: Report, origin: str) -> bool:
    """A replay of a paper's records is exact, so a fourth decimal shows how it rounds to the paper's."""
    return origin == REPLAYED and not report.scored_elsewhere


def _form(measure: str, exact: bool) -> str:
    return ".2f" if measure == "regret" else ".4f" if exact else ".3f"


def _legend(report: Report, agreement: pd.DataFrame, sections: list[Section]) -> list[str]:
    notes = [*report.accuracy_notes(agreement), *sign_notes(sections, absent=_DASH_NOTE)]
    fewest = agreement.groupby(["hub", "metric"], sort=False)["models"].min().dropna()
    for (hub, metric), count in fewest.items():
        label, size = report.method_label(metric), report.hub_size(hub)
        if count < size:
            notes.append(f"{FEWER} {label} rests on as few as {count} of {hub}'s {size} models.")
    return notes + (report.baseline_notes() if report.is_baseline(agreement).any() else [])


def printed_means_alone(report: Report, columns: int, position: int) -> list[Section]:
    """The rows of which a paper gives only the mean."""
    sections: dict[Provenance, Section] = {}
    for (hub, reference, metric, variant), printed in report.printed_means.items():
        if pd.isna(printed.of_cells):
            cells = [Cell() for _ in range(columns)]
            cells[position] = value_cell(printed.value, "g")
            provenance = Provenance(hub, REPORTED, reference)
            section = sections.setdefault(provenance, new_section(provenance))
            section.rows.append(report.method_row(metric, variant, REPORTED, cells))
    return list(sections.values())


def _beside_print(
    report: Report, provenance: Provenance, ours: pd.DataFrame, printed: pd.DataFrame
) -> Iterator[tuple[Row, float]]:
    form = _form("tau_w", _is_exact(report, provenance.origin))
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
