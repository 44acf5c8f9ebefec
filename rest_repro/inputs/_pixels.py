"""The rules by which any Pillow image or array becomes 8-bit upright RGB."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

_FEWEST_LEVELS = 8  # an image left with a narrower range than this looks blank
_STRIP = 1_000_000  # values that are held as floats at one time


def to_rgb(image: Image.Image) -> Image.Image:
    """An RGB copy without metadata, with transparency composited on white, turned upright."""
    # Loading comes first because Pillow turns a TIFF itself, and then drops the tag.
    image.load()
    return upright(_on_white(image), orientation(image))


def orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata fails in many ways, and costs no pixels.
        return 1


def upright(image: Image.Image, tag: int) -> Image.Image:
    """Turn a copy that has no metadata of its own as this orientation tag asks."""
    image.getexif()[ExifTags.Base.Orientation] = tag
    ImageOps.exif_transpose(image, in_place=True)
    return image


def array_to_rgb(values: NDArray) -> Image.Image:
    """RGB from (height, width) or (height, width, channels): grey or RGB, perhaps with alpha last."""
    values = np.atleast_3d(values)
    colours = 1 if values.shape[2] < 3 else 3
    pixels = _eight_bit(values[..., :colours])
    if values.shape[2] > colours:
        alpha = values[..., colours : colours + 1]
        highest = max(np.nan_to_num(strip).max() for strip in _strips(alpha))
        opaque = 1 if values.dtype.kind != "u" and highest <= 1 else max(255, highest)
        pixels = np.dstack(
            [pixels, _mapped(alpha, lambda strip: np.nan_to_num(strip).clip(0) * (255 / opaque))]
        )
    image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    return image if image.mode == "RGB" else _on_white(image)


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
        grey = _eight_bit(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        del values  # 200 MB of a 100-megapixel image
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        rgb = Image.new("RGB", image.size, "white")
        rgb.paste(layer, mask=layer)
        return rgb
    rgb = image.convert("RGB")
    rgb.info = {}
    return rgb


def _eight_bit(values: NDArray) -> NDArray[np.uint8]:
    """Scale by the range that the values were evidently stored in, or else stretch them."""
    if values.dtype == np.uint8:
        return values
    whole = values.dtype.kind in "iu"
    finite = (strip[np.isfinite(strip)] for strip in _strips(values))
    ranges = [(strip.min(), strip.max()) for strip in finite if strip.size]
    if not ranges:
        raise ValueError("it holds no finite value")
    low, high = float(np.min(ranges)), float(np.max(ranges))

    def levels(strip: NDArray) -> NDArray:
        return np.nan_to_num(strip, copy=False, nan=low, neginf=low, posinf=high)

    def is_multiple(strip: NDArray, step: float) -> bool:
        copy = np.rint(strip / step)
        return copy.max() <= 255 and np.allclose(copy * step, strip, rtol=1e-6, atol=0)

    # An exact copy of an 8-bit image is restored, however dark it is.
    steps = () if low < 0 else (257, 256) if whole else (1 / 255,)
    if step := next((s for s in steps if all(is_multiple(levels(strip), s) for strip in _strips(values))), 0):
        return _mapped(values, lambda strip: levels(strip) / step)
    tops = (255, 1023, 4095, 16383, 65535) if whole else (1, 255)
    top = next((top for top in tops if low >= 0 and high <= top), None)
    if low == high:
        return np.full(values.shape, round(255 * low / top) if top else 128, np.uint8)
    if top is None or (high - low) * 255 / top < _FEWEST_LEVELS:
        return _mapped(values, lambda strip: (levels(strip) - low) * (255 / (high - low)))
    return _mapped(values, lambda strip: levels(strip) * (255 / top))


def _strips(values: NDArray) -> Iterator[NDArray]:
    """Copies of a few rows at a time, as floats."""
    rows = max(1, _STRIP // values[0].size)
    for start in range(0, len(values), rows):
        yield values[start : start + rows].astype(np.float32 if values.itemsize <= 2 else np.float64)


def _mapped(values: NDArray, scale: Callable[[NDArray], NDArray]) -> NDArray[np.uint8]:
    pixels, start = np.empty(values.shape, np.uint8), 0
    for strip in _strips(values):
        pixels[start : start + len(strip)] = np.rint(scale(strip))
        start += len(strip)
    return pixels
