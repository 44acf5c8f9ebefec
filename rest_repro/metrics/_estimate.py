"""What to expect from a linear head on one model's frozen features, by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro.metrics._figure import (
    LEVEL,
    Figure,
    effective_positives,
    effective_size,
    figure_of,
    interval,
    quantile,
)
from rest_repro.metrics._head import FOLDS, HeadFit, fold_numbers, output_weights, tuned_head
from rest_repro.metrics._linalg import Floats, blocks, class_sums
from rest_repro.metrics._measures import Labels, Measure, average_precisions, other_accuracy, recalls
from rest_repro.metrics._ridge import members_of
from rest_repro.metrics._targets import Supervised

# Folds share their training images, so their errors are not independent. That widens a standard error by the
# first factor where nearly all is learnt, and by the second where nothing is.
_SHARED_TRAINING, _AT_CHANCE = 1.2, 1.5
_CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


@dataclass(frozen=True)
class CrossValidation:
    """The tuned head's out-of-fold predictions, summed up under one measure."""

    figure: Figure
    other: Figure | None  # under the other accuracy, for classes
    penalty: float
    loss: float  # the squared error, which breaks ties
    # By the number of a class or label: its recall or average precision in percent. One whose images all
    # lie in one fold is left out of these and of the figure: no head both learnt it and was tested on it.
    by_target: dict[int, float]
    trained_share: float  # of a class's or a label's images, how many the heads of the folds learnt from
    squared_weights: list[float]  # of each of `by_target`'s images in the figure, summed
    widening: float  # of the figure's standard error
    cells: float  # the effective number of groups, where each class in a group counts apart

    @property
    def standard_error(self) -> float:
        return self.widening * self.figure.standard_error

    @property
    def shifts(self) -> Floats:
        """The figure's, widened as its standard error is."""
        return np.multiply(self.figure.shifts, self.widening)

    def interval(self, measure: Measure) -> tuple[float, float]:
        """For the head that learns from all the images, which may do better than those of the folds."""
        from scipy.special import ndtr, ndtri

        low, high = interval(measure, self.figure, self.widening)
        if not measure.percent or not self.figure.chance_level < high < 100:
            return low, high
        # At best, the noise in a head falls with the root of its images.
        chance, reached = ndtri(np.array([self.figure.chance_level, high]) / 100)
        return low, float(100 * ndtr(chance + (reached - chance) / self.trained_share**0.5))

    def is_above_chance(self, measure: Measure, tried: int) -> bool:
        """With Bonferroni's correction, since any of the models tried might pass by chance.

        Features that say nothing of the labels cannot tell the classes of one group apart, so here each of
        those is an observation.
        """
        figure = replace(self.figure, size=self.cells)
        # R² is at most a squared correlation, whose spread by chance is known even for skewed targets.
        correlated = figure.value * self.cells > (_AT_CHANCE * quantile(self.cells, LEVEL / tried)) ** 2
        if measure.task == "regression" and correlated:
            return True
        return interval(measure, figure, _AT_CHANCE, LEVEL / tried)[0] > figure.chance_level


def fold_widening(measure: Measure, figure: Figure) -> float:
    """Of the standard error of a figure that is pooled over folds."""
    ends = [figure.chance_level, measure.perfect]
    return float(np.interp(figure.value, ends, [_AT_CHANCE, _SHARED_TRAINING]))


def cross_validate(
    data: Supervised,
    measure: Measure,
    sampling_weights: Floats,
    on_fit: Callable[[HeadFit, float], None] | None = None,
) -> CrossValidation:
    """Raises InputError where the labels allow no cross-validation. `on_fit` gets the head and its figure."""
    folds = _Folds(data)
    fitting = measure.image_weights(data.labels, sampling_weights)
    fitted = tuned_head(data, fitting)
    outputs = fitted.held_out
    loss = float(fitting @ (np.square(data.target_matrix() - outputs) @ output_weights(data, fitting)))
    outputs, labels = folds.judged(folds.evened(outputs, measure))
    groups, sampled = data.groups[folds.rows], sampling_weights[folds.rows]
    weights, other = measure.image_weights(labels, sampled), other_accuracy(measure)
    by_target, squared_weights, trained_share, cells = {}, [], 1.0, groups
    if data.task != "regression":
        each = recalls if data.task == "classification" else average_precisions
        reached = each(outputs, labels, weights[None])[0]
        by_target = dict(zip(folds.columns.tolist(), (100 * reached).tolist(), strict=True))
        if data.task == "classification":
            sizes, counted = folds.sizes(), np.bincount(labels, weights)[folds.columns].astype(float)
        else:
            sizes, counted = effective_positives(labels, weights, groups), np.ones(len(reached))
        squared_weights = (np.square(counted / counted.sum()) / sizes).tolist()
        # More images can help only where there are errors.
        trained_share = float(np.average(folds.trained_shares(), weights=counted * (1 - reached) + 1e-9))
        cells = np.unique(np.column_stack([groups, labels]), axis=0, return_inverse=True)[1].ravel()
    figure = figure_of(measure, outputs, labels, weights, groups)
    if on_fit:
        on_fit(fitted, figure.value)
    return CrossValidation(
        figure=figure,
        # More again where the folds learn from less of a class than the usual nine tenths.
        widening=fold_widening(measure, figure) * max(1, (1 - 1 / FOLDS) / trained_share) ** 0.5,
        other=figure_of(other, outputs, labels, other.image_weights(labels, sampled), groups)
        if other
        else None,
        penalty=fitted.penalty,
        loss=loss,
        by_target=by_target,
        trained_share=trained_share,
        squared_weights=squared_weights,
        cells=effective_size(measure, labels, weights, cells),
    )


