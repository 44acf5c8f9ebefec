"""Compare models by their out-of-fold predictions: their order, and which cannot be told from the first."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rest_repro._ties import places
from rest_repro.metrics import LEVEL, CrossValidation, quantile

# An image's error also enters those of its neighbours, which are predicted from it. That can double the
# variance, which is itself only estimated.
_SHARED_VARIANCE = 2.5
# Likewise, where the models differ on so few images that their count sets the variance.
_FEW_DIFFERENCES = 2.0


@dataclass(frozen=True)
class Comparison:
    """Models on the same images, by name. The verdict and each round of a search are made of one."""

    models: Mapping[str, CrossValidation]

    @property
    def order(self) -> list[str]:
        """By the figure, best first. Of equal figures, the head with less squared error is first."""
        if not self.models:
            return []
        values = places([one.figure.value for one in self.models.values()])
        losses = places([-one.loss for one in self.models.values()])
        names = list(self.models)
        return [names[index] for index in np.lexsort([losses, values])]

    def gap(self, first: str, second: str, comparisons: int = 1) -> tuple[float, float]:
        """How far `first` leads, and the margin of that lead, at a level that `comparisons` share."""
        one, other = self.models[first], self.models[second]
        gap = one.figure.value - other.figure.value
        variance = _SHARED_VARIANCE * np.var(np.subtract(one.figure.shifts, other.figure.shifts))
        # As in McNemar's test, a gap in a class takes so many images on which the two models differ.
        by_target = np.subtract(list(one.by_target.values()), list(other.by_target.values()))
        variance = max(variance, _FEW_DIFFERENCES * 100 * np.abs(by_target) @ one.squared_weights)
        # Two-sided, since the first was picked by these same predictions.
        return gap, quantile(one.figure.size, LEVEL / comparisons) * float(variance) ** 0.5

    def behind(self, comparisons: int) -> set[str]:
        """Those that are significantly worse than the first, with Bonferroni's correction."""
        first, *others = self.order
        gaps = {name: self.gap(first, name, max(1, comparisons)) for name in others}
        return {name for name, (gap, margin) in gaps.items() if gap > margin + 1e-9}

    def selection_bias(self) -> float:
        """How far being picked as the first inflates a figure. It is 0 for a plain leader."""
        models = [self.models[name] for name in self.order]
        shifts = np.array([one.shifts for one in models])
        leaders = (shifts + [[one.figure.value] for one in models]).argmax(axis=0)
        # The weightings add as much noise as the figures hold already, and see only their own part of it.
        return max(0.0, round(2**0.5 * float(shifts[leaders, np.arange(len(leaders))].mean()), 9))
