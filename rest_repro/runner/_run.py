"""Measure every cell of a study that can be measured, and set the published numbers beside them."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from rest_repro import inputs as data
from rest_repro import published
from rest_repro._errors import InputError, RestError, UnavailableError
from rest_repro._progress import log
from rest_repro.analysis._replay import published_rows
from rest_repro.features import Execution
from rest_repro.ranking import Ledger, locate_all, measure_cell, measure_models
from rest_repro.results import Results
from rest_repro.runner._inputs import Inputs
from rest_repro.runner._plan import needed_sets
from rest_repro.runner._study import Hub, Study
from rest_repro.runner._truth import add_trained_truth, train_cells

_EVERY_METRIC = "Every metric"


def run_study(study: Study) -> Results:
    ledger = _open_ledger(study)
    ready = []
    for hub in study.hubs:
        located, failures = locate_all(hub.specs, download=study.config.download)
        if failures:
            for target in study.targets:
                ledger.add_gap(hub.name, target.name, _EVERY_METRIC, _missing_weights(hub, failures))
            _note_absent_images(study, hub, ledger)
        else:
            ready.append((hub, located))
            if study.trains:
                add_trained_truth(study, hub, located, ledger)
    inputs = Inputs(study)
    with _execution(study) as execution:
        for target, (hub, located) in product(study.targets, ready):
            for settings in study.settings(hub):
                draws, metrics, gaps = inputs.prepare(target, settings)
                for metric, reason in gaps:
                    ledger.add_gap(hub.name, target.name, metric.label if metrics else _EVERY_METRIC, reason)
                if not metrics:
                    continue
                log.info("Measuring hub %s on %s. %s", hub.name, target.name, settings.variant)
                try:
                    cell = measure_cell(located, draws, metrics, settings, execution, whole_hub=True)
                except (
                    InputError,
                    UnavailableError,
                ) as error:  # this target's images; the others may be fine
                    ledger.add_gap(hub.name, target.name, _EVERY_METRIC, str(error))
                else:
                    ledger.add_cell(hub.name, target.name, cell)
    _add_published(study, ledger)
    results = ledger.results()
    if not (study.config.experiment.tables or study.config.experiment.figures or results.agreement.empty):
        results.manifest["experiment"]["tables"] = ["agreement"]
    return results


def run_shard(study: Study) -> None:
    """Fill the cache for this job's share of the (model, target) pairs. Scores need them all."""
    pairs = [(target, hub, spec) for target in study.targets for hub in study.hubs for spec in hub.specs]
    inputs = Inputs(study)
    for target, hub, spec in pairs[study.config.shard :: study.config.shards]:
        # Whatever fails here fails again in the last step, which reports it.
        located, _ = locate_all([spec], download=study.config.download)
        if study.trains and located:
            try:
                list(train_cells(study, hub, target, located))
            except RestError as error:
                log.warning("%s", error)
        for settings in study.settings(hub) if located else ():
            draws, metrics, _ = inputs.prepare(target, settings)
            if usable := [metric for metric in metrics if not draws.why_not(metric)]:
                log.info("Measuring %s on %s. %s", spec.label, target.name, settings.variant)
                try:
                    measure_models(located, draws, usable, settings, study.execution)
                except (InputError, UnavailableError) as error:
                    log.warning("%s", error)


def _open_ledger(study: Study) -> Ledger:
    settings = asdict(study.config)
    experiment = settings.pop("experiment")
    del settings["out"]
    ledger = Ledger(settings, experiment, study.metrics, [target.name for target in study.targets])
    shipped = published.finetune_accuracy()
    shipped = shipped[shipped["target"].isin(_paper_targets(study))]
    for hub in study.hubs:
        ledger.add_hub(hub.name, hub.specs, hub.config.note or "")
        ledger.extend("variants", [variant.variant for variant in hub.variants])
        if study.ground_truth is not None:
            ledger.add_ground_truth(hub.name, study.ground_truth)
        elif hub.config.ground_truth and not (shipped.empty or study.trains):
            ledger.add_ground_truth(hub.name, shipped, explain=False)
    return ledger


def _paper_targets(study: Study) -> list[str]:
    """A user's folder that is called cifar10 is not the set that the published numbers are about."""
    return [target.name for target in study.targets if target.kind == "named"]


def _add_published(study: Study, ledger: Ledger) -> None:
    experiment, targets = study.config.experiment, _paper_targets(study)
    if not (experiment.name or experiment.references) or not targets:
        return
    if study.ground_truth is not None or study.trains:
        ledger.extend(
            "notes", ["Published numbers rest on SFDA's accuracies, so they are not set beside yours."]
        )
        return
    names = [metric.name for metric in study.metrics]
    for hub in study.hubs:
        ledger.add_rows(published_rows(hub.name, targets, names, hub.variants, experiment.references))


def _missing_weights(hub: Hub, failures: Mapping[str, str]) -> str:
    names: Sequence[str] = list(failures)
    if len(names) == 1:
        return failures[names[0]]
    which = f"all {len(names)} models" if len(names) == len(hub.specs) else ", ".join(names)
    return f"No weights for {which}. The first: {failures[names[0]]}"


def _note_absent_images(study: Study, hub: Hub, ledger: Ledger) -> None:
    """Name these now, so that the user does not supply the weights only to learn of the images."""
    if study.config.download:
        return
    for role, specs in needed_sets(study).items():
        reason = f"Not on this machine. Run with download=true, or set {role}.path to a copy (docs/data.md)."
        for spec in specs:
            if data.plan(spec, download=True)[1] != 0:
                for target in [spec] if role == "target" else study.targets:
                    what = "The images" if role == "target" else f"The source {spec.name}"
                    ledger.add_gap(hub.name, target.name, what, reason)


@contextmanager
def _execution(study: Study) -> Iterator[Execution]:
    if not study.config.experiment.fresh_cache:
        yield study.execution
        return
    with tempfile.TemporaryDirectory(prefix="rest_repro-") as cache:
        yield replace(study.execution, cache=Path(cache))
