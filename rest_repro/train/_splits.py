"""A target's labelled images, in an order and with a validation part that depend on their content alone."""

import hashlib
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._records import LazyImage
from rest_repro.inputs import DataSpec, ImageSet, Sampler, counted, open_train_test
from rest_repro.train._accuracy import MEASURES, AccuracyMeasure


@dataclass(frozen=True, eq=False)
class Examples:
    images: tuple[LazyImage, ...]
    targets: NDArray[np.bool_]  # a row for each image and a column for each class

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def fingerprint(self) -> str:
        targets = hashlib.sha256(np.packbits(self.targets).tobytes()).hexdigest()
        return digest_of([image.digest for image in self.images], self.targets.shape, targets)

    def take(self, rows: Sequence[int]) -> "Examples":
        return Examples(tuple(self.images[row] for row in rows), self.targets[list(rows)])

    def without(self, digests: Container[str]) -> "Examples":
        return self.take([row for row, image in enumerate(self.images) if image.digest not in digests])

    def validation_rows(self, share: float, seed: int) -> tuple[list[int], list[int]]:
        """The rows to fit on and to validate on. Each class is on both sides if it can be; copies on one."""
        # scikit-learn's splitters would hold out other images than those behind stored ground truths.
        first = self.targets.argmax(1)
        held: set[str] = set()
        for label in np.unique(first):
            digests = {self.images[row].digest for row in np.flatnonzero(first == label)}
            count = min(max(1, round(share * len(digests))), len(digests) - 1)
            held.update(sorted(digests, key=lambda digest: digest_of(seed, digest))[:count])
        validating = np.array([image.digest in held for image in self.images])
        if validating.all() or not validating.any():
            raise InputError(
                "No class has two different train images, so none is left to validate on. "
                "Add images, or give a grid of one point."
            )
        return np.flatnonzero(~validating).tolist(), np.flatnonzero(validating).tolist()


class Splits:
    """A target's train and test images. They are hashed when first needed, and once for all models."""

    def __init__(self, train: ImageSet, test: ImageSet, measure: AccuracyMeasure) -> None:
        self.name = train.name
        self.measure = measure
        self.description = {"train": train.description, "test": test.description}
        self._samplers = {"train": Sampler(train), "test": Sampler(test)}
        several = train.annotations.tags if measure.multilabel else None
        self.classes = (
            sorted({name for names in several for name in names or ()})
            if several
            else train.annotations.class_names
        )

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

    def _read(self, split: str) -> Examples:
        image_set = self._samplers[split].image_set
        if self.measure.multilabel and image_set.annotations.tags:
            columns = {name: column for column, name in enumerate(self.classes)}
            labels = [
                [columns[name] for name in names or () if name in columns]
                for names in image_set.annotations.tags
            ]
        else:
            labels = [[label] if label >= 0 else [] for label in image_set.annotations.classes or []]
        by_name = dict(zip(image_set.names, labels, strict=True))
        drawn = self._samplers[split].random(len(image_set), seed=0).images
        images = sorted(
            (image for image in drawn if by_name[image.name]),
            key=lambda image: (image.digest, by_name[image.name]),
        )
        targets = np.zeros((len(images), len(self.classes)), bool)
        for row, image in enumerate(images):
            targets[row, by_name[image.name]] = True
        return Examples(tuple(images), targets)


def open_splits(spec: DataSpec, *, download: bool) -> Splits:
    """List one target's train and test images. A RestError says what is missing."""
    return Splits(*open_train_test(spec, download=download), MEASURES[spec.measure])


def readable(splits: Splits, undecodable: Container[str]) -> tuple[Examples, Examples]:
    """Train and test without the images of these digests."""
    train, test = splits.train.without(undecodable), splits.test.without(undecodable)
    if train.targets.any(0).sum() < 2 or not len(test):
        lacks = "readable train images of two classes" if len(test) else "a readable test image"
        raise InputError(f"{splits.name} lacks {lacks}. Check the files.")
    return train, test
