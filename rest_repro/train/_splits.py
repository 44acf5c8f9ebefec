"""A target's train and test images, on which ground truth is measured."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from rest_repro._errors import InputError
from rest_repro.inputs import DataSpec, ImageSet, Sampler, open_train_test
from rest_repro.metrics import Measure, truth_measure
from rest_repro.train._labelled import target_matrix


@dataclass(frozen=True)
class Splits:
    """Labelled images, sorted by content so that no result depends on a file's name."""

    train: ImageSet
    test: ImageSet
    measure: Measure

    def without(self, undecodable: Container[str]) -> "Splits":
        """Leave out the images with these digests. Raises if too little remains to train and test on."""
        train, test = (
            split.take([row for row, image in enumerate(split.images) if image.digest not in undecodable])
            for split in (self.train, self.test)
        )
        if not len(test):
            raise InputError(f"{train.name} lacks a readable test image. Check the files.")
        targets = target_matrix(train)
        if (targets == targets[:1]).all():
            varied = "with different values" if self.measure.task == "regression" else "of two classes"
            raise InputError(f"{train.name} lacks readable training images {varied}. Check the files.")
        return Splits(train, test, self.measure)


def open_splits(spec: DataSpec, *, download: bool) -> Splits:
    """List and hash one target's images, once for all models. A RestError says what is missing."""
    train, test = open_train_test(spec, download=download)
    measure = truth_measure(spec.measure, train.annotations.task)
    train = _read(train, measure)
    return Splits(train, _read(test, measure, train.annotations.target_names), measure)


def _read(split: ImageSet, measure: Measure, label_names: Sequence[str] = ()) -> ImageSet:
    """The labelled images that can be read. A multi-label split has `label_names`, or else its own."""
    description, annotations = split.description, split.annotations
    # VOC has both a first class and all labels of each image. The measure says which to train on.
    if measure.task == "multilabel" and annotations.tags is not None:
        annotations = replace(annotations, classes=None, class_names=label_names)
    sampler = Sampler(replace(split, annotations=annotations))
    readable = sampler.random(len(split), seed=0)
    labelled = readable.take(readable.annotations.labelled_rows())
    return replace(
        _sorted_by_content(labelled), whole=description, skipped=sampler.skipped, notes=sampler.notes()
    )


def _sorted_by_content(images: ImageSet) -> ImageSet:
    pairs = zip(images.images, target_matrix(images), strict=True)
    keys = [(image.digest, target.tobytes()) for image, target in pairs]
    return images.take(sorted(range(len(images)), key=keys.__getitem__))
