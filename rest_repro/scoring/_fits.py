"""Hand the heads that the estimates have fitted on to the model's predictions, so that none is fitted twice.

They are found by content, which serves features without a cache key too. They stay in memory because in a
thousand classes each takes tens of megabytes, too much to write for every candidate of a search.
"""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rest_repro._files import digest_of
from rest_repro.metrics import HeadFit, Measure, fit_head

# The recommended model need not be the best: it may be a cheaper one that is about as good.
_MOST_FITS = 16
_MOST_BYTES = 128 << 20  # the best fit is kept whatever its size


class _Kept(NamedTuple):
    sample: str
    features: str
    value: float
    fit: HeadFit


_kept: list[_Kept] = []  # of the latest labelled sample, best first


@dataclass(frozen=True, eq=False)
class HeadProblem:
    """All that a head's fit depends on."""

    features: NDArray[np.floating]
    labels: NDArray[Any]
    groups: NDArray[np.intp]
    measure: Measure
    sampling_weights: NDArray[np.float64]

    def keep(self, fit: HeadFit, value: float) -> None:
        """Offer its fit, which reached `value` under the measure. Only the best few are kept."""
        new = _Kept(*self._digests(), value, fit)
        others = [one for one in _kept if one.sample == new.sample and one.features != new.features]
        best = sorted([*others, new], key=lambda one: -one.value)[:_MOST_FITS]
        sizes = np.cumsum([one.fit.held_out.nbytes + one.fit.head.weight.nbytes for one in best])
        _kept[:] = best[: max(1, int(np.sum(sizes <= _MOST_BYTES)))]

    def fit(self) -> HeadFit:
        """The estimate's fit if it was kept, or else an equal one."""
        digests = self._digests()
        found = next((one.fit for one in _kept if (one.sample, one.features) == digests), None)
        if found:
            _kept.clear()  # a model has been chosen, so the others are not needed
            return found
        weights = self.measure.image_weights(self.labels, self.sampling_weights)
        return fit_head(self.features, self.labels, self.measure.task, self.groups, weights)

    def _digests(self) -> tuple[str, str]:
        arrays = [_digest(array) for array in (self.labels, self.groups, self.sampling_weights)]
        return digest_of(arrays, self.measure.name, self.measure.task), _digest(self.features)


def _digest(array: NDArray[Any]) -> str:
    return digest_of(
        array.shape, array.dtype.str, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    )
