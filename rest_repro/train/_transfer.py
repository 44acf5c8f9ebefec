"""Train one ranked model on the user's labels: fit a linear head, or fine-tune from that head."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rest_repro._presets import read_preset
from rest_repro._records import LinearHead, Preprocessing, Settings
from rest_repro.features import Execution, ModelError
from rest_repro.inputs import ImageSet
from rest_repro.models import ModelSpec, Network, Weights
from rest_repro.saved import TrainedModel
from rest_repro.train._config import Hyperparameters, TruthConfig
from rest_repro.train._finetune import FineTuner, Run
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._head import Calibration, Outputs
from rest_repro.train._model import load_pretrained

_MIN_EPOCHS = 3


@dataclass(frozen=True)
class Learner:
    """One model and the labelled sample. Its `rows` arguments are places in that sample."""

    spec: ModelSpec
    weights: Weights
    frozen: FrozenModel
    settings: Settings
    execution: Execution

    def linear_model(self) -> TrainedModel:
        network = load_pretrained(self.spec, self.weights)
        return self._trained_model(network, network.module, self.frozen.fitted.head)

    def finetuning_run(self, rows: Sequence[int]) -> Run:
        """The short recipe, lengthened where its steps are too few epochs."""
        config, train = _short_recipe(), self.frozen.images.take(rows)
        batch_size = min(config.batch_size, len(train))
        steps = max(config.steps, math.ceil(_MIN_EPOCHS * len(train) / batch_size))
        rate, decay = config.learning_rates[0], config.weight_decays[0]
        hyperparameters = Hyperparameters(rate, decay, steps, batch_size, self.settings.seed)
        head = self.frozen.fitted_on(rows).head
        return Run(hyperparameters, train, f"Fine-tuning {self.spec.label}", head)

    def has_finished(self, run: Run) -> bool:
        return self._tuner().has_finished(run)

    def finetuned_outputs(self, run: Run, held_out: Sequence[ImageSet]) -> list[Outputs]:
        """On each set, before any calibration."""
        result = self._tuner().evaluate(run, held_out)
        if result.diverged:
            raise self._diverged()
        return result.outputs

    def finetuned_model(self, run: Run, calibration: Calibration) -> TrainedModel:
        tuner = self._tuner()
        model = tuner.train(run)
        if model is None:
            raise self._diverged()
        head = calibration.head(model.get_head())
        return self._trained_model(tuner.trainer.network, model.cpu().eval().backbone, head)

    def _tuner(self) -> FineTuner:
        """A new one each time, so that only one model's network is in memory at once."""
        config, preprocess = _short_recipe(), self.settings.preprocess
        return FineTuner(
            self.spec,
            self.weights,
            config,
            self.frozen.measure,
            self.execution,
            preprocess,
            keep_weights=True,
        )

    def _trained_model(self, network: Network, backbone: Any, head: LinearHead) -> TrainedModel:
        images = self.frozen.images
        names = images.annotations.target_names or list(images.label_columns[:1]) or ["value"]
        preprocessing = Preprocessing(network.geometry(self.settings.preprocess), network.mean, network.std)
        licence = self.frozen.card.licence
        return TrainedModel(
            self.spec, self.weights, backbone, head, preprocessing, names, images.annotations.task, licence
        )

    def _diverged(self) -> ModelError:
        return ModelError(f"The fine-tuning of {self.spec.name} diverged to NaN or infinite values.")


def _short_recipe() -> TruthConfig:
    """At the model's own image size, at which the head was fitted."""
    return replace(TruthConfig(**read_preset("truth", "short")), image_size=None)
