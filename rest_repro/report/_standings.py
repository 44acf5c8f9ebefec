"""The ranking of one hub on one target, as a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from rest_repro._records import MEASURED
from rest_repro._ties import places
from rest_repro.models import commercial_use
from rest_repro.report._recommendation import accuracies_differ
from rest_repro.results import ESTIMATE, Estimate, Manifest, Results, VerdictRecord

_ESTIMATE_COLUMNS = {"estimate": "value", "estimate_low": "low", "estimate_high": "high"}


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    kind: str = "number"  # its class in the report's style sheet
    warnings: list[str] | None = None  # for each cell; empty where there is none


def score_table(scores: pd.DataFrame, manifest: Manifest, verdicts: Sequence[VerdictRecord]) -> pd.DataFrame:
    """Rank, model and a column for each metric, in the order of the first verdict. Seeds are averaged."""
    table = scores.pivot_table(index="model", columns="metric", values="score", sort=False)
    ranking_metric = verdicts[0].metric if verdicts else scores["metric"].iloc[0]
    if manifest.is_estimate(ranking_metric):
        values = [{name: one.value for name, one in verdict.estimates.items()} for verdict in verdicts]
        # The verdict's order breaks ties.
        table = table.reindex(list(dict.fromkeys([*values[0], *table.index]))).rename_axis("model")
        table[ESTIMATE] = pd.DataFrame(values).mean()
    ranks = pd.Series(places(scored := table[ranking_metric].dropna()), index=scored.index, dtype="Int64")
    table = table.rename_axis(columns=None).loc[
        [*ranks.sort_values(kind="stable").index, *table.index.difference(ranks.index, sort=False)]
    ]
    return pd.concat(
        [ranks.reindex(table.index).rename("rank"), table.index.to_series(), table], axis=1
    ).reset_index(drop=True)


def order_of(manifest: Manifest, verdict: VerdictRecord) -> str:
    """What follows "best first"."""
    if manifest.is_estimate(verdict.metric):
        return f"by cross-validated {next(iter(verdict.estimates.values())).measure}"
    return f"under {manifest.metrics[verdict.metric].label}"


def standings(results: Results, verdict: VerdictRecord) -> pd.DataFrame:
    """One ranking's table: each model's scores, win rate, cost and estimate."""
    (models,) = results.record.models.values()
    table = score_table(results.scores[results.scores["origin"] == MEASURED], results.record, [verdict])
    timings = results.timings
    extraction = timings[(timings["stage"] == "extraction") & (timings["images"] > 0)].groupby("model")
    speed = extraction["images"].sum().astype(float) / extraction["seconds"].sum()
    table = table.assign(
        first_share=table["model"].map(verdict.first_share.get(verdict.metric, {})).astype(float),
        parameters=pd.to_numeric(table["model"].map(lambda name: models[name].parameters)),
        images_per_second=table["model"].map(speed).astype(float),
    )
    known = {
        "latency_ms": {name: model.latency_ms for name, model in models.items() if model.latency_ms},
        **{
            column: {name: getattr(estimate, part) for name, estimate in verdict.estimates.items()}
            for column, part in _ESTIMATE_COLUMNS.items()
        },
    }
    # A user's metric keeps its column, whatever it is called.
    added = {
        name: table["model"].map(values) for name, values in known.items() if values and name not in table
    }
    return table.assign(**added)


def readable(
    table: pd.DataFrame,
    manifest: Manifest,
    hub: str,
    verdict: VerdictRecord | None = None,
    *,
    verbose: bool = True,
    mean_of: Estimate | None = None,
) -> pd.DataFrame:
    """A table of `score_table` or `standings` as text, with labels for names. Empty columns are left out.

    `mean_of` is one of the estimates whose mean over seeds orders the table, where there is no one verdict.
    """
    columns = _names(table, manifest, hub)
    if verdict and verdict.estimates:
        columns += _estimates(table, verdict)
    elif mean_of:
        cells = ["-" if pd.isna(value) else mean_of.text(value) for value in table[ESTIMATE]]
        columns.append(Column(capitalised(mean_of.measure), cells))
    # The estimate replaces the default metrics that read labels. Metrics that the user named are all shown.
    brief = not verbose and verdict and manifest.is_estimate(verdict.metric)
    columns += _scores(table, manifest, ["rest"] if brief else manifest.metrics)
    if "parameters" in table:
        columns += _costs(table, manifest, hub)
        if verbose:
            columns += _filled(_speeds(table), _win_rates(table))
    rows = zip(*(column.cells for column in columns), strict=True)
    return pd.DataFrame(rows, columns=[column.heading for column in columns])


def report_columns(
    table: pd.DataFrame, manifest: Manifest, verdict: VerdictRecord
) -> tuple[list[Column], list[Column]]:
    """The report's two tables of `standings`: what bears on the choice, and the rest (empty if none)."""
    (hub,) = manifest.hubs
    names = _names(table, manifest, hub)
    shown = {verdict.metric, "rest"} if verdict.metric == "triangles_prior" else {verdict.metric}
    main = [*names, *_estimates(table, verdict), *_scores(table, manifest, shown)]
    others = _scores(table, manifest, manifest.metrics.keys() - shown) + _filled(_speeds(table))
    # An interval says how sure a place is. Without one, the win rate does.
    (others if manifest.is_estimate(verdict.metric) else main).extend(_filled(_win_rates(table)))
    licences = [manifest.models[hub][name].licence for name in table["model"]]
    warnings = ["non-commercial" if commercial_use(one) is False else "" for one in licences]
    main += _costs(table, manifest, hub)
    main.append(Column("Licence", [one or "unknown" for one in licences], "licence", warnings))
    return main, [*names, *others] if others else []


