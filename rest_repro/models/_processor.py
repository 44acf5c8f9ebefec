"""The preprocessing of a transformers model, measured on what its own image processor makes of test images.

Processors read the same settings in many ways, so the settings themselves are not read here.
"""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.Image import Resampling
from transformers import AutoImageProcessor

from rest_repro._errors import InputError
from rest_repro._records import Geometry
from rest_repro.models._built import Inputs, brief
from rest_repro.models._spec import ModelSpec, Triple

MARK = 128  # the side of a white square in the middle of a test image, whose size shows the scaling


def processor_inputs(spec: ModelSpec, folder: Path, config: Any) -> Inputs:
    """What the image processor that is saved in a folder does."""
    try:
        processor = AutoImageProcessor.from_pretrained(
            folder, config=config, local_files_only=True, trust_remote_code=False
        )
        return _measure(processor, size_given=spec.size is not None)
    except Exception as error:  # each processor fails in its own way
        if spec.mean and spec.std and spec.size:
            return Inputs()  # these options replace all of it
        raise InputError(
            f"{spec.name}: its image processor cannot be used ({brief(error)}).\n"
            f"Correct its settings, or {spec.how_to_set(mean='MEAN', std='STD', size='PIXELS')}."
        ) from error


def _measure(processor: Any, size_given: bool) -> Inputs:
    resample = getattr(processor, "resample", None)
    if isinstance(resample, str):
        resample = Resampling[resample.upper()]
    interpolation = Resampling(Resampling.BILINEAR if resample is None else resample).name.lower()
    processor.resample = Resampling.BILINEAR  # keeps the mark's area, to a fraction of a pixel

    size, square = _sizes(processor, 512, 512)
    _, wide = _sizes(processor, 640, 960)
    if wide[0] != square[0] and not size_given:
        raise ValueError("it resizes neither to one size nor by the shorter side")
    native = Geometry(size, square if wide == square else square[0], interpolation)

    black, white, red = (_value_of(processor, colour) for colour in ("black", "white", "red"))
    blue_first = bool(red[2] > black[2])
    if blue_first:
        black, white = black[::-1], white[::-1]
    std = 1 / (white - black)
    return Inputs(_rounded(-black * std), _rounded(std), native, blue_first=blue_first)


def _processed(processor: Any, image: Image.Image) -> np.ndarray:
    (pixels,) = processor(image, return_tensors="pt")["pixel_values"].double().numpy()
    if pixels.shape[:-2] != (3,) or not np.isfinite(pixels).all():
        raise ValueError("it does not give one finite RGB image")
    return pixels


def _value_of(processor: Any, colour: str) -> np.ndarray:
    """The three numbers that a colour becomes."""
    pixels = _processed(processor, Image.new("RGB", (512, 512), colour))
    return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2]


def _sizes(processor: Any, height: int, width: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """The height and width that an image has in the end, and those that it was resized to before any crop."""
    image = Image.new("RGB", (width, height))
    blank = _processed(processor, image)[0]
    if not np.allclose(blank, blank[0, 0]):
        raise ValueError("it pads images")
    left, top = (width - MARK) // 2, (height - MARK) // 2
    image.paste("white", (left, top, left + MARK, top + MARK))
    mark = _processed(processor, image)[0] - blank
    mark_height, mark_width = mark.max(1).sum() / mark.max(), mark.max(0).sum() / mark.max()
    return mark.shape, (round(height * mark_height / MARK), round(width * mark_width / MARK))


def _rounded(values: np.ndarray) -> Triple:
    """Without the noise of float32."""
    red, green, blue = (float(f"{value:.6g}") for value in values)
    return red, green, blue
