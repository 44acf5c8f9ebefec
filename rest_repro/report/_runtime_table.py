"""Seconds to score a whole hub, extraction and scoring apart."""

from rest_repro import published
from rest_repro._records import MEASURED, REPORTED
from rest_repro.analysis import Mean, Provenance, mean_seconds
from rest_repro.report._report import Report, new_section
from rest_repro.report._table import Table, mean_cell, sign_notes, value_cell

_STAGES = {MEASURED: ["extraction", "scoring", "total"], REPORTED: ["total"]}


def runtime_table(report: Report) -> Table:
    timings = report.results.timings
    measured = timings[timings["origin"] == MEASURED]
    sections, notes = [], []
    for provenance, rows in report.by_provenance(timings):
        hub, origin, _ = provenance
        if origin == REPORTED:
            # The timings table names no reference, and no hub has times printed in two places.
            printed = published.reported(
                "seconds", hub, report.manifest.experiment.references, list(rows["metric"])
            )
            provenance = Provenance(hub, origin, published.REFERENCES[printed["reference"].iloc[0]].title)
        if rows.empty:
            sections.append(new_section(provenance, "not measured"))
        for stage in _STAGES[origin] if len(rows) else ():
            section = new_section(provenance, stage if origin == MEASURED else "", stage=stage)
            for metric, variant, own in report.by_method(rows):
                seconds = mean_seconds(own if stage == "total" else own[own["stage"] == stage])
                means = [seconds.get(target, Mean()) for target in report.targets]
                if origin == REPORTED:
                    cells = [value_cell(mean.value, ",g") for mean in means]
                else:
                    cells = [mean_cell(mean, ",.2f", report.hub_size(hub)) for mean in means]
                section.rows.append(report.method_row(metric, variant, origin, cells))
            sections.append(section)
    if len(measured) < len(timings):
        notes.append("Reported times are copied from a paper. They come from other code on other hardware.")
    notes += sign_notes(sections, fewer="Summed over fewer models than the hub has: the method skips some.")
    if len(measured):
        notes.append(
            "Measured times are summed over the hub's models. Each method's time includes the extraction of "
            "all the images that it needs, though one pass serves several methods. Loading a model, and the "
            "stable ranks of its weights for ReST, are not timed."
        )
    notes += [*report.reference_notes(), *report.notes(measured)]
    return Table("Run time in seconds", "Method", report.target_columns, sections, notes)
