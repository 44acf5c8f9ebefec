"""The images that a ranking's models learn from and are tested on, embedded when they are first needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rest_repro._records import Settings
from rest_repro.features import Embeddings, Execution, Located, ModelError, embed, locate_models, sample
from rest_repro.inputs import Sampler
from rest_repro.metrics import Measure, measure_for
from rest_repro.models import ModelSpec
from rest_repro.scoring import Verdict, measure_of
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._transfer import Learner

_FEWEST_TEST_IMAGES = 200


@dataclass(frozen=True)
class Training:
    target: Sampler
    ranked: Embeddings
    specs: Sequence[ModelSpec]
    measure_name: str
    settings: Settings  # their labelled sample is learnt from, and may be larger than the ranking's
    execution: Execution
    test_seconds: float | None = None  # under a budget, only so much of the test split is embedded
    _learners: dict[str, Learner] = field(default_factory=dict)

    @cached_property
    def measure(self) -> Measure:
        if self.ranked.samples.labels is not None:
            return measure_of(self.ranked.samples, self.measure_name)
        known = self.target.image_set.annotations
        return measure_for(known.targets(known.labelled_rows()), known.task, self.measure_name)

    def can_test(self, verdict: Verdict) -> bool:
        images = self.target.image_set
        return bool(images.test and images.annotations.can_be_learnt and verdict.recommended)

    def learners(self, *names: str) -> list[Learner]:
        """They share one labelled sample. Raises if any of these models fails."""
        if not set(names) <= self._learners.keys():
            specs = {spec.name: spec for spec in self.specs}
            located = locate_models([specs[name] for name in names], download=False)
            embeddings = self.ranked
            if located.failures or not self._ranked_is_enough():
                embeddings = self._embed(self.target, located, self.settings.labelled_samples)
            for spec, weights in located.models:
                frozen = FrozenModel(spec.name, embeddings, self.measure)
                self._learners.setdefault(
                    spec.name, Learner(spec, weights, frozen, self.settings, self.execution)
                )
        return [self._learners[name] for name in names]

    def test_embeddings(self, learners: Sequence[Learner]) -> Embeddings | None:
        """None without a test split."""
        if not (open_test := self.target.image_set.test):
            return None
        cap, names = None, [learner.spec.name for learner in learners]
        if self.test_seconds and (
            each := sum(one.seconds_per_image or 0 for one in self.ranked.only(names).entries)
        ):
            cap = max(_FEWEST_TEST_IMAGES, int(self.test_seconds / each))
        return self._embed(Sampler(open_test()), Located([(one.spec, one.weights) for one in learners]), cap)

    def _ranked_is_enough(self) -> bool:
        """The ranking may have had a cap or run out of time, and its metrics may have read no labels."""
        samples, cap = self.ranked.samples, self.settings.labelled_samples
        if "data" not in samples.rows:
            return False
        whole = samples.labelled_images == len(samples.rows["data"])
        return samples.settings.labelled_samples == cap or (whole and cap is None)

    def _embed(self, images: Sampler, located: Located, cap: int | None) -> Embeddings:
        samples = sample(images, None, replace(self.settings, labelled_samples=cap), ["data"])
        embeddings = embed(samples, located, replace(self.execution, times_latency=False))
        if embeddings.failures:
            raise ModelError(next(iter(embeddings.failures.values())).reason)
        return embeddings
