"""The run: for each target and hub, draw the samples, embed them, score them and judge the ranking."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

from rest_repro._errors import FatalError, InputError, UnavailableError
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.features import ROLES, Embedded, Located, Sampling, embed_hub, locate_hub, resampled
from rest_repro.inputs import some
from rest_repro.results import Results
from rest_repro.run._from_saved import with_saved
from rest_repro.run._image_sets import ImageSets, Prepared
from rest_repro.run._plan import absent_images
from rest_repro.run._recorder import EVERY_METRIC, Recorder
from rest_repro.run._saving import embed_every_sample, save_target
from rest_repro.run._study import Hub, Images, Study
from rest_repro.run._truth import train_hub
from rest_repro.run._workload import note_finished
from rest_repro.scoring import HubScores, judge, measure_hub, roles_of, score_hub

Ready = tuple[Hub, Located, dict[str, str]]  # with the weights that were found, and why the others were not


def run_study(study: Study) -> Results:
    """Measure all that can be measured. The manifest lists the rest, with the causes."""
    recorder, sets = Recorder(study), ImageSets(study)
    ready = list(_ready_hubs(study, recorder))
    with _own_cache_if_timed(study) as study:
        for target, (hub, located, failures) in _cells(study, ready, sets, recorder):
            finished = []
            for settings in study.settings(hub):
                prepared = sets.prepare(hub, target, settings)
                recorder.add_refusals(hub, target.name, prepared.refusals)
                if not prepared.metrics:
                    continue
                if study.rankings > 1:
                    log.info("Measuring hub %s on %s. %s", hub.name, target.name, settings.variant)
                with _target_boundary(recorder, hub, target.name):
                    scores = _measure(study, hub, located, prepared, settings)
                    scores.failures, scores.search = failures | scores.failures, hub.search
                    if scores.models and not (study.whole_hubs and scores.failures):
                        score_hub(scores, prepared.metrics)
                    recorder.add_scores(hub, target.name, scores, judge(scores) if scores.by_metric else None)
                    finished += [scores] * bool(scores.by_metric)
            note_finished(study, target, finished)
    return recorder.results()


def save_study(study: Study) -> None:
    """Save the embeddings and score nothing. What cannot be saved is an error, once the rest is."""
    recorder = Recorder(study)
    for _ in _cells(study, list(_ready_hubs(study, recorder)), ImageSets(study), recorder):
        pass
    if gaps := recorder.gaps:
        cells = some(dict.fromkeys(f"hub {gap.hub} on {gap.target}" for gap in gaps))
        raise UnavailableError(f"No embeddings were saved for {cells}. The first cause: {gaps[0].reason}")


def embed_study(study: Study, *, every_image: bool) -> Embedded:
    """The first half of a run of one hub on one target, with every sample that any metric could ask for."""
    (hub,), (target,), sets = study.hubs, study.targets, ImageSets(study)
    located, failures = locate_hub(hub.specs, download=study.download)
    source = None if study.source is None else sets.sampler("source", study.source)
    sampling = Sampling(sets.sampler("target", target), source)
    embedded = embed_hub(located, sampling, ROLES, hub.variants[0], study.execution, every_image=every_image)
    failures |= embedded.failures
    if not embedded.models:
        raise UnavailableError(f"No model could embed the images. {next(iter(failures.values()))}")
    return replace(embedded, failures=failures)


def run_shard(study: Study, shard: int, shards: int) -> None:
    """Fill the cache for this job's share of the (model, target) pairs. Scores need them all."""
    pairs = [(target, hub, spec) for target in study.targets for hub in study.hubs for spec in hub.specs]
    recorder, sets, causes = Recorder(study), ImageSets(study), list[str]()
    for target, hub, spec in pairs[shard::shards]:
        located, failures = locate_hub([spec], download=study.download)
        causes += failures.values()
        if study.trains and located:
            train_hub(replace(study, targets=[target]), hub, located, recorder)
        with _target_boundary(recorder, hub, target.name):
            causes += _measure_alone(study, hub, located, target, sets) if located else ()
    # Left to the last step, this work would be done again on the launching machine.
    if causes := list(dict.fromkeys([*causes, *(gap.reason for gap in recorder.gaps), *sets.causes])):
        raise UnavailableError(
            f"Job {shard} of {shards} could not do all its work. {' '.join(causes[:3])}\n"
            "Finished work is kept. Mend that and run again, or run without shards for a result with gaps."
        )


