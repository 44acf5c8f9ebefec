"""ReST's four components, as the report's table shows them."""

import pandas as pd

from rest_repro.analysis import rest_z_scores


def component_rows(
    components: pd.DataFrame, labels: dict[str, str]
) -> list[tuple[str, list[tuple[str, str]]]]:
    """For each model, its four z-scores and the raw stable ranks behind them."""
    if components.empty:
        return []
    rows, z_scores = components.set_index("model"), rest_z_scores(components)
    listed = []
    for model in (model for model in labels if model in rows.index):
        row, values = rows.loc[model], z_scores.loc[model]
        raw = [_raw(row[f"weight_{layer}"]) for layer in ("penultimate", "classifier")]
        for layer in ("penultimate", "classifier"):
            raw.append(" → ".join(filter(None, [_raw(row[f"source_{layer}"]), _raw(row[f"target_{layer}"])])))
        listed.append(
            (
                labels[model],
                [(f"{z:+.2f}" if text else "-", text) for z, text in zip(values, raw, strict=True)],
            )
        )
    return listed


def _raw(stable_rank: float) -> str:
    return "" if pd.isna(stable_rank) else f"{stable_rank:.2f}"
