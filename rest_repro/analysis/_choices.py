"""The rows and columns that an experiment chooses to show. The result folder keeps them all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import pandas as pd

from rest_repro import published
from rest_repro._errors import InputError, unknown_name
from rest_repro._records import ORIGINS, REPORTED
from rest_repro.analysis._baselines import BASELINES
from rest_repro.results import TABLE_COLUMNS, Manifest, Results

_SUMMARY_COLUMNS = ("mean", "regret", "gain")


class Choice:
    """`experiment.rows`, `columns` and `focus`, under the run's own names. A mistyped one is refused.

    A row is a metric, an origin, a printed table or a hub, or several that must all hold: `reported/logme`.
    """

    def __init__(self, manifest: Manifest) -> None:
        experiment = manifest.experiment
        self._references = experiment.references
        self._metrics = [name for name, record in manifest.metrics.items() if not record.baseline]
        own = {name: manifest.metrics[name].label for name in self._metrics}
        words = {
            **(published.METHOD_LABELS if self._references else {}),
            **{name: label for name, (label, _) in BASELINES.items()},
            **{name: name for name in (*ORIGINS, *self._references, *manifest.hubs)},
            **own,
        }
        self.rows = [
            {_called("row", word, words) for word in ([row] if row in words else row.split("/"))}
            for row in experiment.rows
        ]
        self.focus = [_called("metric to focus on", name, own) for name in experiment.focus]
        self.columns = list(dict.fromkeys(_column(name, manifest.targets) for name in experiment.columns))
        self.targets = [name for name in self.columns if name in manifest.targets] or manifest.targets

    def position(self, hub: str, origin: str, metric: str, reference: str = "") -> int | None:
        """The index of the first chosen row that matches this method. `reference` is a table's title."""
        tables = [name for name in self._references if published.REFERENCES[name].title == reference]
        words = {metric, *({hub, origin, *tables} - set(self._metrics))}
        return next((at for at, row in enumerate(self.rows or [words]) if row <= words), None)

    def reported(self, kind: Literal["tau", "ensembles"], hub: str) -> pd.DataFrame:
        """The chosen rows of those printed tables that no result table holds whole."""
        table = published.reported(kind, hub, self._references, self._metrics)
        titles = [published.REFERENCES[name].title for name in table["reference"]]
        return table[self._is_chosen(table.assign(hub=hub, origin=REPORTED, reference=titles))]

    def applied(self, results: Results) -> Results:
        """Only the chosen rows and targets, in their order. Means are then over those targets."""
        if not (self.rows or self.columns):
            return results
        tables = {name: getattr(results, name) for name in TABLE_COLUMNS}
        for name, table in tables.items():
            table = table[table["target"].isin(self.targets)]
            tables[name] = table[self._is_chosen(table)] if "metric" in table else table
        manifest = replace(results.record, targets=self.targets)
        left = pd.concat([tables[name][["hub", "metric"]] for name in ("scores", "agreement")])
        if self.rows and len(left):
            named = [name for row in self.rows for name in manifest.metrics if name in row]
            shown = [name for name in [*named, *manifest.metrics] if name in set(left["metric"])]
            judged = set(left.loc[left["metric"].isin(BASELINES), "hub"])
            manifest = replace(
                manifest,
                metrics={name: manifest.metrics[name] for name in shown},
                hubs={hub: record for hub, record in manifest.hubs.items() if hub in set(left["hub"])},
                baselines={hub: stored for hub, stored in manifest.baselines.items() if hub in judged},
            )
        return Results(**tables, manifest=manifest.to_dict())

    def _is_chosen(self, table: pd.DataFrame) -> pd.Series:
        keys = table.filter(["hub", "origin", "metric", "reference"]).itertuples(index=False)
        return pd.Series([self.position(*key) is not None for key in keys], table.index, bool)


def _called(kind: str, given: str, labels: Mapping[str, str]) -> str:
    """The name that `given` stands for, as a name or a label in any letter case."""
    found = [
        name for name, label in labels.items() if given.casefold() in (name.casefold(), label.casefold())
    ]
    if not found:
        raise unknown_name(kind, given, labels)
    return given if given in found else found[-1]


def _column(given: str, targets: list[str]) -> str:
    found = published.targets_called(given, targets) or published.targets_called(given, _SUMMARY_COLUMNS)
    if len(found) > 1:
        raise InputError(f"The column '{given}' could be {published.listed(found)}. Give its whole name.")
    if not found:
        raise unknown_name("column", given, [*targets, *_SUMMARY_COLUMNS])
    return found[0]
