"""What training reads from an `ImageSet` in which every image has a label."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._files import digest_of
from rest_repro.features import Samples
from rest_repro.inputs import ImageSet

Targets = NDArray[Any]  # (images, outputs of a head): one-hot or multi-hot flags, or one regression target


def labelled_sample(samples: Samples) -> ImageSet:
    """A ranking's labelled images. Their groups are the user's, merged where they share near-duplicates."""
    images = samples.sets["target"].take(samples.rows["data"])
    groups = list(map(str, samples.groups.numbers))
    return replace(images, annotations=replace(images.annotations, groups=groups))


def labels_of(images: ImageSet) -> NDArray[Any]:
    """Class numbers (N,), multi-label flags (N, C), or regression targets (N,)."""
    return images.annotations.targets(range(len(images)))


def target_matrix(images: ImageSet) -> Targets:
    labels, annotations = labels_of(images), images.annotations
    if annotations.task == "classification":
        return labels[:, None] == np.arange(len(annotations.class_names))
    return labels[:, None] if annotations.task == "regression" else labels


def fingerprint(images: ImageSet) -> str:
    """Covers the images' content, order, labels and groups, but not their names."""
    targets, digests = target_matrix(images), [image.digest for image in images.images]
    labels = hashlib.sha256(targets.tobytes()).hexdigest()
    return digest_of(digests, targets.shape, labels, images.annotations.groups or None)


def count_leaked(train: ImageSet, test: ImageSet) -> int:
    """The number of test images with an exact copy among the training images."""
    seen = {image.digest for image in train.images}
    return sum(image.digest in seen for image in test.images)
