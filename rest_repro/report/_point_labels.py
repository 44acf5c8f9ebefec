"""Name the points of a scatter plot in place, so that no line need say whose name it is.

textalloc lists the free places around each point. Its own choice among them is greedy, and in a cluster it
leaves names beside the wrong points, so SciPy chooses for all names at once. Lengths are in points.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rest_repro.report._figure import text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

    Array = NDArray[np.float64]

_NAME_POINTS, _LINE_HEIGHT = 7, 7.4
_GAP = 3  # from a point's centre to its name
_CLEAR = 5  # how much further away any other point should be
_REACH = 60  # the farthest that a name's centre goes from its point, across or up
_SPACE = 3  # between names in one line
_SHORTLIST = 24  # places for each name. With many more, the solver can take a minute in a dense cluster
_MOST_RIVALS = 5  # later names that want a place, on average. Beyond it the solver is slow, and fails


def label_points(
    axes: Axes, points: Array, names: Sequence[str], colours: Sequence[str], line: Array | None
) -> int:
    """Returns how many names found no room. The layout must be settled.

    Names keep off the `line`, given by its ends, where they can.
    """
    from matplotlib.transforms import Affine2D

    from_corner = Affine2D().translate(*-axes.bbox.p0).scale(72 / axes.figure.dpi)
    to_points = axes.transData + from_corner
    room, at = from_corner.transform(axes.bbox.p1), to_points.transform(points)
    ends = None if line is None else to_points.transform(line)
    places = [_places(name, own, at, room, ends) for own, name in enumerate(names)]
    boxes = _all_at_once([one[:_SHORTLIST] for one in places]) or _one_by_one(places)
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": _NAME_POINTS, "zorder": 2.5}
    ground = {"facecolor": "white", "linewidth": 0, "pad": 0}  # interrupts a line that runs behind a name
    for own, box in boxes.items():
        x, y = to_points.inverted().transform((box[:2] + box[2:]) / 2)
        axes.text(x, y, names[own], color=colours[own], bbox=ground, **style)
    return len(names) - len(boxes)


def _places(name: str, own: int, at: Array, room: Array, ends: Array | None) -> Array:
    """Rows of left, bottom, right, top and cost, cheapest first. All lie in `room` and cover no point."""
    from textalloc.candidates import generate_candidates
    from textalloc.overlap_functions import inside_plot, non_overlapping_with_lines

    width, height = 72 * text_inches([name], _NAME_POINTS), _LINE_HEIGHT * len(name.split("\n"))
    (x, y), reach = at[own], width / 2 + _REACH
    # Twelve places touch the point at each pair of gaps, and a coarse grid lies further out.
    gaps = (_GAP, _GAP, 600), (_GAP, -2, 0), (-3, _GAP, 0), (2 * _GAP, 2 * _GAP, 0)
    boxes = np.vstack(
        [
            generate_candidates(width, height, x, y, across, up, reach, _REACH, count, 0, None)  # type: ignore[arg-type]
            for across, up, count in gaps
        ]
    )
    distances = np.linalg.norm(np.clip(at, boxes[:, None, :2], boxes[:, None, 2:]) - at, axis=2)
    contested = np.maximum(distances[:, [own]] + _CLEAR - np.delete(distances, own, axis=1), 0)
    # A name is easiest to read in line with its point, across or up.
    askew = np.abs((boxes[:, :2] + boxes[:, 2:]) / 2 - at[own]).min(axis=1)
    cost = distances[:, own] ** 2 + 2 * (contested**2).sum(axis=1) + askew
    if ends is not None:
        cost += 8 * ~non_overlapping_with_lines(ends.reshape(1, 4), boxes, 0, 0)
    is_free = inside_plot(2, 2, room[0], room[1], boxes) & (distances.min(axis=1) > 0.9 * _GAP)
    return np.column_stack([boxes, cost])[is_free][np.argsort(cost[is_free], kind="stable")]


def _all_at_once(places: Sequence[Array]) -> dict[int, Array]:
    """The box of one place for each name, with no overlap and the least cost. Empty if none are found."""
    from scipy import optimize, sparse

    if not all(map(len, places)):
        return {}
    boxes, cost = np.hsplit(np.vstack(places), [4])
    owner = np.repeat(np.arange(len(places)), list(map(len, places)))
    low, high = boxes[:, :2] - (_SPACE, 0), boxes[:, 2:]
    first, second = np.nonzero(((low[:, None] < high) & (high[:, None] > low)).all(axis=2))
    first, second = (index[owner[first] < owner[second]] for index in (first, second))
    # A row for each place and other name: that place, or one of that name's which overlap it.
    pairs, row = np.unique(first * len(places) + owner[second], return_inverse=True)
    if len(pairs) > _MOST_RIVALS * len(boxes):
        return {}
    cells = np.r_[row, np.arange(len(pairs))], np.r_[second, pairs // len(places)]
    rivals = sparse.csr_array((np.ones(len(cells[0])), cells), (len(pairs), len(boxes)))
    found = optimize.milp(
        cost.ravel(),
        integrality=1,
        bounds=(0, 1),
        constraints=[(owner == np.arange(len(places))[:, None], 1, 1), (rivals, 0, 1)],
        options={"mip_rel_gap": 0.02, "node_limit": 20},  # a time limit would make the result vary
    )
    return {} if found.x is None else dict(enumerate(boxes[found.x > 0.5]))


def _one_by_one(places: Sequence[Array]) -> dict[int, Array]:
    """For a crowded plot: each name takes the cheapest place that is left, if any is."""
    from textalloc.overlap_functions import non_overlapping_with_boxes

    taken: dict[int, Array] = {}
    for own, boxes in enumerate(one[:, :4] for one in places):
        if taken:
            boxes = boxes[non_overlapping_with_boxes(np.array([*taken.values()]), boxes, _SPACE, 0)]
        if len(boxes):
            taken[own] = boxes[0]
    return taken
