"""Features of one model, from the cache where possible. torch is imported only when something is missing."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, finalize

import numpy as np
import PIL

from rest_repro import models
from rest_repro._errors import (
    FatalError,
    FatalInputError,
    InputError,
    OutOfTimeError,
    RestError,
    UnreadableImageError,
)
from rest_repro._files import digest_of
from rest_repro._progress import log, progress
from rest_repro._records import Features, Geometry, LazyImage, ModelCard, Preprocessing
from rest_repro.features._execution import Execution
from rest_repro.features._model import EmbeddedModel, Layers, head_of, to_store
from rest_repro.features._pace import Pace
from rest_repro.features._pixels import PixelStore
from rest_repro.features._shards import FeatureShards
from rest_repro.features._threads import map_ahead, usable_cores
from rest_repro.features._timings import least_time

if TYPE_CHECKING:
    from rest_repro.features._engine import Engine, Pixels

# Raise this whenever the same weights and pixels would give other features, or shards change their form.
_VERSION = 3
# A kill loses at most one shard: this many images, or this many seconds of work.
_SHARD_IMAGES = 512
_SHARD_SECONDS = 10
_MOST_DECODERS = 16
_DECODE_AHEAD = 256
_OVERFLOW_REMEDY = "Use precision float32, or bfloat16, which has the same range"
# Features that no later run could find stay out of the lasting cache, and last as long as their weights.
_SCRATCH: WeakKeyDictionary[models.Weights, _ScratchFolder] = WeakKeyDictionary()


class _ScratchFolder:
    """Deleted with its last reference. A TemporaryDirectory would warn of that."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="rest_repro-")
        finalize(self, shutil.rmtree, self.name, ignore_errors=True)


class ModelError(RestError):
    """One model cannot be loaded or run. Others may still work."""


class UnreadableImagesError(InputError):
    """Some of the images asked for cannot be decoded. The features of the others are cached."""

    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(f"{len(reasons)} image(s) cannot be decoded: {next(iter(reasons.values()))}")
        self.reasons = reasons  # by digest


class FeaturesMissingError(FatalError):
    """Features that were embedded are no longer in the cache. Embedding again restores them."""


