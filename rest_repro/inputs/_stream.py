"""Images that are read once, in their given order, with no label and no hash."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from PIL import Image

from rest_repro._errors import FatalError, InputError, UnreadableImageError
from rest_repro.inputs._decode import decode_file
from rest_repro.inputs._image_set import printable
from rest_repro.inputs._memory import image_in, item_at, rgb_of
from rest_repro.inputs._on_disk import check_disk
from rest_repro.inputs._walk import REMEDY

_CHANNELS = 4  # at most


class StreamedImage(NamedTuple):
    name: str
    # Gives 8-bit upright RGB or raises UnreadableImageError. Safe to call from another thread.
    decode: Callable[[], Image.Image]


class ImageStream(NamedTuple):
    images: Iterable[StreamedImage]
    total: int | None  # None where only the end will tell
    notes: Sequence[str] = ()


def listed_file(name: str, root: Path, file: str) -> StreamedImage:
    """A file that was found under `root`, or "" for one that was not."""
    if not file:
        return _unreadable(printable(name), UnreadableImageError("there is no such file"))
    return StreamedImage(printable(name), partial(_decode_listed, root / file))


def _decode_listed(path: Path) -> Image.Image:
    try:
        return decode_file(path)
    except UnreadableImageError as error:
        check_disk(error)
        if not os.path.isdir(path.parent):  # noqa: PTH112 (never raises)
            place = printable(str(path.parent))
            raise FatalError(f"The images in {place} vanished during the run. {REMEDY}") from error
        raise


def stream_objects(items: Any) -> ImageStream:
    """One image, or any iterable or map-style data set of images. A path is named as it is given."""
    if _is_one_image(items):
        items = [items]
    if hasattr(items, "batch_sampler"):
        raise InputError("images is a DataLoader. Pass its data set instead: loader.dataset.")
    total = len(items) if isinstance(items, Sized) else None
    if isinstance(items, Iterable) and not isinstance(items, Mapping):
        ordered = sorted(items, key=str) if isinstance(items, set | frozenset) else items
        return ImageStream((_image(item, index) for index, item in enumerate(ordered)), total)
    if total is None or isinstance(items, Mapping):
        raise InputError(
            f"images is one {type(items).__name__}. Pass a path, an image, or a sequence of either."
        )
    return ImageStream(indexed(items, range(total)), total)


def indexed(items: Any, rows: Iterable[int], *, by_row: bool = False) -> Iterator[StreamedImage]:
    """These rows of anything indexable. `by_row` names even a path by its row."""
    for row in rows:
        try:
            image = _image(item_at(items, row), row)
        except UnreadableImageError as error:
            image = _unreadable(str(row), error)
        yield image._replace(name=str(row)) if by_row else image


def _is_one_image(given: Any) -> bool:
    if isinstance(given, Image.Image | bytes):
        return True
    shape: Sequence[int] = getattr(given, "shape", ())
    return len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= _CHANNELS)


def _image(item: Any, index: int) -> StreamedImage:
    image = image_in(item)
    if isinstance(image, str | os.PathLike):
        path = Path(os.path.expanduser(image))  # noqa: PTH111 (pathlib raises on ~draft.jpg)
        return StreamedImage(printable(os.fspath(image)), partial(_decode_given, path.absolute()))
    if isinstance(image, bytes):
        return StreamedImage(str(index), partial(rgb_of, image, index))
    # Copied now: a generator may close its image, or fill the same array again, when it is next asked.
    try:
        copy = rgb_of(image, index)
    except UnreadableImageError as error:
        return _unreadable(str(index), error)
    return StreamedImage(str(index), lambda: copy)


def _decode_given(path: Path) -> Image.Image:
    try:
        return decode_file(path)
    except UnreadableImageError as error:
        check_disk(error)
        raise


def _unreadable(name: str, error: UnreadableImageError) -> StreamedImage:
    def fail() -> NoReturn:
        raise error

    return StreamedImage(name, fail)
