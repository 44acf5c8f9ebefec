"""Train one ranked model on the user's labels: fit a linear head, or fine-tune from that head."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._presets import read_preset
from rest_repro._records import LinearHead, Preprocessing, Settings
from rest_repro.features import Embeddings, Execution, ModelError
from rest_repro.inputs import ImageSet
from rest_repro.metrics import Measure
from rest_repro.models import ModelSpec, Network, Weights
from rest_repro.saved import TrainedModel
from rest_repro.train._config import Hyperparameters, TruthConfig
from rest_repro.train._finetune import FineTuner, Run
from rest_repro.train._head import initial_head, linear_head
from rest_repro.train._labelled import labels_of
from rest_repro.train._model import load_pretrained

_MIN_EPOCHS = 3


@dataclass(frozen=True)
class Learner:
    """One model and the labelled sample. Its `rows` arguments are places in that sample."""

    spec: ModelSpec
    weights: Weights
    images: ImageSet
    embeddings: Embeddings  # whose labelled sample is `images`
    measure: Measure
    settings: Settings
    execution: Execution

    @cached_property
    def head(self) -> LinearHead:
        """Fitted on the whole sample. It is the one that is tested and saved."""
        return self.linear_head(range(len(self.images)))

    def features_in(self, embeddings: Embeddings) -> NDArray[np.float32]:
        """This model's features of the labelled sample of `embeddings`."""
        return embeddings[self.spec.name][embeddings.samples.feature_rows("data")]

    def linear_head(self, rows: Sequence[int]) -> LinearHead:
        return linear_head(
            self.features_in(self.embeddings)[rows], self.images.take(rows), self._image_weights(rows)
        )

    def linear_model(self) -> TrainedModel:
        network = load_pretrained(self.spec, self.weights)
        return self._trained_model(network, network.module, self.head)

    def finetuning_run(self, rows: Sequence[int]) -> Run:
        """The short recipe, lengthened where its steps are too few epochs."""
        config, train = _short_recipe(), self.images.take(rows)
        batch_size = min(config.batch_size, len(train))
        steps = max(config.steps, math.ceil(_MIN_EPOCHS * len(train) / batch_size))
        rate, decay = config.learning_rates[0], config.weight_decays[0]
        hyperparameters = Hyperparameters(rate, decay, steps, batch_size, self.settings.seed)
        head = initial_head(self.features_in(self.embeddings)[rows], train, self._image_weights(rows))
        return Run(hyperparameters, train, f"Fine-tuning {self.spec.label}", head)

    def has_finished(self, run: Run) -> bool:
        return self._tuner().has_finished(run)

    def finetuned_values(self, run: Run, held_out: Sequence[ImageSet]) -> list[float]:
        """The measure's value on each set, after fine-tuning."""
        result = self._tuner().evaluate(run, held_out)
        if result.diverged:
            raise self._diverged()
        return [evaluation["accuracy"] for evaluation in result.evaluations]

    def finetuned_model(self, run: Run) -> TrainedModel:
        tuner = self._tuner()
        model = tuner.train(run)
        if model is None:
            raise self._diverged()
        return self._trained_model(tuner.trainer.network, model.cpu().eval().backbone, model.get_head())

    def _image_weights(self, rows: Sequence[int]) -> NDArray[np.float64]:
        return self.measure.image_weights(labels_of(self.images)[rows], self.embeddings.samples.weights[rows])

    def _tuner(self) -> FineTuner:
        """A new one each time, so that only one model's network is in memory at once."""
        config, preprocess = _short_recipe(), self.settings.preprocess
        return FineTuner(
            self.spec, self.weights, config, self.measure, self.execution, preprocess, keep_weights=True
        )

    def _trained_model(self, network: Network, backbone: Any, head: LinearHead) -> TrainedModel:
        annotations = self.images.annotations
        names = annotations.target_names or list(self.images.label_columns[:1]) or ["value"]
        preprocessing = Preprocessing(network.geometry(self.settings.preprocess), network.mean, network.std)
        return TrainedModel(self.spec, self.weights, backbone, head, preprocessing, names, annotations.task)

    def _diverged(self) -> ModelError:
        return ModelError(f"The fine-tuning of {self.spec.name} diverged to NaN or infinite values.")


def _short_recipe() -> TruthConfig:
    """At the model's own image size, at which the head was fitted."""
    return replace(TruthConfig(**read_preset("truth", "short")), image_size=None)
