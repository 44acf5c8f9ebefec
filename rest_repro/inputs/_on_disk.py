"""Sets of image files, and the difference between one bad file and a folder or a disk that is gone."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rest_repro._errors import FatalError, UnreadableImageError
from rest_repro._records import LazyImage
from rest_repro.inputs._decode import file_image
from rest_repro.inputs._image_set import ImageSet, printable
from rest_repro.inputs._walk import REMEDY, is_disk_failure, is_image_name


def from_shared_folder(paths: Sequence[str]) -> list[str]:
    """The paths from the deepest folder that holds them all, so that none names a place on this machine."""
    first, last = min(paths), max(paths)
    shared = first.rfind("/") + 1
    while not last.startswith(first[:shared]):
        shared = first.rfind("/", 0, shared - 1) + 1
    return [path[shared:] for path in paths]


def file_set(name: str, files: Sequence[str], locate: Callable[[int], Path], **fields: Any) -> ImageSet:
    """A set of files, named by relative paths with forward slashes. `fields` are the set's other ones."""
    names = [printable(file) for file in files]
    # Without the shared folder and the extension, a moved or converted copy gives the same samples.
    keys = [key.rpartition(".")[0] if is_image_name(key) else key for key in from_shared_folder(files)]

    def any_exists(indices: Iterable[int]) -> bool:
        return any(map(os.path.isfile, map(locate, indices)))

    folders = defaultdict(list)
    for index, file in enumerate(files):
        folders[file.rpartition("/")[0]].append(index)
    # A folder of one file, or one that was never there, shows nothing: the whole set is then looked at.
    witnesses = {folder: inside for folder, inside in folders.items() if inside[1:] and any_exists(inside)}

    def check(index: int) -> None:
        if not any_exists(witnesses.get(files[index].rpartition("/")[0], range(len(files)))):
            folder = printable(os.fspath(locate(index).parent))
            raise FatalError(f"The images in {folder} vanished during the run. {REMEDY}")

    return ImageSet(name, names, watched(lambda i: file_image(locate(i), names[i]), check), keys, **fields)


def watched(read: Callable[[int], LazyImage], check: Callable[[int], None]) -> Callable[[int], LazyImage]:
    """`read`, but before an image is called unreadable, `check` may raise a FatalError of wider cause."""

    def attempt(index: int, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except UnreadableImageError as error:
            if is_disk_failure(error.__cause__):
                raise FatalError(f"The images' disk has failed ({error.__cause__}). {REMEDY}") from error
            check(index)
            raise

    def image(index: int) -> LazyImage:
        lazy = attempt(index, partial(read, index))
        return replace(lazy, decode=partial(attempt, index, lazy.decode))

    return image
