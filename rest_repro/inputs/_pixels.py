"""The rules by which any Pillow image or array becomes 8-bit upright RGB."""

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

_FEWEST_LEVELS = 8  # an image left with a narrower range than this looks blank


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
        alpha = np.nan_to_num(values[..., colours : colours + 1].astype(np.float32))
        opaque = 1 if values.dtype.kind != "u" and alpha.max() <= 1 else max(255, alpha.max())
        pixels = np.dstack([pixels, np.rint(alpha.clip(0) * (255 / opaque)).astype(np.uint8)])
    return _on_white(
        Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    )


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
        grey = _eight_bit(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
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
    levels: NDArray[np.floating] = values.astype(np.float32 if values.itemsize <= 2 else np.float64)
    finite = np.isfinite(levels)
    if not finite.any():
        raise ValueError("it holds no finite value")
    low = float(levels.min(where=finite, initial=np.inf))
    high = float(levels.max(where=finite, initial=-np.inf))
    np.nan_to_num(levels, copy=False, nan=low, neginf=low, posinf=high)

    if low >= 0:
        # An exact copy of an 8-bit image is restored, however dark it is.
        for step in (257, 256) if whole else (1 / 255,):
            copy = np.rint(levels / step)
            if copy.max() <= 255 and np.allclose(copy * step, levels, rtol=1e-6, atol=0):
                return copy.astype(np.uint8)
    tops = (255, 1023, 4095, 16383, 65535) if whole else (1, 255)
    top = next((top for top in tops if low >= 0 and high <= top), None)
    if low == high:
        return np.full(values.shape, round(255 * low / top) if top else 128, np.uint8)
    if top is None or (high - low) * 255 / top < _FEWEST_LEVELS:
        return np.rint((levels - low) * (255 / (high - low))).astype(np.uint8)
    return np.rint(levels * (255 / top)).astype(np.uint8)
