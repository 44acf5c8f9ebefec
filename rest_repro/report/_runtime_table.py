"""Seconds to score a whole hub, extraction and scoring apart."""

from collections.abc import Iterator

from rest_repro import published
from rest_repro._records import MEASURED, REPORTED
from rest_repro.analysis import Mean, Provenance, mean_seconds
from rest_repro.report._report import Report, heading
from rest_repro.report._table import FEWER, Section, Table, mean_cell, signs_in, value_cell

_STAGES = ("extraction", "scoring", "total")


def runtime_table(report: Report) -> Table:
    timings = report.results.timings
    measured = timings[timings["origin"] == MEASURED]
    sections, notes = [], []
    for provenance, rows in report.by_provenance(measured):
        if rows.empty:
            sections.append(Section(heading(provenance), provenance._asdict(), summary="not measured"))
        for stage in _STAGES if len(rows) else ():
            section = Section(heading(provenance), provenance._asdict() | {"stage": stage}, summary=stage)
            for metric, variant, own in report.by_method(rows):
                seconds = mean_seconds(own if stage == "total" else own[own["stage"] == stage])
                size = report.hub_size(provenance.hub)
                cells = [mean_cell(seconds.get(target, Mean()), ",.2f", size) for target in report.targets]
                section.rows.append(report.method_row(metric, variant, MEASURED, cells))
            sections.append(section)
        sections += _as_printed(report, provenance.hub)
    if len(measured) < len(timings):
        notes.append("Reported times are copied from a paper. They come from other code on other hardware.")
    if FEWER in signs_in(sections):
        notes.append(f"{FEWER} Summed over fewer models than the hub has: the method skips some.")
    if len(measured):
        notes.append(
            "Measured times are summed over the hub's models. Each method is charged the extraction of all "
            "the images that it needs, though one pass serves several. Loading a model, and ranking its "
            "weights for ReST, are not timed."
        )
    notes += [*report.reference_notes(), *report.notes(measured)]
    return Table("Run time in seconds", "Method", report.target_columns, sections, notes)


def _as_printed(report: Report, hub: str) -> Iterator[Section]:
    timings = report.results.timings
    rows = timings[(timings["hub"] == hub) & (timings["origin"] == REPORTED)]
    if rows.empty:
        return
    # The timings table names no reference, and no hub has times printed in two places.
    printed = published.reported("seconds", hub, report.manifest.experiment.references, report.metrics)
    provenance = Provenance(hub, REPORTED, published.REFERENCES[printed["reference"].iloc[0]].title)
    section = Section(heading(provenance), provenance._asdict() | {"stage": "total"})
    for metric, variant, own in report.by_method(rows):
        seconds = own.groupby("target")["seconds"].first()
        cells = [value_cell(seconds.get(target), ",g") for target in report.targets]
        section.rows.append(report.method_row(metric, variant, REPORTED, cells))
    yield section
