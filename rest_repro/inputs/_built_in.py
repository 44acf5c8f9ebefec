"""The two sets that need no download: scikit-learn's digits, and crops of scikit-image's photographs."""

import functools
import importlib.util
import math
import random
from pathlib import Path

import numpy as np
from PIL import Image

from rest_repro._errors import UnavailableError
from rest_repro._records import LazyImage
from rest_repro.inputs._decode import file_image, new_digest
from rest_repro.inputs._image_set import Annotations, ImageSet, numbered
from rest_repro.inputs._memory import array_set

# Those in scikit-image's wheel that it documents as CC0 or public domain; docs/data.md credits them.
PHOTOGRAPHS = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png"),
    *("coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "retina.jpg", "rocket.jpg"),
)
CROPS_PER_PHOTOGRAPH = 400


def _packaged(package: str, distribution: str, relative: str) -> Path:
    """A file inside an installed package, found without the second that importing it takes."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None or not (Path(spec.origin).parent / relative).is_file():
        raise UnavailableError(f"{package}/{relative} is missing. Reinstall {distribution} with pip.")
    return Path(spec.origin).parent / relative


def open_digits(name: str) -> ImageSet:
    table = np.loadtxt(_packaged("sklearn", "scikit-learn", "datasets/data/digits.csv.gz"), delimiter=",")
    pixels = np.rint(table[:, :-1] * (255 / 16)).astype(np.uint8).reshape(-1, 8, 8)
    digits = Annotations.of_classes([str(int(digit)) for digit in table[:, -1]])
    route = "built in: scikit-learn's digits"
    return array_set(name, pixels, numbered(len(pixels)), route=route, annotations=digits)


def open_photos(name: str) -> ImageSet:
    files = {
        file: file_image(_packaged("skimage", "scikit-image", f"data/{file}"), file) for file in PHOTOGRAPHS
    }
    crops = [(file, number) for file in PHOTOGRAPHS for number in range(CROPS_PER_PHOTOGRAPH)]
    names = [f"{Path(file).stem}/{number}" for file, number in crops]
    photograph = functools.cache(lambda file: files[file].decode())

    def image(index: int) -> LazyImage:
        file = crops[index][0]
        generator = random.Random(names[index])
        choices = [generator.random() for _ in range(5)]
        digest = new_digest(f"{files[file].digest} {choices}".encode()).hexdigest()
        return LazyImage(names[index], digest, lambda: _crop(photograph(file), *choices))

    note = (
        f"ReST's reference images are built in: crops of {len(PHOTOGRAPHS)} photographs from scikit-image, "
        "as a stand-in for ImageNet. The paper's source is mini_imagenet."
    )
    route = "built in: crops of scikit-image's photographs"
    return ImageSet(name, names, image, names, route, notes=[note])


def _crop(image: Image.Image, area: float, aspect: float, x: float, y: float, flip: float) -> Image.Image:
    """The crop that five numbers in 0..1 select: a tenth to all of the largest square, 3:4 to 4:3."""
    side = min(image.size) * math.sqrt(0.1 + 0.9 * area)
    stretch = (4 / 3) ** (aspect - 0.5)
    width, height = min(round(side * stretch), image.width), min(round(side / stretch), image.height)
    left, top = round(x * (image.width - width)), round(y * (image.height - height))
    crop = image.crop((left, top, left + width, top + height))
    return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip < 0.5 else crop
