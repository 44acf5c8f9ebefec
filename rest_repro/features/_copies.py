"""Find the images that must stay on one side of every split: a group's, and near-copies of each other."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rest_repro._store import remembered
from rest_repro.features._alignment import SIDE as SIDE
from rest_repro.features._near_copies import aligned_pairs, as_rows, close_pairs

_VERSION = 1  # raise this whenever the same thumbnails would give other pairs
_FEWEST_GROUPS = 10
ARRAYS_ROUTE = "Python: feature arrays"  # saved embeddings keep it, so it tells what their thumbnails are


@dataclass(frozen=True)
class Groups:
    """Cross-validation groups: the user's own, joined wherever images are near-copies."""

    numbers: NDArray[np.intp]  # for each image, from 0
    originals: NDArray[np.intp]  # likewise, but shared only by copies and near-copies
    classes_are_copies: bool  # most classes are one picture each, which cannot be held out

    @property
    def copies(self) -> int:
        """How many images repeat another."""
        return int(len(self.originals) - self.originals.max() - 1)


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
    exact, near = _sharing(digests), _near_pairs(thumbnails or (), are_pictures)
    copies = _joined(count, exact, near)
    alike = classes is not None and _fill_most_classes(copies, classes)
    numbers = _with_groups(copies, groups)
    # One false pair would join two of a few sites or patients, and leave too few to hold out.
    if alike or (groups and numbers.max() + 1 < min(_FEWEST_GROUPS, len(set(groups)))):
        copies = _joined(count, exact)
        numbers = _with_groups(copies, groups)
    return Groups(numbers, copies, alike)


def _with_groups(copies: NDArray[np.intp], groups: Sequence[str] | None) -> NDArray[np.intp]:
    return _joined(len(copies), _sharing(copies), _sharing(groups)) if groups else copies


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


def _near_pairs(thumbnails: Sequence[bytes], are_pictures: bool) -> NDArray[np.intp]:
    rows = as_rows(thumbnails)
    if not (are_pictures and len(rows)):
        return close_pairs(rows, are_pictures=False)

    def search() -> list[list[int]]:
        return [*close_pairs(rows, are_pictures=True).tolist(), *aligned_pairs(rows).tolist()]

    # Aligning takes seconds, and a search samples the same images again for every candidate.
    question = "near-copies", _VERSION, hashlib.sha256(b"".join(thumbnails)).hexdigest()
    return np.array(remembered(question, search), np.intp).reshape(-1, 2)
