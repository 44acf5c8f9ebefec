"""The ranking of one hub on one target, as a table."""

import pandas as pd

from rest_repro._ties import places
from rest_repro.results import Results


def score_table(scores: pd.DataFrame, lead: str) -> pd.DataFrame:
    """Rank, model and a column for each metric, best first under `lead`. Seeds are averaged."""
    wide = scores.pivot_table(index="model", columns="metric", values="score", sort=False)
    table = wide.sort_values(lead, ascending=False, kind="stable").rename_axis(columns=None)
    scored = table[lead].dropna()
    ranks = pd.Series(places(scored), index=scored.index, dtype="Int64").reindex(table.index)
    return pd.concat([ranks.rename("rank"), table.index.to_series(), table], axis=1).reset_index(drop=True)


def standings(results: Results) -> pd.DataFrame:
    """The table of a `rank` call: the scores, then how often each model came first, then its cost."""
    verdict = results.manifest["verdict"]
    (cards,) = results.manifest["models"].values()
    table = score_table(results.scores, verdict["metric"])
    extraction = results.timings.query("stage == 'extraction' and images > 0").groupby("model")
    speed = extraction["images"].sum().astype(float) / extraction["seconds"].sum()
    return table.assign(
        first_share=table["model"].map(verdict["first_share"].get(verdict["metric"], {})).astype(float),
        parameters=table["model"].map(lambda name: cards[name]["parameters"]),
        images_per_second=table["model"].map(speed).astype(float),
    )


def readable(table: pd.DataFrame, results: Results, hub: str) -> pd.DataFrame:
    """A table of `score_table` or `standings` as text, with labels for names."""
    labels = results.manifest["hubs"][hub]["models"]
    tied = table["rank"].duplicated(keep=False)
    columns = {
        "#": [
            _text(rank, "{}=" if shared else "{}") for rank, shared in zip(table["rank"], tied, strict=True)
        ],
        "Model": [labels[name] for name in table["model"]],
    }
    for name, metric in results.manifest["metrics"].items():
        if name in table:
            # Three decimals suit every score but the very small, such as GBC's on well separated classes.
            form = "{:.3f}" if table[name].abs().max() >= 0.01 or not table[name].any() else "{:.2e}"
            columns[metric["label"]] = [_text(value, form) for value in table[name]]
    if "parameters" in table:
        columns["Comes first"] = [_text(share, "{:.0%}") for share in table["first_share"]]
        columns["Parameters"] = [_millions(count) for count in table["parameters"]]
        columns["Images/s"] = [_text(speed, "{:,.1f}") for speed in table["images_per_second"]]
    return pd.DataFrame(columns)


def _millions(count: float) -> str:
    return f"{count / 1e6:,.1f} M" if count >= 1e5 else f"{count:,.0f}"


def _text(value: float, form: str) -> str:
    return "-" if pd.isna(value) else form.format(value)
