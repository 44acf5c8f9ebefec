"""Ground truth by training each model on each target: now, or in an earlier run."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rest_repro import train
from rest_repro._errors import InputError, RestError
from rest_repro._progress import log
from rest_repro.features import Failure, Located, ModelError, model_boundary, read_accuracies
from rest_repro.grid._study import Hub, Study
from rest_repro.inputs import DataSpec, some
from rest_repro.recording import Recorder
from rest_repro.results import GroundTruthRecord, read_results

TrainedCell = dict[str, Any]  # the hub, the model and the target, with what `train.measure` gives
_ROUNDING = 1e-3  # of an accuracy in a CSV file, in points


def train_hub(study: Study, hub: Hub, located: Located, recorder: Recorder) -> list[TrainedCell]:
    """A target gets an accuracy for every model, or for none."""
    cells: list[TrainedCell] = []
    for target in study.targets:
        try:
            cells += list(_train_on(study, hub, target, located))
        except RestError as error:
            recorder.add_gap(hub.name, target.name, "The ground truth", str(error))
    return cells


def saved_truth(
    hubs: Sequence[Hub], folders: Mapping[tuple[str, str], Path], asked: train.TruthConfig
) -> GroundTruthRecord | None:
    """The accuracies that were saved with these embeddings. A method that is `asked` for must be theirs."""
    labels = {hub.name: hub.model_labels for hub in hubs}
    protocols: list[dict[str, Any]] = []
    cells: list[TrainedCell] = []
    for (hub, target), folder in folders.items():
        if (saved := read_accuracies(folder)) is None:
            continue
        if saved.outdated:
            words = "%s was saved again with other images, so the accuracies of %s are not used. %s"
            log.warning(
                words, folder, some(saved.outdated), "Save it with truth=METHOD to measure them anew."
            )
        own = [
            cell | {"hub": hub, "target": target} for name, cell in saved.cells.items() if name in labels[hub]
        ]
        cells += own
        if own and saved.protocol not in protocols:
            protocols.append(saved.protocol)
    if asked.method != "none" and protocols != [train.describe(asked)]:
        raise InputError(
            f"truth={asked.method} needs the images, which embeddings do not hold, and these were not "
            "saved with its accuracies. Save them again with it, or give ground_truth=FILE."
        )
    if len(protocols) > 1:
        raise InputError(
            "The saved accuracies were trained in different ways, so they cannot share a table. Choose one "
            "hub and target, give ground_truth=FILE, or leave them out with truth=none."
        )
    return GroundTruthRecord.from_dict(protocols[0] | {"cells": cells}) if cells else None


def truth_of_file(file: object) -> GroundTruthRecord | None:
    """How the accuracies were trained, if they are a result folder's own and nobody has edited them."""
    path = Path(str(file)).expanduser().resolve()
    if path.name != "ground_truth.csv":
        return None
    try:
        results = read_results(path.parent)
    except InputError:  # any table may have that name
        return None
    truth, keys = results.record.ground_truth, ["model", "target", "accuracy"]
    if truth is None or not truth.details.get("cells"):
        return None
    both = results.ground_truth.merge(pd.DataFrame(truth.details["cells"])[keys], on=keys[:2], how="left")
    agrees = (both["accuracy_x"] - both["accuracy_y"]).abs() < _ROUNDING
    return truth if agrees.groupby([both["model"], both["target"]]).any().all() else None


def _train_on(study: Study, hub: Hub, target: DataSpec, located: Located) -> Iterator[TrainedCell]:
    splits, settings = train.open_splits(target, download=study.execution.download), hub.variants[0]
    failures: dict[str, Failure] = {}
    for spec, weights in located.models:
        log.info("Ground truth (%s): %s on %s.", study.truth.method, spec.label, target.name)
        with model_boundary(spec.name, failures):
            cell = train.measure(
                spec,
                weights,
                splits,
                study.truth,
                preprocess=settings.preprocess,
                seed=settings.seed,
                execution=study.execution,
            )
        if failures:
            raise ModelError(failures[spec.name].reason)
        yield {"hub": hub.name, "model": spec.name, "target": target.name, **cell}