@dataclass(frozen=True)
class _CachedFeatures:
    """Reads what an extractor has left in the cache. It never runs a network."""

    name: str
    cache: Path
    key: str
    digests: list[str]
    scratch: object  # keeps a temporary cache alive

    def load(self) -> Features:
        shards = FeatureShards(self.cache, self.key)
        shards.missing(())
        features = shards.read(self.digests, cache(lambda: head_of(self.layers())))
        if features is None:
            raise self._missing()
        return features

    def layers(self) -> Layers:
        entry = FeatureShards(self.cache, self.key).beside.read("layers")
        if entry is None:
            raise self._missing()
        return entry.arrays

    def _missing(self) -> FeaturesMissingError:
        return FeaturesMissingError(f"The features of {self.name} left the cache during the run. Run again.")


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
        self.spec = spec
        self.weights = weights
        self._preprocess = preprocess
        self._execution = execution
        self._pixels = pixels
        if not weights.reusable and weights not in _SCRATCH:
            _SCRATCH[weights] = _ScratchFolder()
        self._scratch = _SCRATCH.get(weights)
        self._cache = Path(self._scratch.name) if self._scratch else execution.cache

    @cached_property
    def card(self) -> ModelCard:
        card = self._shards.read_card()
        if card is None:
            network = self._network
            preprocessing = Preprocessing(network.geometry(self._preprocess), network.mean, network.std)
            card = replace(network.card, preprocessing=preprocessing)
            self._shards.write_card(card)
        return card

    @property
    def geometry(self) -> Geometry:
        assert self.card.preprocessing
        return self.card.preprocessing.geometry

    def extract(
        self, images: Sequence[LazyImage], later: Sequence[Extractor] = (), *, verify: bool = False
    ) -> None:
        """See that `images` have been through the network, keeping pixels that a `later` model will read.

        With `verify`, features that are damaged or have left the cache since are made again.
        """
        distinct = {image.digest: image for image in images}
        digests = list(distinct)
        while True:
            if self._shards.missing(digests, or_evicted=verify):
                with self._shards.claim(digests):
                    missing = self._shards.missing(digests, or_evicted=verify)
                    self._pixels.keeping = any(one._may_read(list(missing), self.geometry) for one in later)
                    self._run([distinct[digest] for digest in digests if digest in missing])
            # A damaged shard shows only when it is read, and the next round replaces it.
            if not verify or self._shards.verify(digests):
                return

    def features(self, images: Sequence[LazyImage]) -> Features:
        while True:  # another run may evict them in between
            self.extract(images, verify=True)
            if features := self._shards.read([one.digest for one in images], lambda: head_of(self._layers)):
                return features

    def embedded(self, images: Sequence[LazyImage]) -> EmbeddedModel:
        """The extracted features of `images`, as a value that no longer needs this extractor."""
        digests = [image.digest for image in images]
        seconds, devices = self._shards.cost(digests)
        latency, layers = self.latency(), self._layers
        cached = _CachedFeatures(self.spec.name, self._cache, self.key, digests, self._scratch)
        return EmbeddedModel(
            name=self.spec.name,
            label=self.spec.label,
            load=cached.load,
            # A read-only cache has not taken them.
            layers=cached.layers if "layers" in self._shards.beside.stored_keys() else partial(dict, layers),
            card=replace(
                self.card,
                sha256=self.weights.sha256,
                latency_ms=latency and 1000 * latency,
                imagenet_accuracy=models.imagenet_accuracy(self.spec, self.geometry.size[0]),
                licence=self.weights.licence,
                weights_from=self.weights.address,
                notes=(*self.card.notes, *self.weights.notes),
            ),
            key=self.key if self.weights.reusable else None,
            seconds_per_image=seconds / len(images) if images else 0.0,
            devices=devices,
        )

    def latency(self) -> float | None:
        """The seconds for one image on this machine's device, or None where it lacks that device."""
        # Not "latency-", under which earlier releases kept timings without the machine's load.
        key = f"timing-{self._execution.hardware()}"
        return least_time(self._shards.beside, key, self._time if self._execution.times_latency else None)

    def _time(self) -> float | None:
        from rest_repro.features._latency import latency

        try:
            device = self._execution.torch_device()
        except FatalInputError:  # the features were made elsewhere, as by a cluster's jobs
            return None
        return latency(self._network.module, self.geometry.size, device)

    def release(self) -> None:
        """Free the network and the cache's index, so that one model is in memory at a time."""
        for name in ("_engine", "_network", "_layers", "_shards"):
            vars(self).pop(name, None)

    @cached_property
    def _shards(self) -> FeatureShards:
        return FeatureShards(self._cache, self.key)

    @cached_property
    def _network(self) -> models.Network:
        network = models.load(self.spec, self.weights)
        # A training run may have overwritten the file since it was hashed.
        now = models.locate(self.spec, download=False) if self.weights.files else self.weights
        if now.fingerprint != self.weights.fingerprint:
            raise ModelError(f"The weights of {self.spec.name} changed during the run. Rank a copy of them.")
        return network

    @cached_property
    def _layers(self) -> Layers:
        if entry := self._shards.beside.read("layers"):
            return entry.arrays
        self._shards.beside.offer("layers", None, self._network.arrays)
        return self._network.arrays

    @cached_property
    def _engine(self) -> Engine:
        from rest_repro.features._engine import Engine

        device = self._execution.torch_device()
        if trouble := self._execution.unused_gpu():
            _warn_once(f"The networks run on the {device.type}. {trouble}")
        return Engine(self._network, self.geometry, device, self._execution.dtype, self.spec.name)

    def _may_read(self, digests: Sequence[str], geometry: Geometry) -> bool:
        """Whether this model has some of these images to do, at this geometry or at one not yet known."""
        card = self._shards.read_card()
        alike = card is None or card.preprocessing is None or card.preprocessing.geometry == geometry
        reads = alike and bool(self._shards.missing(digests))
        self.release()
        return reads

    def _run(self, images: list[LazyImage]) -> None:
        geometry = self.geometry
        waiting: deque[str] = deque()  # the digests of images that are decoded, and not yet in a shard
        unreadable: dict[str, str] = {}

        def decode(image: LazyImage) -> tuple[str, Pixels | None]:
            try:
                return image.digest, self._pixels.get(image, geometry)
            except UnreadableImageError as error:
                unreadable[image.digest] = str(error)
                return image.digest, None
            except InputError as error:  # the images' fault, though it shows in this model's turn
                raise FatalInputError(str(error)) from error

        def readable(decoded: Iterator[tuple[str, Pixels | None]]) -> Iterator[Pixels]:
            for digest, pixels in decoded:
                if pixels is not None:
                    waiting.append(digest)
                    yield pixels

        decoders = min(usable_cores(), _MOST_DECODERS)
        with closing(map_ahead(decode, images, decoders, _DECODE_AHEAD)) as decoded:
            stream = readable(decoded)
            # If only broken files were missing, the model need not be loaded.
            first = next(stream, None)
            if first is not None:
                self._forward(chain([first], stream), waiting, len(images))
        if unreadable:
            raise UnreadableImagesError(unreadable)

    def _forward(self, stream: Iterator[Pixels], waiting: deque[str], total: int) -> None:
        engine = self._engine
        batches: list[tuple[Features, float]] = []
        rows, due, pace = 0, time.monotonic() + _SHARD_SECONDS, Pace(total, self._execution.deadline)
        with progress(self.spec.label, total, "image") as bar, closing(engine.run(stream)) as results:
            for features, seconds in results:
                self._check_finite(features)
                batches.append((features, seconds))
                rows += len(features.penultimate)
                bar.update(len(features.penultimate))
                late = pace.is_late(len(features.penultimate))
                if rows >= _SHARD_IMAGES or time.monotonic() > due or late:
                    self._save(batches, waiting)
                    batches, rows, due = [], 0, time.monotonic() + _SHARD_SECONDS
                if late and waiting:
                    raise OutOfTimeError(f"{self.spec.name} did not finish in time.")
        if batches:
            self._save(batches, waiting)

    def _save(self, batches: list[tuple[Features, float]], waiting: deque[str]) -> None:
        features = Features.join([features for features, _ in batches])
        digests = [waiting.popleft() for _ in features.penultimate]
        features = to_store(features, head_of(self._layers))
        self._shards.add(digests, features, sum(seconds for _, seconds in batches), self._engine.device_name)

    def _check_finite(self, features: Features) -> None:
        if not all(np.isfinite(array).all() for array in features.arrays().values()):
            remedy = _OVERFLOW_REMEDY if self._execution.dtype == "float16" else "Check its weights"
            raise ModelError(f"{self.spec.name} gives NaN or infinite activations. {remedy}.")


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