def _measure_alone(study: Study, hub: Hub, located: Located, target: Images, sets: ImageSets) -> list[str]:
    """Why the model failed, if it did."""
    if study.save_to:  # the last step scores the saved files
        return list(embed_every_sample(study, hub, located, target, sets)[0].failures.values())
    finished = []
    for settings in study.settings(hub):
        if (prepared := sets.prepare(hub, target, settings)).metrics:
            log.info("Measuring %s on %s. %s", located[0][0].label, target.name, settings.variant)
            finished.append(_measure(study, hub, located, prepared, settings))
    note_finished(study, target, finished)
    return [cause for scores in finished for cause in scores.failures.values()]


def _cells(
    study: Study, hubs: Sequence[Ready], sets: ImageSets, recorder: Recorder
) -> Iterator[tuple[Images, Ready]]:
    """Each hub on each target. What is saved is scored from its folder, as it will be later."""
    for target, (hub, located, failures) in product(study.targets, hubs):
        opened = None
        with _target_boundary(recorder, hub, target.name):
            if study.save_to:
                hub = replace(
                    hub, folders={target.name: save_target(study, hub, located, failures, target, sets)}
                )
            opened = with_saved(hub, target.name) if hub.folders else hub
        if opened:
            yield target, (opened, located, failures)


def _measure(study: Study, hub: Hub, located: Located, prepared: Prepared, settings: Settings) -> HubScores:
    roles, execution = roles_of(prepared.metrics, settings), study.execution
    if hub.embedded:
        embedded = replace(
            hub.embedded, samples=prepared.held or resampled(hub.embedded.samples, roles, settings)
        )
    else:
        embedded = embed_hub(
            located, prepared.sampling, roles, settings, execution, stop_at_failure=study.whole_hubs
        )
    metrics = [] if study.whole_hubs and embedded.failures else prepared.metrics
    return measure_hub(
        embedded, metrics, study.halves(embedded.samples), execution.cache, estimate=not study.experiment.name
    )


def _ready_hubs(study: Study, recorder: Recorder) -> Iterator[Ready]:
    """Each hub that can be scored."""
    for hub in study.hubs:
        located, failures = locate_hub(hub.specs, download=study.download)
        if failures and study.whole_hubs:
            for target in study.targets:
                recorder.add_gap(hub, target.name, EVERY_METRIC, _missing_weights(hub, failures))
            # Named now, so that the user does not supply the weights only to learn of the images.
            for gap in absent_images(study):
                recorder.add_gap(hub, *gap)
            continue
        if study.trains:
            train_hub(study, hub, located, recorder)
        yield hub, located, failures


def _missing_weights(hub: Hub, failures: Mapping[str, str]) -> str:
    first = next(iter(failures.values()))
    if len(failures) == 1:
        return first
    which = f"all {len(failures)} models" if len(failures) == len(hub.specs) else ", ".join(failures)
    return f"No weights for {which}. The first: {first}"


@contextmanager
def _target_boundary(recorder: Recorder, hub: Hub, target: str) -> Iterator[None]:
    """One target's images may be unusable while the others are fine."""
    try:
        yield
    except FatalError:
        raise
    except (InputError, UnavailableError) as error:
        recorder.add_gap(hub, target, EVERY_METRIC, str(error))


@contextmanager
def _own_cache_if_timed(study: Study) -> Iterator[Study]:
    if not study.experiment.fresh_cache:
        yield study
        return
    with tempfile.TemporaryDirectory(prefix="rest_repro-") as cache:
        yield replace(study, execution=replace(study.execution, cache=Path(cache)))
