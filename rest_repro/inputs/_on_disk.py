"""Sets of image files, and the difference between one bad file and a folder or a disk that is gone."""

import os
import posixpath
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from rest_repro._errors import FatalError, UnreadableImageError
from rest_repro._records import LazyImage
from rest_repro.inputs._decode import band_notes, file_image
from rest_repro.inputs._image_set import ImageSet, printable
from rest_repro.inputs._walk import REMEDY, is_disk_failure, without_extension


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
    keys = [without_extension(key) for key in from_shared_folder(files)]
    read = watched(lambda index: file_image(locate(index), names[index]), _FolderWatch(files, locate).check)
    images = ImageSet(name, names, read, keys, **fields)
    tiffs = (index for index, file in enumerate(files) if file.lower().endswith((".tif", ".tiff")))
    for index in islice(tiffs, 1):
        images.notes += map(printable, band_notes(locate(index)))
    return images


class _FolderWatch:
    """Takes a folder to be gone when none of the files that were listed in it is left."""

    def __init__(self, files: Sequence[str], locate: Callable[[int], Path]) -> None:
        self._files, self._locate, self._lock = files, locate, threading.Lock()
        folders = defaultdict(list)
        for index, file in enumerate(files):
            folders[posixpath.dirname(file)].append(index)
        # A folder of one file, or one that was never there, shows nothing: the whole set stands in for it.
        self._folders = {name: held for name, held in folders.items() if len(held) > 1 and self._any(held)}
        self._everything = list(range(len(files)))
        self._was_there = self._any(self._everything)

    def check(self, index: int) -> None:
        neighbours = self._folders.get(posixpath.dirname(self._files[index]), self._everything)
        if self._was_there and not self._any(neighbours):
            folder = printable(os.fspath(self._locate(index).parent))
            raise FatalError(f"The images in {folder} vanished during the run. {REMEDY}")

    def _any(self, indices: list[int]) -> bool:
        """Whether any of these files exists. Absent ones are dropped, so that none is looked for twice."""
        with self._lock:
            while indices and not os.path.isfile(self._locate(indices[-1])):  # noqa: PTH113 (never raises)
                indices.pop()
            return bool(indices)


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
