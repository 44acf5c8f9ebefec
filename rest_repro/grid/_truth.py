"""Make a hub's ground truth by training each model on each target."""

from collections.abc import Iterator
from typing import Any

from rest_repro import train
from rest_repro._errors import RestError
from rest_repro._progress import log
from rest_repro.features import Failure, Located, ModelError, model_boundary
from rest_repro.grid._study import Hub, Study
from rest_repro.inputs import DataSpec
from rest_repro.recording import Recorder

TrainedCell = dict[str, Any]  # the hub, the model and the target, with what `train.measure` gives


def train_hub(study: Study, hub: Hub, located: Located, recorder: Recorder) -> list[TrainedCell]:
    """A target gets an accuracy for every model, or for none."""
    cells: list[TrainedCell] = []
    for target in study.targets:
        try:
            cells += list(_train_on(study, hub, target, located))
        except RestError as error:
            recorder.add_gap(hub.name, target.name, "The ground truth", str(error))
    recorder.add_notes(note for cell in cells for note in cell["notes"])
    return cells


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
