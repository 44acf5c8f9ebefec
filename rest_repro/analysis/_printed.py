"""Check reported numbers: a paper's means against its own cells, and its cells against ours."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from rest_repro import published
from rest_repro.analysis._choices import Choice
from rest_repro.analysis._means import Mean, mean_agreement
from rest_repro.results import Manifest

# Papers print three decimals, so a smaller difference may be rounding.
PRINT_TOLERANCE = 0.001


@dataclass(frozen=True)
class PrintedMean:
    value: float
    of_cells: float  # the mean of the printed cells; NaN where the paper gives none

    @property
    def is_wrong(self) -> bool:
        return abs(self.value - self.of_cells) > PRINT_TOLERANCE


def printed_means(manifest: Manifest, choice: Choice) -> dict[tuple[str, str, str, str], PrintedMean]:
    """The printed mean taus that are over the run's targets, by hub, reference, metric and variant."""
    means = {}
    for hub in manifest.hubs:
        table = choice.reported("tau", hub)
        table = table.assign(of_cells=table[list(published.TARGET_LABELS)].mean(axis=1))
        for row in table.dropna(subset="printed_mean").itertuples():
            reference = published.REFERENCES[row.reference]
            if set(reference.mean_over) == set(manifest.targets):
                means[hub, reference.title, row.metric, row.variant] = PrintedMean(
                    row.printed_mean, row.of_cells
                )
    return means


def beside_print(ours: pd.DataFrame, printed: pd.DataFrame) -> Iterator[tuple[str, Mean, float]]:
    """Each target on which one method's agreement rows have a printed tau, with our mean and that tau."""
    theirs = printed[printed["metric"].isin(ours["metric"]) & printed["target"].isin(ours["target"])]
    same_weights = theirs["alpha"].isin(ours["alpha"]) & theirs["gamma"].isin(ours["gamma"])
    records = ours.to_dict("records")
    for row in theirs[same_weights | (theirs["metric"] != "rest")].dropna(subset="tau_w").itertuples():
        yield row.target, mean_agreement(records, "tau_w", [row.target]), row.tau_w
