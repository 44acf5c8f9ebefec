"""Find the images that must stay on one side of every split: a group's, and near-copies of each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 20  # of a thumbnail, which is grey
_MARGIN = 2  # left out, since turning an image fills its corners
_TURNS = (0, -5, 5, -10, 10)  # degrees
# Distances are sqrt(1 - correlation). Copies are at most this far apart, and others this many times as far.
_FARTHEST, _GAP = 0.45, 1.5
_NOISE = 0.01
_MOST_COPIES = 32
_BLOCK_VALUES = 2**24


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
) -> Groups:
    count = len(digests)
    exact, near = _sharing(digests), _near_pairs(thumbnails) if thumbnails else np.empty((0, 2), np.intp)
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


def _near_pairs(thumbnails: Sequence[bytes]) -> NDArray[np.intp]:
    """Pairs that are close, and that a gap sets apart from all other images.

    Closeness alone would not do: photographs of one kind of part, in one pose, are all close.
    """
    pixels = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(len(thumbnails), -1).astype(np.float32)
    plain, *turned = (_standardised(pixels @ view) for view in _views())
    most, height = min(_MOST_COPIES, max(1, len(plain) // 4)), max(1, _BLOCK_VALUES // len(plain))
    found: set[tuple[int, int]] = set()
    for start in range(0, len(plain) if len(plain) > 2 else 0, height):
        block = plain[start : start + height]
        likeness = block @ plain.T
        for view in turned:
            np.maximum(likeness, block @ view.T, out=likeness)
        np.fill_diagonal(likeness[:, start:], -1)
        distances = np.sqrt(np.maximum(1 - likeness, _NOISE**2))
        nearest = np.sort(np.partition(distances, most, axis=1)[:, : most + 1], axis=1)
        before_gap = (nearest[:, 1:] > _GAP * nearest[:, :-1]) & (nearest[:, :-1] < _FARTHEST)
        rows, columns = np.nonzero(distances <= (nearest[:, :-1] * before_gap).max(axis=1, keepdims=True))
        found.update(zip((rows + start).tolist(), columns.tolist(), strict=True))
    return np.array([pair for pair in found if pair[::-1] in found], np.intp).reshape(-1, 2)


@cache
def _views() -> list[NDArray[np.float32]]:
    """Matrices that turn a thumbnail, perhaps mirror it, and cut off its margin."""
    impulses = [Image.fromarray(one) for one in np.eye(SIDE**2, dtype=np.float32).reshape(-1, SIDE, SIDE)]
    views = []
    for degrees in _TURNS:
        turned = np.stack([np.asarray(one.rotate(degrees, Image.Resampling.BILINEAR)) for one in impulses])
        inner = turned[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        views += [inner.reshape(SIDE**2, -1), inner[:, :, ::-1].reshape(SIDE**2, -1)]
    return views


def _standardised(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """A flat image stays near zero, and so is like no other."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), SIDE)
