"""Images that a caller hands over in Python: paths, Pillow images, arrays, tensors, or a data set of them."""

import io
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rest_repro._errors import InputError, UnreadableImageError
from rest_repro._progress import progress
from rest_repro._records import LazyImage
from rest_repro._spreadsheet import cell_text
from rest_repro.inputs._decode import check_size, decode, decoding, file_image, new_digest
from rest_repro.inputs._image_set import ImageSet, numbered
from rest_repro.inputs._on_disk import file_set, probes, watched
from rest_repro.inputs._pixels import array_to_rgb, to_rgb

_OVERSHOOT = 0.2  # how far bicubic resizing may push a tensor outside 0..1


def array_set(name: str, pixels: NDArray[np.uint8], names: Sequence[str], **fields: Any) -> ImageSet:
    """A set whose 8-bit images are the rows of one array that nobody else holds."""

    def image(index: int) -> LazyImage:
        digest = new_digest(str(pixels.shape[1:]).encode() + pixels[index].tobytes()).hexdigest()
        return LazyImage(names[index], digest, lambda: array_to_rgb(pixels[index]))

    return ImageSet(name, names, image, names, **fields)


def open_objects(items: Any) -> ImageSet:
    """A set of anything indexable whose items are images, or pairs of image and label."""
    listed: list[Any] = [_parts(item)[0] for item in items] if isinstance(items, list | tuple) else [None]
    if not all(isinstance(image, str | os.PathLike) for image in listed):
        return _item_set(items)
    paths = [Path(path).expanduser().absolute() for path in listed]
    if not any(path.is_file() for path in paths):
        raise InputError(f"None of the paths is a file; the first is {paths[0]}. List image files.")
    return file_set("images", Path(), [path.as_posix() for path in paths], route="Python: paths")


def _type(value: object) -> str:
    return type(value).__name__


def indexable(items: Any) -> Any:
    if hasattr(items, "batch_sampler"):
        raise InputError("images is a DataLoader. Pass its data set instead: loader.dataset.")
    if isinstance(items, Image.Image | Mapping | bytes) or hasattr(items, "columns"):
        raise InputError(f"images is one {_type(items)}. Pass a folder, a CSV file or a sequence of images.")
    if isinstance(items, set | frozenset):
        items = sorted(items, key=str)
    elif hasattr(items, "iloc") or getattr(getattr(items, "dtype", None), "kind", "") in ("U", "O"):
        items = list(items)
    elif not (hasattr(items, "__len__") and hasattr(items, "__getitem__")):
        # A stream has no end that we know of, and no order that a seed could pick from.
        if not isinstance(items, Iterable) or hasattr(items, "__getitem__"):
            raise InputError(f"Cannot index a {_type(items)}. Pass a list, or a map-style data set.")
        items = list(items)
    if len(items) == 0:
        raise InputError("No images were given. Pass a folder, a CSV file or a sequence of images.")
    return items


def _parts(item: Any) -> tuple[Any, Any]:
    """An item's image and its label, which may be None."""
    if isinstance(item, Mapping):
        image = next((item[key] for key in ("image", "img", "pixel_values") if key in item), item)
        return image, next((item[key] for key in ("label", "labels", "fine_label") if key in item), None)
    if isinstance(item, tuple | list) and item:
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _item_set(items: Any) -> ImageSet:
    """Reads items when they are sampled and again when they are decoded, so that none is held."""
    lock = threading.Lock()  # neither a user's data set nor an unloaded image is thread-safe

    def image(index: int) -> LazyImage:
        first = _read(items, index, lock)
        if isinstance(first, Path):
            return file_image(first, str(index))
        digest = _pixel_digest(first)

        def decode_again() -> Image.Image:
            again = _read(items, index, lock)
            if isinstance(again, Path) or _pixel_digest(again) != digest:
                raise InputError(
                    f"Image {index} differs each time it is read, so models would see different images. "
                    "Pass the data set without random transforms."
                )
            return again

        return LazyImage(str(index), digest, decode_again)

    def readable(index: int) -> bool:
        with suppress(UnreadableImageError):
            return bool(image(index).decode())
        return False

    # Reading the probes now also finds a fault, such as `Normalize`, before any long work.
    names, read = numbered(len(items)), watched(image, readable, ["the data set"] * len(items))
    return ImageSet("images", names, read, names, f"Python: {_type(items)}")


