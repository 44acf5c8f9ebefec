"""Fine-tuning through the cache: a finished run is not repeated, and an interrupted one resumes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
import PIL

from rest_repro._files import digest_of
from rest_repro._store import Store
from rest_repro.features import Execution
from rest_repro.inputs import ImageSet
from rest_repro.metrics import Measure
from rest_repro.models import ModelSpec, Weights
from rest_repro.train._batches import BatchLoader
from rest_repro.train._config import TruthConfig
from rest_repro.train._labelled import fingerprint
from rest_repro.train._run import Run, RunResult

if TYPE_CHECKING:  # these import torch, which a cached run does not need
    from rest_repro.train._classifier import Classifier
    from rest_repro.train._trainer import Trainer

# Raise this whenever the same weights and images would train to another result.
_VERSION = 3


@dataclass
class FineTuner:
    """Fine-tunes one model, each time from its pretrained weights."""

    spec: ModelSpec
    weights: Weights
    config: TruthConfig
    measure: Measure
    execution: Execution
    preprocess: str = "crop"

    @property
    def key(self) -> str:
        """What the results of all this model's runs depend on."""
        config, half = self.config, self.execution.precision != "float32"
        training = (self.weights.fingerprint, config.recipe, config.image_size, half, PIL.__version__)
        return digest_of(_VERSION, *training, self.measure.name)

    @cached_property
    def loader(self) -> BatchLoader:
        return BatchLoader(views=self.config.recipe == "short")

    @cached_property
    def trainer(self) -> Trainer:
        from rest_repro.train._trainer import Trainer

        return Trainer(
            self.spec, self.weights, self.config, self.measure, self.execution, self.loader, self.preprocess
        )

    def evaluate(self, run: Run, sets: Sequence[ImageSet]) -> RunResult:
        """Fine-tune, and keep only the outputs on each of these sets."""
        if not (run_key := self._run_key(run)):
            return self.result(self.trainer.fit(run, None), sets, run.title)
        key = digest_of("outputs", run_key, list(map(fingerprint, sets)))
        with self._store.claim(run_key):
            if entry := self._store.read(key):
                outputs = [entry.arrays[str(number)] for number in range(len(entry.arrays))]
                return RunResult(**entry.header, outputs=outputs)
            result = self.result(self.trainer.fit(run, _checkpoint_key(run_key)), sets, run.title)
            header = {name: value for name, value in vars(result).items() if name != "outputs"}
            self._store.write(key, header, {str(number): one for number, one in enumerate(result.outputs)})
            self._store.delete(_checkpoint_key(run_key))
            return result

    def train(self, run: Run) -> Classifier | None:
        """The fine-tuned network, or None if it diverged. Its weights are kept, and next time only loaded."""
        if not (run_key := self._run_key(run)):
            return self.trainer.fit(run, None)
        with self._store.claim(run_key):
            if model := self.trainer.fit(run, _checkpoint_key(run_key)):
                self.trainer.keep(_checkpoint_key(run_key), model)
            return model

    def result(self, model: Classifier | None, sets: Sequence[ImageSet], title: str) -> RunResult:
        device = self.trainer.device_name
        outputs = [self.trainer.outputs(model, images, title) for images in sets] if model else []
        if model is None or not all(np.isfinite(one).all() for one in outputs):
            return RunResult(device)
        tenth = max(1, len(model.losses) // 10)
        losses = [fmean(model.losses[:tenth]), fmean(model.losses[-tenth:])]
        return RunResult(device, outputs, losses, len(model.losses), model.slowed)

    def _run_key(self, run: Run) -> str | None:
        """None where no later run could repeat it: the clock may shape it, or the weights have no name."""
        if run.seconds < math.inf or not self.weights.reusable:
            return None
        weights = None if run.sampling_weights is None else run.sampling_weights.tolist()
        settings = asdict(run.hyperparameters)
        return digest_of("training", self.key, self.preprocess, weights, settings, fingerprint(run.train))

    @property
    def _store(self) -> Store:
        return Store("truth", self.execution.cache)


def _checkpoint_key(run_key: str) -> str:
    return f"{run_key}-checkpoint"
