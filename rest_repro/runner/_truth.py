"""Make a hub's ground truth by training, one (model, target) cell at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from rest_repro import inputs, train
from rest_repro._errors import RestError
from rest_repro._progress import log
from rest_repro.models import ModelSpec, Weights
from rest_repro.ranking import Ledger
from rest_repro.runner._study import Hub, Study

Located = Sequence[tuple[ModelSpec, Weights]]


def train_cells(
    study: Study, hub: Hub, target: inputs.DataSpec, located: Located
) -> Iterator[dict[str, Any]]:
    config = study.config
    splits = train.open_splits(target, download=config.download)
    options: dict[str, Any] = {
        "preprocess": hub.variants[0].preprocess,
        "seed": config.seed,
        "execution": study.execution,
    }
    for spec, weights in located:
        log.info("Ground truth (%s): %s on %s.", config.truth.method, spec.label, target.name)
        cell = train.measure(spec, weights, splits, config.truth, **options)
        yield {"hub": hub.name, "model": spec.name, "target": target.name, **cell}


def add_trained_truth(study: Study, hub: Hub, located: Located, ledger: Ledger) -> None:
    cells: list[dict[str, Any]] = []
    for target in study.targets:
        try:
            cells += list(train_cells(study, hub, target, located))
        except RestError as error:
            ledger.add_gap(hub.name, target.name, "The ground truth", str(error))
    if cells:
        ledger.manifest.setdefault("ground_truth", train.describe(study.config.truth) | {"cells": []})
        ledger.manifest["ground_truth"]["cells"] += cells
        ledger.extend("notes", [note for cell in cells for note in cell["notes"]])
        ledger.add_ground_truth(hub.name, pd.DataFrame(cells)[["model", "target", "accuracy"]], explain=False)
