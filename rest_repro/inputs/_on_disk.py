"""Sets of image files, and the difference between one bad file and a folder or a disk that is gone."""

import os
import posixpath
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

_PROBES = 8


def from_shared_folder(paths: Sequence[str]) -> list[str]:
    """The paths from the deepest folder that holds them all, so that none names a place on this machine."""
    shared = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 (cut back to a whole folder)
    return [path[shared:] for path in paths]


def file_names(root: Path, files: Sequence[str]) -> Sequence[str]:
    """What these files are called in results. Only absolute paths are shortened."""
    if any(file.startswith("/") or file[1:3] == ":/" for file in files):
        return from_shared_folder([(root / file).as_posix() for file in files])
    return files


def file_set(name: str, root: Path, files: Sequence[str], **fields: Any) -> ImageSet:
    """A set of files, by their paths from `root` with forward slashes. `fields` are the set's other ones."""
    paths, files = files, file_names(root, files)
    names = [printable(file) for file in files]
    # Without the shared folder and the extension, a moved or converted copy gives the same samples.
    keys = [without_extension(key) for key in from_shared_folder(files)]
    read = watched(
        lambda row: file_image(root / paths[row], names[row]),
        lambda row: os.path.isfile(root / paths[row]),  # noqa: PTH113 (never raises)
        [printable(posixpath.dirname(posixpath.join(root, path))) for path in paths],
    )
    images = ImageSet(name, names, read, keys, **fields)
    if tiff := next((path for path in paths if path.lower().endswith((".tif", ".tiff"))), None):
        images.notes += map(printable, band_notes(root / tiff))
    return images


def probes(count: int) -> list[int]:
    """A few indices from the first to the last."""
    return sorted({index * (count - 1) // (_PROBES - 1) for index in range(_PROBES)})


def check_disk(error: UnreadableImageError) -> None:
    if is_disk_failure(error.__cause__):
        raise FatalError(f"The images' disk has failed ({error.__cause__}). {REMEDY}") from error


def watched(
    read: Callable[[int], LazyImage], is_there: Callable[[int], bool], places: Sequence[str]
) -> Callable[[int], LazyImage]:
    """`read`, but an unreadable image is fatal if its disk has failed, or its place's probes are gone."""
    inside = defaultdict(list)
    for row, place in enumerate(places):
        inside[place].append(row)
    found = {
        place: [rows[i] for i in probes(len(rows)) if is_there(rows[i])] for place, rows in inside.items()
    }
    everywhere = [row for rows in found.values() for row in rows]

    def attempt(index: int, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except UnreadableImageError as error:
            check_disk(error)
            # A place with one image, or one that was never there, shows nothing: the whole set stands in.
            witnesses = own if len(own := found[places[index]]) > 1 else everywhere
            if witnesses and not any(map(is_there, witnesses)):
                raise FatalError(
                    f"The images in {places[index]} vanished during the run. {REMEDY}"
                ) from error
            raise

    def image(index: int) -> LazyImage:
        lazy = attempt(index, partial(read, index))
        return replace(lazy, decode=partial(attempt, index, lazy.decode))

    return image
