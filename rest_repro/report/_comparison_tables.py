"""Which method to believe: means with their intervals, and differences on the same targets."""

from itertools import combinations

from rest_repro.analysis._baselines import FIXED_RANKING
from rest_repro.report._audit_cells import (
    INTERVALS,
    INTERVALS_NOTE,
    MEAN_COLUMNS,
    MEANS_NOTE,
    audit_notes,
    coverage_sections,
    mark_partial,
    mean_cells,
    models_cell,
    or_why_not,
)
from rest_repro.report._run import Run
from rest_repro.report._table import Cell, Row, Section, Table, mark_places
from rest_repro.report._trials import Method, Outcome, Trial, comparable, trials

_ROUND_OFF = 1e-9


def summary_table(run: Run) -> Table:
    found, sections = trials(run), []
    for trial in found:
        for section, methods in coverage_sections(trial, trial.methods):
            for method in sorted(methods, key=lambda method: -round(method.outcome().tau.mean(), 9)):
                cells = mean_cells(method.outcome())
                mark_partial(trial, method, cells)
                targets = method.outcome().tau.shape[1]
                coverage = [models_cell(method.covers), Cell(str(targets), targets)]
                section.rows.append(Row(method.label, method.keys, [*cells, *coverage]))
            if (methods[0].covers == trial.whole).all():
                mark_places([row.cells[0] for row in section.rows])
                mark_places([row.cells[3] for row in section.rows], lowest=True)
            sections.append(section)
    return Table(
        "Metrics beside the baselines that cost nothing",
        "Method",
        [*MEAN_COLUMNS, ("models", "Models"), ("targets", "Targets")],
        or_why_not(run, sections),
        [MEANS_NOTE, INTERVALS_NOTE, *audit_notes(run, sections, found), *run.baseline_notes()],
        intervals=INTERVALS,
    )


def paired_table(run: Run) -> Table:
    found, sections, every_pair = trials(run), [], []
    for trial in found:
        for name in ("rest", FIXED_RANKING):
            rival = next((method for method in trial.methods if method.metric == name), None)
            if rival is None:
                continue
            pairs = [(method, rival) for method in trial.methods if method is not rival]
            if rows := _differences(trial, pairs):
                sections.append(Section(trial.heading, trial.keys, rows, f"minus {rival.label}"))
        every_pair.append(Section("", trial.keys, _differences(trial, list(combinations(trial.methods, 2)))))
    notes = [
        "Each difference is taken target by target and seed by seed, on the models that both methods cover. "
        "A higher tau and a lower regret are better. Won and Lost count targets, by tau.",
        "An interval that holds 0 proves nothing. None is corrected for the number of comparisons, so "
        "about one in twenty excludes 0 by luck. table_paired_all.csv has every pair.",
        MEANS_NOTE,
        INTERVALS_NOTE,
        *audit_notes(run, sections, found),
    ]
    columns = [*MEAN_COLUMNS, ("won", "Won"), ("lost", "Lost")]
    return Table(
        "Paired differences",
        "Method",
        columns,
        or_why_not(run, sections, "it needs ReST or a fixed ranking"),
        notes,
        intervals=INTERVALS,
        in_full=Table("", "", columns, every_pair, intervals=INTERVALS),
    )


def _differences(trial: Trial, pairs: list[tuple[Method, Method]]) -> list[Row]:
    rows = []
    for method, rival in pairs:
        shared = comparable(method.covers & rival.covers)
        if not shared.any():
            continue
        ours, theirs = method.outcome(shared), rival.outcome(shared)
        if len({len(ours.tau), len(theirs.tau), 1}) > 2:  # different seeds cannot be paired
            theirs = Outcome(theirs.tau.mean(axis=0)[None], theirs.regret.mean(axis=0)[None], theirs.ties)
        difference = Outcome(ours.tau - theirs.tau, ours.regret - theirs.regret, ours.ties + theirs.ties)
        cells = mean_cells(difference, difference=True)
        mark_partial(trial, method if (method.covers != trial.whole).any() else rival, cells)
        by_target = difference.tau.mean(axis=0)
        counts = [int((side * by_target > _ROUND_OFF).sum()) for side in (1, -1)]
        cells += [Cell(str(count), count) for count in counts]
        keys = method.keys | {f"minus_{key}": value for key, value in rival.keys.items()}
        rows.append(Row(method.label, keys | {"models": str(models_cell(shared).value)}, cells))
    return rows
