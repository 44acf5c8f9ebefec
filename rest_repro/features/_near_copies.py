"""Decide which thumbnails are near-copies: pairs that are close, and that a gap sets apart from the others.

Closeness alone would not do: photographs of one kind of part, in one pose, are all close.
Distances are sqrt(1 - correlation).
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rest_repro.features._alignment import (
    SIDE,
    Floats,
    aligned_distances,
    quarter_turns,
    rough_poses,
    varied_share,
    window,
)
from rest_repro.features._neighbours import nearest, nearest_others

Places = NDArray[np.intp]
# As thumbnails lie, copies are at most this far apart, and others this many times as far.
_FARTHEST, _GAP = 0.45, 1.5
_NOISE = 0.01
_MOST_COPIES = 32
_MARGIN = 2  # left out, since turning an image fills its corners
_TURNS = (0, -5, 5, -10, 10)  # degrees
# Aligning brings look-alikes closer too, so the gap must be wider: to the first image after a few versions of
# one picture, or wider still to the images after many versions.
_FEW_VERSIONS, _FEW_GAP = 5, 4
_MANY_VERSIONS, _MANY_GAP = 37, 6
_ALIGNED_NOISE, _ALIGNED_FARTHEST = 0.02, 0.18
_PLAIN, _PLAIN_FARTHEST = 0.55, 0.08  # a plain image varies in less than this share of its area
_ROUNDING = 0.25  # grey levels
# Of each image's neighbours, so many are searched roughly, and the best of those are aligned.
_SEARCHED, _ALIGNED, _TRIED_FIRST, _DISTANT = 20, 10, 2, 3
# Neighbours are found by the outline of the middle, as it lies, shifted and zoomed.
_REACH, _OUTLINE = 0.7, 6
_WINDOWS = (
    (1, (0, 0)),
    *((1, shift) for shift in product((-0.17, 0.17), repeat=2)),
    (0.8, (0, 0)),
    (1.25, (0, 0)),
)
_BLOCK = 64


def as_rows(thumbnails: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE**2).astype(np.float32)


def close_pairs(thumbnails: Floats, *, are_pictures: bool) -> Places:
    """Pairs that are close as they lie. Pictures may also be mirrored, or rotated a little."""
    if len(thumbnails) <= 2:
        return np.empty((0, 2), np.intp)
    views = (thumbnails @ view for view in _views()) if are_pictures else [_inner(thumbnails)]
    most = min(_MOST_COPIES, max(1, len(thumbnails) // 4))
    standardised = [_standardised(view) for view in views]
    places, likeness = nearest_others(standardised[0], standardised, most + 1)
    distances = np.sqrt(np.maximum(1 - likeness, _NOISE**2))
    before_gap = (distances[:, 1:] > _GAP * distances[:, :-1]) & (distances[:, :-1] < _FARTHEST)
    rows, ranks = np.nonzero(distances <= (distances[:, :-1] * before_gap).max(axis=1, keepdims=True))
    found = set(zip(rows.tolist(), places[rows, ranks].tolist(), strict=True))
    return np.array([pair for pair in found if pair[::-1] in found], np.intp).reshape(-1, 2)


def aligned_pairs(thumbnails: Floats, pool: Floats | None = None, proposed: Places | None = None) -> Places:
    """Pairs that are close once one is turned, scaled and shifted onto the other.

    Args:
        pool: Where the second of each pair comes from, if not from `thumbnails` too.
        proposed: For each thumbnail, places in `pool` to try beside those that look most like it.
    """
    alike, distant = _look_alikes(thumbnails, pool)
    pool, width = thumbnails if pool is None else pool, min(_SEARCHED, alike.shape[1] // len(_WINDOWS))
    listed = alike if proposed is None else np.hstack([proposed, alike])
    found = [np.empty((0, 2), np.intp)]
    for start in range(0, len(thumbnails) if width else 0, _BLOCK):
        block = slice(start, start + _BLOCK)
        near = np.array([np.resize(list(dict.fromkeys(row)), width) for row in listed[block].tolist()])
        found.append(_confirmed(thumbnails[block], pool, near, distant[block]) + np.array([start, 0]))
    return np.concatenate(found)


def _look_alikes(thumbnails: Floats, pool: Floats | None) -> tuple[Places, Places]:
    """Each window's nearest middles, the first of each first; and a few that lie beyond many versions."""
    middles = quarter_turns(window(thumbnails if pool is None else pool, _REACH, _OUTLINE))
    search, found = nearest_others if pool is None else nearest, []
    for scale, centre in _WINDOWS:
        queries = window(thumbnails, scale * _REACH, _OUTLINE, centre)
        found.append(search(queries, middles, _MANY_VERSIONS + _DISTANT)[0])
    return np.stack(found, axis=2)[:, :_SEARCHED].reshape(len(thumbnails), -1), found[0][:, -_DISTANT:]


