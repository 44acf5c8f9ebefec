"""SFDA's protocol: a grid on a validation part of train, then the winner again on all of train."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL

from rest_repro._errors import RestError
from rest_repro._files import digest_of
from rest_repro._store import Store
from rest_repro.features import Execution
from rest_repro.models import ModelSpec, Weights
from rest_repro.train._accuracy import best_first
from rest_repro.train._batches import BatchLoader
from rest_repro.train._config import TruthConfig, protocol
from rest_repro.train._splits import Examples, Splits, readable

if TYPE_CHECKING:
    from rest_repro.train._trainer import Trainer

# Raise this whenever the same weights and images would train to another result.
_VERSION = 2


@dataclass(frozen=True)
class TrainingRun:
    """One training of the network."""

    learning_rate: float
    weight_decay: float
    steps: int
    batch_size: int
    seed: int
    repeat: int


def training_key(weights: Weights, config: TruthConfig, execution: Execution, *more: object) -> str:
    """What a training's result depends on, besides the `TrainingRun` and the images."""
    half = execution.precision != "float32"
    return digest_of(
        _VERSION, weights.fingerprint, config.recipe, config.image_size, half, PIL.__version__, more
    )


def _first_and_last_tenth(losses: list[float]) -> list[float]:
    """Mean losses that show whether a training learnt."""
    tenth = max(1, len(losses) // 10)
    return [fmean(losses[:tenth]), fmean(losses[-tenth:])]


@dataclass
class GridSearch:
    spec: ModelSpec
    weights: Weights
    splits: Splits
    config: TruthConfig
    seed: int
    execution: Execution
    store: Store
    title: str

    @property
    def key(self) -> str:
        """What all runs of this model share."""
        return training_key(self.weights, self.config, self.execution, self.splits.measure.name)

    def run(self) -> dict[str, Any]:
        undecodable = self.loader.undecodable([*self.splits.train.images, *self.splits.test.images])
        train, test = readable(self.splits, undecodable)
        values = protocol(self.config)
        points = list(product(values["learning_rates"], values["weight_decays"]))
        grid: list[dict[str, Any]] = []
        held: list[int] = []
        if len(points) > 1:
            kept, held = train.validation_rows(self.config.validation, self.seed)
            parts = train.take(kept), train.take(held)
            for number, (rate, decay) in enumerate(points, 1):
                result = self._result(rate, decay, 0, *parts, f"grid point {number} of {len(points)}")
                grid.append({"learning_rate": rate, "weight_decay": decay, **result})
            points = [(point["learning_rate"], point["weight_decay"]) for point in best_first(grid)]

        notes: list[str] = []
        for rate, decay in points:
            if repeats := self._repeats(rate, decay, train, test):
                return {
                    "images": {"train": len(train), "validation": len(held), "test": len(test)},
                    "chosen": {"learning_rate": rate, "weight_decay": decay},
                    "grid": grid,
                    "repeats": [result["accuracy"] for result in repeats],
                    "training_loss": [result["training_loss"] for result in repeats],
                    "devices": sorted({result["device"] for result in repeats}),
                    "notes": notes,
                    "undecodable": undecodable,
                }
            notes.append(
                f"Learning rate {rate:g} with weight decay {decay:g} diverged on all of train, "
                "so the next best grid point is used."
            )
        raise RestError(f"{self.title} diverged at every grid point. Add lower truth.learning_rates.")

    def _repeats(self, rate: float, decay: float, train: Examples, test: Examples) -> list[dict[str, Any]]:
        """The result of each repeat, or none if one diverged."""
        results = []
        for repeat in range(self.config.repeats):
            stage = f"repeat {repeat + 1} of {self.config.repeats}"
            results.append(self._result(rate, decay, repeat, train, test, stage))
            if results[-1]["accuracy"] is None:
                return []
        return results

    def _result(
        self, rate: float, decay: float, repeat: int, train: Examples, judged_on: Examples, stage: str
    ) -> dict[str, Any]:
        run = TrainingRun(rate, decay, self.config.steps, self.config.batch_size, self.seed, repeat)
        key = digest_of("run", self.key, asdict(run), train.fingerprint, judged_on.fingerprint)
        with self.store.claim(key):
            if entry := self.store.read(key):
                return entry.header
            checkpoint = f"{key}-checkpoint"
            trainer, title = self._trainer, f"{self.title}, {stage}"
            result: dict[str, Any] = {"accuracy": None, "loss": None, "device": trainer.device_name}
            model = trainer.fit(run, train, checkpoint, title)
            if model and np.isfinite(logits := trainer.predict(model, judged_on, title)).all():
                result |= self.splits.measure.judge(logits, judged_on.targets)
                result["training_loss"] = _first_and_last_tenth(model.losses)
            self.store.write(key, result)
            self.store.delete(checkpoint)
            return result

    @cached_property
    def loader(self) -> BatchLoader:
        return BatchLoader()

    @cached_property
    def _trainer(self) -> Trainer:
        from rest_repro.train._trainer import Trainer

        return Trainer(
            self.spec, self.weights, self.config, self.splits.measure.task, self.execution, self.loader
        )
