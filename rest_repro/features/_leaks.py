"""Find the test images that are copies of training images."""

import numpy as np
from numpy.typing import NDArray

from rest_repro.features._embeddings import Embeddings
from rest_repro.features._near_copies import aligned_pairs, as_rows
from rest_repro.features._neighbours import nearest
from rest_repro.features._thumbnails import grey_thumbnails

_PROPOSED = 8


def copied_from(train: Embeddings, test: Embeddings, model: str) -> NDArray[np.intp]:
    """For each labelled image of `test`, the row of `train` that it copies or nearly copies, or -1.

    The model's features only propose images, which finds more crops. The thumbnails decide, since to a model
    the images of a class may be as alike as copies.
    """
    # Each file once, so that its repeats are not taken for a crowd of look-alikes.
    known = {image.digest: place for place, image in enumerate(train.samples.images_of("data"))}
    copied = np.array([known.get(image.digest, -1) for image in test.samples.images_of("data")], np.intp)
    if (copied >= 0).all() or not known:
        return copied
    distinct = list(known.values())
    pool = train[model][np.take(train.samples.feature_rows("data"), distinct)]
    queries, centre = test[model][test.samples.feature_rows("data")], pool.mean(axis=0)
    for features in (pool, queries):
        features -= centre
        features /= np.maximum(np.sqrt(np.vecdot(features, features)), np.finfo(np.float32).tiny)[:, None]
    proposed = nearest(queries, [pool], _PROPOSED)[0]
    trained, tested = (as_rows(grey_thumbnails(side.samples)) for side in (train, test))
    pairs, near = aligned_pairs(tested, trained[distinct], proposed), np.full_like(copied, -1)
    near[pairs[:, 0]] = np.take(distinct, pairs[:, 1])
    return np.where(copied < 0, near, copied)
