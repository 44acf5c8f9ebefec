"""Find the test images that are copies of training images."""

import numpy as np
from numpy.typing import NDArray

from rest_repro.features._copies import find_groups
from rest_repro.features._embeddings import Embeddings


def copied_from(train: Embeddings, test: Embeddings, model: str) -> NDArray[np.bool_]:
    """For each image of the role "data" of `test`, whether it is a copy or near-copy of one of `train`."""
    sides = train.samples, test.samples
    digests = [image.digest for side in sides for image in side.images_of("data")]
    thumbnails = [side.thumbnails[row] for side in sides if side.thumbnails for row in side.rows["data"]]
    numbers = find_groups(
        digests, thumbnails if len(thumbnails) == len(digests) else None, None, None
    ).numbers
    count = len(train.samples.rows["data"])
    return np.isin(numbers[count:], numbers[:count])
