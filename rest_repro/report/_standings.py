"""The ranking of one hub on one target, as a table."""

import pandas as pd

from rest_repro._records import MEASURED
from rest_repro._ties import places
from rest_repro.results import Manifest, Results, Verdict, manifest_of


def score_table(scores: pd.DataFrame, lead: str) -> pd.DataFrame:
    """Rank, model and a column for each metric, best first under `lead`. Seeds are averaged."""
    wide = scores.pivot_table(index="model", columns="metric", values="score", sort=False)
    table = wide.sort_values(lead, ascending=False, kind="stable").rename_axis(columns=None)
    scored = table[lead].dropna()
    ranks = pd.Series(places(scored), index=scored.index, dtype="Int64").reindex(table.index)
    return pd.concat([ranks.rename("rank"), table.index.to_series(), table], axis=1).reset_index(drop=True)


def standings(results: Results, verdict: Verdict) -> pd.DataFrame:
    """The table of a single ranking: the scores, then how often each model came first, then its cost."""
    (models,) = manifest_of(results).models.values()
    table = score_table(results.scores[results.scores["origin"] == MEASURED], verdict.metric)
    timings = results.timings
    extraction = timings[(timings["stage"] == "extraction") & (timings["images"] > 0)].groupby("model")
    speed = extraction["images"].sum().astype(float) / extraction["seconds"].sum()
    return table.assign(
        first_share=table["model"].map(verdict.first_share.get(verdict.metric, {})).astype(float),
        parameters=pd.to_numeric(table["model"].map(lambda name: models[name].parameters)),
        images_per_second=table["model"].map(speed).astype(float),
    )


def readable(table: pd.DataFrame, manifest: Manifest, hub: str) -> pd.DataFrame:
    """A table of `score_table` or `standings` as text, with labels for names. Empty columns are left out."""
    tied = table["rank"].duplicated(keep=False)
    ranks = [_text(rank, "{}=" if shared else "{}") for rank, shared in zip(table["rank"], tied, strict=True)]
    columns = [("#", ranks), ("Model", [manifest.hubs[hub].models[name] for name in table["model"]])]
    for name, metric in manifest.metrics.items():
        if name in table:
            # Three decimals suit every score but the very small, such as GBC's on well separated classes.
            form = "{:.3f}" if table[name].abs().max() >= 0.01 or not table[name].any() else "{:.2e}"
            columns.append((metric.label, [_text(value, form) for value in table[name]]))
    if "parameters" in table:
        costs = [
            ("Comes first", [_text(share, "{:.0%}") for share in table["first_share"]]),
            ("Parameters", [_millions(count) for count in table["parameters"]]),
            ("Images/s", [_text(speed, "{:,.1f}") for speed in table["images_per_second"]]),
        ]
        columns += [(heading, cells) for heading, cells in costs if set(cells) != {"-"}]
    headings, cells = zip(*columns, strict=True)
    return pd.DataFrame(zip(*cells, strict=True), columns=headings)


def _millions(count: float) -> str:
    return _text(count / 1e6, "{:,.1f} M") if count >= 1e5 else _text(count, "{:,.0f}")


def _text(value: float, form: str) -> str:
    return "-" if pd.isna(value) else form.format(value)
