"""The ranking of one hub on one target, as a table."""

import pandas as pd

from rest_repro._options import DEFAULT_METRICS
from rest_repro._records import MEASURED
from rest_repro._ties import places
from rest_repro.results import Manifest, Results, VerdictRecord

_ESTIMATE_COLUMNS = {"estimate": "value", "estimate_low": "low", "estimate_high": "high"}


def score_table(scores: pd.DataFrame, ranking_metric: str) -> pd.DataFrame:
    """Rank, model and a column for each metric, best first. Seeds are averaged."""
    wide = scores.pivot_table(index="model", columns="metric", values="score", sort=False)
    table = wide.sort_values(ranking_metric, ascending=False, kind="stable").rename_axis(columns=None)
    scored = table[ranking_metric].dropna()
    ranks = pd.Series(places(scored), index=scored.index, dtype="Int64").reindex(table.index)
    return pd.concat([ranks.rename("rank"), table.index.to_series(), table], axis=1).reset_index(drop=True)


def standings(results: Results, verdict: VerdictRecord) -> pd.DataFrame:
    """One ranking's table: each model's scores, win rate, cost and estimate."""
    (models,) = results.record.models.values()
    table = score_table(results.scores[results.scores["origin"] == MEASURED], verdict.metric)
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
) -> pd.DataFrame:
    """A table of `score_table` or `standings` as text, with labels for names. Empty columns are left out."""
    tied = table["rank"].duplicated(keep=False)
    ranks = [_text(rank, "{}=" if shared else "{}") for rank, shared in zip(table["rank"], tied, strict=True)]
    columns = [("#", ranks), ("Model", [manifest.hubs[hub].models[name] for name in table["model"]])]
    estimates = verdict.estimates if verdict else {}
    if estimates:
        measure = next(iter(estimates.values())).measure
        cells = [estimates[name].with_interval() if name in estimates else "-" for name in table["model"]]
        columns.append((f"{measure[0].upper()}{measure[1:]} (95% interval)", cells))
    # The estimate replaces the default metrics that read labels. Metrics that the user named are all shown.
    brief = not verbose and estimates and tuple(manifest.metrics) == DEFAULT_METRICS
    for name, metric in manifest.metrics.items():
        if name in table and (name == "rest" or not brief):
            # Three decimals suit every score but the very small, such as GBC's on well separated classes.
            form = "{:.3f}" if table[name].abs().max() >= 0.01 or not table[name].any() else "{:.2e}"
            columns.append((metric.label, [_text(value, form) for value in table[name]]))
    if "parameters" in table:
        costs = {
            "Latency": [
                _text(manifest.models[hub][name].latency_ms, "{:,.1f} ms") for name in table["model"]
            ],
            "Parameters": [_millions(count) for count in table["parameters"]],
        }
        if verbose:
            costs["Images/s"] = [_text(speed, "{:,.1f}") for speed in table["images_per_second"]]
            costs["Win rate"] = [_text(share, "{:.0%}") for share in table["first_share"]]
        columns += [(heading, cells) for heading, cells in costs.items() if set(cells) != {"-"}]
    headings, texts = zip(*columns, strict=True)
    return pd.DataFrame(zip(*texts, strict=True), columns=headings)


def _millions(count: float) -> str:
    return _text(count / 1e6, "{:,.1f} M") if count >= 1e5 else _text(count, "{:,.0f}")


def _text(value: float | None, form: str) -> str:
    return "-" if pd.isna(value) else form.format(value)
