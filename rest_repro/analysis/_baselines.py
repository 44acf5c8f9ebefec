"""The free baselines, which a metric must beat: their scores, their agreement and their notes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from rest_repro._records import MEASURED, REPLAYED
from rest_repro.agreement import random_measures
from rest_repro.analysis._agreement import agreement_row
from rest_repro.results import Baselines

FIXED_RANKING = "fixed_ranking"
PARAMETER_COUNT = "parameter_count"
IMAGENET_ACCURACY = "imagenet_accuracy"
CHANCE = "chance"
# Each one's label, and what it ranks by.
BASELINES = {
    FIXED_RANKING: (
        "Fixed ranking",
        "each model's mean rank on the ground truth's other targets. It never sees this target.",
    ),
    PARAMETER_COUNT: ("Parameter count", "the largest model comes first."),
    IMAGENET_ACCURACY: ("ImageNet accuracy", "top-1 as torchvision or timm publishes it, hence replayed."),
    CHANCE: ("Chance", "the expected value for a random order."),
}
SFDA_ACCURACIES = "SFDA's fine-tuned accuracies"
_LIBRARIES = "the model libraries' ImageNet accuracies"


def fixed_scores(accuracy: pd.DataFrame, targets: Sequence[str]) -> dict[str, dict[str, float]]:
    """The fixed ranking for each of `targets` that has one. `accuracy` is models by targets, with gaps."""
    found = {}
    for target in accuracy.columns.intersection(targets):
        others = accuracy[accuracy[target].notna()].drop(columns=target)
        others = others.loc[:, others.count() > 1].dropna(how="all")
        if not others.empty:
            # Where a target has fewer models, its ranks are spread over the same range as the others'.
            ranks = (others.rank() - 0.5) * (len(others) / others.count()) + 0.5
            found[target] = ranks.mean(axis="columns").to_dict()
    return found


def scores_on(stored: Baselines, baseline: str, target: str) -> Mapping[str, float]:
    """By model. Chance has none."""
    scores: dict[str, Mapping[str, float]] = {
        FIXED_RANKING: stored.fixed_ranking.get(target, {}),
        PARAMETER_COUNT: stored.parameter_count,
        IMAGENET_ACCURACY: stored.imagenet_accuracy,
    }
    return scores.get(baseline, {})


def agreement_rows(stored: Baselines, accuracy: pd.DataFrame, source: str) -> Iterator[dict[str, Any]]:
    """Rows of agreement.csv, less their hub. `source` names the accuracies, where they are not a run's."""
    for baseline in BASELINES:
        reference = _LIBRARIES if baseline == IMAGENET_ACCURACY else source
        row = {"metric": baseline, "origin": REPLAYED if reference else MEASURED, "reference": reference}
        for target in accuracy:
            known = accuracy[target].dropna()
            if baseline != CHANCE:
                measures = agreement_row(pd.Series(scores_on(stored, baseline, target), dtype=float), known)
            else:
                measures = {"models": len(known), **random_measures(known)} if len(known) > 1 else {}
            if measures:
                yield {**row, "target": target, **measures}


def gap_notes(hub: str, stored: Baselines) -> Iterator[str]:
    """Why a baseline ranks nothing on this hub."""
    sizes = list(stored.parameter_count.values())
    if not stored.fixed_ranking:
        yield f"{hub}: no fixed ranking, which needs the same models' accuracies on a second target."
    if len(sizes) < 2:
        yield f"{hub}: the parameter count is known for fewer than two models."
    elif len(set(sizes)) == 1:
        yield f"{hub}: {len(sizes)} models tie on size ({sizes[0]:,} parameters), so it cannot rank them."
    if len(stored.imagenet_accuracy) < 2:
        yield f"{hub}: an ImageNet accuracy is known for fewer than two models."
