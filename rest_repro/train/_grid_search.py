"""SFDA's protocol: a grid search on a validation split, then the best point again on all training images."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from rest_repro._errors import RestError
from rest_repro.inputs import ImageSet
from rest_repro.metrics import Ridge
from rest_repro.train._config import Hyperparameters, protocol
from rest_repro.train._evaluation import best_first, evaluate
from rest_repro.train._finetune import FineTuner
from rest_repro.train._labelled import labels_of, target_matrix
from rest_repro.train._run import Run
from rest_repro.train._splits import Splits
from rest_repro.train._validation import validation_split

# Of the short recipe's last head. The backbone has seen the training images, so they cannot choose one.
_PENALTY = 1.0


@dataclass(frozen=True)
class GridSearch:
    tuner: FineTuner
    seed: int
    title: str

    def run(self, splits: Splits) -> dict[str, Any]:
        undecodable = self.tuner.loader.undecodable([*splits.train.images, *splits.test.images])
        splits, config = splits.without(undecodable), self.tuner.config
        train, test, values = splits.train, splits.test, protocol(config)
        points = list(product(values["learning_rates"], values["weight_decays"]))
        grid: list[dict[str, Any]] = []
        validation_rows: list[int] = []
        if len(points) > 1:
            train_rows, validation_rows = validation_split(train, config.validation, self.seed)
            parts = train.take(train_rows), train.take(validation_rows)
            for number, (rate, decay) in enumerate(points, 1):
                result = self._result(rate, decay, 0, *parts, f"grid point {number} of {len(points)}")
                grid.append({"learning_rate": rate, "weight_decay": decay, **result})
            points = [(point["learning_rate"], point["weight_decay"]) for point in best_first(grid)]

        notes: list[str] = []
        for rate, decay in points:
            if repeats := self._repeats(rate, decay, train, test):
                return {
                    "images": {"train": len(train), "validation": len(validation_rows), "test": len(test)},
                    "chosen": {"learning_rate": rate, "weight_decay": decay},
                    "grid": grid,
                    "repeats": [result["accuracy"] for result in repeats],
                    "training_loss": [result["training_loss"] for result in repeats],
                    "devices": sorted({result["device"] for result in repeats}),
                    "notes": notes,
                    "undecodable": undecodable,
                }
            notes.append(
                f"Learning rate {rate:g} with weight decay {decay:g} diverged on the whole training split, "
                "so the next best grid point is used."
            )
        raise RestError(f"{self.title} diverged at every grid point. Add lower truth.learning_rates.")

    def _repeats(self, rate: float, decay: float, train: ImageSet, test: ImageSet) -> list[dict[str, Any]]:
        """The result of each repeat, or none if one diverged."""
        results, count = [], self.tuner.config.repeats
        for repeat in range(count):
            results.append(self._result(rate, decay, repeat, train, test, f"repeat {repeat + 1} of {count}"))
            if results[-1]["accuracy"] is None:
                return []
        return results

    def _result(
        self, rate: float, decay: float, repeat: int, train: ImageSet, held_out: ImageSet, stage: str
    ) -> dict[str, Any]:
        """One run, as the manifest records it."""
        config = self.tuner.config
        hyperparameters = Hyperparameters(rate, decay, config.steps, config.batch_size, self.seed, repeat)
        run, measure = Run(hyperparameters, train, f"{self.title}, {stage}"), self.tuner.measure
        result = self.tuner.evaluate(run, [held_out, train] if config.recipe == "short" else [held_out])
        if result.diverged:
            return {"accuracy": None, "loss": None, "device": result.device}
        outputs = result.outputs[0]
        if config.recipe == "short":
            ridge = Ridge(result.outputs[1], target_matrix(train), measure.image_weights(labels_of(train)))
            outputs = ridge.head(_PENALTY).outputs(outputs)
        evaluation = evaluate(measure, outputs, target_matrix(held_out))
        return {**evaluation, "device": result.device, "training_loss": result.training_loss}
