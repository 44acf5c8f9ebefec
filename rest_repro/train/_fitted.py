"""One model made to fit a user's labels: under the estimate's linear head, or fine-tuned from that head."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rest_repro import models
from rest_repro._files import digest_of
from rest_repro._folders import FolderKind
from rest_repro._options import Task
from rest_repro._presets import read_preset
from rest_repro._records import Preprocessing
from rest_repro._store import Store
from rest_repro.features import Execution, ModelError, Samples
from rest_repro.metrics import ESTIMATE, code_version, fit_head
from rest_repro.train._accuracy import Logits, mean_loss
from rest_repro.train._batches import BatchLoader
from rest_repro.train._config import TruthConfig
from rest_repro.train._search import TrainingRun, training_key
from rest_repro.train._splits import Examples, as_matrix

if TYPE_CHECKING:
    from rest_repro.train._classifier import Classifier
    from rest_repro.train._trainer import Trainer

MODEL_FOLDER = FolderKind("model folder", "pretrained_model", 1)
_EPOCHS = 3  # where that is more than the short recipe's steps
_SCALES = np.geomspace(1, 32, 21)  # from a ridge's outputs to logits


def labelled_examples(samples: Samples) -> Examples:
    """The labelled sample. Its groups are the user's, joined by near-copies."""
    known = samples.annotations
    targets = as_matrix(known.targets(samples.rows["data"]), known.task, len(known.target_names))
    return Examples(tuple(samples.images_of("data")), targets, tuple(map(str, samples.groups.numbers)))


@dataclass(frozen=True)
class LinearHead:
    """An output for every class, for every tag or for the number. A tag is present above 0."""

    weight: NDArray[np.float64]
    bias: NDArray[np.float64]
    scale: float  # makes logits of the outputs

    @classmethod
    def fit(cls, features: NDArray, examples: Examples, task: Task) -> LinearHead:
        """The head that the estimate cross-validates."""
        targets, units = examples.targets, np.array(examples.groups, int)
        head = fit_head(features, examples.labels(task), task, units)
        if task == "regression":
            return cls(head.weight, head.bias, 1.0)
        seen = targets.any(0) | (task == "multilabel")
        weight, bias = np.zeros((seen.size, features.shape[1])), np.full(seen.size, -1.0)
        threshold = 0.5 if task == "multilabel" else 0.0
        weight[seen], bias[seen] = head.weight, head.bias - threshold
        held_out = head.held_out - threshold
        return cls(
            weight, bias, min(_SCALES, key=lambda one: mean_loss(one * held_out, targets[:, seen], task))
        )

    def outputs(self, features: NDArray) -> Logits:
        return features @ self.weight.T + self.bias


@dataclass
class Fitting:
    """What one model's training and saving share."""

    spec: models.ModelSpec
    weights: models.Weights
    task: Task
    preprocess: str
    seed: int
    execution: Execution

    def run_for(self, images: int) -> TrainingRun:
        config = self._config
        batch = min(config.batch_size, images)
        steps = max(config.steps, math.ceil(_EPOCHS * images / batch))
        return TrainingRun(config.learning_rates[0], config.weight_decays[0], steps, batch, self.seed, 0)

    def is_finetuned(self, train: Examples) -> bool:
        return self._store.read(self._key(train)) is not None

    def finetuned_outputs(
        self, train: Examples, head: LinearHead, judged_on: Sequence[Examples]
    ) -> list[Logits]:
        """The outputs on each set of images, after fine-tuning from `head`."""
        key = digest_of("outputs", self._key(train), [part.fingerprint for part in judged_on])
        with self._store.claim(self._key(train)):
            if entry := self._store.read(key):
                return list(np.split(entry.arrays["outputs"], np.cumsum(list(map(len, judged_on)))[:-1]))
            trainer = self._trainer()
            model = self._finetuned(trainer, train, head)
            outputs = [trainer.predict(model, part, f"Testing {self.spec.label}") for part in judged_on]
            if not all(np.isfinite(part).all() for part in outputs):
                raise ModelError(f"{self.spec.name} gives NaN or infinite outputs once fine-tuned.")
            if self.weights.reusable:
                self._store.write(key, None, {"outputs": np.concatenate(outputs)})
            return list(outputs)

    def save(
        self, folder: Path, head: LinearHead, finetuned_on: Examples | None, names: Sequence[str], about: str
    ) -> None:
        """Write the model under `head`, or as fine-tuning from that head leaves it."""
        import torch

        from rest_repro.train._export import write_model
        from rest_repro.train._plain import Headed
        from rest_repro.train._trainer import load_unchanged

        if finetuned_on is None:
            network = load_unchanged(self.spec, self.weights)
            backbone, layer = network.module, (head.weight, head.bias)
        else:
            trainer = self._trainer()
            model = self._finetuned(trainer, finetuned_on, head)
            network, backbone, layer = trainer.network, model.cpu().eval().backbone, model.get_head()
        weight, bias = (torch.tensor(array, dtype=torch.float32).contiguous() for array in layer)
        preprocessing = Preprocessing(network.geometry(self.preprocess), network.mean, network.std)
        headed = Headed(self.spec, self.weights, backbone, weight, bias, preprocessing, names, self.task)
        write_model(headed, folder, about)

    def _finetuned(self, trainer: Trainer, train: Examples, head: LinearHead) -> Classifier:
        """Its last checkpoint stays in the cache, so that saving it later trains nothing."""
        key, start = self._key(train), (head.scale * head.weight, head.scale * head.bias)
        checkpoint, title = f"{key}-checkpoint", f"Fine-tuning {self.spec.label}"
        model = trainer.fit(self.run_for(len(train)), train, checkpoint, title, start)
        if model and self.weights.reusable:
            trainer.keep(checkpoint, model)
            self._store.write(key, {})
        else:
            self._store.delete(checkpoint)
        if model is None:
            raise ModelError(f"The training of {self.spec.name} diverged.")
        return model

    def _key(self, train: Examples) -> str:
        run = asdict(self.run_for(len(train)))
        more = (code_version(ESTIMATE), self.task, self.preprocess, run, train.fingerprint)
        return training_key(self.weights, self._config, self.execution, *more)

    def _trainer(self) -> Trainer:
        from rest_repro.train._trainer import Trainer

        return Trainer(
            self.spec, self.weights, self._config, self.task, self.execution, BatchLoader(), self.preprocess
        )

    @cached_property
    def _config(self) -> TruthConfig:
        """At the model's own size, since the head was fitted there."""
        return replace(TruthConfig(**read_preset("truth", "short")), image_size=None)

    @property
    def _store(self) -> Store:
        return Store("truth", self.execution.cache)
