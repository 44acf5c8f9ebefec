"""Sets of image files, and the difference between one bad file and a folder or a disk that is gone."""

import os
import posixpath
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rest_repro._errors import FatalError, UnreadableImageError
from rest_repro._records import LazyImage
from rest_repro.inputs._decode import band_notes, file_image
from rest_repro.inputs._image_set import ImageSet, printable
from rest_repro.inputs._walk import REMEDY, is_disk_failure, without_extension


def from_shared_folder(paths: Sequence[str]) -> list[str]:
    """The paths from the deepest folder that holds them all, so that none names a place on this machine."""
    shared = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 (cut back to a whole folder)
    return [path[shared:] for path in paths]


def file_set(name: str, root: Path, files: Sequence[str], **fields: Any) -> ImageSet:
    """A set of files, by their paths from `root` with forward slashes. `fields` are the set's other ones."""
    paths = files
    if any(file.startswith("/") or file[1:3] == ":/" for file in files):
        files = from_shared_folder([(root / file).as_posix() for file in files])
    names = [printable(file) for file in files]
    # Without the shared folder and the extension, a moved or converted copy gives the same samples.
    keys = [without_extension(key) for key in from_shared_folder(files)]
    read = watched(lambda index: file_image(root / paths[index], names[index]), _folder_watch(root, paths))
    images = ImageSet(name, names, read, keys, **fields)
    if tiff := next((path for path in paths if path.lower().endswith((".tif", ".tiff"))), None):
        images.notes += map(printable, band_notes(root / tiff))
    return images


def _folder_watch(root: Path, files: Sequence[str]) -> Callable[[int], None]:
    """A check that takes a folder to be gone when none of the files that were listed in it is left."""
    lock = threading.Lock()

    def any_left(listed: list[str]) -> bool:
        with lock:  # Absent files are dropped, so that none is looked for twice.
            while listed and not os.path.isfile(root / listed[-1]):  # noqa: PTH113 (never raises)
                listed.pop()
            return bool(listed)

    folders, everything = defaultdict(list), list(files)
    for file in files:
        folders[posixpath.dirname(file)].append(file)
    # A folder of one file, or one that was never there, shows nothing: the whole set stands in for it.
    watched = {name: listed for name, listed in folders.items() if len(listed) > 1 and any_left(listed)}
    was_there = any_left(everything)

    def check(index: int) -> None:
        folder = posixpath.dirname(files[index])
        if was_there and not any_left(watched.get(folder, everything)):
            raise FatalError(
                f"The images in {printable(str(root / folder))} vanished during the run. {REMEDY}"
            )

    return check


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
