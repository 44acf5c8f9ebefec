"""Judge scores that were computed elsewhere. Nothing is measured, so there is no `Study`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import pandas as pd

from rest_repro import analysis, models, published
from rest_repro._errors import InputError, unknown_name
from rest_repro._presets import read_preset
from rest_repro._records import REPLAYED, REPORTED, ModelCard, Settings
from rest_repro.features import published_card
from rest_repro.grid._config import Config
from rest_repro.results import TABLE_COLUMNS, HubRecord, Manifest, MetricRecord, Results, make_table

# The settings that need no weights and no images.
_FILES = ("scores", "ground_truth", "second_ground_truth")
_KEYS = (*_FILES, "experiment", "out", "strict", "download", "device", "hydra")
_PARTS = ("hub", "hub.name", "hub.note", "metrics.names")
# The audit judges every method again without each model, so its time grows with the cube of their number.
_MOST_MODELS = 200
_OTHER_TRUTH = "other_ground_truth"
_OTHER_TRUTH_RECORD = MetricRecord(
    "Other ground truth",
    "Other ground truth: the other table's accuracies, taken as scores. It shows how far the two agree.",
)


@dataclass(frozen=True)
class _Benchmark:
    """The scores under the hub's names, and all that they are judged by."""

    hub: str
    record: HubRecord
    scores: pd.DataFrame
    accuracies: pd.DataFrame
    source: str  # of the accuracies
    card_of: analysis.CardOf
    notes: list[str] = field(default_factory=list)


