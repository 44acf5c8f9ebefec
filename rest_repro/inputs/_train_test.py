"""Make a train and a test set agree on their classes, or make both from one set."""

from collections import Counter
from dataclasses import replace

from rest_repro._errors import InputError
from rest_repro.inputs._image_set import ImageSet, counted, some
from rest_repro.inputs._path_table import spelling_key

_HELD_OUT = 0.2


def need_classes(images: ImageSet) -> ImageSet:
    if (images.class_count or 0) < 2:
        has = "only one class" if images.class_count else "no labels"
        raise InputError(
            f"{images.name} has {has}, and accuracy needs two classes. Give class folders or a CSV of labels."
        )
    return images


def hold_out(images: ImageSet) -> tuple[ImageSet, ImageSet]:
    """Train and test: a fifth of each class, the same on every machine and for every sampling seed."""
    labels = images.annotations.classes or []
    wanted = {label: max(1, round(_HELD_OUT * size)) for label, size in Counter(labels).items() if size > 1}
    held = set()
    # From the end, so that the default seed's samples for the metrics reach these images last.
    for index in reversed(images.order(0)):
        if wanted.get(labels[index]):
            wanted[labels[index]] -= 1
            held.add(index)
    if not held:
        raise InputError(f"{images.name} has one image of each class, so none can be tested on. Add more.")
    kept = [index for index in range(len(images)) if index not in held]
    train = images.subset(kept, f"{images.split}, less the held-out fifth")
    test = images.subset(sorted(held), f"a seeded fifth of {images.split}")
    test.notes = [
        f"{images.name} has no labelled test split, so a seeded fifth of each class "
        f"({counted(len(test), 'image')}) is held out. The metrics may still draw those images."
    ]
    return train, test


def match_classes(test: ImageSet, train: ImageSet) -> ImageSet:
    """`test` with the class numbers of `train`, and without the images of classes that `train` lacks."""
    exact = {name: number for number, name in enumerate(train.annotations.class_names)}
    loose = {spelling_key(name): number for name, number in exact.items()}
    if len(loose) < len(exact):  # here spelling tells classes apart
        loose = {}
    numbers = [exact.get(name, loose.get(spelling_key(name))) for name in test.annotations.class_names]
    if test.annotations.tags:
        # An image's first class may never come first in train, and its other classes still count.
        numbers = [-1 if number is None else number for number in numbers]
    labels = [numbers[label] for label in test.annotations.classes or []]
    kept = [index for index, label in enumerate(labels) if label is not None]
    unknown = [
        name for name, number in zip(test.annotations.class_names, numbers, strict=True) if number is None
    ]
    if not kept:
        raise InputError(
            f"{train.name}: no class of the split {test.split} ({some(unknown) or 'it has no labels'}) is "
            f"one of train's ({some(train.annotations.class_names)}). Name the classes alike in both."
        )
    matched = test.subset(kept, test.split)
    classes = [label for label in labels if label is not None]
    matched.annotations = replace(
        matched.annotations, classes=classes, class_names=train.annotations.class_names
    )
    if unknown:
        left = counted(len(test) - len(kept), "test image")
        matched.notes.append(f"Left out {left} of classes that train lacks: {some(unknown)}.")
    return matched
