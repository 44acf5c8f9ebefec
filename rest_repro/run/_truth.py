"""Make a hub's ground truth by training each model on each target."""

from rest_repro import train
from rest_repro._errors import RestError
from rest_repro._progress import log
from rest_repro.features import Located, model_boundary
from rest_repro.inputs import DataSpec
from rest_repro.run._recorder import Recorder
from rest_repro.run._study import Hub, Study


def train_hub(study: Study, hub: Hub, located: Located, recorder: Recorder) -> None:
    """A target gets an accuracy for every model, or for none."""
    for target in study.targets:
        assert isinstance(target, DataSpec)  # training needs both splits, so it opens the set itself
        failures: dict[str, str] = {}
        try:
            cells = _train_on(study, hub, target, located, failures)
        except RestError as error:
            failures[target.name] = str(error)
        if failures:
            recorder.add_gap(hub, target.name, "The ground truth", next(iter(failures.values())))
        else:
            recorder.add_trained(hub, target.name, cells)


def _train_on(
    study: Study, hub: Hub, target: DataSpec, located: Located, failures: dict[str, str]
) -> dict[str, dict]:
    splits, settings, cells = train.open_splits(target, download=study.download), hub.variants[0], {}
    for spec, weights in located:
        log.info("Ground truth (%s): %s on %s.", study.truth.method, spec.label, target.name)
        with model_boundary(spec.name, failures):
            cells[spec.name] = train.measure(
                spec,
                weights,
                splits,
                study.truth,
                preprocess=settings.preprocess,
                seed=settings.seed,
                execution=study.execution,
            )
        if failures:
            break
    return cells
