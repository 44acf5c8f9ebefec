"""A validation split that depends only on the seed and on the images' content, labels and groups."""

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro.inputs import ImageSet
from rest_repro.train._labelled import target_matrix


def validation_split(images: ImageSet, share: float, seed: int) -> tuple[list[int], list[int]]:
    """The training rows and the validation rows.

    Each class is on both sides where possible. A group is never divided, and neither are copies of an image.
    """
    # scikit-learn's splitters would hold out other images than those behind stored ground truths.
    groups = _merged_groups(images)
    strata = _strata(images, groups)
    held_out: set[str] = set()
    for stratum in np.unique(strata):
        names = {groups[row] for row in np.flatnonzero(strata == stratum)}
        count = min(max(1, round(share * len(names))), len(names) - 1)
        held_out.update(sorted(names, key=lambda name: digest_of(seed, name))[:count])
    is_held_out = np.array([group in held_out for group in groups])
    if is_held_out.all() or not is_held_out.any():
        what = "groups" if images.annotations.groups else "training images"
        raise InputError(
            f"No class has two different {what}, so none is left to validate on. "
            "Add images, or give a grid of one point."
        )
    return np.flatnonzero(~is_held_out).tolist(), np.flatnonzero(is_held_out).tolist()


def _merged_groups(images: ImageSet) -> list[str]:
    """Each image's group, once groups that share an image are merged. Its smallest digest names it."""
    digests, groups = [image.digest for image in images.images], images.annotations.groups
    if not groups:
        return digests
    from scipy.cluster.hierarchy import DisjointSet

    merged, member = DisjointSet(digests), dict(zip(groups, digests, strict=True))
    for digest, group in zip(digests, groups, strict=True):
        merged.merge(digest, member[group])
    smallest = {merged[name]: name for name in map(min, merged.subsets())}
    return [smallest[merged[digest]] for digest in digests]


def _strata(images: ImageSet, groups: list[str]) -> NDArray[np.intp]:
    """Each image's first label, or the rarest of those in its group. Regression has a single stratum."""
    first = target_matrix(images).argmax(1)
    if not images.annotations.groups:
        return first
    sizes = np.bincount(first)
    commonest_first = sorted(range(len(images)), key=lambda row: (-sizes[first[row]], first[row]))
    rarest = {groups[row]: first[row] for row in commonest_first}
    return np.array([rarest[group] for group in groups])
