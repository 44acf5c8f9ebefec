"""A run's results, sorted into the groups within which numbers may be compared and averaged."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, ORIGINS, REPORTED
from rest_repro._ties import without_round_off
from rest_repro.analysis._agreement import or_chance
from rest_repro.analysis._baselines import CHANCE, scores_on
from rest_repro.analysis._choices import Choice
from rest_repro.analysis._means import CORRELATIONS
from rest_repro.analysis._methods import Method, MetricMethod, stack
from rest_repro.analysis._printed import printed_means
from rest_repro.analysis._rest import RestMethod
from rest_repro.analysis._sweeps import SweptMethod, as_sweep, is_shared_by, unswept, weight_sweeps
from rest_repro.metrics import METRICS
from rest_repro.results import Baselines, Results


class Provenance(NamedTuple):
    """No mean mixes rows that differ in this."""

    hub: str
    origin: str
    reference: str = ""  # the printed table of reported rows


@dataclass(frozen=True)
class Comparison:
    """The methods that were evaluated against the same accuracies on the same targets."""

    provenance: Provenance
    variant: str
    targets: list[str]
    metrics: list[MetricMethod]
    baselines: list[Method]

    @property
    def methods(self) -> list[Method]:
        return [*self.metrics, *self.baselines]


class Analysis:
    def __init__(self, results: Results) -> None:
        self.choice = Choice(results.record)
        self.results = self.choice.applied(results)
        self.manifest = self.results.record
        self.targets = self.manifest.targets
        self.variants = self.manifest.variants or [""]
        self.metrics = [name for name, record in self.manifest.metrics.items() if not record.baseline]
        self.printed_means = printed_means(self.manifest, self.choice)
        self.scored_elsewhere = self.manifest.scored_elsewhere
        # Whether a row that was not measured is a gap to show.
        self.expects_measurements = not (self.scored_elsewhere or self.manifest.experiment.rows)

    def is_baseline(self, rows: pd.DataFrame) -> pd.Series:
        return rows["metric"].isin(self.manifest.metrics.keys() - set(self.metrics))

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """The agreement table. Rankings in which all models tie are `tied`, and count as chance."""
        table = self.results.agreement
        # A sweep repeats the baselines for each job. Where the jobs agree, they come once and last.
        free = self.is_baseline(table)
        once = table[free].assign(variant="").drop_duplicates()
        if not once.duplicated(["hub", "target", "metric"]).any():
            table = pd.concat([table[~free], once], ignore_index=True)
        table = table.assign(tied=table["tau_w"].isna() & table["regret"].notna())
        table.loc[table["tied"], CORRELATIONS] = 0.0
        for keys, rows in table[table["tied"]].groupby(["hub", "target", "metric", "origin", "variant"]):
            table.loc[rows.index, "tau_w"] = or_chance([np.nan] * len(rows), self._accuracies_ranked(*keys))
        return table

    def by_provenance(self, table: pd.DataFrame) -> Iterator[tuple[Provenance, pd.DataFrame]]:
        """The table's groups in reading order. A hub that lacks expected measurements gets an empty group."""
        for hub in self.manifest.hubs:
            for origin in ORIGINS:
                rows = _where(table, hub=hub, origin=origin)
                if origin == REPORTED and "reference" in rows:
                    for reference, printed in rows.groupby("reference", sort=False):
                        yield Provenance(hub, origin, str(reference)), printed
                elif len(rows) or (origin == MEASURED and self.expects_measurements):
                    yield Provenance(hub, origin), rows

    def by_method(self, rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """One provenance's rows by metric and variant. What was asked for but not measured is there too."""
        measured = self.expects_measurements and (rows["origin"] == MEASURED).any()
        for metric in _ordered(self.metrics, rows["metric"], keep=measured):
            own = _where(rows, metric=metric)
            asked = measured and metric in self.metrics and set(own["variant"]) <= set(self.variants)
            for variant in _ordered(self.variants, own["variant"], keep=asked):
                yield metric, variant, _where(own, variant=variant)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """One for each hub, origin and variant. Each includes the free baselines, on the same targets."""
        found = []
        for hub in self.manifest.hubs:
            own = []
            scores = _where(self.results.scores, hub=hub).dropna(subset="score")
            baselines = _where(self.agreement[self.is_baseline(self.agreement)], hub=hub)
            for origin, rows in scores.groupby("origin"):
                provenance = Provenance(hub, str(origin))
                rows = rows.merge(self._ground_truth(provenance), on=["model", "target"])
                rows = rows[rows.groupby(["variant", "target", "metric"])["model"].transform("nunique") > 1]
                variants = [
                    self._compare(provenance, variant, judged["target"], judged, baselines)
                    for variant, judged in self._by_variant(rows)
                ]
                own += _side_by_side(variants)
            if len(baselines) and not any(set(one.targets) == set(baselines["target"]) for one in own):
                # Chance is always there, and has the origin of the accuracies.
                provenance = Provenance(hub, baselines["origin"].iloc[-1])
                own.append(self._compare(provenance, "", baselines["target"], scores[:0], baselines))
            found += own
        return found

    @cached_property
    def focus(self) -> list[str]:
        """The metrics under study: those asked for, or else the user's own and ReST, or else all."""
        usual = [name for name in self.metrics if name not in METRICS or name == "rest"]
        return self.choice.focus or usual or self.metrics

    @cached_property
    def studied(self) -> list[tuple[Comparison, MetricMethod]]:
        """The metrics in focus. Variants that give a metric the same scores are listed once."""
        found: dict[str, tuple[Comparison, MetricMethod]] = {}
        for comparison in self.comparisons:
            for method in (method for method in comparison.metrics if method.metric in self.focus):
                content = method.rows.drop(columns=["variant", "labelled_samples"]).to_csv(index=False)
                home, first = found.setdefault(content, (comparison, method))
                if method.variant not in (first.variant, *first.same_in):
                    found[content] = home, replace(first, same_in=(*first.same_in, method.variant))
        return list(found.values())

    @cached_property
    def tunable(self) -> list[tuple[Comparison, RestMethod | SweptMethod]]:
        """The metrics in focus that have settings to tune: ReST, and any that a sweep varied."""
        swept: dict[tuple[Provenance, str, str], tuple[Comparison, list[MetricMethod]]] = {}
        for comparison in self.comparisons:
            for method in comparison.metrics:
                if method.metric in self.focus and not isinstance(method, RestMethod):
                    key = comparison.provenance, method.metric, unswept(method.variant)
                    swept.setdefault(key, (replace(comparison, variant=""), []))[1].append(method)
        return [
            *((home, method) for home, method in self.studied if isinstance(method, RestMethod)),
            *((home, sweep) for home, methods in swept.values() if (sweep := as_sweep(methods))),
        ]

    @cached_property
    def over_settings(self) -> list[MetricMethod]:
        """`tunable` as figures show it: where a sweep varied ReST's weights, at the values that it ran."""
        methods: list[MetricMethod] = [method for _, method in self.tunable]
        if not self.manifest.jobs:
            return methods
        rests = [method for method in methods if isinstance(method, RestMethod)]
        return [*weight_sweeps(rests), *(method for method in methods if method not in rests)]

    def _by_variant(self, rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        """A sweep names a row by only the values that it depends on, so several jobs may share it."""
        present = set(rows["variant"])
        groups: dict[frozenset[str], str] = {}
        for variant in self.variants:
            shared = {name for name in present - set(self.variants) if is_shared_by(name, variant)}
            if names := frozenset(present & {variant} | shared):
                groups.setdefault(names, variant if len(names) > 1 else min(names))
        return [(variant, rows[rows["variant"].isin(names)]) for names, variant in groups.items()]

    def _ground_truth(self, provenance: Provenance) -> pd.DataFrame:
        """Rows of model, target and accuracy. Published scores are judged by the published ones."""
        if provenance.origin != MEASURED and not self.scored_elsewhere:
            return published.finetune_accuracy().dropna()
        own = _where(self.results.ground_truth, hub=provenance.hub)
        return own.drop(columns="hub").dropna().drop_duplicates()

    def _baseline_scores(self, hub: str, baseline: str, target: str) -> Mapping[str, float]:
        return scores_on(self.manifest.baselines.get(hub, Baselines()), baseline, target)

    def _accuracies_ranked(self, hub: str, target: str, metric: str, origin: str, variant: str) -> pd.Series:
        """The accuracies of the models behind a row of the agreement table."""
        if metric in self.metrics:
            scores = _where(self.results.scores, hub=hub, target=target, metric=metric, origin=origin)
            models = list(_where(scores, variant=variant)["model"])
        else:  # a baseline, whatever its origin, is judged by the run's own accuracies
            origin, models = MEASURED, list(self._baseline_scores(hub, metric, target))
        truth = _where(self._ground_truth(Provenance(hub, origin)), target=target)
        return truth.loc[truth["model"].isin(models), "accuracy"]

    def _compare(
        self,
        provenance: Provenance,
        variant: str,
        wanted: pd.Series,
        scores: pd.DataFrame,
        baselines: pd.DataFrame,
    ) -> Comparison:
        hub, origin, _ = provenance
        targets = [target for target in self.targets if target in set(wanted)]
        accuracy = self._ground_truth(provenance).pivot_table("accuracy", "target", "model")
        accuracy = accuracy.reindex(index=targets, columns=list(self.manifest.hubs[hub].models))

        metrics: list[MetricMethod] = []
        for (metric, own), rows in scores.groupby(["metric", "variant"], sort=False):
            values = without_round_off(stack(rows, ["score"], rows["seed"], accuracy)[..., 0])
            components = _where(self.results.components, hub=hub, origin=origin, variant=own)
            if metric == "rest" and len(components):
                metrics.append(RestMethod(metric, own, origin, values, accuracy, hub, rows, components))
            else:
                metrics.append(MetricMethod(metric, own, origin, values, accuracy, hub, rows))

        free = []
        for row in baselines.drop_duplicates("metric").itertuples():
            by_target = [self._baseline_scores(hub, row.metric, name) for name in targets]
            absent = 0.0 if row.metric == CHANCE else np.nan  # chance gives every model the same score
            values = np.array(
                [[[known.get(model, absent) for model in accuracy] for known in by_target]], float
            )
            free.append(Method(row.metric, "", row.origin, values, accuracy))

        metrics = [method for method in metrics if method.covers.any()]
        return Comparison(provenance, variant, targets, metrics, [one for one in free if one.covers.any()])


def _where(table: pd.DataFrame, **values: str) -> pd.DataFrame:
    matches = np.all([table[column].to_numpy() == value for column, value in values.items()], axis=0)
    return table if matches.all() else table[matches]


def _ordered(expected: Iterable[str], present: pd.Series, keep: bool) -> list[str]:
    found = list(present.unique())
    return list(dict.fromkeys([*(name for name in expected if keep or name in found), *found]))


def _side_by_side(variants: list[Comparison]) -> list[Comparison]:
    """Variants of a single metric, as in a sweep, are compared with each other."""
    shapes = {(tuple(one.targets), *(method.metric for method in one.metrics)) for one in variants}
    if len(variants) < 2 or len(shapes) > 1 or len(variants[0].metrics) != 1:
        return variants
    return [replace(variants[0], variant="", metrics=[one.metrics[0] for one in variants])]
