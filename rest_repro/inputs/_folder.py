"""Read a user's folder: flat, nested, class folders, or splits above class folders."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro.inputs._decode import file_picture
from rest_repro.inputs._image_set import ImageSet, NoTestSplitError, counted, printable, some
from rest_repro.inputs._walk import is_image_name, walk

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


def from_shared_folder(paths: Sequence[str]) -> list[str]:
    """The paths from the deepest folder that holds them all, so that none names a place on this machine."""
    first, last = min(paths), max(paths)
    shared = first.rfind("/") + 1
    while not last.startswith(first[:shared]):
        shared = first.rfind("/", 0, shared - 1) + 1
    return [path[shared:] for path in paths]


def file_set(name: str, files: Sequence[str], locate: Callable[[int], Path], route: str) -> ImageSet:
    """A set of files, named by relative paths with forward slashes."""
    names = [printable(file) for file in files]
    # Without the shared folder and the ending, a moved or converted copy gives the same draw.
    keys = [key.rpartition(".")[0] if is_image_name(key) else key for key in from_shared_folder(files)]
    return ImageSet(name, names, lambda i: file_picture(locate(i), names[i]), keys, route)


def open_folder(root: Path, name: str, split: str) -> ImageSet:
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
    images = file_set(name, files, lambda index: root / files[index], "folder")
    images.split = printable(" + ".join(chosen)) or "all"
    images.notes = notes
    if labelled:
        images.label([inner[file].partition("/")[0] for file in files])
        found = f" in {counted(images.class_count or 0, 'class folder')}"
    elif any("/" in path for path in inner.values()):
        found = ", without labels: the subfolders do not look like one for each class"
    else:
        found = ", without labels"
    notes.insert(0, f"Counted {counted(len(images), 'image')}{found}.")
    return images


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
