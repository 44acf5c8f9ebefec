"""Make a train and a test set agree on their labels, or make both from one set."""

from collections import Counter, defaultdict
from dataclasses import replace

from rest_repro._errors import InputError
from rest_repro.inputs._cells import spelling_key
from rest_repro.inputs._image_set import UNLABELLED, ImageSet, counted, some

_HELD_OUT = 0.2


def need_labels(images: ImageSet) -> ImageSet:
    if not images.annotations.can_be_learnt:
        has = "only one class" if images.class_count else "no labels"
        raise InputError(
            f"{images.name} has {has}, so there is nothing to learn. Give class folders or a table of labels."
        )
    return images


def hold_out(images: ImageSet) -> tuple[ImageSet, ImageSet]:
    """Train and test: a fifth of each class in whole groups, the same on every machine and for every seed."""
    known = images.annotations
    labels = known.classes or [0] * len(images)
    groups = known.groups or images.names
    members: dict[str, Counter[int]] = defaultdict(Counter)
    for row in known.labelled_rows():
        members[groups[row]][labels[row]] += 1
    left = Counter(labels[row] for row in known.labelled_rows())
    wanted = Counter({label: max(1, round(_HELD_OUT * size)) for label, size in left.items()})
    held = set()
    # From the end, so that the default seed's samples for the metrics reach these images last.
    for group in dict.fromkeys(groups[row] for row in reversed(images.order(0))):
        sizes = members[group]
        if any(wanted[label] > 0 for label in sizes) and all(left[label] > sizes[label] for label in sizes):
            held.add(group)
            wanted.subtract(sizes)
            left.subtract(sizes)
    if not held:
        kind = "group" if known.groups else "image"
        raise InputError(
            f"{images.name} has one {kind} of each class, so none can be held out for testing. Add more."
        )
    kept = [row for row in range(len(images)) if groups[row] not in held]
    tested = [row for row in known.labelled_rows() if groups[row] in held]
    train = images.subset(kept, f"{images.split}, less the held-out fifth")
    test = images.subset(tested, f"a seeded fifth of {images.split}")
    how = (" of each class" if known.classes else "") + (", in whole groups," if known.groups else "")
    test.notes = [
        f"{images.name} has no labelled test split, so a seeded fifth{how} is held out "
        f"({counted(len(test), 'image')}). The metrics may still sample those images."
    ]
    return train, test


def match_labels(test: ImageSet, train: ImageSet) -> ImageSet:
    """The labelled images of `test`, with the label names of `train`. None may be left."""
    known, names = test.annotations, train.annotations.target_names
    unknown = []
    if known.classes is not None:
        exact = {name: number for number, name in enumerate(names)}
        loose = {spelling_key(name): number for name, number in exact.items()}
        if len(loose) < len(exact):  # here spelling tells classes apart
            loose = {}
        numbers = {
            number: exact.get(name, loose.get(spelling_key(name), UNLABELLED))
            for number, name in enumerate(known.class_names)
        }
        unknown = [known.class_names[label] for label in known.classes if numbers.get(label) == UNLABELLED]
        known = replace(known, classes=[numbers.get(label, UNLABELLED) for label in known.classes])
    matched = replace(test, annotations=replace(known, class_names=names))
    if known.classes and known.tags:  # VOC is scored by its other labels, even without a class of train's
        return matched
    matched = matched.subset(known.labelled_rows(), test.split)
    if unknown:
        left = counted(len(unknown), "test image")
        matched.notes.append(f"Left out {left} of classes that train lacks: {some(sorted(set(unknown)))}.")
    return matched
