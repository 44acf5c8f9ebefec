"""Train one ranked model on the user's labels: fit a linear head, or fine-tune by the short recipe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rest_repro._presets import read_preset
from rest_repro._records import LinearHead, Settings
from rest_repro.features import Execution
from rest_repro.models import ModelSpec, Weights
from rest_repro.saved import TrainedModel
from rest_repro.train._config import Hyperparameters, TruthConfig
from rest_repro.train._finetune import FineTuner
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._model import load_pretrained
from rest_repro.train._run import Run

_EPOCHS = 1.5  # at least
# A small network gains from a longer run, and each of its steps costs little.
_SMALL_PARAMETERS, _SMALL_LONGER = 15_000_000, 4


@dataclass(frozen=True)
class Learner:
    """One model and the labelled sample. Its `rows` arguments are places in that sample."""

    spec: ModelSpec
    weights: Weights
    frozen: FrozenModel
    settings: Settings
    execution: Execution

    def steps(self, *, longest: bool = False) -> int:
        """Of a run on the whole sample: the recipe's, lengthened where those are too few epochs."""
        config = short_recipe()
        steps = max(config.steps, math.ceil(_EPOCHS * len(self.frozen.images) / config.batch_size))
        small = (self.frozen.card.parameters or 0) < _SMALL_PARAMETERS
        return _SMALL_LONGER * steps if small or longest else steps

    def run(self, rows: Sequence[int], steps: int, seconds: float, title: str) -> Run:
        config, frozen = short_recipe(), self.frozen
        rate, decay = config.learning_rates[0], config.weight_decays[0]
        return Run(
            Hyperparameters(rate, decay, steps, config.batch_size, self.settings.seed),
            frozen.images.take(rows),
            f"Fine-tuning {self.spec.label}{title}",
            frozen.embeddings.samples.weights[rows],
            frozen.features_in(frozen.embeddings)[rows],
            seconds,
        )

    def tuner(self) -> FineTuner:
        """A new one each time, so that a network is in memory only while it trains."""
        preprocess = self.settings.preprocess
        return FineTuner(
            self.spec, self.weights, short_recipe(), self.frozen.measure, self.execution, preprocess
        )

    def linear_model(self) -> TrainedModel:
        return self.trained_model(load_pretrained(self.spec, self.weights).module, self.frozen.fitted.head)

    def trained_model(self, backbone: Any, head: LinearHead) -> TrainedModel:
        images, card = self.frozen.images, self.frozen.card
        assert card.preprocessing
        names = images.annotations.target_names or list(images.label_columns[:1]) or ["value"]
        task = images.annotations.task
        return TrainedModel(
            self.spec, self.weights, backbone, head, card.preprocessing, names, task, card.licence
        )


def short_recipe() -> TruthConfig:
    """At the model's own image size, at which it was ranked."""
    return replace(TruthConfig(**read_preset("truth", "short")), image_size=None)
