"""A linear probe on cached features: tuned on a validation split, refitted on all of train, then tested."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._progress import progress
from rest_repro.features import Extractor, UnreadableImagesError
from rest_repro.train._config import TruthConfig, protocol
from rest_repro.train._evaluation import best_first, evaluate
from rest_repro.train._labelled import target_matrix
from rest_repro.train._linear import linear_model
from rest_repro.train._splits import Splits
from rest_repro.train._validation import validation_split

# Raise this whenever the same features would give another result.
PROBE_VERSION = 2


def probe(extractor: Extractor, splits: Splits, config: TruthConfig, seed: int, title: str) -> dict[str, Any]:
    undecodable: dict[str, str] = {}
    try:
        extractor.extract([*splits.train.images, *splits.test.images])
    except UnreadableImagesError as error:
        undecodable = error.reasons
    splits = splits.without(undecodable)
    features = extractor.features([*splits.train.images, *splits.test.images]).penultimate
    return _tune_and_test(splits, features, config, seed, title) | {"undecodable": undecodable}


def _tune_and_test(
    splits: Splits, all_features: NDArray[np.float32], config: TruthConfig, seed: int, title: str
) -> dict[str, Any]:
    """`all_features` has the rows of the training images, and then those of the test images."""
    train, test, measure = splits.train, splits.test, splits.measure
    features, test_features = np.split(all_features, [len(train)])
    targets = target_matrix(train)
    penalties = protocol(config)["penalties"]
    grid: list[dict[str, Any]] = []
    validation_rows: list[int] = []
    with progress(title, 2 * len(penalties), "fit") as bar:
        if len(penalties) > 1:
            train_rows, validation_rows = validation_split(train, config.validation, seed)
            model = linear_model(features[train_rows], targets[train_rows], measure.task)
            for penalty in penalties:
                model.fit(penalty)
                evaluation = evaluate(
                    measure, model.logits(features[validation_rows]), targets[validation_rows]
                )
                grid.append({"penalty": penalty, **evaluation})
                bar.update()
            del model  # on a large set it holds a gigabyte
        chosen = best_first(grid)[0]["penalty"] if grid else penalties[0]
        model = linear_model(features, targets, measure.task)
        for penalty in penalties[: penalties.index(chosen) + 1]:
            converged = model.fit(penalty)
            bar.update()
    return {
        "images": {"train": len(train), "validation": len(validation_rows), "test": len(test)},
        "chosen": {"penalty": chosen},
        "grid": grid,
        "repeats": [evaluate(measure, model.logits(test_features), target_matrix(test))["accuracy"]],
        "notes": [] if converged else [f"The probe had not converged at penalty {chosen:g}."],
    }
