"""ReST's scores again from its stored components: with other weights, or without one model."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rest_repro._errors import ScoreWarning
from rest_repro.metrics import REST_COLUMNS, rest
from rest_repro.report._run import Run
from rest_repro.report._trials import Array, Method, Trial
from rest_repro.report._views import View, rest_views


@dataclass(frozen=True)
class Rescorer:
    trial: Trial
    method: Method
    view: View

    @property
    def heading(self) -> str:
        """Names the variant even where the trial holds several."""
        own = self.method.variant if self.method.variant != self.trial.variant else ""
        return ", ".join(filter(None, [self.trial.heading, own]))

    @cached_property
    def _hubs(self) -> list[tuple[int, int, np.ndarray, Array]]:
        """For each seed and target: their positions, the models' positions, and the components."""
        seeds = list(self.view.scores["seed"].fillna(-1).unique())
        components = self.view.components.fillna({"seed": -1})
        return [
            (
                seeds.index(seed),
                self.trial.targets.index(target),
                np.array([self.trial.models.index(model) for model in hub["model"]]),
                hub[list(REST_COLUMNS)].to_numpy(float, na_value=np.nan),
            )
            for (seed, target), hub in components.groupby(["seed", "target"])
            if target in self.view.targets
        ]

    def rescored(self, weights: Sequence[tuple[float, float]] = (), without: int | None = None) -> Method:
        """`weights` is an alpha and a gamma for each of the trial's targets; the default is the run's."""
        weights = weights or [self.view.weights] * len(self.trial.targets)
        shift = self.view.components["shift"].iloc[0] or "absolute"
        scores = np.full(self.method.scores.shape, np.nan)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ScoreWarning)  # of a hub that is down to two models
            for seed, target, models, values in self._hubs:
                if (kept := models != without).sum() > 1:
                    alpha, gamma = weights[target]
                    components = dict(zip(REST_COLUMNS, values[kept].T, strict=True))
                    scores[seed, target, models[kept]] = rest(
                        components, alpha=alpha, gamma=gamma, shift=shift
                    )
        return replace(self.method, scores=scores)


def rescorers(run: Run, trials: Sequence[Trial], *, repeats: bool = False) -> Iterator[Rescorer]:
    """Without `repeats`, variants in which ReST is the same come once."""
    for view in rest_views(run, repeats=repeats):
        for trial in trials:
            for method in trial.metrics:
                if (trial.block, method.metric, method.variant) == (view.block, "rest", view.variant):
                    yield Rescorer(trial, method, view)
