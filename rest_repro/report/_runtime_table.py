"""Seconds to score a whole hub, extraction and scoring apart."""

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, REPORTED
from rest_repro.report._run import Block, Run
from rest_repro.report._table import FEWER, Cell, Row, Section, Table, number_cell

_STAGES = ("extraction", "scoring", "total")


def runtime_table(run: Run) -> Table:
    timings = run.results.timings
    measured = timings[timings["origin"] == MEASURED]
    sections = []
    for block, rows in run.blocks(measured):
        if rows.empty:
            sections.append(Section(block.heading, block.keys, summary="not measured"))
        for stage in _STAGES if len(rows) else ():
            section = Section(block.heading, block.keys | {"stage": stage}, summary=stage)
            for metric, variant, own in run.methods(block, rows):
                staged = own if stage == "total" else own[own["stage"] == stage]
                hub_size = len(run.models(block.hub))
                cells = [_seconds(staged[staged["target"] == target], hub_size) for target in run.targets]
                label = run.method_label(metric, variant, MEASURED)
                section.rows.append(Row(label, {"metric": metric, "variant": variant}, cells))
            sections.append(section)
        sections += _as_printed(run, block.hub)
    notes = run.reference_notes() + run.notes(measured)
    if len(measured):
        notes.insert(
            0,
            "Measured times are summed over the hub's models. Each method is charged the extraction of all "
            "the images that it needs, though one pass serves several. Loading a model, and ranking its "
            "weights for ReST, are not timed.",
        )
    if any(cell.remark for section in sections for row in section.rows for cell in row.cells):
        notes.insert(0, f"{FEWER} Summed over fewer models than the hub has: the method skips some.")
    if any(section.keys["origin"] == REPORTED for section in sections):
        notes.insert(
            0, "Reported times are copied from a paper. They come from other code on other hardware."
        )
    return Table("Run time in seconds", "Method", list(run.target_columns.items()), sections, notes)


def _seconds(rows: pd.DataFrame, hub_size: int) -> Cell:
    cell = number_cell(rows.groupby("seed")["seconds"].sum(), ",.2f")
    if 0 < (count := rows["model"].nunique()) < hub_size:
        cell.text += FEWER
        cell.remark = f"{count} of {hub_size} models"
    return cell


def _as_printed(run: Run, hub: str) -> list[Section]:
    timings = run.results.timings
    rows = timings[(timings["hub"] == hub) & (timings["origin"] == REPORTED)]
    if rows.empty:
        return []
    # The timings table names no reference, and no hub has times printed in two places.
    name = published.reported("seconds", hub, run.references, list(run.metrics))["reference"].iloc[0]
    block = Block(hub, REPORTED, published.REFERENCES[name].title)
    section = Section(block.heading, block.keys | {"stage": "total"})
    for metric in run.metrics:
        seconds = rows[rows["metric"] == metric].groupby("target")["seconds"].first()
        if len(seconds):
            cells = [
                Cell(f"{seconds[target]:,g}", seconds[target]) if target in seconds else Cell()
                for target in run.targets
            ]
            section.rows.append(Row(run.method_label(metric, "", REPORTED), {"metric": metric}, cells))
    return [section]