class _Folds:
    """Which `rows`, and which `columns` of a head's outputs, the folds can judge."""

    def __init__(self, data: Supervised) -> None:
        self._data, self._numbers = data, fold_numbers(data)
        self._held = class_sums(data.target_matrix(), self._numbers, self._numbers.max() + 1)
        self.rows, self.columns = np.arange(len(data.labels)), np.arange(self._held.shape[1])
        if data.task != "regression":
            self.columns = np.flatnonzero(np.count_nonzero(self._held, axis=0) > 1)
        if data.task == "classification":
            self.rows = np.flatnonzero(np.isin(data.labels, self.columns))
        if len(self.columns) < (2 if data.task == "classification" else 1):
            few = "fewer than two classes have" if data.task == "classification" else "no label has"
            raise InputError(f"{few} images in two groups, or two images that are not copies")

    def sizes(self) -> Floats:
        """The number of images of each judged column."""
        return self._held[:, self.columns].sum(axis=0)

    def trained_shares(self) -> Floats:
        """For each judged column: the share of its images that the head learnt from, when one is held out."""
        return 1 - np.square(self._held[:, self.columns] / self.sizes()).sum(axis=0)

    def evened(self, outputs: Floats, measure: Measure) -> Floats:
        """Where rare classes or labels count in full, scale their outputs to the same noise in every fold.

        A head that lacks one of a class's two images gives that class less, in just the fold that tests it.
        Making up for all of that would give those folds more noise, and so reveal the labels.
        """
        if measure.weighs_targets_equally:
            held, sizes = self._held, np.bincount(self._numbers)
            kept = 1 - held / np.maximum(held.sum(axis=0), 1)
            usual = np.broadcast_to(1 - sizes[:, None] / sizes.sum(), held.shape)
            gains = np.sqrt(usual / np.where((kept > 0) & ~held.all(axis=0), kept, usual))
            return outputs * gains[self._numbers]
        return outputs

    def judged(self, outputs: Floats) -> tuple[Floats, Labels]:
        """The outputs and their labels. A class that is left out can still be predicted by mistake."""
        labels = self._data.labels
        if self._data.task == "classification":
            return outputs[self.rows], labels[self.rows]
        return outputs[:, self.columns], labels[:, self.columns]


def learning_curve(
    data: Supervised, measure: Measure, sampling_weights: Floats, penalty: float
) -> list[tuple[int, float]]:
    """For each share of the groups: a head is fitted to that share, and tested on all the images."""
    folds, points = _Folds(data), []
    for share in _CURVE_SHARES:
        rows = _share_of_groups(data, share)
        groups = np.unique(data.groups[rows], return_inverse=True)[1]
        smaller = Supervised(data.matrix[rows], data.task, data.labels[rows], groups)
        if _is_like(smaller, data):
            fitted = tuned_head(
                smaller, measure.image_weights(smaller.labels, sampling_weights[rows]), [penalty]
            )
            outputs = np.concatenate([fitted.head.outputs(block) for _, block in blocks(data.matrix)])
            outputs[rows] = fitted.held_out
            (value,) = measure.weighted(*folds.judged(outputs), sampling_weights[None, folds.rows])
            points.append((len(rows), float(value)))
    return points


def _is_like(smaller: Supervised, data: Supervised) -> bool:
    """Whether a head can be cross-validated on this part of the data, with every class in it."""
    if not (np.ptp(smaller.groups) and np.ptp(smaller.matrix, axis=0).any()):
        return False
    if data.task != "classification":
        return bool(np.ptp(smaller.labels, axis=0).any())
    classes = members_of(smaller.labels)
    return len(classes) == data.labels.max() + 1 and any(np.ptp(smaller.groups[rows]) for rows in classes)


def _share_of_groups(data: Supervised, share: float) -> NDArray[np.intp]:
    """The rows of that share of each class's groups. A smaller share is a subset of a larger one."""
    first_rows = np.unique(data.groups, return_index=True)[1]
    strata = data.labels[first_rows] if data.task == "classification" else np.zeros_like(first_rows)
    generator = np.random.default_rng(0)
    kept = [generator.permutation(ids)[: int(np.ceil(share * len(ids)))] for ids in members_of(strata)]
    return np.flatnonzero(np.isin(data.groups, np.concatenate(kept)))
