"""Choose one split of a user's images, and find the one to test on."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from rest_repro._errors import InputError
from rest_repro.inputs._cells import spelling_key
from rest_repro.inputs._image_set import ImageSet, NoTestSplitError, counted, some
from rest_repro.inputs._on_disk import from_shared_folder
from rest_repro.inputs._train_test import match_labels

_SPLIT = re.compile(
    r"(.*[_\- ])??(train|val|test|dev|eval)(?:ing|id|idation|uation)?"
    r"(?:[_\- ]?(?:set|data|images|imgs|split|\d+))?"
)
_SPLIT_FIRST = re.compile(r"((?i:train|val|test)(?i:ing|id|idation)?)(?:[_\- ]|(?=[A-Z]))(.+)")
_KINDS = {"dev": "val", "eval": "val"}


def split_parts(name: str) -> tuple[str, str]:
    """What precedes the split in a name such as `seg_test` or `val2017`, and train, val, test or ""."""
    found = _SPLIT.fullmatch(spelling_key(name))
    return (found[1] or "", _KINDS.get(found[2], found[2])) if found else ("", "")


def split_of(name: str) -> str:
    return split_parts(name)[1]


def joined_split_names(names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Names such as `train_cat` and `test_cat`, or `trainA` and `testA`, as a split and a folder in it."""
    found = [match for name in names if (match := _SPLIT_FIRST.fullmatch(name))]
    rests = {match[2] for match in found}
    if any(map(split_of, names)) or len({(split_of(match[1]), match[2]) for match in found}) == len(rests):
        return {}  # Beside real splits, or where none comes twice, these are words: a test tube.
    return {match[0]: match.groups() if len(rests) > 1 else (match[1],) for match in found}


def choose_split(whole: ImageSet, split: str) -> ImageSet:
    """The split of that name or kind, with its test split. `train` takes the likeliest, or else all."""
    sizes = Counter(whole.annotations.splits)
    chosen = _called(split, sizes)
    if not chosen and split not in ("train", "all", "none"):
        has = f"Pass --split with one of {some(filter(None, sizes), 10)} or all." if sizes else "It has none."
        raise InputError(f"{whole.name} has no split '{split}'. {has}")
    if not chosen or split in ("all", "none"):
        if sizes and split == "train":
            whole.notes.append(
                f"Used all splits ({some(sizes)}), since none is a train split. --split picks one."
            )
        return replace(whole, annotations=whole.annotations.compact())

    images = _part(whole, chosen)
    if others := [f"{name or 'no split'} ({size:,})" for name, size in sizes.items() if name not in chosen]:
        images.notes.append(f"Not used for ranking: {some(others)}. --split picks another split, or all.")
    tests = _test_split(whole, chosen) if images.annotations.task != "none" else None
    if tests is None:
        return images
    test = match_labels(tests, images)
    if not len(test):
        images.notes.append(
            f"The split {test.split} is not used for testing: it shares no class with {images.split}."
        )
        return images
    images.notes += test.notes[len(tests.notes) :]
    if shared := set(images.annotations.groups or ()) & set(test.annotations.groups or ()):
        images.notes.append(
            f"The splits share {counted(len(shared), 'group')}, such as {min(shared)}, "
            f"which inflates any score on {test.split}. With --split all, whole groups are held out."
        )
    return replace(images, test=lambda: test)


def configured_split(whole: ImageSet, split: str) -> ImageSet:
    """As `choose_split`, but `test` is what ground truth is measured on: labelled, and apart from train."""
    if split != "test":
        return choose_split(whole, split)
    test = _test_split(whole, _called("train", set(whole.annotations.splits or ())))
    if test is None:
        raise NoTestSplitError(f"{whole.name} has no labelled test or validation split.")
    return test


def _called(split: str, names: Collection[str]) -> list[str]:
    # Beside a val or test split, what is called anything else is for training.
    others = ("",) if any(map(split_of, names)) else ()
    kinds = ("train", *others, "val", "test") if split == "train" else (split,)
    exact = [name for name in names if spelling_key(name) == spelling_key(split) and split != split_of(split)]
    return exact or next(filter(None, (_of_kind(kind, names) for kind in kinds)), [])


def _of_kind(kind: str, names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name and split_of(name) == kind)


def _test_split(whole: ImageSet, chosen: Collection[str]) -> ImageSet | None:
    splits = whole.annotations.splits
    if splits is None or _of_kind("test", chosen):
        return None
    labelled = {splits[row] for row in whole.annotations.labelled_rows()} - set(chosen)
    names = _of_kind("test", labelled) or _of_kind("val", labelled)
    return _part(whole, names) if names else None


def _part(whole: ImageSet, names: Collection[str]) -> ImageSet:
    rows = [row for row, name in enumerate(whole.annotations.splits or ()) if name in names]
    part = whole.subset(rows, " + ".join(names))
    # A split then gives the same samples, whether it is given by itself or among the others.
    return replace(part, keys=from_shared_folder(part.keys), annotations=part.annotations.compact())
