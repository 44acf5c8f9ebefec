"""The table to put in a paper: one row a method, marked by its origin, and the best over all of them."""

from collections.abc import Iterator
from dataclasses import replace

from rest_repro._records import MEASURED, ORIGINS, REPORTED
from rest_repro.metrics import METRICS
from rest_repro.report._agreement_tables import (
    REGRET_NOTE,
    TAU_TITLE,
    Means,
    agreement_sections,
    printed_means_alone,
    wrong_mean_notes,
)
from rest_repro.report._audit_rows import rows_or_reason
from rest_repro.report._report import Report, describe_settings
from rest_repro.report._table import Column, Row, Section, Table, sign_notes


def paper_table(report: Report) -> Table:
    columns, means = _columns(report)
    parts = [part for part in agreement_sections(report, report.agreement, means, exact=False) if part.rows]
    if (overall := ("tau_w", report.targets)) in means:
        parts += printed_means_alone(report, len(means), means.index(overall))
    sources = sorted({_source(part.keys) for part in parts}, key=lambda one: (ORIGINS.index(one[0]), one[1]))
    marked = [source for source in sources if source[0] != MEASURED]
    signs = {source: "†‡"[at % 2] * (at // 2 + 1) for at, source in enumerate(marked)}

    sections = rows_or_reason(
        report, [_joined(report, hub, parts, signs, means) for hub in report.manifest.hubs]
    )
    title = TAU_TITLE
    if len(sections) == 1 and sections[0].rows:
        title, sections[0].heading = f"{title}, hub {sections[0].heading}", ""
    chosen = set(report.choice.columns) & set(report.targets) and len(means) > len(report.targets)
    mixed = " Rows of different origins come from different pipelines." if len(sources) > 1 else ""
    notes = [
        f"Bold: the best of a column. Underlined: the second.{mixed}",
        *(f"{signs.get(source, 'No mark:')} {_describe(report, *source)}" for source in sources),
        *([f"Means are over {', '.join(map(report.target_label, report.targets))}."] if chosen else []),
        *([REGRET_NOTE] if ("regret", report.targets) in means else []),
        *sign_notes(sections, fewer="On fewer models than the hub has."),
        *report.accuracy_notes(report.agreement),
        *wrong_mean_notes(report),
        *report.caveats(report.agreement[report.agreement["origin"] != REPORTED]),
    ]
    return Table(title, "Method", columns, sections, notes)


def _columns(report: Report) -> tuple[list[Column], Means]:
    """The chosen columns. The mean is added if only targets were chosen."""
    known = {
        "mean": (Column("mean", "Mean"), ("tau_w", report.targets)),
        "regret": (Column("mean_regret", "Regret"), ("regret", report.targets)),
        **{column.name: (column, ("tau_w", [column.name])) for column in report.target_columns},
    }
    names = report.choice.columns or report.targets
    names = [*names, "mean"] if len(names) > 1 and set(names) == set(report.targets) else names
    return [known[name][0] for name in names], [known[name][1] for name in names]


def _source(keys: dict[str, str]) -> tuple[str, str]:
    return keys["origin"], keys["reference"]


def _describe(report: Report, origin: str, reference: str) -> str:
    if origin == REPORTED:
        return f"Reported in {reference}: copied, and not run again."
    settings = describe_settings(report.agreement[report.agreement["origin"] == origin])
    done = "Measured from weights and images" if origin == MEASURED else "Replayed, and not measured here"
    return f"{done}: {settings}." if settings else f"{done}."


def _joined(
    report: Report, hub: str, parts: list[Section], signs: dict[tuple[str, str], str], means: Means
) -> Section:
    """The hub's rows in the order chosen, or else the printed ones first and the new ones last."""

    def order(row: Row) -> tuple[int, bool, bool, int]:
        origin, reference, metric = (row.keys[key] for key in ("origin", "reference", "metric"))
        is_metric = origin == REPORTED or metric in report.metrics
        position = report.choice.position(hub, origin, metric, reference) or 0
        return position, is_metric, is_metric and metric not in METRICS, -ORIGINS.index(origin)

    section = Section(hub, {"hub": hub}, sorted(_rows(hub, parts, signs), key=order))
    for column, (measure, targets) in enumerate(means):
        for row in section.rows:
            row.cells[column].place = 0
            if row.keys["origin"] == REPORTED:  # a paper does not say, and is taken to cover the hub
                row.cells[column].models = report.hub_size(hub) * len(targets)
        # Papers print three decimals, so a fourth must not decide.
        section.mark_best(column, lowest=measure == "regret", decimals=2 if measure == "regret" else 3)
    return section


def _rows(hub: str, parts: list[Section], signs: dict[tuple[str, str], str]) -> Iterator[Row]:
    for part in (part for part in parts if part.keys["hub"] == hub):
        sign = signs.get(_source(part.keys), "")
        yield from (replace(row, label=row.label + sign, keys=part.keys | row.keys) for row in part.rows)