def judge_scores(config: Config, overrides: Sequence[str], *, in_sweep: bool) -> Results:
    given = {override.lstrip("+~").partition("=")[0] for override in overrides}
    _check_keys(given, in_sweep)
    path = published.table_path(str(config.scores))
    truth_path = published.table_path(config.ground_truth) if config.ground_truth else path
    table, truth = _read(path, truth_path)
    scores, metrics = _as_metrics(table.scores, config, given)
    table = replace(table, scores=scores)
    if truth is not None and config.hub.ground_truth and config.ground_truth == "published:sfda":
        truth = None  # they are the hub's own, so its printed rows may stand beside these
    if truth is None:
        benchmark = _on_published_hub(config, table, path)
    else:
        benchmark = _on_own_accuracies(config, given, table, truth, path, truth_path)
    scores, notes = benchmark.scores, [*table.notes, *benchmark.notes]
    benchmarks, all_metrics = [benchmark], metrics
    if config.second_ground_truth:
        if _OTHER_TRUTH in metrics:
            raise InputError(f"{path} has a metric called {_OTHER_TRUTH}, which this run needs. Rename it.")
        benchmarks = _under_both(benchmark, config.second_ground_truth)
        all_metrics = metrics | {_OTHER_TRUTH: _OTHER_TRUTH_RECORD}

    experiment = replace(config.experiment)
    if experiment.references and truth is not None:
        experiment.references = []
        notes.append("Published numbers rest on SFDA's accuracies, so they are not set beside yours.")
    if not (experiment.tables or experiment.figures):
        experiment.tables = ["summary", "agreement"]
    manifest = Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        settings={key: getattr(config, key) for key in _FILES},
        experiment=experiment,
        hubs={one.hub: one.record for one in benchmarks},
        targets=list(scores["target"].unique()),
        metrics=all_metrics,
        variants=list(filter(None, scores["variant"].unique())) or [""],  # a metric without one is in each
        notes=[_what_was_read(scores, metrics, path), *notes, *_missing_scores(scores, metrics)],
        overrides=[override for override in overrides if not override.startswith("out=")],
    )
    analysis.Choice(manifest)  # refuses a mistyped row or column
    judged = []
    for one in benchmarks:
        judged.append(_judged(manifest, one, f"scores in {path.name}"))
        manifest = judged[-1].record  # with this hub's baselines and notes
    tables = {name: [getattr(results, name) for results in judged] for name in TABLE_COLUMNS}
    return replace(
        judged[-1], **{name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    )


def _check_keys(given: Collection[str], in_sweep: bool) -> None:
    if in_sweep:
        raise InputError(
            "scores=FILE cannot be swept. Put all metrics, or a column named variant, in one file."
        )
    for key in sorted(given):
        if key not in (*_KEYS, *_PARTS) and not key.startswith(("experiment.", "hydra.", "hydra/")):
            raise InputError(
                f"scores=FILE measures nothing, so it cannot apply {key}. "
                "experiment.rows and experiment.columns choose the metrics and targets to show."
            )


def _read(path: Path, truth_path: Path) -> tuple[published.ScoreTable, pd.DataFrame | None]:
    """Each file's targets help to interpret the other's headings."""
    if truth_path.resolve() == path.resolve():
        table = published.read_scores(path, list(published.TARGET_LABELS))
        return table, table.accuracies
    with published.open_sheet(truth_path, "Ground truth") as sheet:
        possible = sheet.possible_targets()
    table = published.read_scores(path, possible, with_accuracies=False)
    return table, published.read_ground_truth(truth_path, list(table.scores["target"].unique()))


def _as_metrics(
    scores: pd.DataFrame, config: Config, given: Collection[str]
) -> tuple[pd.DataFrame, dict[str, MetricRecord]]:
    """The scores of the metrics asked for, with higher better, and each metric's label."""
    names = list(scores["metric"].unique())
    if "metrics.names" in given:
        scores = scores[scores["metric"].isin(_called(config.metrics.names, names))]
    negated = _called(config.experiment.lower_is_better, names)
    negated += [name for name in names if "\N{DOWNWARDS ARROW}" in name]
    known = {label.casefold(): name for name, label in published.METHOD_LABELS.items()}
    keys = {name: known.get(name.casefold(), name) for name in scores["metric"].unique()}
    metrics = {}
    for name, key in keys.items():
        label = published.METHOD_LABELS.get(key, name)
        caveat = f"{label}: lower is better, so its scores are negated." if name in negated else ""
        metrics[key] = MetricRecord(label, caveat)
    seeds = scores["seed"].replace("", None)
    if not seeds.dropna().map(str.isdecimal).all():
        seeds = seeds.map({seed: number for number, seed in enumerate(seeds.dropna().unique())})
    values = scores["score"].mask(scores["metric"].isin(negated), -scores["score"])
    return scores.assign(metric=scores["metric"].map(keys), score=values, seed=seeds), metrics


def _called(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    folded = {name.casefold(): name for name in names}
    for name in map(str, wanted):
        if name.casefold() not in folded:
            raise unknown_name("metric of the scores file", name, names)
    return [folded[str(name).casefold()] for name in wanted]


def _on_own_accuracies(
    config: Config,
    given: Collection[str],
    table: published.ScoreTable,
    truth: pd.DataFrame,
    path: Path,
    truth_path: Path,
) -> _Benchmark:
    """The hub is the models that have a score, and is named after their file."""
    names = {model: model for model in table.scores["model"]}
    if len(names) > _MOST_MODELS:
        raise InputError(
            f"{path} scores {len(names):,} models, past the limit of {_MOST_MODELS}. Give a subset."
        )
    hub = config.hub.name if "hub.name" in given else path.stem
    note = config.hub.note if "hub.note" in given or config.hub.name == hub else None
    targets = truth["target"].unique()
    unnamed = targets[0] if len(targets) == 1 and targets[0] else path.stem
    scores = table.scores.replace({"target": {"": unnamed}})
    sizes, imagenet = (table.facts.get(role, {}) for role in ("parameters", "imagenet"))
    return _Benchmark(
        hub,
        HubRecord(names, note or ""),
        scores,
        truth,
        f"accuracies in {truth_path.name}",
        # A file may count parameters in millions. Only their order matters.
        lambda _, model: ModelCard(cast(int | None, sizes.get(model)), imagenet_accuracy=imagenet.get(model)),
    )


def _on_published_hub(config: Config, table: published.ScoreTable, path: Path) -> _Benchmark:
    """The configured hub with SFDA's accuracies that matches the most scores; the first, if several do."""
    found = []
    for hub in config.hub.each or [config.hub.name] if config.hub.ground_truth else []:
        specs = {spec.name: spec for spec in models.parse_models(models.hub_entries(read_preset("hub", hub)))}
        labels = {name: spec.label for name, spec in specs.items()}
        found.append((hub, specs, labels, *published.match_scores(table.scores, labels)))
    if not any(len(scores) for *_, scores, _ in found):
        others = "scores none of the hub's models on the paper's targets, and " if found else ""
        raise InputError(
            f"Nothing to judge the scores by: {path} {others}has no column named accuracy. "
            "Pass ground_truth=FILE, or for the paper's models and targets a hub such as hub=cnn."
        )
    hub, specs, labels, scores, unmatched = max(found, key=lambda one: len(one[3]))
    accuracies = published.finetune_accuracy().dropna()
    return _Benchmark(
        hub,
        HubRecord(labels),
        scores,
        accuracies[accuracies["model"].isin(labels) & accuracies["target"].isin(scores["target"])],
        analysis.SFDA_ACCURACIES,
        lambda _, model: published_card(specs[model]),
        [f"The ground truth is {analysis.SFDA_ACCURACIES} for hub {hub}.", *unmatched],
    )


def _under_both(first: _Benchmark, second_truth: str) -> list[_Benchmark]:
    """The same scores as a hub for each ground truth. Each also judges the other's accuracies as scores."""
    path, targets = published.table_path(second_truth), list(first.scores["target"].unique())
    truth = published.read_ground_truth(path, targets)
    source = analysis.SFDA_ACCURACIES if published.is_published(truth) else f"accuracies in {path.name}"
    name = Path(second_truth.removeprefix("published:")).stem
    record = replace(first.record, note=f"The same scores, judged by {source}.")
    second = replace(first, hub=f"{first.hub}_{name}", record=record, accuracies=truth, source=source)

    def beside(one: _Benchmark, other: _Benchmark) -> _Benchmark:
        matched, _ = published.match_ground_truth(other.accuracies, one.record.models, targets)
        scores = matched.rename(columns={"accuracy": "score"}).assign(metric=_OTHER_TRUTH, variant="")
        scored = scores.merge(one.scores[["model", "target"]].drop_duplicates())
        return replace(one, scores=pd.concat([one.scores, scored]))

    return [beside(first, second), beside(second, first)]


def _judged(manifest: Manifest, benchmark: _Benchmark, source: str) -> Results:
    hub, metrics = benchmark.hub, [name for name, one in manifest.metrics.items() if not one.baseline]
    rows = {"scores": benchmark.scores.assign(hub=hub, origin=REPLAYED).to_dict("records")}
    if references := manifest.experiment.references:
        found = analysis.published_rows(
            hub, manifest.targets, metrics, [Settings(labelled_samples=None)], references
        )
        rows["agreement"] = [row for row in found["agreement"] if row["origin"] == REPORTED]
    tables = {name: make_table(name, rows.get(name, ())) for name in TABLE_COLUMNS}
    results = analysis.join_ground_truth(
        Results(**tables, manifest=manifest.to_dict()),
        {hub: benchmark.accuracies},
        card_of=benchmark.card_of,
        elsewhere=analysis.Elsewhere(scores=source, accuracies=benchmark.source),
    )
    replayed = results.agreement[results.agreement["origin"] == REPLAYED]
    if not replayed["metric"].isin(metrics).any():
        notes = " ".join(results.record.notes)
        raise InputError(
            f"No target has two models with both a score and an accuracy ({benchmark.source}). {notes}"
        )
    return results


def _what_was_read(scores: pd.DataFrame, metrics: dict[str, MetricRecord], path: Path) -> str:
    return (
        f"{path.name} has scores for {scores['model'].nunique()} models on {scores['target'].nunique()} "
        f"target(s), from {published.listed([metric.label for metric in metrics.values()])}. "
        "Higher is taken as better, except for the metrics in experiment.lower_is_better."
    )


def _missing_scores(scores: pd.DataFrame, metrics: dict[str, MetricRecord]) -> Iterator[str]:
    """The pairs of model and target that only other metrics have a score for."""
    pairs = scores["model"] + " on " + scores["target"]
    for name, metric in metrics.items():
        if len(lacking := pairs[~pairs.isin(pairs[scores["metric"] == name])].unique()):
            yield f"{metric.label} has no finite score for {published.listed(list(lacking))}."
