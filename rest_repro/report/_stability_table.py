"""Whether a metric responds to the target at all."""

from collections import Counter

import numpy as np

from rest_repro._ties import places
from rest_repro.agreement import mean_pairwise_tau
from rest_repro.report._audit_cells import TAU_FORM, audit_notes, coverage_sections, number, or_why_not
from rest_repro.report._run import Run
from rest_repro.report._table import Cell, Row, Table
from rest_repro.report._trials import Array, trials

_COLUMNS = [
    ("tau_targets", "Tau, targets"),
    ("tau_seeds", "Tau, seeds"),
    ("winners", "Winners"),
    ("usual_winner", "Usual winner"),
    ("wins", "Its wins"),
]


def stability_table(run: Run) -> Table:
    found, sections = trials(run), []
    for trial in found:
        labels = run.models(trial.block.hub)
        for section, methods in coverage_sections(trial, trial.metrics or trial.baselines[-1:]):
            targets = methods[0].covers.any(axis=1)
            everywhere = np.asarray(methods[0].covers[targets].all(axis=0))
            if targets.sum() < 2 or everywhere.sum() < 2:
                continue
            models = {
                model: labels[model] for model, kept in zip(trial.models, everywhere, strict=True) if kept
            }
            rankings = [("Ground truth", {"metric": "ground_truth"}, trial.accuracy[None])] + [
                (method.label, method.keys, method.scores if method.sampled else method.scores[:1])
                for method in methods
                if method in trial.metrics
            ]
            for label, keys, scores in rankings:
                section.rows.append(Row(label, keys, _cells(scores[:, targets][..., everywhere], models)))
            sections.append(section)
    notes = [
        "Tau, targets: the mean Kendall tau between a method's rankings on two targets. At 1 it gives every "
        "target the same ranking; the ground truth shows how much a perfect metric would vary. Tau, seeds: "
        "the same between two seeds on one target. Where the two are alike, the variation is sampling noise.",
        "Winners: how many models come first alone on some target, by the mean score over seeds. Rankings in "
        "which all models tie, and models that are missing on some target, are passed over.",
        *audit_notes(run, sections, found),
    ]
    sections = or_why_not(run, sections, "it needs two targets")
    return Table("How far a ranking changes from target to target", "Ranking by", _COLUMNS, sections, notes)


def _cells(scores: Array, models: dict[str, str]) -> list[Cell]:
    """`scores` is (seeds, targets, models)."""
    firsts = [np.flatnonzero(places(ranking) == 1) for ranking in scores.mean(axis=0)]
    wins = Counter(list(models)[first[0]] for first in firsts if len(first) == 1)
    most = max(wins.values(), default=0)
    usual = [model for model, count in wins.items() if count == most]
    return [
        number(mean_pairwise_tau(scores), TAU_FORM),
        number(mean_pairwise_tau(scores.swapaxes(0, 1)), TAU_FORM),
        Cell(str(len(wins)), len(wins)),
        Cell(models[usual[0]], usual[0]) if len(usual) == 1 else Cell("a tie"),
        Cell(f"{most} of {len(firsts)}", most),
    ]
