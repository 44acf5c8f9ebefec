"""Which flips leave these images and their labels as they are, and so may be used to augment them.

A flipped aerial photograph is a new example. A flipped left arrow is a wrong one, and an upside-down dog is
of no use. Where a flip is a symmetry, the change that it makes to an image's features has no preferred sign.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rest_repro._records import Geometry
from rest_repro.train._batches import Augmentation, Pixels
from rest_repro.train._labelled import Targets

TESTED_IMAGES = 64
_SIGNIFICANT = 2.5  # standard errors. To refuse a harmless flip costs little

Flip = Callable[[Pixels], Pixels]  # of one image or of a batch


def mirror(pixels: Pixels) -> Pixels:
    return np.flip(pixels, -2)


def upside_down(pixels: Pixels) -> Pixels:
    return np.flip(pixels, -3)


def diagonal(pixels: Pixels) -> Pixels:
    return np.swapaxes(pixels, -2, -3)


def symmetries_of(
    pixels: Pixels, targets: Targets, features_of: Callable[[Pixels], NDArray[np.float32]]
) -> list[Flip]:
    """With all three, every quarter turn is reached too."""
    plain = features_of(pixels)

    def is_symmetry(flip: Flip) -> bool:
        return not _is_systematic(features_of(np.ascontiguousarray(flip(pixels))) - plain, targets)

    found: list[Flip] = [flip for flip in (mirror, upside_down) if is_symmetry(flip)]
    if len(found) == 2 and pixels.shape[1] == pixels.shape[2] and is_symmetry(diagonal):
        found.append(diagonal)
    return found


def with_flips(augment: Augmentation, flips: Sequence[Flip]) -> Augmentation:
    def flipped(image: Image.Image, geometry: Geometry, generator: np.random.Generator) -> Pixels:
        pixels = augment(image, geometry, generator)
        for flip in flips:
            pixels = flip(pixels) if generator.random() < 0.5 else pixels
        return pixels

    return flipped


def _is_systematic(changes: NDArray[np.float32], targets: Targets) -> bool:
    """Whether the changes point the same way for all images, or for those with like labels.

    Under a symmetry each change could as well have the opposite sign, which gives the standard error.
    """
    directions = changes / np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-12)
    cosines, centred = np.triu(directions @ directions.T, 1), targets - targets.mean(axis=0)
    sums = (cosines, cosines * (centred @ centred.T))
    return any(terms.sum() > _SIGNIFICANT * np.linalg.norm(terms) for terms in sums)
