"""Compare methods: their order, paired differences, and sensitivity to one model or target."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rest_repro._ties import places, tied
from rest_repro.agreement import mean_pairwise_tau
from rest_repro.analysis._agreement import Array, Record
from rest_repro.analysis._baselines import CHANCE
from rest_repro.analysis._methods import Agreement, Method, comparable

_NOTICEABLE_CHANGE = 0.005  # of a mean tau
_MOST_FOR_CHANCE = 40  # models. With more, leave-one-out simulation of chance would dominate the time


def by_coverage(methods: Sequence[Method]) -> list[list[Method]]:
    """Groups that rank the same models on the same targets, the widest coverage first."""
    groups: dict[bytes, list[Method]] = {}
    for method in methods:
        groups.setdefault(method.covers.tobytes(), []).append(method)
    return sorted(groups.values(), key=lambda group: -group[0].covers.sum())


def best_first(methods: Sequence[Method]) -> list[Method]:
    """By mean tau. Methods that tie keep their order."""
    place = places([method.agreement().tau.mean() for method in methods], least_size=1)
    return [methods[at] for at in place.argsort(kind="stable")]


def paired_difference(method: Method, rival: Method) -> Record | None:
    """Target by target and seed by seed, on the models that both cover. None if there are none."""
    shared = comparable(method.covers & rival.covers)
    if not shared.any():
        return None
    models = int(shared.sum(axis=1)[shared.any(axis=1)].min())
    return difference(method.agreement(shared), rival.agreement(shared)) | {"models": models}


def difference(ours: Agreement, theirs: Agreement) -> Record:
    """The mean paired differences with their intervals, and the number of targets won and lost."""
    if len({len(ours.tau), len(theirs.tau), 1}) > 2:  # different seeds cannot be paired
        theirs = Agreement(theirs.tau.mean(axis=0)[None], theirs.regret.mean(axis=0)[None], theirs.ties)
    paired = Agreement(ours.tau - theirs.tau, ours.regret - theirs.regret, ours.ties + theirs.ties)
    by_target = paired.tau.mean(axis=0)
    decided = by_target[~tied(by_target, 0, least_size=1)]
    return paired.with_intervals(difference=True) | {
        "won": int((decided > 0).sum()),
        "lost": int((decided < 0).sum()),
    }


def leave_one_model_out(method: Method) -> pd.DataFrame:
    """By the model left out: the mean tau and regret, and their changes."""
    if method.metric == CHANCE and len(method.accuracy.columns) > _MOST_FOR_CHANCE:
        return pd.DataFrame()
    whole, records = method.agreement(), {}
    for model in method.accuracy.columns:
        agreement = method.agreement_without(model)
        # A mean over fewer targets would not be the same mean.
        if agreement and agreement.tau.shape[1] == whole.tau.shape[1]:
            changes = {
                f"{name}_change": agreement.means[name] - whole.means[name] for name in ("tau_w", "regret")
            }
            records[model] = agreement.means | changes
    return pd.DataFrame.from_dict(records, orient="index")


def leave_out_range(left_out: pd.DataFrame) -> Record:
    """The extremes of `leave_one_model_out`, and the one model that moves tau most, if there is one."""
    moves = left_out["tau_w_change"].abs()
    most = moves.index[tied(moves, moves.max(), least_size=1) & (moves > _NOTICEABLE_CHANGE)]
    record = {"most_influential": most[0] if len(most) == 1 else None}
    for name in ("tau_w", "regret"):
        record |= {f"{name}_lowest": left_out[name].min(), f"{name}_highest": left_out[name].max()}
    return record


def stability(method: Method, *, of_accuracies: bool = False) -> Record | None:
    """How alike the method's rankings are, or the accuracies that it covers. None without two targets."""
    targets = method.covers.any(axis=1)
    models = np.asarray(method.covers[targets].all(axis=0))
    if targets.sum() < 2 or models.sum() < 2:
        return None
    values: Array = method.accuracy.to_numpy()[None] if of_accuracies else method.distinct_scores
    rankings = values[:, targets][..., models]
    firsts = [method.accuracy.columns[models][places(ranking) == 1] for ranking in rankings.mean(axis=0)]
    wins = Counter(first[0] for first in firsts if len(first) == 1)
    most = max(wins.values(), default=0)
    usual = [model for model, count in wins.items() if count == most]
    return {
        "tau_targets": mean_pairwise_tau(rankings),
        "tau_seeds": mean_pairwise_tau(rankings.swapaxes(0, 1)),
        "winners": len(wins),
        "usual_winner": usual[0] if len(usual) == 1 else None,
        "wins": most,
    }
