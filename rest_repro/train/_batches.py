"""Batches of pixels, prepared on threads while the network runs.

A batch depends only on its seed and step, so that a resumed run repeats exactly. torchvision's transforms use
a global random generator, and `DataLoader`'s worker processes could not share the decoded images.
"""

import math
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rest_repro._errors import RestError, UnreadableImageError
from rest_repro._progress import progress
from rest_repro._records import Geometry, LazyImage
from rest_repro.features import map_ahead, usable_cores
from rest_repro.inputs import ImageSet, fit
from rest_repro.train._labelled import Targets, target_matrix

Pixels = NDArray[np.uint8]
Augmentation = Callable[[Image.Image, Geometry, np.random.Generator], Pixels]
Rows = NDArray[np.intp]
# From each image's weight, the steps, the batch size and a seed: the rows of each step's batch.
Order = Callable[[NDArray[np.float64], int, int, Sequence[int]], Rows]

_CACHE_BYTES = 1 << 29  # of decoded images; any more are decoded each time
_MAX_DECODERS = 16
# torchvision's defaults for a random resized crop.
_AREAS = (0.08, 1.0)
_MAX_ASPECT = 4 / 3
_ATTEMPTS = 10
_JITTER_AREAS = (0.7, 1.0)


class BatchLoader:
    """Decodes images, and caches as many as fit in memory. Safe to use from several threads.

    With `views`, an image is cut to the network's test-time view first, so that large photographs fit too.
    """

    def __init__(self, *, views: bool = False) -> None:
        self._views = views
        self._decoded: dict[tuple[str, Geometry | None], Image.Image] = {}
        self._free_bytes = _CACHE_BYTES
        self._lock = threading.Lock()
        self._workers = min(usable_cores(), _MAX_DECODERS)

    def undecodable(self, images: Sequence[LazyImage]) -> dict[str, str]:
        """The reason for each undecodable image, by digest. Call it first, so that all runs skip alike."""
        reasons: dict[str, str] = {}

        def attempt(image: LazyImage) -> None:
            try:
                image.decode()
            except UnreadableImageError as error:
                reasons[image.digest] = str(error)

        with (
            progress("Checking images", len(images), "image") as bar,
            closing(map_ahead(attempt, images, self._workers, 16 * self._workers)) as attempts,
        ):
            for _ in attempts:
                bar.update()
        return reasons

    def augmented(
        self,
        images: ImageSet,
        augment: Augmentation,
        geometry: Geometry,
        order: Rows,
        steps: range,
        seed: Sequence[int],
    ) -> Generator[tuple[Pixels, Targets], None, None]:
        """Pixels and targets for these steps."""
        targets = target_matrix(images)

        def batch(step: int) -> tuple[Pixels, Targets]:
            generator = np.random.default_rng([*seed, 2, step])
            chosen = [self._get(images.images[row], geometry) for row in order[step]]
            return np.stack([augment(image, geometry, generator) for image in chosen]), targets[order[step]]

        return map_ahead(batch, steps, self._workers, self._workers + 1)

    def centred(self, images: ImageSet, geometry: Geometry, batch_size: int) -> Generator[Pixels, None, None]:
        def batch(start: int) -> Pixels:
            chosen = [self._get(image, geometry) for image in images.images[start : start + batch_size]]
            return np.stack([np.asarray(image) if self._views else fit(image, geometry) for image in chosen])

        return map_ahead(batch, range(0, len(images), batch_size), self._workers, self._workers + 1)

    def _get(self, image: LazyImage, geometry: Geometry) -> Image.Image:
        try:
            return self._decode(image, geometry if self._views else None)
        except UnreadableImageError as error:
            raise RestError(
                f"{image.name} could be read before training, but not now ({error}). "
                "Restore it and run again: finished work is kept."
            ) from error

    def _decode(self, image: LazyImage, view: Geometry | None) -> Image.Image:
        if (key := (image.digest, view)) in self._decoded:
            return self._decoded[key]
        decoded = Image.fromarray(fit(image.decode(), view)) if view else image.decode()
        size = 4 * decoded.width * decoded.height  # Pillow pads RGB
        with self._lock:
            if size <= self._free_bytes:
                self._decoded[key] = decoded
                self._free_bytes -= size
        return decoded


def by_epoch(weights: NDArray[np.float64], steps: int, batch_size: int, seed: Sequence[int]) -> Rows:
    """Every image once an epoch, whatever its weight. A batch may span two epochs, so every batch is full."""
    count, total = len(weights), steps * batch_size
    epochs = [
        np.random.default_rng([*seed, 1, n]).permutation(count) for n in range(math.ceil(total / count))
    ]
    return np.concatenate(epochs)[:total].reshape(steps, batch_size)


def by_weight(weights: NDArray[np.float64], steps: int, batch_size: int, seed: Sequence[int]) -> Rows:
    """Every image as often as its weight says, to within one, and at even intervals."""
    generator, total = np.random.default_rng([*seed, 1]), steps * batch_size
    shuffled = generator.permutation(len(weights))
    marks = (np.arange(total) + generator.random()) / total * weights.sum()
    places = np.searchsorted(np.cumsum(weights[shuffled]), marks).clip(max=len(weights) - 1)
    turns = np.arange(total) - np.searchsorted(places, places)
    moments = (turns + generator.random(total)) / np.bincount(places)[places]
    return shuffled[places[np.argsort(moments)]].reshape(steps, batch_size)


def crop_and_flip(image: Image.Image, geometry: Geometry, generator: np.random.Generator) -> Pixels:
    """A random resized crop and horizontal flip, distributed as torchvision's."""
    crop = image.crop(random_box(*image.size, generator)).resize(
        geometry.size[::-1], Image.Resampling.BICUBIC
    )
    return np.asarray(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if generator.random() < 0.5 else crop)


def jitter(view: Image.Image, geometry: Geometry, generator: np.random.Generator) -> Pixels:
    """A mild random crop of the test-time view."""
    box = random_box(*view.size, generator, _JITTER_AREAS)
    return np.asarray(view.resize(view.size, Image.Resampling.BICUBIC, box))


def random_box(
    width: int, height: int, generator: np.random.Generator, areas: tuple[float, float] = _AREAS
) -> tuple[int, int, int, int]:
    for _ in range(_ATTEMPTS):
        area = width * height * generator.uniform(*areas)
        aspect = _MAX_ASPECT ** generator.uniform(-1, 1)
        crop_width, crop_height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < crop_width <= width and 0 < crop_height <= height:
            left, top = (
                int(generator.integers(width - crop_width + 1)),
                int(generator.integers(height - crop_height + 1)),
            )
            return left, top, left + crop_width, top + crop_height
    crop_width, crop_height = min(width, round(height * _MAX_ASPECT)), min(height, round(width * _MAX_ASPECT))
    left, top = (width - crop_width) // 2, (height - crop_height) // 2
    return left, top, left + crop_width, top + crop_height
