"""The strata of a capped labelled sample, and the weights that make it stand for the whole set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rest_repro._options import DEFAULT_LABELLED_SAMPLES
from rest_repro.inputs._image_set import Annotations, ImageSet

# Cross-validation holds out one of these and learns from the others, so with fewer it falls far short.
_ENOUGH_TO_JUDGE = 5


def default_cap(known: Annotations) -> int:
    """The cap on the labelled sample. It is higher where the usual one would leave classes too few images."""
    sizes = known.counts()["sizes"] or {}
    return max(DEFAULT_LABELLED_SAMPLES, sum(min(size, _ENOUGH_TO_JUDGE) for size in sizes.values()))


def strata_of(images: ImageSet) -> Sequence[int]:
    """Each image's class, or its rarest label. Those without any are a stratum too, and regression is one."""
    known = images.annotations
    if known.task != "multilabel":
        return known.classes or [0] * len(images)
    sizes = (images.whole or {}).get("sizes") or known.counts()["sizes"]
    places = {name: place for place, name in enumerate(sorted(known.target_names, key=sizes.__getitem__))}
    none = len(places)
    return [min((places.get(tag, none) for tag in tags or ()), default=none) for tags in known.tags or ()]


def stratum_sizes(images: ImageSet) -> list[float]:
    """In the set that `images` were sampled from. Where that is not recorded, they were a random sample."""
    whole, strata = images.whole or {}, strata_of(images)
    if images.annotations.task == "classification" and whole.get("sizes"):
        return [whole["sizes"].get(name, 0) for name in images.annotations.class_names]
    sizes = Counter(strata[row] for row in images.annotations.labelled_rows())
    scale = whole.get("labelled", sizes.total()) / max(sizes.total(), 1)
    return whole.get("strata") or [scale * sizes[stratum] for stratum in range(max(sizes, default=-1) + 1)]


def sampling_weights(images: ImageSet, rows: Sequence[int]) -> NDArray[np.float64]:
    """For each of these labelled rows: how many images of the whole set it stands for."""
    sizes, strata = np.array(stratum_sizes(images)), np.array(strata_of(images))[list(rows)]
    if len(rows) + len(images.skipped) >= round(sizes.sum()):
        return np.ones(len(rows))
    return sizes[strata] / np.bincount(strata)[strata]
