"""A target's labelled images, in an order and with a validation part that depend on their content alone."""

import hashlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._options import Task
from rest_repro._records import LazyImage
from rest_repro.inputs import Annotations, DataSpec, ImageSet, Sampler, counted, open_train_test
from rest_repro.train._accuracy import AccuracyMeasure, Targets, measure_of


@dataclass(frozen=True, eq=False)
class Examples:
    images: tuple[LazyImage, ...]
    targets: Targets
    groups: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def fingerprint(self) -> str:
        targets = hashlib.sha256(self.targets.tobytes()).hexdigest()
        return digest_of([image.digest for image in self.images], self.targets.shape, targets, self.groups)

    @property
    def has_numbers(self) -> bool:
        return self.targets.dtype != bool

    def labels(self, task: Task) -> Targets:
        """The targets in the form that `Annotations.targets` gives."""
        if task == "classification":
            return self.targets.argmax(1)
        return self.targets[:, 0] if task == "regression" else self.targets

    def take(self, rows: Sequence[int]) -> "Examples":
        groups = self.groups and tuple(self.groups[row] for row in rows)
        return Examples(tuple(self.images[row] for row in rows), self.targets[list(rows)], groups)

    def in_content_order(self) -> "Examples":
        places = [(image.digest, row.tobytes()) for image, row in zip(self.images, self.targets, strict=True)]
        return self.take(sorted(range(len(self)), key=places.__getitem__))

    def without(self, digests: Container[str]) -> "Examples":
        return self.take([row for row, image in enumerate(self.images) if image.digest not in digests])

    def validation_rows(self, share: float, seed: int) -> tuple[list[int], list[int]]:
        """The rows to fit on and to validate on.

        Each class is on both sides if it can be. The images of a group are on one, and so are copies.
        """
        # scikit-learn's splitters would hold out other images than those behind stored ground truths.
        units, strata = self._units(), self._strata()
        held: set[str] = set()
        for stratum in np.unique(strata):
            names = {units[row] for row in np.flatnonzero(strata == stratum)}
            count = min(max(1, round(share * len(names))), len(names) - 1)
            held.update(sorted(names, key=lambda name: digest_of(seed, name))[:count])
        validating = np.array([unit in held for unit in units])
        if validating.all() or not validating.any():
            raise InputError(
                f"No class has two different {'groups' if self.groups else 'train images'}, so none is left "
                "to validate on. Add images, or give a grid of one point."
            )
        return np.flatnonzero(~validating).tolist(), np.flatnonzero(validating).tolist()

    def _units(self) -> list[str]:
        """For each image, the least digest among those that must stay with it."""
        digests = [image.digest for image in self.images]
        if self.groups is None:
            return digests
        from scipy.cluster.hierarchy import DisjointSet

        joined, first = DisjointSet(digests), dict(zip(self.groups, digests, strict=True))
        for digest, group in zip(digests, self.groups, strict=True):
            joined.merge(digest, first[group])
        least = {joined[name]: name for name in map(min, joined.subsets())}
        return [least[joined[digest]] for digest in digests]

    def _strata(self) -> Targets:
        """Each image's first class. A group counts for its rarest, and numbers are all of one stratum."""
        first = self.targets.argmax(1)
        if self.groups is None:
            return first
        units, sizes = self._units(), np.bincount(first)
        commonest_first = sorted(range(len(self)), key=lambda row: (-sizes[first[row]], first[row]))
        rarest = {units[row]: first[row] for row in commonest_first}
        return np.array([rarest[unit] for unit in units])


class Splits:
    """A target's train and test images. They are hashed when first needed, and once for all models."""

    def __init__(self, train: ImageSet, test: ImageSet, measure: AccuracyMeasure) -> None:
        self.name = train.name
        self.measure = measure
        self.description = {"train": train.description, "test": test.description}
        self._samplers = {"train": Sampler(train), "test": Sampler(test)}
        self.classes = self._annotations("train").target_names

    @cached_property
    def train(self) -> Examples:
        return self._read("train")

    @cached_property
    def test(self) -> Examples:
        return self._read("test")

    def skipped(self, undecodable: dict[str, str]) -> dict[str, dict[str, str]]:
        """For each split, the names passed over and why. `undecodable` adds reasons by digest."""
        skipped = {}
        for split, examples in (("train", self.train), ("test", self.test)):
            skipped[split] = dict(self._samplers[split].skipped)
            for image in examples.images:
                if image.digest in undecodable:
                    skipped[split][image.name] = undecodable[image.digest]
        return {split: names for split, names in skipped.items() if names}

    def notes(self) -> list[str]:
        seen = {image.digest for image in self.train.images}
        copies = sum(image.digest in seen for image in self.test.images)
        notes = [note for sampler in self._samplers.values() for note in sampler.notes()]
        if copies:
            notes.append(f"Train holds copies of {counted(copies, 'test image')}, which flatters accuracy.")
        return list(dict.fromkeys(notes))

    def _annotations(self, split: str) -> Annotations:
        """VOC has a first class and tags: the measure says which are trained on."""
        known = self._samplers[split].image_set.annotations
        if self.measure.task != "multilabel" or known.tags is None:
            return known
        return replace(known, classes=None, class_names=() if split == "train" else self.classes)

    def _read(self, split: str) -> Examples:
        sampler, known = self._samplers[split], self._annotations(split)
        rows = {sampler.image_set.names[row]: row for row in known.labelled_rows()}
        drawn = sampler.random(len(sampler.image_set), seed=0).images
        images = tuple(image for image in drawn if image.name in rows)
        known = known.take([rows[image.name] for image in images])
        targets = as_matrix(known.targets(range(len(images))), known.task, len(self.classes))
        examples = Examples(images, targets, tuple(known.groups) if known.groups else None)
        return examples.in_content_order()


def as_matrix(targets: NDArray, task: Task, classes: int) -> Targets:
    """`Annotations.targets`, with a column for each output of a head."""
    if task == "classification":
        return targets[:, None] == np.arange(classes)
    return targets[:, None] if task == "regression" else targets


def open_splits(spec: DataSpec, *, download: bool) -> Splits:
    """List one target's train and test images. A RestError says what is missing."""
    train, test = open_train_test(spec, download=download)
    return Splits(train, test, measure_of(spec.measure, train.annotations.task))


def readable(splits: Splits, undecodable: Container[str]) -> tuple[Examples, Examples]:
    """Train and test without the images of these digests."""
    train, test = splits.train.without(undecodable), splits.test.without(undecodable)
    if not (train.targets != train.targets[:1]).any() or not len(test):
        two = "with different numbers" if train.has_numbers else "of two classes"
        lacks = f"readable train images {two}" if len(test) else "a readable test image"
        raise InputError(f"{splits.name} lacks {lacks}. Check the files.")
    return train, test
