"""Each row's nearest rows, in time that grows about as the number of rows does."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]
Found = tuple[NDArray[np.intp], Rows]
_EXACT = 3_000  # a pool of at most so many rows is searched whole
_CELL, _PROBES = 250, 6  # a larger one is divided into cells of this size, and the nearest few are searched
_BLOCK_VALUES = 2**21


def nearest(queries: Rows, views: Sequence[Rows], count: int) -> Found:
    """For each query, the places in a pool with the largest dot products, and those products, largest first.

    Args:
        views: The pool's rows as they are, and in any other forms. A row's best form counts.
    """
    pool = views[0]
    if len(pool) <= _EXACT:
        return _searched_whole(queries, views, count)
    chosen = np.random.default_rng(0).choice(len(pool), len(pool) // _CELL, replace=False)
    centres = [view[chosen] for view in views]
    probed, cells = _searched_whole(queries, centres, _PROBES)[0], _searched_whole(pool, centres, 1)[0][:, 0]
    places = np.zeros((len(queries), count), np.intp)
    products = np.full(places.shape, -1, np.float32)  # stays so where the cells hold too few rows
    for cell in np.unique(cells):
        members, asking = np.flatnonzero(cells == cell), np.flatnonzero((probed == cell).any(axis=1))
        found, values = _searched_whole(queries[asking], [view[members] for view in views], count)
        best, products[asking] = _largest(np.hstack([products[asking], values]), count)
        places[asking] = np.take_along_axis(np.hstack([places[asking], members[found]]), best, axis=1)
    return places, products


def nearest_others(queries: Rows, views: Sequence[Rows], count: int) -> Found:
    """Likewise where the queries stand for the pool's own rows, none of which is its own neighbour."""
    places, products = nearest(queries, views, count + 1)
    others = np.argsort(places == np.arange(len(places))[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(places, others, axis=1), np.take_along_axis(products, others, axis=1)


def _searched_whole(queries: Rows, views: Sequence[Rows], count: int) -> Found:
    count, height = min(count, len(views[0])), max(1, _BLOCK_VALUES // len(views[0]))
    places, products = np.empty((len(queries), count), np.intp), np.empty((len(queries), count), np.float32)
    for start in range(0, len(queries), height):
        block = slice(start, start + height)
        likeness = queries[block] @ views[0].T
        for view in views[1:]:
            np.maximum(likeness, queries[block] @ view.T, out=likeness)
        places[block], products[block] = _largest(likeness, count)
    return places, products


def _largest(values: Rows, count: int) -> Found:
    places = np.argpartition(values, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(values, places, axis=1), axis=1, kind="stable")
    places = np.take_along_axis(places, order, axis=1)
    return places, np.take_along_axis(values, places, axis=1)
