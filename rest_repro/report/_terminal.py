"""Rankings, notes and gaps as plain text."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pandas as pd

from rest_repro._records import MEASURED
from rest_repro.report._formats import frame_as_text, wrapped
from rest_repro.report._gaps import gap_lines
from rest_repro.report._search import dropped_lines
from rest_repro.report._standings import order_of, readable, score_table, standings
from rest_repro.report._trained import trained_table
from rest_repro.results import Manifest, Results, VerdictRecord

_MOST_NAMED = 10
_OTHER_METRICS = (
    "ReST is the paper's score, which reads no labels. It does not decide the order.\n"
    "Nor do Ridge, k-NN, LEEP and LogME, whose scores are in report.html."
)


def describe_results(results: Results, tables: str = "", folder: Path | None = None) -> str:
    """The text that a run prints when it ends. `tables` are those that were written to `folder`."""
    manifest = results.record
    measured = results.scores[results.scores["origin"] == MEASURED]
    notes = manifest.notes
    if (verdict := manifest.verdict) and manifest.is_estimate(verdict.metric) and not tables:
        # One answer from the labels, on which the other metrics do not bear.
        rankings: Iterable[str] = [*_ranking(results, verdict, verbose=False), _OTHER_METRICS]
        notes = [note for note in notes if note not in verdict.asides]
    elif verdict:
        rankings = _ranking(results, verdict, verbose=True)
    elif manifest.jobs:
        rankings = _sweep(measured, manifest)
    elif tables and manifest.experiment.name and len(results.agreement):
        rankings = []  # an experiment's tables are its answer; its hundred rankings are in scores.csv
    else:
        rankings = _rankings(measured, manifest)
    written = f"Results: {folder}" if folder else ""
    sections = [
        *rankings,
        _truth(results, manifest),
        tables,
        _notes(manifest, notes),
        written,
        _gaps(manifest),
    ]
    return "\n\n".join(filter(None, sections)) or "These results hold no measured ranking."


def describe_ranking(
    results: Results, verdict: VerdictRecord, *, verbose: bool, shown: Collection[str] = ()
) -> str:
    """How the images were read, then the ranking. The lines in `shown` are on the screen already."""
    manifest = results.record
    reading = [line for line in (manifest.reading.lines() if manifest.reading else ()) if line not in shown]
    notes = manifest.notes if verbose else [note for note in manifest.notes if note not in verdict.asides]
    sections = [
        describe_lines(reading),
        *_ranking(results, verdict, verbose=verbose),
        _agreement(results, manifest),
        _notes(manifest, [note for note in notes if note not in (*reading, *shown)]),
        _gaps(manifest),
    ]
    return "\n\n".join(filter(None, sections))


def describe_lines(lines: Iterable[str]) -> str:
    return "\n".join(map(wrapped, lines))


def _ranking(results: Results, verdict: VerdictRecord, *, verbose: bool) -> list[str]:
    manifest = results.record
    (hub,), table = manifest.hubs, standings(results, verdict)
    models = (
        f"Finalists on {manifest.search.entrants[0].images:,} images of" if manifest.search else "Models for"
    )
    return [
        f"{models} {manifest.targets[0]}, best first {order_of(manifest, verdict)} ({MEASURED})",
        frame_as_text(readable(table, manifest, hub, verdict, verbose=verbose)),
        describe_lines(dropped_lines(manifest, verbose=verbose)),
        describe_lines([*verdict.sentences, *(verdict.details if verbose else ())]),
        *_trained(manifest),
    ]


def _agreement(results: Results, manifest: Manifest) -> str:
    """How well each metric ordered the accuracies that the user gave."""
    rows = results.agreement[results.agreement["metric"].isin(list(manifest.metrics))]
    if not len(rows):
        return ""
    table = rows[["tau_w", "tau", "regret"]].map("{:.2f}".format, na_action="ignore").fillna("-")
    table.columns = pd.Index(["Weighted tau", "Kendall tau", "Regret (points)"])
    table.insert(0, "Metric", [manifest.metrics[name].label for name in rows["metric"]])
    return f"Agreement with the ground truth\n{frame_as_text(table, left=('Metric',))}"


def _trained(manifest: Manifest) -> Iterator[str]:
    if (table := trained_table(manifest)) is not None:
        yield frame_as_text(table, left=("Model", "Trained"))
    if manifest.trained:
        yield describe_lines(manifest.trained.lines)


def _rankings(measured: pd.DataFrame, manifest: Manifest) -> Iterator[str]:
    """One for each hub, target and variant, ordered by its first seed's ranking metric."""
    for place, scores in measured.groupby(["hub", "target", "variant"], sort=False):
        hub, target, variant = place
        verdicts = [one for one in manifest.every_verdict if (one.hub, one.target, one.variant) == place]
        seeds = scores["seed"].nunique()
        details = ", ".join(filter(None, [variant, MEASURED, f"mean of {seeds} seeds" if seeds > 1 else ""]))
        table = score_table(scores, manifest, verdicts)
        verdict = verdicts[0] if len(verdicts) == 1 else None
        title = f"Hub {hub} on {target}, best first ({details})"
        estimated = (
            verdicts[0].estimates.values() if verdicts and manifest.is_estimate(verdicts[0].metric) else ()
        )
        text = frame_as_text(readable(table, manifest, hub, verdict, mean_of=next(iter(estimated), None)))
        yield "\n".join([title, text, *map(wrapped, verdict.sentences if verdict else ())])


def _sweep(measured: pd.DataFrame, manifest: Manifest) -> Iterator[str]:
    """For each hub and target, a row for each metric and each swept value that it depends on."""
    for (hub, target), scores in measured.groupby(["hub", "target"], sort=False):
        table = scores.pivot_table(
            index=["metric", "variant", "seed"], columns="model", values="score", sort=False
        )
        table = (
            table.loc[list(dict.fromkeys(scores["metric"]))]
            .map("{:.3f}".format, na_action="ignore")
            .fillna("-")
        )
        labels = {name: metric.label for name, metric in manifest.metrics.items()}
        table = table.rename(columns=manifest.hubs[hub].models).rename(index=labels, level="metric")
        text = frame_as_text(table.reset_index(allow_duplicates=True).astype(str), left=("metric", "variant"))
        yield f"Scores of hub {hub} on {target} ({MEASURED})\n{text}"


def _truth(results: Results, manifest: Manifest) -> str:
    """The accuracies, if the run made them itself."""
    if not manifest.ground_truth:
        return ""
    table = results.ground_truth.pivot_table(index="target", columns="model", values="accuracy", sort=False)
    title = f"Ground truth in percent: {manifest.ground_truth.label} ({MEASURED})"
    return f"{title}\n{frame_as_text(table.map('{:.1f}'.format).reset_index())}"


def _notes(manifest: Manifest, notes: Iterable[str]) -> str:
    skipped = [
        f"Skipped {name}: {why}" for names in manifest.skipped_images.values() for name, why in names.items()
    ]
    if len(skipped) > _MOST_NAMED:
        skipped[_MOST_NAMED:] = [f"Skipped {len(skipped) - _MOST_NAMED} more, all named in manifest.json."]
    return _bullets("Notes", [*notes, *skipped])


def _gaps(manifest: Manifest) -> str:
    return _bullets("Not measured", gap_lines(manifest))


def _bullets(title: str, lines: Iterable[str]) -> str:
    items = [wrapped(line, "- ") for line in lines]
    return "\n".join([f"{title}:", *items]) if items else ""