def _read(items: Any, index: int, lock: threading.Lock) -> Image.Image | Path:
    with lock:
        image = image_in(item_at(items, index))
        if isinstance(image, str | os.PathLike):
            return Path(image).expanduser().absolute()
        if isinstance(image, Image.Image):
            return rgb_of(image, index)
    return rgb_of(image, index)


def image_in(item: Any) -> Any:
    """An item without its label."""
    image = _parts(item)[0]
    if isinstance(image, Mapping) and "bytes" in image:  # as Hugging Face stores an image
        return image["bytes"] or image.get("path")
    return image


def rgb_of(image: Any, index: int) -> Image.Image:
    """An RGB copy of any image that is not a path. `index` is what messages call it."""
    if image is None:
        raise UnreadableImageError("its cell is empty")
    if isinstance(image, Image.Image):
        with decoding():
            check_size(*image.size)
            return to_rgb(image)
    if isinstance(image, bytes):
        return decode(io.BytesIO(image))
    values = _channels_last(image, index)
    with decoding():
        check_size(*values.shape[:2])
        return array_to_rgb(values)


def item_at(items: Any, index: int) -> Any:
    try:
        return items[index]
    except (OSError, Image.DecompressionBombError) as error:
        raise UnreadableImageError(f"the data set cannot load it ({_type(error)})") from error


def _pixel_digest(image: Image.Image) -> str:
    return new_digest(str(image.size).encode() + image.tobytes()).hexdigest()


def _channels_last(image: Any, index: int) -> NDArray:
    tensor = hasattr(image, "detach")
    if tensor:
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "buif":
        raise InputError(f"Item {index} is a {_type(image)}. Pass paths, PIL images, arrays or tensors.")
    values = image[..., None] if image.ndim == 2 else image
    if image.ndim == 3 and image.shape[0] <= 4 and (tensor or image.shape[2] > 4):
        values = np.moveaxis(image, 0, -1)
    if values.ndim != 3 or not 1 <= values.shape[2] <= 4:
        raise InputError(
            f"Item {index} has the shape {image.shape}. An image is (height, width), "
            "or has up to four channels first or last."
        )
    if values.dtype.kind == "f" and values.size and (tensor or values.shape[2] > 1):
        if values.min() < -_OVERSHOOT and values.max() < 32:
            raise InputError(
                f"Image {index} is already normalised (its lowest value is {values.min():.2f}). "
                "Leave out Normalize: each model applies its own."
            )
        if values.max() <= 1 + _OVERSHOOT:
            return values.clip(0, 1)
    return values


def own_labels(items: Any) -> Sequence[Any] | None:
    """The labels that the items carry: from a stored list if it agrees with them, else by reading all."""
    probed = {}
    for index in probes(len(items)):
        with suppress(UnreadableImageError):
            probed[index] = _parts(item_at(items, index))[1]
    if all(label is None for label in probed.values()):
        return None
    stored = _stored_labels(items)
    if stored is not None and all(cell_text(stored[i]) == cell_text(label) for i, label in probed.items()):
        return stored
    labels = []
    with progress("Reading labels", len(items), "image") as bar:
        for index in range(len(items)):
            try:
                labels.append(_parts(item_at(items, index))[1])
            except UnreadableImageError as error:
                raise InputError(f"Item {index} has no label, since {error}. Pass labels=.") from error
            bar.update()
    return labels


def _stored_labels(items: Any) -> Sequence[Any] | None:
    if hasattr(items, "indices") and hasattr(items, "dataset"):  # a torch Subset
        whole = _stored_labels(items.dataset)
        return None if whole is None else [whole[int(index)] for index in items.indices]
    if hasattr(items, "cumulative_sizes"):  # a torch ConcatDataset
        parts = [part for part in map(_stored_labels, items.datasets) if part is not None]
        return [label for part in parts for label in part] if len(parts) == len(items.datasets) else None
    if getattr(items, "target_transform", None) is not None:
        return None
    for attribute in ("targets", "labels", "_labels"):
        stored = getattr(items, attribute, None)
        if stored is not None and hasattr(stored, "__len__") and len(stored) == len(items):
            return list(stored)
    return None
