"""Find the images that must stay on one side of every split: a group's, and near-copies of each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rest_repro.features._alignment import SIDE as SIDE
from rest_repro.features._near_copies import aligned_pairs, as_rows, close_pairs

ARRAYS_ROUTE = "Python: feature arrays"  # saved embeddings keep it, so it tells what their thumbnails are


@dataclass(frozen=True)
class Groups:
    """Cross-validation groups: the user's own, joined wherever images are near-copies."""

    numbers: NDArray[np.intp]  # for each image, from 0
    copies: int  # how many images repeat another
    classes_are_copies: bool  # most classes are one picture each, which cannot be held out


def find_groups(
    digests: Sequence[str],
    thumbnails: Sequence[bytes] | None,
    groups: Sequence[str] | None,
    classes: NDArray[np.int64] | None,
    *,
    are_pictures: bool = True,
) -> Groups:
    """Without `are_pictures`, the thumbnails are projections of features, which no turn or shift suits."""
    count = len(digests)
    exact, near = _sharing(digests), _near_pairs(tuple(thumbnails or ()), are_pictures)
    copies = _joined(count, exact, near)
    alike = classes is not None and _fill_most_classes(copies, classes)
    if alike:
        copies = _joined(count, exact)
    numbers = _joined(count, _sharing(copies), _sharing(groups)) if groups else copies
    return Groups(numbers, int(count - copies.max() - 1), alike)


def _sharing(values: Sequence[str] | NDArray[np.intp]) -> NDArray[np.intp]:
    """Each row paired with the first that has its value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(inverse)), first[inverse]])


def _joined(count: int, *pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = np.concatenate(pairs)
    graph = coo_array((np.ones(len(links)), links.T), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def _fill_most_classes(copies: NDArray[np.intp], classes: NDArray[np.int64]) -> bool:
    groups_in_class = np.bincount(np.unique(np.column_stack([classes, copies]), axis=0)[:, 0])
    several = np.bincount(classes) > 1
    return bool(several.any() and (groups_in_class[several] == 1).mean() > 0.5)


@lru_cache(maxsize=8)  # a search samples the same images again for every candidate
def _near_pairs(thumbnails: tuple[bytes, ...], are_pictures: bool) -> NDArray[np.intp]:
    rows = as_rows(thumbnails)
    close = close_pairs(rows, are_pictures=are_pictures)
    return np.concatenate([close, aligned_pairs(rows)]) if are_pictures and len(rows) else close
