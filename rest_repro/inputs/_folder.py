"""Read a user's folder: flat, nested, class folders, or splits above class folders."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro.inputs._image_set import Annotations, ImageSet, NoTestSplitError, counted, printable, some
from rest_repro.inputs._on_disk import file_set
from rest_repro.inputs._walk import walk

_SPLIT = re.compile(
    r"(?:.*[_\- ])??(train|val|test)(?:ing|id|idation)?(?:[_\- ]?(?:set|data|images|\d+))?", re.IGNORECASE
)
_CLASS_SHARE = 0.8  # of the images must lie directly in first-level folders for those to be classes


def split_of(name: str) -> str | None:
    """Which of train, val and test a name such as `Training`, `seg_test` or `val2017` stands for."""
    found = _SPLIT.fullmatch(name)
    return found[1].lower() if found else None


def folder_name(path: Path) -> str:
    """A name for the set at `path`: its own, or its parent's if it is only that of a split."""
    path = Path(os.path.normpath(path.absolute()))
    name = path.stem if path.is_file() else path.name
    if name.lower() in ("train", "training", "val", "valid", "validation", "test", "testing"):
        name = path.parent.name or name
    return printable(name) or "images"


def open_folder(root: Path, name: str, split: str, route: str = "folder") -> ImageSet:
    root = root.absolute()
    listing = walk(root)
    if not listing.images:
        found = " ".join(listing.notes()) or "It is empty."
        raise InputError(f"No images in {root}. {found} Give a folder of JPEG, PNG or similar files.")
    notes = listing.notes()

    top, paths = _unwrap(listing.images, in_split=False)
    folders = _by_folder(paths)
    chosen = _chosen_splits(folders, split)
    if split == "test" and not chosen:
        raise NoTestSplitError(f"{root} has no test/ or val/ with class folders.")
    # Each image's path from the root, and its path from where class folders would be.
    inner = {top + path: path for path in paths}
    if chosen:
        inner = {}
        for folder in chosen:
            wrapper, paths = _unwrap(folders[folder], in_split=True)
            inner |= {f"{top}{folder}/{wrapper}{path}": path for path in paths}
        left = len(listing.images) - len(inner)
        rest = f"; {counted(left, 'image')} outside it left out" if left else ""
        notes.append(f"Used the split {some(f'{folder}/' for folder in chosen)}{rest}.")

    labelled = _has_classes(list(inner.values()), in_split=bool(chosen))
    files = [file for file, path in inner.items() if "/" in path or not labelled]
    if loose := len(inner) - len(files):
        notes.append(f"Passed over {counted(loose, 'image')} outside the class folders.")
    annotations = Annotations.of_classes(
        [inner[file].partition("/")[0] for file in files] if labelled else None,
        splits=[printable(file.removeprefix(top).partition("/")[0]) for file in files] if chosen else None,
    )
    if labelled:
        found = f" in {counted(len(annotations.class_names), 'class folder')}"
    elif any("/" in path for path in inner.values()):
        found = ", without labels: the subfolders do not look like one for each class"
    else:
        found = ", without labels"
    return file_set(
        name,
        files,
        lambda index: root / files[index],
        route=route,
        split=printable(" + ".join(chosen)) or "all",
        annotations=annotations,
        notes=[f"Counted {counted(len(files), 'image')}{found}.", *notes],
    )


def _by_folder(paths: Sequence[str]) -> dict[str, list[str]]:
    """The paths below each first-level folder."""
    folders = defaultdict(list)
    for path in paths:
        folder, slash, rest = path.partition("/")
        if slash:
            folders[folder].append(rest)
    return dict(folders)


def _unwrap(paths: list[str], *, in_split: bool) -> tuple[str, list[str]]:
    """Step into a lone folder that holds further folders, as unpacking an archive leaves."""
    wrapper = ""
    while len(folders := _by_folder(paths)) == 1:
        ((folder, inside),) = folders.items()
        if len(inside) < len(paths) or not _by_folder(inside) or (split_of(folder) and not in_split):
            break
        wrapper, paths = f"{wrapper}{folder}/", inside
    return wrapper, paths


def _chosen_splits(folders: Mapping[str, list[str]], split: str) -> list[str]:
    """The first-level folders to use if they are splits, or none if they are not."""
    splits = {folder: kind for folder in folders if (kind := split_of(folder))}
    others = [folder for folder in folders if folder not in splits]
    if others:
        # `train` is also a vehicle. Among other folders, it must look like a split to be one.
        train = next((folder for folder in splits if folder.lower() in ("train", "training")), None)
        if train is None:
            return []
        classes = _by_folder(folders[train]).keys()
        below = [_by_folder(folders[other]).keys() for other in others]
        alone_in_depth = bool(classes) and all(not names or names & classes for names in below)
        if set(splits.values()) == {"train"} and not alone_in_depth:
            return []
    if split == "all":
        # A flat test folder beside labelled ones, as competitions give, would cost all the labels.
        return [folder for folder in splits if _by_folder(folders[folder])] or list(splits)
    of_kind = {kind: [f for f in splits if splits[f] == kind] for kind in ("train", "val", "test")}
    train = next((kind for kind in of_kind if of_kind[kind]), None)
    if split == "train":
        return of_kind[train] if train else []
    for kind in ("test", "val"):
        inner = {folder: _unwrap(folders[folder], in_split=True)[1] for folder in of_kind[kind]}
        labelled = [folder for folder, paths in inner.items() if _has_classes(paths, in_split=True)]
        if labelled and kind != train:
            return labelled
    return []


def _has_classes(paths: Sequence[str], *, in_split: bool) -> bool:
    folders = _by_folder(paths)
    below = [path for inside in folders.values() for path in inside]
    if len(folders) < 2 and len(below) < len(paths):
        return False
    # Some sets keep each class in <class>/images/.
    same_depth = len({path.rpartition("/")[0] for path in below}) == 1
    placed = len(below) if in_split or same_depth else sum("/" not in path for path in below)
    return placed >= _CLASS_SHARE * len(paths)
