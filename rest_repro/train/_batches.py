"""Batches of pixels, prepared on threads while the network runs.

A batch depends only on its seed and step, so that a resumed run repeats exactly. torchvision's transforms use
a global random generator, and `DataLoader`'s worker processes could not share the decoded images.
"""

import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import lru_cache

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

_CACHE_BYTES = 1 << 30  # of decoded images; any more are decoded each time
_MAX_DECODERS = 16
# torchvision's defaults for a random resized crop.
_AREAS = (0.08, 1.0)
_MAX_ASPECT = 4 / 3
_ATTEMPTS = 10
_JITTER_AREAS = (0.7, 1.0)


class BatchLoader:
    """Decodes images, and caches as many as fit in memory. Safe to use from several threads."""

    def __init__(self) -> None:
        self._decoded: dict[str, Image.Image] = {}
        self._free_bytes = _CACHE_BYTES
        self._lock = threading.Lock()
        self._workers = min(usable_cores(), _MAX_DECODERS)

    def undecodable(self, images: Sequence[LazyImage]) -> dict[str, str]:
        """The reason for each undecodable image, by digest. Call it first, so that all runs skip alike."""
        reasons: dict[str, str] = {}

        def attempt(image: LazyImage) -> None:
            try:
                self._decode(image)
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
        batch_size: int,
        steps: range,
        seed: Sequence[int],
    ) -> Generator[tuple[Pixels, Targets], None, None]:
        """Pixels and targets for these steps. A batch may span two epochs, so every batch is full."""
        count, targets = len(images), target_matrix(images)
        batch_size = min(batch_size, count)
        epoch = lru_cache(2)(lambda number: np.random.default_rng([*seed, 1, number]).permutation(count))

        def plans() -> Iterator[tuple[int, list[int]]]:
            for step in steps:
                places = range(step * batch_size, (step + 1) * batch_size)
                yield step, [epoch(place // count)[place % count] for place in places]

        def batch(plan: tuple[int, list[int]]) -> tuple[Pixels, Targets]:
            step, rows = plan
            generator = np.random.default_rng([*seed, 2, step])
            crops = [augment(self._get(images.images[row]), geometry, generator) for row in rows]
            return np.stack(crops), targets[rows]

        return map_ahead(batch, plans(), self._workers, self._workers + 1)

    def centred(self, images: ImageSet, geometry: Geometry, batch_size: int) -> Generator[Pixels, None, None]:
        def batch(start: int) -> Pixels:
            chosen = images.images[start : start + batch_size]
            return np.stack([fit(self._get(image), geometry) for image in chosen])

        return map_ahead(batch, range(0, len(images), batch_size), self._workers, self._workers + 1)

    def _get(self, image: LazyImage) -> Image.Image:
        try:
            return self._decode(image)
        except UnreadableImageError as error:
            raise RestError(
                f"{image.name} could be read before training, but not now ({error}). "
                "Restore it and run again: finished work is kept."
            ) from error

    def _decode(self, image: LazyImage) -> Image.Image:
        if image.digest in self._decoded:
            return self._decoded[image.digest]
        decoded = image.decode()
        size = 4 * decoded.width * decoded.height  # Pillow pads RGB
        with self._lock:
            if size <= self._free_bytes:
                self._decoded[image.digest] = decoded
                self._free_bytes -= size
        return decoded


def crop_and_flip(image: Image.Image, geometry: Geometry, generator: np.random.Generator) -> Pixels:
    """A random resized crop and horizontal flip, distributed as torchvision's."""
    crop = image.crop(random_box(*image.size, generator)).resize(
        geometry.size[::-1], Image.Resampling.BICUBIC
    )
    return np.asarray(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if generator.random() < 0.5 else crop)


def jitter(image: Image.Image, geometry: Geometry, generator: np.random.Generator) -> Pixels:
    """A mild random crop of the test-time view. It never flips: a label may depend on left and right."""
    seen = Image.fromarray(fit(image, geometry))
    box = random_box(*seen.size, generator, _JITTER_AREAS)
    return np.asarray(seen.resize(seen.size, Image.Resampling.BICUBIC, box))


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
