"""A reading of LEAD. Its authors published neither code nor all its constants."""

import warnings
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from rest_repro._errors import InputError
from rest_repro.metrics._checks import Labelled, check_labelled
from rest_repro.metrics._linalg import Floats, as_float64, squared_lengths, standardised, true_class

FOLDS = 3
HIDDEN_WIDTHS = (1024, 2048)
KERNEL_ROWS_PER_CLASS = 64
KERNEL_BATCH = 512
# The support vector machines hold a matrix of all pairs of rows.
LEAD_ROWS = 5000
# The reference implementation's solver stops just short of the minimum, which moves a score by up to 2e-4 of
# itself. It is used where it is quick, so that scores agree with the reference's.
MOST_LIBLINEAR_VALUES = 250_000


def lead(features: ArrayLike, labels: ArrayLike, *, seed: int = 0) -> float:
    """The log-likelihood of the labels after simulated fine-tuning.

    This is one reading of the paper, and cannot claim to reproduce its numbers. It depends on `seed` and on
    the order of the rows. Above 5,000 samples it uses a stratified subset of about that size.

    Paper: Hu et al., "LEAD: Exploring Logit Space Evolution for Model Selection", CVPR 2024.
    Formula: mean_n log(1 - d + d p_n), with d = exp(-l / mean l) for the class of sample n. p_n is the
        probability of that class under calibrated linear SVMs. l is a class's mean squared gradient, on at
        most 64 samples, in a random ReLU head of widths 1,024 and 2,048.
    Shapes: features (N, D), labels (N,) -> a float, at most 0. Every class needs two samples.

    >>> from sklearn.datasets import load_iris
    >>> round(lead(*load_iris(return_X_y=True)), 2)
    -0.1
    """
    data = check_labelled(features, labels, "LEAD")
    if data.counts.min() < 2:
        raise InputError(
            "LEAD calibrates its classifier on held-out samples, so it needs at least two of every class; "
            f"{np.count_nonzero(data.counts < 2)} of {data.classes} classes have one."
        )
    if data.rows > LEAD_ROWS:
        data = _stratified_subset(data, seed)
    kernel = _kernel_sizes(data, seed)
    remaining = np.exp(-kernel / (kernel.mean() or 1))[data.labels]
    return float(np.log(1 - remaining + remaining * _initial_probabilities(data, seed)).mean())


def _stratified_subset(data: Labelled, seed: int) -> Labelled:
    generator = np.random.default_rng(seed)
    counts = np.maximum(data.counts * LEAD_ROWS // data.rows, np.minimum(data.counts, FOLDS))
    sampled = [
        generator.choice(rows, n, replace=False) for rows, n in zip(data.members(), counts, strict=True)
    ]
    chosen = np.sort(np.concatenate(sampled))
    return Labelled(data.matrix[chosen], data.labels[chosen], counts)


def _initial_probabilities(data: Labelled, seed: int) -> Floats:
    """Each sample's probability of its own class under calibrated one-against-the-rest SVMs."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    from rest_repro.metrics._svm import SquaredHingeSVM

    points = standardised(as_float64(data.matrix))
    small = points.size <= MOST_LIBLINEAR_VALUES
    machine = LinearSVC(max_iter=5000, random_state=seed % 2**32) if small else SquaredHingeSVM()
    classifier = CalibratedClassifierCV(machine, cv=min(FOLDS, int(data.counts.min())))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the limit on steps is part of the reading
        warnings.filterwarnings("ignore", "The number of unique classes")  # few-shot data is no regression
        classifier.fit(points, data.labels)
    probabilities = np.maximum(classifier.predict_proba(points), 1e-12)
    return true_class(probabilities, data.labels) / probabilities.sum(axis=1)


def _kernel_sizes(data: Labelled, seed: int) -> Floats:
    """For each class, the mean squared gradient of a random MLP head's summed outputs."""
    generator, chooser = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    shapes = pairwise((data.columns, *HIDDEN_WIDTHS, data.classes))
    first, second, last = (generator.standard_normal(shape) * np.sqrt(2 / shape[0]) for shape in shapes)
    most = KERNEL_ROWS_PER_CLASS
    sampled = [
        chooser.choice(rows, most, replace=False) if len(rows) > most else rows for rows in data.members()
    ]
    chosen, gradients = np.concatenate(sampled), []
    for rows in np.array_split(chosen, -(-len(chosen) // KERNEL_BATCH)):
        inputs = as_float64(data.matrix[rows])
        lower = np.maximum(inputs @ first, 0)
        upper = np.maximum(lower @ second, 0)
        upper_slopes = last.sum(axis=1) * (upper > 0)
        lower_slopes = upper_slopes @ second.T * (lower > 0)
        # A layer's gradient is an outer product, so its squared norm is a product of two.
        gradients.append(
            squared_lengths(inputs) * squared_lengths(lower_slopes)
            + squared_lengths(lower) * squared_lengths(upper_slopes)
            + squared_lengths(upper) * data.classes
        )
    return np.bincount(data.labels[chosen], np.concatenate(gradients)) / [len(rows) for rows in sampled]
