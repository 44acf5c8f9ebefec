"""Resize and crop an image to a network's input."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rest_repro._records import Geometry

_LARGEST_RESIZE = 8_000_000  # pixels; at 224, an aspect ratio of 160


def fit(image: Image.Image, geometry: Geometry) -> NDArray[np.uint8]:
    """The (height, width, 3) pixels that torchvision's `Resize` and `CenterCrop` give for an RGB image."""
    width, height = _resized(image.size, geometry.resize)
    crop_height, crop_width = geometry.size
    left, top = _offset(width, crop_width), _offset(height, crop_height)
    resample = Image.Resampling[geometry.interpolation.upper()]
    if width * height <= _LARGEST_RESIZE:
        image = image.resize((width, height), resample)
    else:
        # A thin strip would swell to gigabytes, so only the part that the crop keeps is resized.
        x0, x1 = max(left, 0), min(left + crop_width, width)
        y0, y1 = max(top, 0), min(top + crop_height, height)
        across, down = image.width / width, image.height / height
        box = (x0 * across, y0 * down, min(x1 * across, image.width), min(y1 * down, image.height))
        image = image.resize((x1 - x0, y1 - y0), resample, box)
        left, top = left - x0, top - y0
    return np.array(image.crop((left, top, left + crop_width, top + crop_height)))


def _resized(size: tuple[int, int], resize: int | tuple[int, int]) -> tuple[int, int]:
    if not isinstance(resize, int):
        return resize[1], resize[0]
    longer = int(resize * max(size) / min(size))
    return (resize, longer) if size[0] <= size[1] else (longer, resize)


def _offset(side: int, crop: int) -> int:
    """Where a centred crop starts. Below zero, it is padded with black."""
    return round((side - crop) / 2) if side >= crop else -((crop - side) // 2)
