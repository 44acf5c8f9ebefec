"""Each method's gain in tau over the fixed ranking of the same models."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rest_repro import published
from rest_repro._records import REPLAYED, REPORTED
from rest_repro.analysis._analysis import Analysis, Provenance
from rest_repro.analysis._audits import difference, paired_difference
from rest_repro.analysis._baselines import FIXED_RANKING, fixed_scores
from rest_repro.analysis._methods import Agreement, Method
from rest_repro.results import Results


@dataclass(frozen=True)
class Gain:
    value: float  # the mean of the paired differences
    interval: tuple[float, float]  # 95%, over targets
    fixed: float  # the fixed ranking's own mean tau


def gains(results: Results) -> dict[tuple[Provenance, str, str], Gain]:
    """By provenance, metric and variant, for the methods that have a tau on every chosen target."""
    # The fixed ranking is needed whether or not its row is chosen.
    run = Analysis(results.with_record(experiment=replace(results.record.experiment, rows=[])))
    # A replay is in both, and the published hub is the one that it is about.
    return _of_comparisons(run) | _of_published_rows(run)


def _of_comparisons(run: Analysis) -> dict[tuple[Provenance, str, str], Gain]:
    found = {}
    for comparison in run.comparisons:
        hub = comparison.provenance.hub
        fixed = next((one for one in comparison.baselines if one.metric == FIXED_RANKING), None)
        if fixed is None or comparison.targets != run.targets:
            continue
        for method in comparison.methods:
            has_every_target = (method.covers & fixed.covers).sum(axis=1).min() > 1
            if method is not fixed and has_every_target:
                record = paired_difference(method, fixed) or {}
                found[Provenance(hub, method.origin), method.metric, method.variant] = Gain(
                    record["tau_w"], record["tau_w_targets"], fixed.agreement(method.covers).means["tau_w"]
                )
    return found


def _of_published_rows(run: Analysis) -> dict[tuple[Provenance, str, str], Gain]:
    """Printed and replayed taus are about the whole published hub, whichever models the run has."""
    origins = [REPORTED] if run.scored_elsewhere else [REPORTED, REPLAYED]
    table = run.agreement[run.agreement["origin"].isin(origins) & ~run.is_baseline(run.agreement)]
    found = {}
    for provenance, rows in run.by_provenance(table):
        for metric, variant, own in run.by_method(rows):
            taus = own.groupby("target")["tau_w"].mean().reindex(run.targets)
            if taus.notna().all():
                found[provenance, metric, variant] = _over_published_ranking(provenance.hub, taus)
    return found


def _over_published_ranking(hub: str, taus: pd.Series) -> Gain:
    accuracy, targets = published.hub_accuracy(hub), list(taus.index)
    scores = pd.DataFrame(fixed_scores(accuracy, targets)).loc[accuracy.index, targets]
    fixed = Method(FIXED_RANKING, "", REPLAYED, scores.T.to_numpy()[None], accuracy[targets].T).agreement()
    no_regret = np.full_like(fixed.regret, np.nan)  # papers print none
    record = difference(Agreement(taus.to_numpy()[None], no_regret, 0), fixed)
    return Gain(record["tau_w"], record["tau_w_targets"], fixed.means["tau_w"])
