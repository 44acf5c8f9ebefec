"""The table to put in a paper, with one row for each method, and a second one with all the other rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, ORIGINS, REPORTED
from rest_repro.report._agreement_tables import REGRET_NOTE, Means, wrong_mean_notes
from rest_repro.report._audit_rows import rows_or_reason
from rest_repro.report._paper_rows import MethodRow, paper_rows
from rest_repro.report._report import Report, describe_settings, span
from rest_repro.report._table import FEWER, Cell, Column, Row, Section, Table, sign_notes, value_cell

Source = tuple[str, str]  # an origin, and the printed table of reported rows
_GAIN = Column("gain", "Gain", "+z.3f")
_INTERVAL = Column("gain", "95% interval", "+z.2f", is_interval=True)
_ONLY_PARTIAL = "every tau of this run is over a part of its hub, so it is in table_paper_other"


def paper_table(report: Report) -> Table:
    columns, means = _columns(report)
    rows, others = paper_rows(report, means)
    sources = _sources(rows)
    marked = [source for source in sources if source[0] != MEASURED and len(sources) > 1]
    signs = {source: "†‡"[at % 2] * (at // 2 + 1) for at, source in enumerate(marked)}

    hubs = list(dict.fromkeys(row.provenance.hub for row in rows))
    sections = []
    for hub in hubs:
        shown = {
            row: _row(report, row, row.label + signs.get(_source(row), ""), columns, _citation(row))
            for row in rows
            if row.provenance.hub == hub
        }
        _mark_best(report, shown, columns)
        heading = _hub_title(report, hub) if len(hubs) > 1 else ""
        sections.append(Section(heading, {"hub": hub}, list(shown.values())))
    if not rows and any(row.is_partial for row in others):
        sections = [Section("Nothing to show", {}, summary=_ONLY_PARTIAL)]
    else:
        sections = rows_or_reason(report, sections, "a metric's scores")

    on = f" on {_hub_title(report, hubs[0])}" if len(hubs) == 1 else ""
    title = f"Transferability estimation{on}: {_measure(report, hubs)}."
    if any(cell.place for section in sections for row in section.rows for cell in row.cells):
        among = ", among the rows of one source" if len({row.pipeline for row in rows}) > len(hubs) else ""
        title += f" The best is bold and the second underlined{among}."
    notes = [
        f"{signs.get(source, 'Unmarked:' if signs else '')} {_describe(report, source, rows)}".strip()
        for source in sources
    ]
    return Table(title, "Method", columns, sections, [*notes, *_notes(report, rows, columns, sections)])


def other_rows_table(report: Report) -> Table:
    """Nothing is bold here: these rows are set aside because they cannot be compared."""
    columns, means = _columns(report)
    rows = paper_rows(report, means).other
    hubs = list(report.manifest.hubs)
    sections: dict[tuple[str, str], Section] = {}
    for row in sorted(rows, key=lambda row: (hubs.index(row.provenance.hub), row.is_baseline)):
        hub, origin, reference = row.provenance
        kind = f"reported in {reference}" if reference else origin
        kind = f"baselines, {kind}" if row.is_baseline else kind
        heading = f"{_hub_title(report, hub)}: {kind}"
        section = sections.setdefault((hub, kind), Section(heading, {"hub": hub}))
        size = f"{span(pd.Series(row.models))} of {report.hub_size(hub)} models" if row.is_partial else ""
        section.rows.append(_row(report, row, ", ".join(filter(None, [row.label, size])), columns))
    shown = list(sections.values())
    ours = [row for row in rows if not row.is_baseline]
    notes = [_describe(report, source, ours) for source in _sources(ours) if source[0] != REPORTED]
    return Table(
        f"Other pipelines, other models and baselines: {_measure(report, hubs)}.",
        "Method",
        columns,
        shown or [Section("Nothing to show", {}, summary="every row is in table_paper")],
        [*notes, *_notes(report, rows, columns, shown)],
    )


def _columns(report: Report) -> tuple[list[Column], Means]:
    """The chosen columns, and what all but the gain average. The mean is added to a choice of targets."""
    known = {
        "mean": (Column("mean", "Mean"), ("tau_w", report.targets)),
        "regret": (Column("mean_regret", "Regret"), ("regret", report.targets)),
        **{column.name: (column, ("tau_w", [column.name])) for column in report.target_columns},
    }
    names = report.choice.columns or report.targets
    names = [*names, "mean"] if len(names) > 1 and set(names) == set(report.targets) else names
    columns: list[Column] = []
    gain = [_GAIN, _INTERVAL] if len(report.targets) > 1 else [_GAIN]
    for name in names:
        columns += [known[name][0]] if name in known else gain
    if not report.choice.columns and report.gains:
        columns += gain
    return columns, [known[name][1] for name in names if name in known]


def _row(report: Report, row: MethodRow, label: str, columns: Sequence[Column], citation: str = "") -> Row:
    means = iter(row.cells)
    cells = [
        _gain_cell(report, row, column) if column in (_GAIN, _INTERVAL) else replace(next(means), place=0)
        for column in columns
    ]
    keys = row.provenance._asdict() | {"metric": row.metric, "variant": row.variant}
    return Row(label, keys | {"citation": _citation(row)}, cells, citation)


def _citation(row: MethodRow) -> str:
    return published.CITATIONS.get(row.metric, "")


def _gain_cell(report: Report, row: MethodRow, column: Column) -> Cell:
    gain = report.gains.get((row.provenance, row.metric, row.variant))
    if gain is None:
        return Cell()
    cell = value_cell(gain.interval if column.is_interval else gain.value, column.form)
    size = report.hub_size(row.provenance.hub)
    if not column.is_interval and min(row.models, default=size) < size:
        cell.add_sign(FEWER, f"{min(row.models)} of {size} models")
    return cell


def _mark_best(report: Report, shown: dict[MethodRow, Row], columns: Sequence[Column]) -> None:
    for pipeline in {row.pipeline for row in shown}:
        rivals = Section("", {}, [shown[row] for row in shown if row.pipeline == pipeline])
        for at, column in enumerate(columns):
            if column not in (_GAIN, _INTERVAL):
                is_regret = column.name == "mean_regret" and column not in report.target_columns
                # Papers print three decimals, so a fourth must not decide.
                rivals.mark_best(at, lowest=is_regret, decimals=2 if is_regret else 3)


def _hub_title(report: Report, hub: str) -> str:
    return f"{report.hub_size(hub)} {published.HUB_TITLES.get(hub, f'models ({hub})')}"


def _measure(report: Report, hubs: Sequence[str]) -> str:
    is_finetuned = set(hubs) <= set(published.HUB_TITLES) and not report.manifest.ground_truth
    return f"weighted Kendall τ between score and {'fine-tuning ' if is_finetuned else ''}accuracy"


def _source(row: MethodRow) -> Source:
    return row.provenance.origin, row.provenance.reference


def _sources(rows: Sequence[MethodRow]) -> list[Source]:
    return sorted(set(map(_source, rows)), key=lambda source: (ORIGINS.index(source[0]), source[1]))


def _agreement(report: Report, rows: Sequence[MethodRow]) -> pd.DataFrame:
    """The rows of the agreement table behind the measured and replayed ones of `rows`."""
    keys = [(*row.provenance[:2], row.metric, row.variant) for row in rows]
    ours = report.agreement[report.agreement["origin"] != REPORTED]
    return ours[ours.set_index(["hub", "origin", "metric", "variant"]).index.isin(keys)]


def _describe(report: Report, source: Source, rows: Sequence[MethodRow]) -> str:
    origin, reference = source
    if origin == REPORTED:
        return f"Reported in {reference}: copied, and not run again."
    own = _agreement(report, [row for row in rows if _source(row) == source])
    by_hub = {hub: describe_settings(part, for_print=True) for hub, part in own.groupby("hub", sort=False)}
    settings = [
        f"On the {_hub_title(report, str(hub))}: {text}." if len(by_hub) > 1 else f"{text}."
        for hub, text in by_hub.items()
        if text
    ]
    done = "Measured from weights and images" if origin == MEASURED else "Replayed, and not measured here"
    return " ".join([done + (":" if len(by_hub) == len(settings) == 1 else "."), *settings])


def _notes(
    report: Report, rows: Sequence[MethodRow], columns: Sequence[Column], sections: Sequence[Section]
) -> Iterator[str]:
    """Only those about what this table shows."""
    if not rows:
        return
    names = {column.name for column in columns}
    if report.choice.columns and set(report.targets) < names:
        yield f"Means are over {', '.join(map(report.target_label, report.targets))}."
    if _GAIN in columns:
        yield _gain_note(report, rows, with_interval=_INTERVAL in columns)
    if "mean_regret" in names:
        yield REGRET_NOTE
    yield from sign_notes(sections, fewer="On only some of the models.")
    if "mean" in names:
        yield from wrong_mean_notes(report, {(row.provenance.reference, row.metric) for row in rows})
    ours = _agreement(report, rows)
    yield from report.accuracy_notes(ours)
    for hub in ours["hub"].unique():
        if note := report.manifest.hubs[hub].note:
            yield f"The {_hub_title(report, hub)}: {note}"
    yield from report.metric_caveats(ours)


def _gain_note(report: Report, rows: Sequence[MethodRow], *, with_interval: bool) -> str:
    found = (report.gains.get((row.provenance, row.metric, row.variant)) for row in rows)
    means = {f"{gain.fixed:.3f}" for gain in found if gain}
    fixed = f"the fixed ranking (mean τ {means.pop()})" if len(means) == 1 else "the fixed ranking"
    interval = " Interval: Student's t over targets." if with_interval else ""
    return (
        f"Gain: mean difference from {fixed}, which orders the same models by their mean rank on the "
        f"other targets.{interval}"
    )
