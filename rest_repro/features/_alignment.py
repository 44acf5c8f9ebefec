"""Lay one thumbnail over another, through turns, mirroring, crops and shifts, and measure how they differ.

A pose is a 2 x 3 affine map from one thumbnail's rows and columns to another's. Both run from -1 to 1.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
SIDE = 20  # of a thumbnail, which is grey
_WINDOW, _WINDOW_SIDE = 0.5, 6  # the middle of a thumbnail, which a moderate crop keeps
_SCALES, _DEGREES, _SHIFT = (0.8, 1, 1.25), (-11, 0, 11), 0.1
_WHOLE = 0.8, 10  # all but the margin
_WHOLE_CREDIT = 2  # a match of the whole is so much less likely by chance than the best of all windows
_STEPS, _LONGEST_STEP = 3, 0.1
_DAMPING = np.diag([1.0] * 6 + [1e-6] * 2)  # of the six moves; damping the brightness would bias them
_DISC = 0.92  # what lies outside is left out, since rotating an image fills its corners
_FINE, _COARSE = 0.9, 3.0  # detail is the difference of two blurs, of these widths in pixels
_FAINTEST = 6.0  # grey levels, below which detail may be noise
_FLAT = 0.4  # the length of the detail that rounding alone gives
_LEAST_OVERLAP = 0.25
_QUARTERS = np.array(
    [np.diag(signs)[::order] for order in (1, -1) for signs in product((1, -1), repeat=2)], np.float32
)


def quarter_turns(rows: Floats) -> list[Floats]:
    """Flattened squares in each of the four turns, also mirrored, in the order of `_QUARTERS`."""
    side = round(rows.shape[-1] ** 0.5)
    squares = rows.reshape(*rows.shape[:-1], side, side)
    return [
        one[..., ::down, ::across].reshape(rows.shape)
        for one in (squares, squares.swapaxes(-1, -2))
        for down, across in product((1, -1), repeat=2)
    ]


def window(thumbnails: Floats, reach: float, side: int, centre: tuple[float, ...] = (0, 0)) -> Floats:
    """A square of each thumbnail, `side` pixels wide, as rows whose dot products are correlations."""
    points = reach * _grid(side)[:2] + np.array(centre, np.float32)[:, None]
    levels = _reader(points) @ _blurred(thumbnails, 1).reshape(-1, SIDE**2).T
    return _unit(levels.T).reshape(*thumbnails.shape[:-1], side**2)


def rough_poses(thumbnails: Floats, others: Floats) -> tuple[Floats, Floats]:
    """Search each thumbnail for each of its own `others`. Gives how unlike they are at best, and the pose."""
    poses, windows = _windows()
    middles = np.stack(quarter_turns(window(others, _WINDOW, _WINDOW_SIDE)), axis=2)
    misses, best = np.empty(others.shape[:2], np.float32), np.empty(others.shape[:2], np.intp)
    for row, thumbnail in enumerate(_blurred(thumbnails, 1)):
        seen = _unit((windows @ thumbnail).reshape(len(poses), -1))
        products = (middles[row].reshape(-1, _WINDOW_SIDE**2) @ seen.T).reshape(others.shape[1], -1)
        best[row], misses[row] = products.argmax(axis=1), 1 - products.max(axis=1)
    quarter, place = np.divmod(best, len(poses))
    found = poses[place]

    # A window of stripes, or of nothing, fits in many places.
    products = np.stack(quarter_turns(window(thumbnails, *_WHOLE)), axis=1) @ window(
        others, *_WHOLE
    ).swapaxes(1, 2)
    whole_misses = (1 - products.max(axis=1)) / _WHOLE_CREDIT
    found[..., :2] = found[..., :2] @ _QUARTERS.swapaxes(1, 2)[quarter]
    found[whole_misses < misses] = _QUARTERS[products.argmax(axis=1)[whole_misses < misses]] @ np.eye(2, 3)
    return np.minimum(misses, whole_misses), found


def aligned_distances(thumbnails: Floats, others: Floats, poses: Floats) -> Floats:
    """For each pair, sqrt(1 - correlation) of the detail where they overlap. A flat one is like no other."""
    seen, inside = _sampled(thumbnails, _refined(thumbnails, others, poses) @ _grid(SIDE))
    mask = (inside & _in_disc(_grid(SIDE))).astype(np.float32)
    points = _grid(SIDE) * mask[:, None]
    plane_of = np.linalg.inv(points @ _grid(SIDE).T + np.eye(3, dtype=np.float32) / 1000) @ points
    weights = {width: _blurred(mask, width) + 1e-6 for width in (_FINE, _COARSE)}

    def around(values: Floats, width: float) -> Floats:
        return _blurred(values * mask, width) / weights[width]

    def detail(levels: Floats) -> Floats:
        """Faint texture counts as much as strong edges, which different parts of one kind share."""
        levels = levels - (plane_of @ levels[..., None])[..., 0] @ _grid(SIDE)  # a gradient of light
        band = around(levels, _FINE) - around(levels, _COARSE)
        band *= mask / np.sqrt(around(band**2, _COARSE) + _FAINTEST**2)
        return band / np.maximum(np.linalg.norm(band, axis=1, keepdims=True), _FLAT)

    correlations = np.vecdot(detail(seen), detail(others)) * (mask.mean(axis=1) > _LEAST_OVERLAP)
    return np.sqrt(np.maximum(1 - correlations, 0))


def varied_share(thumbnails: Floats) -> Floats:
    """The share of each thumbnail that is not flat, beside its steepest edge."""
    slopes = np.hypot(*np.gradient(thumbnails.reshape(-1, SIDE, SIDE), axis=(1, 2))).reshape(thumbnails.shape)
    slopes = slopes[:, _in_disc(_grid(SIDE))]
    return (slopes > np.maximum(slopes.max(axis=1, keepdims=True) / 20, 1)).mean(axis=1, dtype=np.float32)


def _refined(thumbnails: Floats, others: Floats, poses: Floats) -> Floats:
    """Gauss-Newton steps on each pair's squared difference, with brightness and contrast left free."""
    thumbnails, others = _blurred(thumbnails, _FINE), _blurred(others, _FINE)
    disc = _in_disc(_grid(SIDE))
    points, levels = _grid(SIDE)[:, disc], others[:, None, disc]
    slopes = np.gradient(others.reshape(-1, SIDE, SIDE), 2 / SIDE, axis=(1, 2))
    moves = [slope.reshape(-1, 1, SIDE**2)[..., disc] * points for slope in slopes]
    terms = np.hstack([*moves, levels - levels.mean(axis=2, keepdims=True), np.ones_like(levels)])
    for _ in range(_STEPS):
        seen, inside = _sampled(thumbnails, poses @ points)
        used = terms * inside[:, None]
        fit = np.linalg.solve(used @ terms.swapaxes(1, 2) + _DAMPING, used @ seen[..., None])[..., 0]
        step = (fit[:, :6] / np.maximum(fit[:, 6:7], 0.3)).clip(-_LONGEST_STEP, _LONGEST_STEP)
        poses = poses - poses[..., :2] @ step.reshape(-1, 2, 3).astype(np.float32)
    return poses


