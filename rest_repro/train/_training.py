"""The images that a ranking's models learn from and are tested on, embedded when they are first needed."""

from collections.abc import Sequence
from dataclasses import replace

from rest_repro._records import Settings
from rest_repro.features import Embeddings, Execution, Located, ModelError, embed, locate_models, sample
from rest_repro.inputs import Sampler
from rest_repro.metrics import Measure
from rest_repro.models import ModelSpec
from rest_repro.train._labelled import labelled_sample
from rest_repro.train._transfer import Learner


class Training:
    def __init__(
        self,
        target: Sampler,
        ranked: Embeddings,
        specs: Sequence[ModelSpec],
        measure: Measure,
        settings: Settings,
        execution: Execution,
        test_cap: int | None = None,
    ) -> None:
        """The models learn from the labelled sample of `settings`, which may be larger than the ranking's."""
        self._target, self._ranked, self._specs = target, ranked, {spec.name: spec for spec in specs}
        self._test = target.image_set.test and Sampler(target.image_set.test())
        self._test_cap, self._execution = test_cap, replace(execution, times_latency=False)
        self._learners: dict[tuple[str, ...], list[Learner]] = {}
        self.measure, self.settings = measure, settings

    def learners(self, *names: str) -> list[Learner]:
        """They share one labelled sample. Raises if any of these models fails."""
        if names not in self._learners:
            located = locate_models([self._specs[name] for name in names], download=False)
            embeddings = self._ranked
            if located.failures or not self._ranked_is_enough():
                embeddings = self._embed(self._target, located, self.settings.labelled_samples)
            images = labelled_sample(embeddings.samples)
            self._learners[names] = [
                Learner(*model, images, embeddings, self.measure, self.settings, self._execution)
                for model in located.models
            ]
        return self._learners[names]

    def test_embeddings(self, learners: Sequence[Learner]) -> Embeddings | None:
        """None without a test split."""
        located = Located([(learner.spec, learner.weights) for learner in learners])
        return self._embed(self._test, located, self._test_cap) if self._test else None

    def _ranked_is_enough(self) -> bool:
        """The ranking may have had a cap or run out of time, and its metrics may have read no labels."""
        samples, cap = self._ranked.samples, self.settings.labelled_samples
        if "data" not in samples.rows:
            return False
        whole = samples.labelled_images == len(samples.rows["data"])
        return samples.settings.labelled_samples == cap or (whole and cap is None)

    def _embed(self, images: Sampler, located: Located, cap: int | None) -> Embeddings:
        samples = sample(images, None, replace(self.settings, labelled_samples=cap), ["data"])
        embeddings = embed(samples, located, self._execution)
        if embeddings.failures:
            raise ModelError(next(iter(embeddings.failures.values())).reason)
        return embeddings