def rank_cells(table: pd.DataFrame) -> list[str]:
    tied = table["rank"].duplicated(keep=False)
    return [_text(rank, "{}=" if shared else "{}") for rank, shared in zip(table["rank"], tied, strict=True)]


def _names(table: pd.DataFrame, manifest: Manifest, hub: str) -> list[Column]:
    labels = [manifest.hubs[hub].models[name] for name in table["model"]]
    return [Column("#", rank_cells(table), "place"), Column("Model", labels, "name")]


def _estimates(table: pd.DataFrame, verdict: VerdictRecord) -> list[Column]:
    if not (estimates := verdict.estimates):
        return []
    shown = [estimates.get(name) for name in table["model"]]
    measure = capitalised(next(iter(estimates.values())).measure)
    columns = [Column(f"{measure} (95% interval)", [one.with_interval() if one else "-" for one in shown])]
    if any(map(accuracies_differ, estimates.values())):
        others = [one and one.other for one in shown]
        heading = "Balanced" if measure == "Accuracy" else "Plain"
        columns.append(Column(heading, [one.text(one.value) if one else "-" for one in others]))
    return columns


def _scores(table: pd.DataFrame, manifest: Manifest, names: Collection[str]) -> list[Column]:
    columns = []
    for name, metric in manifest.metrics.items():
        if name in table and name in names:
            # Three decimals suit every score but the very small, such as GBC's on well separated classes.
            form = "{:.3f}" if table[name].abs().max() >= 0.01 or not table[name].any() else "{:.2e}"
            columns.append(Column(metric.label, [_text(value, form) for value in table[name]]))
    return columns


def _costs(table: pd.DataFrame, manifest: Manifest, hub: str) -> list[Column]:
    latencies = [manifest.models[hub][name].latency_ms for name in table["model"]]
    return _filled(
        Column("Latency", [_text(latency, "{:,.1f} ms") for latency in latencies]),
        Column("Parameters", [_millions(count) for count in table["parameters"]]),
    )


def _speeds(table: pd.DataFrame) -> Column:
    return Column("Images/s", [_text(speed, "{:,.1f}") for speed in table["images_per_second"]])


def _win_rates(table: pd.DataFrame) -> Column:
    return Column("Win rate", [_text(share, "{:.0%}") for share in table["first_share"]])


def _filled(*columns: Column) -> list[Column]:
    return [column for column in columns if set(column.cells) != {"-"}]


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _millions(count: float) -> str:
    return _text(count / 1e6, "{:,.1f} M") if count >= 1e5 else _text(count, "{:,.0f}")


def _text(value: float | None, form: str) -> str:
    return "-" if pd.isna(value) else form.format(value)