def _sampled(thumbnails: Floats, points: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Each thumbnail's levels at its own points, and which of those lie in its disc."""
    places, shares = _bilinear(points[:, 0], points[:, 1])
    levels, first = thumbnails.ravel(), SIDE**2 * np.arange(len(thumbnails))[:, None]
    seen = np.sum([levels[first + at] * share for at, share in zip(places, shares, strict=True)], axis=0)
    return seen, _in_disc(points)


def _reader(points: Floats) -> Any:
    """A sparse matrix that gives any thumbnail's levels at these points."""
    from scipy.sparse import csr_array

    (places, shares), count = _bilinear(*points), points.shape[1]
    cells = np.tile(np.arange(count), 4), np.concatenate(places)
    return csr_array((np.concatenate(shares), cells), shape=(count, SIDE**2))


def _bilinear(*point: Floats) -> tuple[list[NDArray[np.intp]], list[Floats]]:
    """The four pixels around each point, and their shares."""
    down, across = ((one * (SIDE / 2) + (SIDE - 1) / 2).clip(0, SIDE - 1.001) for one in point)
    top, left = np.floor(down), np.floor(across)
    first, down, across = (top * SIDE + left).astype(np.intp), down - top, across - left
    shares = [row * column for row in (1 - down, down) for column in (1 - across, across)]
    return [first, first + 1, first + SIDE, first + SIDE + 1], shares


@cache
def _windows() -> tuple[Floats, Any]:
    """The poses in which a middle is looked for, and a matrix that reads all their windows."""
    listed = []
    for scale, angle in product(_SCALES, np.radians(_DEGREES)):
        reach = round((1 - scale * _WINDOW) / _SHIFT) - 1
        cosine, sine = scale * np.cos(angle), scale * np.sin(angle)
        shifts = product(_SHIFT * np.arange(-reach, reach + 1), repeat=2)
        listed += [[[cosine, -sine, down], [sine, cosine, across]] for down, across in shifts]
    poses = np.array(listed, np.float32)
    return poses, _reader(
        np.hstack(list(poses[..., :2] @ (_WINDOW * _grid(_WINDOW_SIDE)[:2]) + poses[..., 2:]))
    )


def _blurred(rows: Floats, width: float) -> Floats:
    gaps = np.subtract.outer(*2 * [np.arange(SIDE, dtype=np.float32)]) / width
    weights = np.exp(-(gaps**2) / 2) * (abs(gaps) < 4)
    weights /= weights.sum(axis=0)
    return (weights.T @ rows.reshape(-1, SIDE, SIDE) @ weights).reshape(rows.shape)


def _unit(squares: Floats) -> Floats:
    """Of unit length, and less the best plane, since any two gradients of light look alike."""
    planes = _grid(round(squares.shape[-1] ** 0.5))
    rest = squares - squares @ (planes.T / np.vecdot(planes, planes)) @ planes
    return rest / np.maximum(np.sqrt(np.vecdot(rest, rest)), 1)[..., None]


@cache
def _grid(side: int) -> Floats:
    """The centres of a square's pixels, as three rows: down, across, and ones."""
    centres = (2 * np.indices((side, side)).reshape(2, -1) + 1) / side - 1
    return np.vstack([centres, np.ones(side**2)]).astype(np.float32)


def _in_disc(points: Floats) -> NDArray[np.bool_]:
    return points[..., 0, :] ** 2 + points[..., 1, :] ** 2 < _DISC**2
