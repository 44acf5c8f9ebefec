"""Recompute ReST from its stored components: with other weights, or without one model."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rest_repro._errors import ScoreWarning
from rest_repro._presets import read_preset
from rest_repro._ties import tied
from rest_repro.analysis._agreement import Array, Record, measure_agreement, or_chance
from rest_repro.analysis._methods import Agreement, Method, MetricMethod, stack
from rest_repro.metrics import REST_COLUMNS, rest_grid, standardised_components

WEIGHT_STEPS = np.arange(101) / 100


@dataclass(frozen=True, eq=False)
class RestMethod(MetricMethod):
    components: pd.DataFrame  # of the whole hub, which the z-scores need

    @property
    def has_images(self) -> bool:
        """Whether ReST read images. If not, gamma has no effect."""
        return bool(self.components["target_penultimate"].notna().all())

    @property
    def weights(self) -> tuple[float, float]:
        """The run's alpha and gamma."""
        return self.rows["alpha"].iloc[0], self.rows["gamma"].iloc[0] if self.has_images else 0.0

    def tau_grid(self, alphas: ArrayLike = WEIGHT_STEPS, gammas: ArrayLike = WEIGHT_STEPS) -> Array:
        """Weighted tau, averaged over seeds: (covered targets, alphas, gammas)."""
        grids = []
        for target in self._covered:
            models = self.covers[target]
            scores = self._score_grid(target, alphas, gammas)[..., models]
            accuracy = self.accuracy.to_numpy()[target, models]
            taus = measure_agreement(scores, accuracy, ["tau_w"])["tau_w"]
            grids.append(or_chance(taus, accuracy).mean(axis=0))
        return np.array(grids)

    def rescored(self, weights: Sequence[tuple[float, float]], without: str | None = None) -> Method:
        """`weights` holds an alpha and a gamma for each covered target."""
        scores = np.full(self.scores.shape, np.nan)
        for target, (alpha, gamma) in zip(self._covered, weights, strict=True):
            scores[:, target] = self._score_grid(target, [alpha], [gamma], without)[:, 0, 0]
        return Method(self.metric, self.variant, self.origin, scores, self.accuracy)

    def agreement_without(self, model: str) -> Agreement | None:
        # A model without an accuracy still moves the z-scores.
        if model not in set(self.components["model"]):
            return None
        return self.rescored([self.weights] * len(self.targets), without=model).agreement()

    def tuning(self) -> Iterator[Record]:
        """Agreement with the run's weights, the paper's, the best in sample, and with each target held out.

        `alpha` and `gamma` are lists, since each fold has its own. `used_by_run` marks those of the
        paper's weights that the run used.
        """

        def record(
            choice: str, weights: list[tuple[float, float]], target: str = "", *, used: bool = False
        ) -> Record:
            method = self.rescored(weights)
            agreement = method.agreement_on(target) if target else method.agreement()
            alpha, gamma = np.transpose([weights[self.targets.index(target)]] if target else weights).tolist()
            chosen = {"weights": choice, "target": target, "alpha": alpha, "gamma": gamma}
            return chosen | {"used_by_run": used} | agreement.with_intervals()

        papers = {}
        for name in ("cnn", "transformers") if self.has_images else ("zero_shot", "cnn"):
            preset = read_preset("weighting", name)
            papers[f"paper_{name}"] = preset["alpha"], preset["gamma"] if self.has_images else 0.0
        grids = self.tau_grid(gammas=WEIGHT_STEPS if self.has_images else [0.0])
        if self.weights not in papers.values():
            yield record("run", [self.weights] * len(grids))
        for choice, weights in papers.items():
            yield record(choice, [weights] * len(grids), used=weights == self.weights)
        yield record("in_sample", [best_weights(grids.mean(axis=0))[0]] * len(grids))
        if len(grids) > 1:
            folds = [best_weights(np.delete(grids, at, axis=0).mean(axis=0))[0] for at in range(len(grids))]
            for target in ["", *self.targets]:
                yield record("held_out", folds, target)

    @property
    def _covered(self) -> list[int]:
        return self.accuracy.index.get_indexer(self.targets).tolist()

    @cached_property
    def _components(self) -> Array:
        return stack(self.components, list(REST_COLUMNS), self.rows["seed"], self.accuracy)

    def _score_grid(
        self, target: int, alphas: ArrayLike, gammas: ArrayLike, without: str | None = None
    ) -> Array:
        """(seeds, alphas, gammas, models)"""
        scores = np.full((len(self.scores), np.size(alphas), np.size(gammas), self.scores.shape[2]), np.nan)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ScoreWarning)  # of a hub that is down to two models
            for grid, hub in zip(scores, self._components[:, target], strict=True):
                kept = ~np.isnan(hub).all(axis=1) & (self.accuracy.columns != without)
                if kept.sum() > 1:
                    components = dict(zip(REST_COLUMNS, hub[kept].T, strict=True))
                    grid[..., kept] = rest_grid(components, alphas, gammas, _shift(self.components))
        return scores


def _shift(components: pd.DataFrame) -> str:
    return components["shift"].iloc[0] or "absolute"  # a zero-shot replay names none


def rest_z_scores(components: pd.DataFrame) -> pd.DataFrame:
    """ReST's four standardised components by model, from one ranking's rows of `Results.components`."""
    columns = ["weight_penultimate", "weight_classifier", "shift_penultimate", "shift_classifier"]
    return pd.DataFrame(standardised_components(components, _shift(components)), components["model"], columns)


def best_weights(grid: Array) -> tuple[tuple[float, float], NDArray[np.bool_]]:
    """The alpha and gamma in the middle of the plateau of the highest tau, and that plateau."""
    plateau = tied(grid, grid.max(), least_size=1)
    cells = np.argwhere(plateau)
    alpha, gamma = WEIGHT_STEPS[cells[np.linalg.norm(cells - cells.mean(axis=0), axis=1).argmin()]]
    return (alpha, gamma), plateau
