"""Batches of pixels, made on threads while the network works. A batch depends only on its seed and step."""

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
from rest_repro.inputs import fit
from rest_repro.train._accuracy import Targets
from rest_repro.train._splits import Examples

Pixels = NDArray[np.uint8]
Augmentation = Callable[[Image.Image, Geometry, np.random.Generator], Pixels]

_KEPT_BYTES = 1 << 30  # of decoded images; any more are decoded each time
_MOST_DECODERS = 16
# torchvision's defaults for a random resized crop.
_AREAS = (0.08, 1.0)
_WIDEST = 4 / 3
_ATTEMPTS = 10
_JITTER_AREAS = (0.7, 1.0)


class BatchLoader:
    """Decodes images, and keeps as many as fit. Safe to use from several threads."""

    def __init__(self) -> None:
        self._kept: dict[str, Image.Image] = {}
        self._room = _KEPT_BYTES
        self._lock = threading.Lock()
        self._workers = min(usable_cores(), _MOST_DECODERS)

    def undecodable(self, images: Sequence[LazyImage]) -> dict[str, str]:
        """Why some images cannot be decoded, by digest. Found first, so that all runs see the same ones."""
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
        examples: Examples,
        augment: Augmentation,
        geometry: Geometry,
        batch_size: int,
        steps: range,
        seed: Sequence[int],
    ) -> Generator[tuple[Pixels, Targets], None, None]:
        """Pixels and targets for these steps. Epochs run into each other, so every batch is full."""
        count = len(examples)
        batch_size = min(batch_size, count)
        epoch = lru_cache(2)(lambda number: np.random.default_rng([*seed, 1, number]).permutation(count))

        def plans() -> Iterator[tuple[int, list[int]]]:
            for step in steps:
                places = range(step * batch_size, (step + 1) * batch_size)
                yield step, [epoch(place // count)[place % count] for place in places]

        def batch(plan: tuple[int, list[int]]) -> tuple[Pixels, Targets]:
            step, rows = plan
            generator = np.random.default_rng([*seed, 2, step])
            crops = [augment(self._get(examples.images[row]), geometry, generator) for row in rows]
            return np.stack(crops), examples.targets[rows]

        return map_ahead(batch, plans(), self._workers, self._workers + 1)

    def centred(
        self, examples: Examples, geometry: Geometry, batch_size: int
    ) -> Generator[Pixels, None, None]:
        def batch(start: int) -> Pixels:
            images = examples.images[start : start + batch_size]
            return np.stack([fit(self._get(image), geometry) for image in images])

        return map_ahead(batch, range(0, len(examples), batch_size), self._workers, self._workers + 1)

    def _get(self, image: LazyImage) -> Image.Image:
        try:
            return self._decode(image)
        except UnreadableImageError as error:
            raise RestError(
                f"{image.name} could be read before training, but not now ({error}). "
                "Restore it and run again: finished work is kept."
            ) from error

    def _decode(self, image: LazyImage) -> Image.Image:
        if image.digest in self._kept:
            return self._kept[image.digest]
        decoded = image.decode()
        size = 4 * decoded.width * decoded.height  # Pillow pads RGB
        with self._lock:
            if size <= self._room:
                self._kept[image.digest] = decoded
                self._room -= size
        return decoded


def crop_and_flip(image: Image.Image, geometry: Geometry, generator: np.random.Generator) -> Pixels:
    """A random resized crop and flip. torchvision's uses a global generator, for which threads race."""
    crop = image.crop(random_box(*image.size, generator)).resize(
        geometry.size[::-1], Image.Resampling.BICUBIC
    )
    return np.asarray(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if generator.random() < 0.5 else crop)


def jitter(image: Image.Image, geometry: Geometry, generator: np.random.Generator) -> Pixels:
    """Most of what the network sees at test time. Never mirrored: labels may tell left from right."""
    seen = Image.fromarray(fit(image, geometry))
    box = random_box(*seen.size, generator, _JITTER_AREAS)
    return np.asarray(seen.resize(seen.size, Image.Resampling.BICUBIC, box))


def random_box(
    width: int, height: int, generator: np.random.Generator, areas: tuple[float, float] = _AREAS
) -> tuple[int, int, int, int]:
    for _ in range(_ATTEMPTS):
        area = width * height * generator.uniform(*areas)
        aspect = _WIDEST ** generator.uniform(-1, 1)
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = (
                int(generator.integers(width - across + 1)),
                int(generator.integers(height - down + 1)),
            )
            return left, top, left + across, top + down
    across, down = min(width, round(height * _WIDEST)), min(height, round(width * _WIDEST))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down
