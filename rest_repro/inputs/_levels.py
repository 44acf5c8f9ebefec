"""What the levels of a tree of folders stand for: splits, classes, or only storage."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import and_

from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._file_names import STORAGE
from rest_repro.inputs._image_set import counted, printable, some
from rest_repro.inputs._labels import UNLABELLED_NAME
from rest_repro.inputs._splits import called, joined_split_names, named_splits, split_of, split_parts

Folder = tuple[str, ...]  # the names on the way to an image
Place = tuple[str, Folder]  # a split, and a folder in it
_CLASS_SHARE = 0.8  # of a split's images must lie in the folders of a level for those to be classes
# `images`, `scans_part_1`, `patient007`, a date, or a camera's `100CANON`.
_STORAGE_NAME = re.compile(
    rf"(?:{STORAGE.pattern})|(?:.*[_ -])?(?:{STORAGE.pattern}|patient|case|video)[_ -]?\d+"
    r"|(?:19|20)\d\d[_.-]\d\d(?:[_.-]\d\d)?|(?-i:\d{3}[A-Z_]{5})",
    re.IGNORECASE,
)


def is_unlabelled(folder: Folder) -> bool:
    return any(map(UNLABELLED_NAME.fullmatch, folder))


def places(files: Sequence[str], options: ReadOptions) -> dict[str, Place]:
    """Each file's split and its distinguishing folders. Files outside the splits are left out."""
    homes = {file: posixpath.dirname(file) for file in files}
    folders = {home: tuple(printable(home).split("/")) if home else () for home in set(homes.values())}
    placed = {}
    if options.split != "none":
        joined = joined_split_names(set().union(*folders.values()))
        folders = {home: sum((joined.get(name, (name,)) for name in folders[home]), ()) for home in folders}
        placed = _take_splits(set(folders.values()), named_splits(options))
    placed = placed or {folder: ("", folder) for folder in folders.values()}
    by_split = defaultdict(set)
    for split, folder in placed.values():
        by_split[split].add(folder)
    short = {split: _distinguishing_names(inside) for split, inside in by_split.items()}
    placed = {whole: (split, short[split][folder]) for whole, (split, folder) in placed.items()}
    return {file: placed[folders[home]] for file, home in homes.items() if folders[home] in placed}


def _take_splits(folders: Collection[Folder], named: Sequence[str]) -> dict[Folder, Place]:
    """Each folder's split and its other names, from the first level that holds splits."""
    given = {name for one in named for name in called(set().union(*folders), one)}
    levels = [depth for depth in range(max(map(len, folders))) if _names_splits(folders, depth)]
    levels += sorted({folder.index(name) for folder in folders for name in given.intersection(folder)})
    if not levels:
        return {}
    depth = levels[0]
    inside = [folder for folder in folders if folder[depth:]]
    if _names_splits(folders, depth) and all(map(split_of, named)):
        inside = [folder for folder in inside if split_of(folder[depth])]
    wrapper = next((level for level in range(depth) if len({folder[level] for folder in inside}) > 1), depth)
    found = {folder: (folder[depth], folder[wrapper:depth] + folder[depth + 1 :]) for folder in inside}
    # Beside `holdout/cat`, a `cat` that holds no such folders is a class, and not one more split.
    classes = {name for split, folder in found.values() if split in given for name in folder}
    rest = [folder for folder in inside if folder[depth] not in given and not split_of(folder[depth])]
    if any(one[depth] in classes for one in rest) and all(classes.isdisjoint(found[one][1]) for one in rest):
        found |= {folder: ("(the rest)", folder[wrapper:]) for folder in rest}
    train = min((split for split, _ in found.values()), key=lambda split: (split_of(split) != "train", split))
    # Unlabelled images outside the splits join train, below no class.
    return {folder: (train, ("", "unlabelled")) for folder in folders if is_unlabelled(folder)} | found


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


def _distinguishing_names(folders: Collection[Folder]) -> dict[Folder, Folder]:
    """Each folder without the names that all share, as in `archive/cat/images`. A lone one keeps its last."""
    labelled = {folder for folder in folders if not is_unlabelled(folder)}
    if len(labelled) < 2:
        return {folder: folder if "" in folder else folder[-1:] for folder in folders}
    # A picture that lies above all the others, such as a README's, says nothing about their folders.
    top = min(labelled, key=len)
    below = labelled - {top} if all(folder[: len(top)] == top for folder in labelled) else labelled
    shared = reduce(and_, map(Counter, below if len(below) > 1 else labelled))
    shortened = {}
    for folder in folders:
        names = list(folder)
        for name in (shared & Counter(folder)).elements():
            names.remove(name)
        shortened[folder] = tuple(names)
    return shortened


def splits_with_classes(placed: Iterable[Place], task: str, notes: list[str], *, nested: bool) -> set[str]:
    """The splits whose first level names classes. `nested` allows images at any depth below a class."""
    sizes: dict[str, Counter[Folder]] = defaultdict(Counter)
    for (split, folder), size in Counter(placed).items():
        sizes[split].update({} if is_unlabelled(folder) else {folder: size})
    # The splits are laid out alike as a rule, so only the largest gets notes.
    told = {max(sizes, key=lambda split: sizes[split].total()): notes}
    return {one for one in sizes if _has_classes(sizes[one], task, told.get(one, []), nested or bool(one))}


def _has_classes(sizes: Counter[Folder], task: str, notes: list[str], nested: bool) -> bool:
    names = sorted({folder[0] for folder in sizes if folder})
    # `cat/Imgs` and `dog/images`, or `cat/raw` and `dog/raw`, hold their images as directly as `cat` does.
    deeper = {folder for folder in sizes if not all(STORAGE.fullmatch(name.lower()) for name in folder[1:])}
    if len(deeper) > 1 and len({folder[1:] for folder in deeper}) == 1:
        deeper = set()
    placed = sum(size for folder, size in sizes.items() if folder and (nested or folder not in deeper))
    doubtful = all(map(_STORAGE_NAME.fullmatch, names)) or placed < _CLASS_SHARE * sizes.total()
    if len(names) < 2:
        return not (doubtful or () in sizes or split_of(names[0]))
    if doubtful and task == "auto":
        notes.append(
            advice(
                "The folders {} were not taken for classes. If they are, pass {}. If their subfolders are, "
                "pass {}. If they are splits, pass {} and {}.",
                some(names),
                Flag("label_column", 1),
                Flag("label_column", 2),
                Flag("split"),
                Flag("test_split"),
            )
        )
    elif deeper:
        notes.append(
            advice(
                "Merged {} ({}) into the classes above. To make them classes too, pass {}; groups, {}.",
                counted(len(deeper), "deeper folder"),
                some(sorted(map("/".join, deeper))),
                Flag("label_column", 1, 2),
                Flag("group_column", 2),
            )
        )
    return not doubtful or task != "auto"
