"""How far a result rests on any one model of the hub."""

from collections.abc import Iterator

import numpy as np

from rest_repro.report._audit_cells import (
    MEANS_NOTE,
    REGRET_FORM,
    TAU_FORM,
    audit_notes,
    coverage_sections,
    mark_partial,
    number,
    or_why_not,
    tau_cell,
)
from rest_repro.report._rescoring import Rescorer, rescorers
from rest_repro.report._run import Run
from rest_repro.report._table import Cell, Row, Section, Table
from rest_repro.report._trials import Method, Outcome, Trial, trials

_BY_MODEL = [("tau_w", "Tau"), ("tau_w_change", "Change"), ("regret", "Regret"), ("regret_change", "Change")]
_NEED = "three models with an accuracy"
_REST_NOTE = "ReST is standardised again over the models that remain, and regret is against the best of them."


def leave_out_table(run: Run) -> Table:
    found, sections, in_full = trials(run), [], []
    rescorer_of = {rescorer.method: rescorer for rescorer in rescorers(run, found, repeats=True)}
    for trial in found:
        labels = run.models(trial.block.hub)
        for section, methods in coverage_sections(trial, trial.methods):
            for method in methods:
                if outcomes := dict(_without_each(trial, method, rescorer_of.get(method))):
                    cells = _extremes(method.outcome(), outcomes, labels)
                    mark_partial(trial, method, cells)
                    section.rows.append(Row(method.label, method.keys, cells))
                    in_full.append(Section("", trial.keys, _by_model(trial, method, outcomes, labels)))
            sections += [section] if section.rows else []
    columns = [
        *(("tau_w", "Tau"), ("tau_w_lowest", "Lowest"), ("tau_w_highest", "Highest")),
        *(("regret", "Regret"), ("regret_lowest", "Lowest"), ("regret_highest", "Highest")),
        ("most_influential", "Tau moves most without"),
    ]
    notes = [
        "The whole hub's value, then its range as each one model leaves. table_leave_out_all.csv has each.",
        _REST_NOTE,
        "Every other method keeps its stored scores. That is exact where models are scored alone, and an "
        "approximation for ETran, NCTI, SFDA-com and the fixed ranking, which compare across the hub.",
        MEANS_NOTE,
        *audit_notes(run, sections, found),
    ]
    return Table(
        "When one model leaves the hub",
        "Method",
        columns,
        or_why_not(run, sections, f"it needs {_NEED}"),
        notes,
        in_full=Table("", "", _BY_MODEL, in_full),
    )


def rest_leave_out_table(run: Run) -> Table:
    sections = []
    for rescorer in rescorers(run, trials(run)):
        trial, method = rescorer.trial, rescorer.method
        if outcomes := dict(_without_each(trial, method, rescorer)):
            whole = method.outcome()
            cells = [tau_cell(whole), Cell(), number(whole.regret.mean(), REGRET_FORM), Cell()]
            rows = [
                Row("None", method.keys | {"without": ""}, cells),
                *_by_model(trial, method, outcomes, run.models(trial.block.hub)),
            ]
            sections.append(Section(rescorer.heading, trial.keys, rows, rescorer.view.shared))
    return Table(
        "ReST when one model leaves the hub",
        "Model left out",
        _BY_MODEL,
        or_why_not(run, sections, f"it needs ReST's scores for {_NEED}"),
        [_REST_NOTE, MEANS_NOTE, *audit_notes(run, sections, [])],
    )


def _without_each(trial: Trial, method: Method, rescorer: Rescorer | None) -> Iterator[tuple[str, Outcome]]:
    for position, model in enumerate(trial.models):
        # A model without an accuracy still moves ReST's z-scores.
        scored = (
            ~np.isnan(method.scores[..., position]).all() if rescorer else method.covers[:, position].any()
        )
        if scored:
            remaining = rescorer.rescored(without=position) if rescorer else method
            outcome = remaining.outcome(np.arange(len(trial.models))[None] != position)
            # A mean over fewer targets would not be the same mean.
            if outcome.tau.shape[1] == method.outcome().tau.shape[1]:
                yield model, outcome


def _by_model(
    trial: Trial, method: Method, outcomes: dict[str, Outcome], labels: dict[str, str]
) -> list[Row]:
    whole, rows = method.outcome(), []
    for model, outcome in outcomes.items():
        cells = [
            tau_cell(outcome),
            number(outcome.tau.mean() - whole.tau.mean(), TAU_FORM, "+"),
            number(outcome.regret.mean(), REGRET_FORM),
            number(outcome.regret.mean() - whole.regret.mean(), REGRET_FORM, "+"),
        ]
        mark_partial(trial, method, cells)
        rows.append(Row(labels[model], method.keys | {"without": model}, cells))
    return rows


def _extremes(whole: Outcome, outcomes: dict[str, Outcome], labels: dict[str, str]) -> list[Cell]:
    taus = np.array([outcome.tau.mean() for outcome in outcomes.values()])
    regrets = [outcome.regret.mean() for outcome in outcomes.values()]
    moves = np.abs(taus - whole.tau.mean()).round(9)
    most = [model for model, move in zip(outcomes, moves, strict=True) if move == moves.max()]
    return [
        tau_cell(whole),
        *(number(value, TAU_FORM) for value in (taus.min(), taus.max())),
        *(number(value, REGRET_FORM) for value in (whole.regret.mean(), min(regrets), max(regrets))),
        Cell(labels[most[0]], most[0]) if len(most) == 1 and moves.max() > 5e-3 else Cell(),
    ]
