"""From a spec, or from whatever a caller passes, to an image set."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, RestError, unknown_name
from rest_repro._option import declared
from rest_repro._options import ReadOptions
from rest_repro._presets import read_preset
from rest_repro._spelling import Flag, advice
from rest_repro.inputs._built_in import open_digits, open_photos
from rest_repro.inputs._cells import one_spelling
from rest_repro.inputs._exclude import without_unwanted
from rest_repro.inputs._file_names import set_name
from rest_repro.inputs._image_set import ImageSet, counted, printable, some
from rest_repro.inputs._named import Access, access_to_named, open_named
from rest_repro.inputs._own_images import read_whole
from rest_repro.inputs._spec import HUB_PREFIX, KINDS, MEASURES, SPLITS, DataSpec, documented_images, location
from rest_repro.inputs._splits import choose_split, held_out_and_train
from rest_repro.inputs._train_test import match_labels, need_labels
from rest_repro.inputs._walk import holds_images, is_hidden

_BUILT_IN = {"digits": open_digits, "photos": open_photos}


def expand(spec: DataSpec) -> list[DataSpec]:
    """One finally named spec for each set that `spec` stands for."""
    _check(spec)
    if spec.each:
        members = [DataSpec(**read_preset("target", name)) for name in spec.each]
        members = [replace(m, path=spec.path or m.path, split=spec.split) for m in members]
        return [each for member in members for each in expand(member)]
    root = location(spec) or Path()
    if spec.kind == "folder":
        path = str(spec.path if _on_hub(spec) else root)
        name = set_name(Path(path.removeprefix(HUB_PREFIX))) if spec.name in ("", "folder") else spec.name
        return [replace(spec, name=name, path=path)]
    if spec.kind == "folders":
        found = sorted(one.name for one in root.glob("*") if not is_hidden(one.name) and holds_images(one))
        if not found:
            raise InputError(f"{root} has no subfolder with images. For a single set, use target=folder.")
        names = without_unwanted(found, root, spec.excluded, [])
        return [replace(spec, kind="folder", name=printable(one), path=str(root / one)) for one in names]
    return [spec]


def access_to(spec: DataSpec, sampled: int = 0, *, download: bool, ask: bool = False) -> Access:
    """How an expanded spec would be opened to sample so many images. Only `ask` opens a connection."""
    if _is_published(spec):
        return access_to_named(spec, sampled, download=download, ask=ask)
    if _on_hub(spec):
        return Access(f"{spec.path}, through the datasets library", size=None if download else 0)
    if spec.path:
        return Access(f"your images in {location(spec)}")
    return Access("not used" if spec.kind == "none" else "built in")


def expected_size(spec: DataSpec) -> tuple[int | None, int | None]:
    """The numbers of images and of classes, as far as they can be had without a download."""
    if _is_published(spec):
        return documented_images(spec), spec.classes
    with suppress(RestError):  # the run says why
        if not _on_hub(spec):
            images = open_set(spec, download=False)
            return len(images), images.class_count
    return None, None


def open_set(spec: DataSpec, *, download: bool) -> ImageSet:
    """List the images of one set. UnavailableError says how to supply a set that cannot be had."""
    spec = _single(spec)
    return _note_classes(_open(spec, [spec.split], download=download)[0])


def open_train_test(spec: DataSpec, *, download: bool) -> tuple[ImageSet, ImageSet]:
    """A labelled set's train and test splits, with one numbering of classes."""
    test, train = _open(_single(spec), ["test", "train"], download=download)
    matched = match_labels(test, need_labels(_note_classes(train)))
    if not len(matched):
        raise InputError(
            f"{train.name}: no class of the split {test.split} ({some(test.annotations.class_names)}) is "
            f"one of train's ({some(train.annotations.class_names)})."
        )
    return train, matched


def _is_published(spec: DataSpec) -> bool:
    """A named set, unless a plain folder stands in for it."""
    return spec.kind == "named" and bool(spec.layout or not spec.path)


