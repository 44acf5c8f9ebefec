"""Choose one split of a user's images, and find the one to test on."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from rest_repro._errors import InputError
from rest_repro._options import ReadOptions
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._cells import numbers_in, spelling_key
from rest_repro.inputs._image_set import ImageSet, counted, some
from rest_repro.inputs._on_disk import from_shared_folder
from rest_repro.inputs._train_test import hold_out, match_labels, need_labels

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


def named_splits(options: ReadOptions) -> list[str]:
    """The splits that the user says there are. `train` is the default, so it says nothing."""
    given = [options.split, options.test_split]
    return [str(name) for name in given if name not in (None, "", "train", "all", "none")]


def joined_split_names(names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Names such as `train_cat` and `test_cat`, or `trainA` and `testA`, as a split and a folder in it."""
    found = [match for name in names if (match := _SPLIT_FIRST.fullmatch(name))]
    rests = {match[2] for match in found}
    if any(map(split_of, names)) or len({(split_of(match[1]), match[2]) for match in found}) == len(rests):
        return {}  # Beside real splits, or where none comes twice, these are words: a test tube.
    return {match[0]: match.groups() if len(rests) > 1 else (match[1],) for match in found}


def choose_split(whole: ImageSet, split: str, test_split: str | None = None) -> ImageSet:
    """The split of that name or kind, with its test split. `train` takes the likeliest, or else all."""
    sizes = Counter(whole.annotations.splits)
    if not (chosen := _sampled(whole, split, test_split)):
        pooled = advice(
            "Used all splits ({}). To keep them apart, name them: {} and {}.",
            some(sizes),
            Flag("split"),
            Flag("test_split"),
        )
        notes = [*whole.notes, pooled] if sizes and split == "train" else list(whole.notes)
        return replace(whole, annotations=whole.annotations.compact(), notes=notes)
    images = _part(whole, chosen)
    if others := [f"{name or 'no split'} ({size:,})" for name, size in sizes.items() if name not in chosen]:
        images.notes.append(
            advice(
                "Not used to choose a model: {}. {} picks another split, or all.", some(others), Flag("split")
            )
        )
    for part in _test_splits(whole, chosen, test_split) if images.annotations.task != "none" else ():
        if not len(test := match_labels(part, images)):
            images.notes.append(f"{part.split} is not tested on: it shares no class with {images.split}.")
            continue
        images.notes += test.notes[len(part.notes) :]
        if shared := set(images.annotations.groups or ()) & set(test.annotations.groups or ()):
            images.notes.append(
                advice(
                    "The splits share {}, such as {}, which inflates any score on {}. With {}, whole groups "
                    "are held out.",
                    counted(len(shared), "group"),
                    min(shared),
                    test.split,
                    Flag("split", "all"),
                )
            )
        return replace(images, test=lambda: test)
    if test_split not in (None, "none") and images.annotations.task != "none":
        raise InputError(
            f"{Flag('test_split', test_split)}: no image there has a label that {images.split} has."
        )
    return images


def held_out_and_train(whole: ImageSet, split: str, test_split: str | None) -> tuple[ImageSet, ImageSet]:
    """What ground truth is measured on, with its own classes, and what it is learnt from."""
    # Only beside a test split of the user's does `split` name the one to train on.
    train = choose_split(
        whole, split if test_split and split not in ("test", "all", "none") else "train", test_split
    )
    for part in _test_splits(whole, set(train.annotations.splits or ()), test_split):
        # One folder that train lacks, as in `test/unknown`, only stores the images.
        if part.class_count != 1 or len(match_labels(part, train)):
            return part, train
    return hold_out(need_labels(train))[::-1]


def called(names: Collection[str], given: str) -> list[str]:
    """The splits that a user means by this name: `val` stands for `Validation` too."""
    keys = {name: spelling_key(name) for name in (*names, given)} | numbers_in([*names, given])
    alike = [name for name in names if keys[name] == keys[given]]
    return [given] if given in names else sorted(alike) or _of_kind(given, names)


def _sampled(whole: ImageSet, split: str, test_split: str | None) -> list[str]:
    """The names of the splits to sample, or none where that is the whole set."""
    names = set(whole.annotations.splits or ())
    tested = [] if test_split in (None, "none") else _existing(whole, "test_split", str(test_split))
    chosen = [] if split in ("train", "all", "none") else _existing(whole, "split", split)
    # Beside a val or test split, what is called anything else is for training.
    if split == "train" and (tested or any(map(split_of, names))):
        others = (_of_kind(kind, names.difference(tested)) for kind in ("", "val", "test"))
        chosen = _of_kind("train", names) or next(filter(None, others), [])
    if set(tested) & set(chosen or names):
        raise InputError(
            f"{Flag('test_split', test_split)} must differ from the split that is sampled, "
            f"{some(chosen) or 'all'}. Give {Flag('split')} and {Flag('test_split')} two of "
            f"{some(sorted(names), 10)}."
        )
    return chosen


def _existing(whole: ImageSet, option: str, given: str) -> list[str]:
    names = sorted(set(whole.annotations.splits or ()) - {""})
    if found := called(names, given):
        return found
    if names:
        raise InputError(
            f"{whole.name} has no split '{given}'. Pass {Flag(option)} with one of {some(names, 10)}."
        )
    folders = some(sorted({name.partition("/")[0] for name in whole.names if "/" in name}), 10)
    cause = f"{Flag(option, given)}: found that name in no spare column of up to 20 values, and in no folder"
    unused = [note for note in whole.notes if "split" in note]
    raise InputError(" ".join([f"{cause} ({folders})." if folders else f"{cause}.", *unused]))


def _of_kind(kind: str, names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name and split_of(name) == kind)


def _test_splits(whole: ImageSet, chosen: Collection[str], given: str | None) -> Iterator[ImageSet]:
    """The labelled splits that could test the chosen ones, the best first."""
    splits = whole.annotations.splits
    if splits and given != "none" and (given or not _of_kind("test", chosen)):
        labelled = {splits[row] for row in whole.annotations.labelled_rows()} - set(chosen)
        found = [called(labelled, given)] if given else [_of_kind(one, labelled) for one in ("test", "val")]
        yield from (_part(whole, names) for names in found if names)


def _part(whole: ImageSet, names: Collection[str]) -> ImageSet:
    rows = [row for row, name in enumerate(whole.annotations.splits or ()) if name in names]
    part = whole.subset(rows, " + ".join(names))
    # A split then gives the same samples, whether it is given by itself or among the others.
    return replace(part, keys=from_shared_folder(part.keys), annotations=part.annotations.compact())