def _confirmed(thumbnails: Floats, pool: Floats, near: Places, distant: Places) -> Places:
    rows, width = np.arange(len(thumbnails))[:, None], near.shape[1]
    places, varied = np.hstack([near, distant]), varied_share(thumbnails)
    misses, poses = rough_poses(thumbnails, pool[places])
    # Any disc on a flat ground is a shifted and scaled copy of any other, so plain shapes are only turned.
    plain = varied < _PLAIN
    misses[plain] = _differences(thumbnails[plain], pool[places[plain]])
    # The plainer an image, the better it fits others of its kind, and too few of those may be at hand.
    limits = np.where(plain, _PLAIN_FARTHEST, varied**2 * _ALIGNED_FARTHEST)
    kept = np.hstack([np.argsort(misses[:, :width])[:, :_ALIGNED], width + np.indices(distant.shape)[1]])
    places, poses, misses = places[rows, kept], poses[rows, kept], misses[rows, kept]

    def distances(some: Places, ranks: slice) -> Floats:
        pairs = zip(places[some, ranks].T, poses[some, ranks].swapaxes(0, 1), strict=True)
        aligned = np.column_stack([aligned_distances(thumbnails[some], pool[at], pose) for at, pose in pairs])
        return np.maximum(np.where(plain[some, None], misses[some, ranks], aligned), _ALIGNED_NOISE)

    # Most images have nothing within their limit, and need no rivals.
    suspects = np.flatnonzero(distances(rows[:, 0], slice(_TRIED_FIRST)).min(axis=1) < limits)
    if not len(suspects):
        return np.empty((0, 2), np.intp)
    close, far = np.hsplit(distances(suspects, slice(None)), [-distant.shape[1]])
    rival = np.sort(close)[:, : _FEW_VERSIONS + 1].max(axis=1)
    before_gap = np.maximum(rival / _FEW_GAP, np.median(far, axis=1) / _MANY_GAP)
    which, ranks = np.nonzero(close < np.minimum(before_gap, limits[suspects])[:, None])
    return np.column_stack([suspects[which], places[suspects[which], ranks]])


def _differences(thumbnails: Floats, others: Floats) -> Floats:
    """From each of its own `others`, in the best turn, over its own contrast. A flat one is like no other."""
    levels = np.min(
        [abs(turned[:, None] - others).mean(axis=2) for turned in quarter_turns(thumbnails)], axis=0
    )
    return (levels + _ROUNDING) / (thumbnails.std(axis=1, keepdims=True) + _ROUNDING)


@cache
def _views() -> list[Floats]:
    """Matrices that rotate a thumbnail, perhaps mirror it, and cut off its margin."""
    impulses = [Image.fromarray(one) for one in np.eye(SIDE**2, dtype=np.float32).reshape(-1, SIDE, SIDE)]
    views = []
    for degrees in _TURNS:
        turned = np.stack([np.asarray(one.rotate(degrees, Image.Resampling.BILINEAR)) for one in impulses])
        views += [_inner(turned), _inner(turned[:, :, ::-1])]
    return views


def _inner(thumbnails: Floats) -> Floats:
    squares = thumbnails.reshape(-1, SIDE, SIDE)
    return squares[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].reshape(len(squares), -1)


def _standardised(rows: Floats) -> Floats:
    """A flat image stays near zero, and so is like no other."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), SIDE)
