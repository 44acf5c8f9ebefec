"""Are the saved head's probabilities honest? See docs/benchmark.md.

python experiments/calibration_study.py IMAGES RESULT_FOLDER
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from answer_study import images_in, sets_in, splits_of
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rest_repro
from rest_repro.results import probabilities
from rest_repro.scoring import measure_of
from rest_repro.train._frozen import FrozenModel

RIVALS = {
    "LogisticRegressionCV": LogisticRegressionCV,
    "LogisticRegressionCV, standardised and tuned by log-loss": lambda: make_pipeline(
        StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss")
    ),
}


def rows(folder: Path) -> Iterator[dict[str, Any]]:
    """The recommended model's head, and each rival on the same features, on the whole test split."""
    train, test = splits_of(folder)
    if train.task != "classification":
        return
    name = rest_repro.rank(train.embeddings).recommended
    assert name
    head = FrozenModel(name, train.embeddings, measure_of(train.embeddings.samples, "auto")).fitted.head
    chances = {"ours": probabilities(head.outputs(test.embeddings[name]), train.task)}
    for rival, make in RIVALS.items():
        with warnings.catch_warnings(action="ignore"):  # of solvers that stop at their default limit
            chances[rival] = (
                make().fit(train.embeddings[name], train.targets).predict_proba(test.embeddings[name])
            )
    for method, own in chances.items():
        yield {
            "target": folder.name,
            "model": name,
            "head": method,
            "accuracy": 100 * np.mean(own.argmax(axis=1) == test.targets),
            "confidence": 100 * own.max(axis=1).mean(),
            "log_loss": log_loss(test.targets, own, labels=range(own.shape[1])),
        }


def main(images: Path, results: Path) -> None:
    with_classes = [folder for folder in sets_in(images) if images_in(folder)[0].is_dir()]
    table = pd.DataFrame(row for folder in with_classes for row in rows(folder))
    table.round(3).to_csv(results / "calibration.csv", index=False)
    table["gap"] = (table["confidence"] - table["accuracy"]).abs()
    print(table.groupby("head", sort=False).mean(numeric_only=True).round(3).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
