"""What the levels of a tree of folders stand for: splits, classes, or only storage."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from operator import and_

from rest_repro.inputs._cells import spelling_key
from rest_repro.inputs._exclude import STORAGE
from rest_repro.inputs._image_set import counted, some
from rest_repro.inputs._labels import NO_LABEL
from rest_repro.inputs._splits import split_of, split_parts

Folder = tuple[str, ...]  # the names on the way to an image
_CLASS_SHARE = 0.8  # of a split's images must lie in the folders of a level for those to be classes
# `images`, `scans_part_1`, `patient007`, a date, or a camera's `100CANON`.
_STORAGE_NAME = re.compile(
    rf"(?:{STORAGE.pattern})|(?:.*[_ -])?(?:{STORAGE.pattern}|patient|case|video)[_ -]?\d+"
    r"|(?:19|20)\d\d[_.-]\d\d(?:[_.-]\d\d)?|(?-i:\d{3}[A-Z_]{5})",
    re.IGNORECASE,
)


def is_unlabelled(folder: Folder) -> bool:
    return any(map(NO_LABEL.fullmatch, folder))


def take_splits(folders: Collection[Folder]) -> dict[Folder, tuple[str, Folder]] | None:
    """Each folder's split and its other names, from the first level that names splits. Those outside go."""
    depths = range(max(map(len, folders)))
    depth = next((depth for depth in depths if _names_splits(folders, depth)), None)
    if depth is None:
        return None
    inside = [folder for folder in folders if folder[depth:] and split_of(folder[depth])]
    wrapper = next((level for level in range(depth) if len({folder[level] for folder in inside}) > 1), depth)
    found = {folder: (folder[depth], folder[wrapper:depth] + folder[depth + 1 :]) for folder in inside}
    train = min((split for split, _ in found.values()), key=lambda split: (split_of(split) != "train", split))
    return {folder: (train, ("unlabelled",)) for folder in folders if is_unlabelled(folder)} | found


def _names_splits(folders: Collection[Folder], depth: int) -> bool:
    """A `train` is also a vehicle, and `valid` a verdict, so one such name among others proves nothing."""
    below = defaultdict(set)
    for folder in folders:
        below[folder[depth] if folder[depth:] else ""].add(folder[depth + 1 : depth + 2])
    kinds = {split_parts(name) for name in below if split_of(name)}
    trains = [name for name in below if split_of(name) == "train"]
    paired = len(kinds) > len({prefix for prefix, _ in kinds})
    alone = len(below) == len(kinds) == 1
    holds_classes = len(set(map(split_parts, trains))) == 1 and all(len(below[t] - {()}) > 1 for t in trains)
    return paired or alone or holds_classes


def distinguishing_names(folders: Collection[Folder]) -> dict[Folder, Folder]:
    """Each folder without the names that all share, as in `archive/cat/images`. A lone one keeps its last."""
    labelled = [folder for folder in folders if not is_unlabelled(folder)]
    if len(labelled) < 2:
        return {folder: folder[-1:] for folder in folders}
    shared = reduce(and_, map(Counter, labelled))
    shortened = {}
    for folder in folders:
        names = list(folder)
        for name in (shared & Counter(folder)).elements():
            names.remove(name)
        shortened[folder] = tuple(names)
    return shortened


def has_classes(sizes: Mapping[Folder, int], notes: list[str], *, in_split: bool) -> bool:
    """Whether the first level of one split names classes, from the number of images in each folder."""
    sizes = {folder: size for folder, size in sizes.items() if not is_unlabelled(folder)}
    names = sorted({folder[0] for folder in sizes if folder})
    placed = sum(size for folder, size in sizes.items() if len(folder) == 1 or (folder and in_split))
    stored = all(map(_STORAGE_NAME.fullmatch, names))
    if stored or placed < _CLASS_SHARE * sum(sizes.values()) or (len(names) == 1 and () in sizes):
        if len(names) > 1:
            notes.append(
                f"The folders {some(names)} do not look like classes. If they are, pass --label-column 1. "
                "If their subfolders are, pass --label-column 2."
            )
        return False
    if deeper := sorted("/".join(folder) for folder in sizes if len(folder) > 1):
        notes.append(
            f"Merged {counted(len(deeper), 'deeper folder')} ({some(deeper)}) into the classes above. "
            "To make them classes too, pass --label-column 1 2. To make them groups, pass --group-column 2."
        )
    return True


def without_placeholders(labels: Sequence[str], splits: Sequence[str]) -> list[str]:
    """The one folder of a split, as in `test/unknown`, is no class unless the train split has it."""
    names = defaultdict(set)
    for label, split in set(zip(labels, splits, strict=True)):
        names[split].add(spelling_key(label))
    trained = {name for split in names if split_of(split) == "train" for name in names[split]}
    placeholders = {
        split for split, own in names.items() if trained - {""} and len(own) == 1 and not own & trained
    }
    return ["" if split in placeholders else label for label, split in zip(labels, splits, strict=True)]
