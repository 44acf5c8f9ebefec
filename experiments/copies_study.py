"""Measure how many altered copies are found, and how many untouched images are called copies.

python experiments/copies_study.py FOLDER ...

Each folder has a train and a test split. Some training images are altered. They are put among the test
images, for the search across the splits, and among the training images, for the groups of the sample.
"""

import io
import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from rest_repro import Embeddings, embed
from rest_repro.features import copied_from
from rest_repro.inputs import read_images

MODEL = "timm:mobilenetv3_small_100.lamb_in1k"
EACH = 12  # copies of each kind
RANDOM = np.random.default_rng(0)


def recompressed(image: Image.Image, quality: int = 30) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def noisy(image: Image.Image) -> Image.Image:
    levels = np.asarray(image) + RANDOM.normal(0, 8, (image.height, image.width, 3))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def turned(image: Image.Image) -> Image.Image:
    return image.rotate(90 * int(RANDOM.integers(1, 4)), expand=True)


def cropped(image: Image.Image) -> Image.Image:
    kept = RANDOM.uniform(0.75, 0.95)
    corner = RANDOM.uniform(0, 1 - kept, 2)
    return image.crop(tuple(np.concatenate([corner, corner + kept]) * (image.size * 2)))


def either_way(least: float, most: float) -> float:
    return RANDOM.uniform(least, most) * RANDOM.choice([-1, 1])


KINDS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "recompressed": recompressed,
    "resized": lambda image: ImageOps.scale(image, 0.6),
    "noisy": noisy,
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(max(image.size) / 100)),
    "brightness": lambda image: ImageEnhance.Brightness(image).enhance(1 + either_way(0.1, 0.3)),
    "mirrored": ImageOps.mirror,
    "turned": turned,
    "rotated": lambda image: image.rotate(either_way(3, 15), Image.Resampling.BILINEAR),
    "shifted": lambda image: image.rotate(
        0, translate=tuple(round(n * either_way(0.03, 0.1)) for n in image.size)
    ),
    "cropped": cropped,
    "combined": lambda image: recompressed(cropped(turned(noisy(image))), 75),
}


def embedded(images: list[Image.Image]) -> Embeddings:
    return embed(images, [MODEL], labels=np.arange(len(images)) % 2, source="none", download=False)


def study(folder: str) -> NDArray[np.bool_]:
    """Whether each copy was found: across the splits, and within the sample."""
    dataset = read_images(folder, download=False)
    assert dataset.test, f"{folder} has no test split."
    train, test = ([image.decode() for image in split.images] for split in (dataset, dataset.test()))
    sources = RANDOM.choice(len(train), (len(KINDS), EACH), replace=False)
    copies = [alter(train[row]) for alter, rows in zip(KINDS.values(), sources, strict=True) for row in rows]
    tested, mixed = embedded(copies + test), embedded(copies + train).samples
    flagged = copied_from(embedded(train), tested, MODEL)[np.argsort(tested.samples.rows["data"])] >= 0
    groups, own = np.split(mixed.groups.numbers[np.argsort(mixed.rows["data"])], [len(copies)])
    found = np.stack([flagged[: len(copies)], groups == own[sources.ravel()]])
    alarms, joined = flagged[len(copies) :].sum(), len(own) - len(set(own))
    print(
        f"{dataset.name}: {found[0].mean():.0%} found across and {found[1].mean():.0%} within. Untouched: "
        f"{alarms} of {len(test)} flagged, {joined} of {len(own)} joined."
    )
    return found.reshape(2, *sources.shape)


if __name__ == "__main__":
    shares = np.mean([study(folder) for folder in sys.argv[1:]], axis=(0, 3))
    for kind, (across, within) in zip(KINDS, shares.T, strict=True):
        print(f"{kind:<14}{across:5.0%} across the splits {within:5.0%} within the sample")