def _single(spec: DataSpec) -> DataSpec:
    spec, *others = expand(spec)
    if others or spec.kind in ("none", "group"):
        raise InputError("This needs exactly one data set, and not a group or none. Name one.")
    return spec


def _open(spec: DataSpec, splits: list[str], *, download: bool) -> Sequence[ImageSet]:
    if _is_published(spec):
        return open_named(spec, splits, download=download)
    if spec.kind in _BUILT_IN:
        whole = _BUILT_IN[spec.kind](spec.name)
    elif spec.kind == "named":
        whole = read_whole(str(location(spec)), spec.name, ReadOptions(), download=False)
    else:
        whole = read_whole(spec.path, spec.name, spec.reading, download=download)
    if "test" in splits:
        return held_out_and_train(whole, spec.split, spec.test_split)
    return [choose_split(whole, spec.split, spec.test_split)]


def read_images(
    images: Any,
    options: ReadOptions | None = None,
    *,
    labels: Any = None,
    groups: Any = None,
    download: bool = True,
) -> ImageSet:
    """The read stage: list a folder, a table, `hf:NAME`, a data frame, a data set, or images or paths."""
    options, name = ReadOptions(**options.only(ReadOptions)) if options else ReadOptions(), "images"
    if isinstance(images, str | os.PathLike):
        spec = _single(DataSpec(kind="folder", path=os.fspath(images)))
        images, name = spec.path, spec.name
    whole = read_whole(images, name, options, labels, groups, download=download)
    split, test_split = (None if name is None else str(name) for name in (options.split, options.test_split))
    return _note_classes(choose_split(whole, split or "train", test_split))


def _note_classes(images: ImageSet) -> ImageSet:
    names, sizes = images.annotations.class_names, Counter(images.annotations.classes)
    if images.class_count == 1:
        images.notes.append(f"There is only one class ({some(names)}), so labelled metrics cannot run.")
    elif singletons := [name for number, name in enumerate(names) if sizes[number] == 1]:
        note = f"{counted(len(singletons), 'class', 'classes')} with only one image: {some(singletons)}."
        if 2 * len(singletons) > len(names):
            images.notes.append(
                advice(
                    "{} If these are not classes, pass {} or {}.", note, Flag("label_column"), Flag("task")
                )
            )
        else:
            images.notes.append(note)
    if alike := [f"'{name}' and '{other}'" for name, other in one_spelling(names).items() if name != other]:
        images.notes.append(f"The classes {some(alike)} differ only in spelling. To merge them, rename one.")
    return images


def _check(spec: DataSpec) -> None:
    if spec.kind not in KINDS:
        raise unknown_name("kind of data set", spec.kind, KINDS)
    if spec.kind not in ("folder", "folders"):
        if spec.split not in SPLITS:
            raise unknown_name("split", spec.split, SPLITS)
        # A named set has its own use for the split and the label column.
        unused = [name for name, default, _ in declared(spec) if (getattr(spec, name) or None) != default]
        if unused:
            raise InputError(f"{unused[0]} goes with your own images: choose `folder`.")
    elif not spec.path:
        raise InputError(f"`{spec.kind}` needs a path: add target.path=DIR or source.path=DIR.")
    if spec.measure not in MEASURES:
        raise unknown_name("measure", spec.measure, MEASURES)
    if spec.path and spec.kind in (*_BUILT_IN, "none"):
        raise InputError(f"{spec.name} takes no path. For your own images, choose `folder` as well.")
    if (spec.path or "").startswith(("http://", "https://")):
        raise InputError(f"{spec.path} is a web address. Give a path, or {HUB_PREFIX}NAME.")
    # pathlib raises on an overlong or forbidden path.
    if (path := location(spec)) and not _on_hub(spec) and not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{path} does not exist. Check the path.")


def _on_hub(spec: DataSpec) -> bool:
    return spec.kind == "folder" and (spec.path or "").startswith(HUB_PREFIX)
