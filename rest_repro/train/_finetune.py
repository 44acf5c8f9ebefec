"""Fine-tuning through the cache: a finished run is not repeated, and an interrupted one resumes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
import PIL
from numpy.typing import NDArray

from rest_repro._files import digest_of
from rest_repro._records import LinearHead
from rest_repro._store import Store
from rest_repro.features import Execution
from rest_repro.inputs import ImageSet, stratum_sizes
from rest_repro.metrics import BUILT_IN_VERSION, Measure
from rest_repro.models import ModelSpec, Weights
from rest_repro.train._batches import BatchLoader
from rest_repro.train._config import Hyperparameters, TruthConfig
from rest_repro.train._evaluation import evaluate
from rest_repro.train._labelled import fingerprint, target_matrix

if TYPE_CHECKING:  # these import torch, which a cached run does not need
    from rest_repro.train._classifier import Classifier
    from rest_repro.train._trainer import Trainer

# Raise this whenever the same weights and images would train to another result.
_VERSION = 2


@dataclass(frozen=True)
class Run:
    """One fine-tuning of a network."""

    hyperparameters: Hyperparameters
    train: ImageSet
    title: str  # of its progress bar
    head: LinearHead | None = None  # the ridge head to start from, in place of a random one


@dataclass(frozen=True)
class RunResult:
    device: str
    evaluations: list[dict[str, float]] = field(default_factory=list)  # accuracy and loss on each set
    training_loss: list[float] = field(default_factory=list)  # over the first and the last tenth of the steps
    outputs: list[NDArray[np.float64]] = field(default_factory=list)  # on each set, where weights are kept

    @property
    def diverged(self) -> bool:
        return not self.evaluations


@dataclass
class FineTuner:
    """Fine-tunes one model, each time from its pretrained weights."""

    spec: ModelSpec
    weights: Weights
    config: TruthConfig
    measure: Measure
    execution: Execution
    preprocess: str = "crop"
    keep_weights: bool = False  # whether a finished run's weights stay in the cache, to be saved later
    loader: BatchLoader = field(default_factory=BatchLoader)

    @property
    def key(self) -> str:
        """What the results of all this model's runs depend on."""
        config, half = self.config, self.execution.precision != "float32"
        training = (self.weights.fingerprint, config.recipe, config.image_size, half, PIL.__version__)
        return digest_of(_VERSION, *training, [self.measure.name])

    def evaluate(self, run: Run, held_out: Sequence[ImageSet]) -> RunResult:
        """Fine-tune, and evaluate on each of these sets."""
        run_key = self._run_key(run)
        key = digest_of(
            "outputs" if self.keep_weights else "evaluation", run_key, list(map(fingerprint, held_out))
        )
        with self._store.claim(run_key):
            if entry := self._store.read(key):
                outputs = [entry.arrays[str(number)] for number in range(len(entry.arrays))]
                return RunResult(**entry.header, outputs=outputs)
            result = self._result(self.train(run), held_out, run.title)
            if self.weights.reusable:
                header = {name: value for name, value in vars(result).items() if name != "outputs"}
                self._store.write(
                    key, header, {str(number): one for number, one in enumerate(result.outputs)}
                )
            if result.diverged or not self._keeps_weights:
                self._store.delete(_checkpoint_key(run_key))
            return result

    def train(self, run: Run) -> Classifier | None:
        """The fine-tuned network, or None if it diverged. Weights that were kept are only loaded."""
        run_key = self._run_key(run)
        checkpoint = _checkpoint_key(run_key)
        model = self.trainer.fit(run.hyperparameters, run.train, checkpoint, run.title, run.head)
        if self._keeps_weights:
            if model:
                self.trainer.keep(checkpoint, model)
            self._store.write(run_key, {})
        return model

    def has_finished(self, run: Run) -> bool:
        """Only known with `keep_weights`."""
        return self._store.read(self._run_key(run)) is not None

    @cached_property
    def trainer(self) -> Trainer:
        from rest_repro.train._trainer import Trainer

        task = self.measure.task
        return Trainer(
            self.spec, self.weights, self.config, task, self.execution, self.loader, self.preprocess
        )

    def _result(self, model: Classifier | None, held_out: Sequence[ImageSet], title: str) -> RunResult:
        device = self.trainer.device_name
        if model is None:
            return RunResult(device)
        evaluations, outputs = [], []
        for images in held_out:
            logits = self.trainer.predict(model, images, title)
            if not np.isfinite(logits).all():
                return RunResult(device)
            evaluations.append(evaluate(self.measure, logits, target_matrix(images)))
            if self.keep_weights:
                outputs.append(logits)
        tenth = max(1, len(model.losses) // 10)
        losses = [fmean(model.losses[:tenth]), fmean(model.losses[-tenth:])]
        return RunResult(device, evaluations, losses, outputs)

    def _run_key(self, run: Run) -> str:
        # A ridge head follows from the images, the set that they were sampled from, and the estimate's code.
        head = (BUILT_IN_VERSION, stratum_sizes(run.train)) if run.head else None
        hyperparameters = asdict(run.hyperparameters)
        return digest_of("training", self.key, self.preprocess, head, hyperparameters, fingerprint(run.train))

    @property
    def _keeps_weights(self) -> bool:
        return self.keep_weights and self.weights.reusable

    @property
    def _store(self) -> Store:
        return Store("truth", self.execution.cache)


def _checkpoint_key(run_key: str) -> str:
    return f"{run_key}-checkpoint"
