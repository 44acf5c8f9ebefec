"""The cells, sections and notes that the audit's tables share."""

from collections.abc import Iterator, Sequence

import numpy as np

from rest_repro._records import MEASURED, REPORTED
from rest_repro.agreement import mean_interval
from rest_repro.report._run import Run
from rest_repro.report._table import FEWER, Cell, Section
from rest_repro.report._trials import Array, Mask, Method, Outcome, Trial

TIED = "^"  # follows a mean tau in which a tie counts as chance
TAU_FORM, REGRET_FORM = ".3f", ".2f"
MEAN_COLUMNS = [
    ("tau_w", "Tau"),
    ("tau_w_targets", "95%, targets"),
    ("tau_w_seeds", "95%, seeds"),
    ("regret", "Regret"),
    ("regret_targets", "95%, targets"),
    ("regret_seeds", "95%, seeds"),
]
INTERVALS = frozenset(name for name, heading in MEAN_COLUMNS if heading.startswith("95%"))
MEANS_NOTE = (
    "Tau: weighted Kendall tau between score and accuracy. Regret: the points of accuracy lost by taking the "
    "top-ranked model. Both are means over targets and seeds."
)
INTERVALS_NOTE = (
    "Intervals are Student's t, cut at the measure's limits: over the targets' means (would other such "
    "targets agree?) and over the seeds' means (would another draw of these images?). A dash: one value "
    "only, or no seed moves a score. With few values they are rough, most of all for regret, which is "
    "skewed; one of no width says only that these few values were equal. None covers the choice of models."
)


def number(value: float, form: str, sign: str = "") -> Cell:
    return Cell() if np.isnan(value) else Cell(format(value, f"{sign}z{form}"), float(value))


def tau_cell(outcome: Outcome, sign: str = "") -> Cell:
    cell = number(outcome.tau.mean(), TAU_FORM, sign)
    if outcome.ties:
        cell.text += TIED
        cell.remark = f"{outcome.ties} tied ranking(s) count as chance"
    return cell


def mean_cells(outcome: Outcome, *, difference: bool = False) -> list[Cell]:
    """For `MEAN_COLUMNS`."""
    sign, most = ("+", 2) if difference else ("", 1)
    return [
        tau_cell(outcome, sign),
        *_intervals(outcome.tau, TAU_FORM, -most, most),
        number(outcome.regret.mean(), REGRET_FORM, sign),
        *_intervals(outcome.regret, REGRET_FORM, -100 if difference else 0, 100),
    ]


def _intervals(values: Array, form: str, least: float, most: float) -> Iterator[Cell]:
    for other_axis in (0, 1):
        low, high = np.clip(mean_interval(values.mean(axis=other_axis))[1:], least, most).tolist()
        yield Cell() if np.isnan(low) else Cell(f"{low:z{form}} to {high:z{form}}", bounds=(low, high))


def models_cell(covers: Mask) -> Cell:
    counts = covers.sum(axis=1)[covers.any(axis=1)]
    fewest = int(counts.min())
    return Cell(f"{fewest}{f'-{counts.max()}' if counts.max() > fewest else ''} of {covers.shape[1]}", fewest)


def coverage_sections(trial: Trial, methods: Sequence[Method]) -> Iterator[tuple[Section, list[Method]]]:
    """An empty section for each group of methods that may be compared with each other."""
    for group in trial.by_coverage(methods):
        covers = group[0].covers
        targets = int(covers.any(axis=1).sum())
        if (covers == trial.whole).all():
            seeds = max(len(method.scores) for method in group)
            summary = f"{targets} target(s)" + (f", {seeds} seeds" if seeds > 1 else "")
        else:
            summary = f"{FEWER} {models_cell(covers).text} models on {targets} target(s), so not comparable"
        yield Section(trial.heading, trial.keys, summary=summary.replace("(s)", "s" * (targets > 1))), group


def mark_partial(trial: Trial, method: Method, cells: Sequence[Cell]) -> None:
    """Star the values of a method that leaves out some of the trial's models or targets."""
    for cell in cells if (method.covers != trial.whole).any() else ():
        if isinstance(cell.value, float):
            cell.text += FEWER
            cell.remark = ", ".join(filter(None, [cell.remark, "partial coverage"]))


def or_why_not(run: Run, sections: list[Section], need: str = "") -> list[Section]:
    """A table is never silently empty."""
    reasons = [need] if need and len(run.agreement) else dict.fromkeys(map(run.why_unjudged, run.hubs))
    return sections or [Section("Nothing to show", {}, summary="; ".join(reasons))]


def audit_notes(run: Run, sections: Sequence[Section], trials: Sequence[Trial]) -> list[str]:
    """The signs that these sections use, then the origins, settings and caveats of their rows."""
    rows = [row for section in sections for row in section.rows]
    texts = [cell.text for row in rows for cell in row.cells if isinstance(cell.value, float)]
    notes = []
    if any(TIED in text for text in texts):
        notes.append(f"{TIED} In some rankings all scores or all accuracies tie. Those count as chance.")
    if any(FEWER in text for text in texts):
        notes.append(
            f"{FEWER} Judged only among the models and targets that the method covers: its regret ignores a "
            "better model that it cannot score."
        )
    shown = {(section.keys["hub"], row.keys.get("metric")) for section in sections for row in section.rows}
    for trial in trials:
        if trial.block.origin == MEASURED and trial.metrics and trial.variant:
            absent = [name for name in run.metrics if name not in {method.metric for method in trial.metrics}]
            if labels := [run.method_label(name, "", MEASURED) for name in absent]:
                notes.append(f"{trial.heading}: no scores from {', '.join(labels)}; manifest.json says why.")
    ours = run.agreement[run.agreement["origin"] != REPORTED]
    used = np.array([key in shown for key in zip(ours["hub"], ours["metric"], strict=True)], bool)
    return [*notes, *run.accuracy_notes(ours[used]), *run.notes(ours[used], deviations=False)]
