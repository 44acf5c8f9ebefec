"""NLEEP: LEEP for a model with or without a head."""

import warnings
from dataclasses import replace

from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from rest_repro._errors import InputError
from rest_repro.metrics._checks import check_labelled, warn
from rest_repro.metrics._leep import expected_prediction
from rest_repro.metrics._linalg import principal_components

COMPONENTS_PER_CLASS = 5
VARIANCE_SHARE = 0.8


def nleep(features: ArrayLike, labels: ArrayLike, *, logarithm: bool = True, seed: int = 0) -> float:
    """LEEP with the components of a Gaussian mixture in place of the source classes.

    Paper: Li et al., "Ranking Neural Checkpoints", CVPR 2021.
    Formula: that of `leep`, with t the responsibilities of 5C Gaussians, fitted to the principal components
        that hold 80% of the variance. The fit depends on `seed` and on the order of the rows.
    Shapes: features (N, D), labels (N,) -> a float, at most 0. N must be 5C or more.

    >>> from sklearn.datasets import load_iris
    >>> round(nleep(*load_iris(return_X_y=True)), 1)
    -0.1
    """
    data = check_labelled(features, labels, "NLEEP")
    components = COMPONENTS_PER_CLASS * data.classes
    if data.rows < components:
        raise InputError(
            f"NLEEP fits {COMPONENTS_PER_CLASS} Gaussians for each class, so {data.classes} classes need at "
            f"least {components} samples; got {data.rows}."
        )
    if data.rows < 2 * components:
        warn("NLEEP saturates below ten samples for each class: most get a Gaussian of their own. Use more.")

    from scipy.sparse import csr_array
    from sklearn.exceptions import ConvergenceWarning

    from rest_repro.metrics._mixture import responsibilities

    points = principal_components(data.matrix, share=VARIANCE_SHARE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # copies of a row may leave a cluster empty
        try:
            shares = responsibilities(points, components, seed % 2**32)
        except LinAlgError as error:
            raise InputError(
                "NLEEP's Gaussians collapsed. Scale the features down or use more samples."
            ) from error
    return expected_prediction(replace(data, matrix=shares), csr_array.toarray, components, logarithm)
