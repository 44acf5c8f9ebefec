"""Features of one model, from the cache where possible. torch is imported only when something is missing."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import PIL

from rest_repro import models
from rest_repro._errors import RestError, UnreadableImageError
from rest_repro._files import digest_of
from rest_repro._progress import progress
from rest_repro._records import Features, Geometry, LazyImage, ModelCard
from rest_repro.features._execution import Execution
from rest_repro.features._pixels import PixelStore
from rest_repro.features._shards import FeatureShards
from rest_repro.features._threads import map_ahead, usable_cores

if TYPE_CHECKING:
    from rest_repro.features._engine import Engine, Pixels

# Raise this whenever the same weights and pixels would give other features, or shards change their form.
_VERSION = 1
# A kill loses at most one shard: this many images, or this many seconds of work.
_SHARD_IMAGES = 512
_SHARD_SECONDS = 10
_MOST_DECODERS = 16
_DECODE_AHEAD = 256
_OVERFLOW_REMEDY = "Use precision float32, or bfloat16, which has the same range"


class ModelError(RestError):
    """One model cannot be loaded or run. Others may still work."""


class Extractor:
    def __init__(
        self,
        spec: models.ModelSpec,
        weights: models.Weights,
        preprocess: str,
        execution: Execution,
        pixels: PixelStore,
    ) -> None:
        self.key = digest_of(_VERSION, weights.fingerprint, preprocess, execution.dtype, PIL.__version__)
        self._spec = spec
        self._weights = weights
        self._preprocess = preprocess
        self._execution = execution
        self._pixels = pixels
        self._store = FeatureShards(execution.cache, self.key)

    @property
    def card(self) -> ModelCard:
        return self._description[0]

    def extract(self, pictures: Sequence[LazyImage]) -> dict[str, str]:
        """Cache the features of `pictures`. Returns, by digest, why some could not be decoded."""
        distinct = {picture.digest: picture for picture in pictures}
        unreadable: dict[str, str] = {}
        if self._store.missing(list(distinct)):
            with self._store.claim(list(distinct)):
                missing = self._store.missing(list(distinct))
                self._run([distinct[digest] for digest in distinct if digest in missing], unreadable)
        return unreadable

    def read(self, pictures: Sequence[LazyImage]) -> Features | None:
        """Features that `extract` has cached. None means that some were damaged: extract again."""
        return self._store.read([picture.digest for picture in pictures])

    def cost(self, pictures: Sequence[LazyImage]) -> tuple[float, list[str]]:
        return self._store.cost([picture.digest for picture in pictures])

    @cached_property
    def _network(self) -> models.Network:
        try:
            network = models.load(self._spec, self._weights)
            # A training run may have overwritten the file since it was hashed.
            now = models.locate(self._spec, download=False) if self._weights.files else self._weights
        except RestError as error:
            raise ModelError(str(error)) from error
        if now.fingerprint != self._weights.fingerprint:
            raise ModelError(f"The weights of {self._spec.name} changed during the run. Rank a copy of them.")
        return network

    @cached_property
    def _description(self) -> tuple[ModelCard, Geometry]:
        description = self._store.read_card()
        if description is None:
            description = self._network.card, self._network.geometry(self._preprocess)
            self._store.write_card(*description)
        return description

    @cached_property
    def _engine(self) -> Engine:
        from rest_repro.features._device import resolve_device
        from rest_repro.features._engine import Engine

        device = resolve_device(self._execution.device)
        try:
            return Engine(self._network, self._description[1], device, self._execution.dtype)
        except RuntimeError as error:
            raise self._failure(error) from error

    def _run(self, pictures: list[LazyImage], unreadable: dict[str, str]) -> None:
        geometry = self._description[1]
        waiting: deque[str] = deque()  # decoded, and not yet in a shard

        def decode(picture: LazyImage) -> tuple[str, Pixels | None]:
            try:
                return picture.digest, self._pixels.get(picture, geometry)
            except UnreadableImageError as error:
                unreadable[picture.digest] = str(error)
                return picture.digest, None

        def readable(decoded: Iterator[tuple[str, Pixels | None]]) -> Iterator[Pixels]:
            for digest, pixels in decoded:
                if pixels is not None:
                    waiting.append(digest)
                    yield pixels

        decoders = min(usable_cores(), _MOST_DECODERS)
        with closing(map_ahead(decode, pictures, decoders, _DECODE_AHEAD)) as decoded:
            images = readable(decoded)
            # If only broken files were missing, the model need not be loaded.
            first = next(images, None)
            if first is not None:
                self._forward(chain([first], images), waiting, len(pictures))

    def _forward(self, images: Iterator[Pixels], waiting: deque[str], total: int) -> None:
        engine = self._engine
        batches: list[tuple[Features, float]] = []
        rows, due = 0, time.monotonic() + _SHARD_SECONDS
        with progress(self._spec.label, total, "image") as bar, closing(engine.run(images)) as results:
            try:
                for features, seconds in results:
                    self._check_finite(features)
                    batches.append((features, seconds))
                    rows += len(features.penultimate)
                    bar.update(len(features.penultimate))
                    if rows >= _SHARD_IMAGES or time.monotonic() > due:
                        self._save(batches, waiting)
                        batches, rows, due = [], 0, time.monotonic() + _SHARD_SECONDS
            except RestError:
                raise
            except (RuntimeError, ValueError, AssertionError) as error:
                raise self._failure(error) from error
        if batches:
            self._save(batches, waiting)

    def _save(self, batches: list[tuple[Features, float]], waiting: deque[str]) -> None:
        from rest_repro.features._engine import join

        features = join([features for features, _ in batches])
        digests = [waiting.popleft() for _ in features.penultimate]
        self._store.add(digests, features, sum(seconds for _, seconds in batches), self._engine.device_name)

    def _check_finite(self, features: Features) -> None:
        if not all(np.isfinite(array).all() for array in vars(features).values() if array is not None):
            remedy = _OVERFLOW_REMEDY if self._execution.dtype == "float16" else "Check its weights"
            raise ModelError(f"{self._spec.name} gives NaN or infinite activations. {remedy}.")

    def _failure(self, error: Exception) -> ModelError:
        cause = str(error).partition("\n")[0]
        return ModelError(f"{self._spec.name} failed on these images: {cause}")
