"""Matrix products by SciPy's BLAS, for code that alternates them with SciPy's factorisations.

NumPy ships a second BLAS. Each one's threads spin for a while after a call, and halve the other's speed.
A symmetric matrix here is a C-ordered array of which only the upper triangle counts.
"""

from rest_repro.metrics._linalg import Floats


def times(left: Floats, right: Floats) -> Floats:
    """left @ right, with no copy of a C-ordered `left`."""
    from scipy.linalg.blas import dgemm

    return dgemm(1.0, right.T, left.T).T


def symmetric_times(upper: Floats, vector: Floats) -> Floats:
    from scipy.linalg.blas import dsymv

    return dsymv(1.0, upper.T, vector, lower=True)


def add_gram(upper: Floats, rows: Floats, scale: float) -> None:
    """upper += scale * rows' rows, in place."""
    from scipy.linalg.blas import dsyrk

    dsyrk(scale, rows.T, 1.0, upper.T, lower=True, overwrite_c=True)


def add_cross_products(upper: Floats, first: Floats, second: Floats, scale: float) -> None:
    """upper += scale * (first' second + second' first), in place."""
    from scipy.linalg.blas import dsyr2k

    dsyr2k(scale, first.T, second.T, 1.0, upper.T, lower=True, overwrite_c=True)
