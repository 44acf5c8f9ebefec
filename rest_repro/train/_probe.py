"""A linear probe on cached features: tuned on a part of train, refitted on all of it, scored on test."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rest_repro._progress import progress
from rest_repro.features import Extractor, UnreadableImagesError
from rest_repro.train._accuracy import AccuracyMeasure, best_first
from rest_repro.train._config import TruthConfig, protocol
from rest_repro.train._linear import linear_model
from rest_repro.train._splits import Examples, Splits, readable

# Raise this whenever the same features would give another result.
VERSION = 2


def probe(extractor: Extractor, splits: Splits, config: TruthConfig, seed: int, title: str) -> dict[str, Any]:
    undecodable: dict[str, str] = {}
    try:
        extractor.extract([*splits.train.images, *splits.test.images])
    except UnreadableImagesError as error:
        undecodable = error.reasons
    train, test = readable(splits, undecodable)
    rows = extractor.features([*train.images, *test.images]).penultimate
    outcome = tune_and_test(
        (train, rows[: len(train)]), (test, rows[len(train) :]), splits.measure, config, seed, title
    )
    return outcome | {"undecodable": undecodable}


def tune_and_test(
    training: tuple[Examples, NDArray[np.float32]],
    testing: tuple[Examples, NDArray[np.float32]],
    measure: AccuracyMeasure,
    config: TruthConfig,
    seed: int,
    title: str,
) -> dict[str, Any]:
    (train, features), (test, test_features) = training, testing
    penalties = protocol(config)["penalties"]
    grid: list[dict[str, Any]] = []
    held: list[int] = []
    with progress(title, 2 * len(penalties), "fit") as bar:
        if len(penalties) > 1:
            kept, held = train.validation_rows(config.validation, seed)
            model = linear_model(features[kept], train.targets[kept], measure.task)
            for penalty in penalties:
                model.fit(penalty)
                judged = measure.judge(model.logits(features[held]), train.targets[held])
                grid.append({"penalty": penalty, **judged})
                bar.update()
            del model  # on a large set it holds a gigabyte
        chosen = best_first(grid)[0]["penalty"] if grid else penalties[0]
        model = linear_model(features, train.targets, measure.task)
        for penalty in penalties[: penalties.index(chosen) + 1]:
            converged = model.fit(penalty)
            bar.update()
    return {
        "images": {"train": len(train), "validation": len(held), "test": len(test)},
        "chosen": {"penalty": chosen},
        "grid": grid,
        "repeats": [measure.judge(model.logits(test_features), test.targets)["accuracy"]],
        "notes": [] if converged else [f"The probe had not converged at penalty {chosen:g}."],
    }
