"""The images that a ranking's models learn from and are tested on, embedded when they are first needed."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from rest_repro._errors import OutOfTimeError, RestError
from rest_repro._records import Geometry, Settings
from rest_repro.features import (
    Embeddings,
    Execution,
    Located,
    ModelError,
    Samples,
    embed,
    locate_models,
    sample,
    usable_cores,
)
from rest_repro.inputs import Sampler, fit
from rest_repro.metrics import Measure, measure_for
from rest_repro.models import ModelSpec
from rest_repro.scoring import Verdict, measure_of
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._transfer import Learner

_FEWEST_TEST_IMAGES = 50
_TIMED_IMAGES, _USUAL_GEOMETRY = 4, Geometry((224, 224), 256, "bicubic")


@dataclass(frozen=True)
class Training:
    target: Sampler
    ranked: Embeddings
    specs: Sequence[ModelSpec]
    measure_name: str
    settings: Settings  # their labelled sample is learnt from, and may be larger than the ranking's
    execution: Execution
    deadline: float = math.inf  # on the monotonic clock. It limits the images that are learnt and tested
    _learners: dict[str, Learner] = field(default_factory=dict)

    @cached_property
    def measure(self) -> Measure:
        if self.ranked.samples.labels is not None:
            return measure_of(self.ranked.samples, self.measure_name)
        known = self.target.image_set.annotations
        return measure_for(known.targets(known.labelled_rows()), known.task, self.measure_name)

    @cached_property
    def decoding_seconds(self) -> float:
        """To decode and resize an image. A large photograph takes longer than a small network does."""
        start = time.perf_counter()
        for image in self.ranked.samples.sets["target"].images[:_TIMED_IMAGES]:
            with suppress(RestError):
                fit(image.decode(), _USUAL_GEOMETRY)
        return (time.perf_counter() - start) / _TIMED_IMAGES / usable_cores()

    def can_test(self, verdict: Verdict) -> bool:
        images = self.target.image_set
        return bool(images.test and images.annotations.can_be_learnt and verdict.recommended)

    def on_ranked(self, spec: ModelSpec) -> Learner:
        """With the ranking's labelled sample, on which models are compared. Raises if the model fails."""
        located, embeddings = locate_models([spec], download=False), self.ranked
        if "data" not in embeddings.samples.rows:  # no metric read the labels
            embeddings = self._embed(
                self._sample(self.target, embeddings.samples.settings.labelled_samples), located
            )
        elif located.failures or spec.name not in embeddings.models:
            embeddings = self._embed(embeddings.samples, located)
        ((_, weights),) = located.models
        frozen = FrozenModel(spec.name, embeddings, self.measure)
        return Learner(spec, weights, frozen, self.settings, self.execution)

    def learner(self, spec: ModelSpec, share: float) -> Learner:
        """With all the images that it may learn from, or those that this share of the time left allows."""
        if spec.name not in self._learners:
            self._learners[spec.name] = self._with_more_images(self.on_ranked(spec), share)
        return self._learners[spec.name]

    def spec_of(self, name: str) -> ModelSpec:
        return next(spec for spec in self.specs if spec.name == name)

    def test_embeddings(self, learner: Learner, share: float) -> Embeddings | None:
        """Of as many test images as this share of the time left allows. None without a test split."""
        if not (open_test := self.target.image_set.test):
            return None
        images, located = Sampler(open_test()), Located([(learner.spec, learner.weights)])
        cap = self._affordable(learner, share)
        if cap is None or cap > _FEWEST_TEST_IMAGES:
            with suppress(OutOfTimeError):
                return self._embed(self._sample(images, cap), located, self.deadline)
        return self._embed(self._sample(images, _FEWEST_TEST_IMAGES), located)

    def _with_more_images(self, learner: Learner, share: float) -> Learner:
        """The ranking may have had a cap, or run out of time."""
        has, cap = len(learner.frozen.images), self.settings.labelled_samples
        if (more := self._affordable(learner, share)) is not None:
            cap = min(cap or math.inf, has + more)  # type: ignore[assignment]
        if has >= min(cap or math.inf, learner.frozen.embeddings.samples.labelled_images):
            return learner
        located = Located([(learner.spec, learner.weights)])
        try:
            embeddings = self._embed(self._sample(self.target, cap), located, self.deadline)
        except OutOfTimeError:
            return learner
        return replace(learner, frozen=replace(learner.frozen, embeddings=embeddings))

    def _affordable(self, learner: Learner, share: float) -> int | None:
        if self.deadline == math.inf:
            return None
        each = learner.frozen.seconds_per_image + self.decoding_seconds
        return max(0, int(share * (self.deadline - time.monotonic()) / max(each, 1e-6)))

    def _sample(self, images: Sampler, cap: int | None) -> Samples:
        return sample(images, None, replace(self.settings, labelled_samples=cap), ["data"])

    def _embed(self, samples: Samples, located: Located, deadline: float = math.inf) -> Embeddings:
        embeddings = embed(samples, located, replace(self.execution, times_latency=False, deadline=deadline))
        if embeddings.failures:
            raise ModelError(next(iter(embeddings.failures.values())).reason)
        return embeddings
