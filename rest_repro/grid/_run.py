"""Take each cell of the grid through the stages: sample, embed, score and judge."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from rest_repro._errors import FatalError, InputError, UnavailableError
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro.features import (
    Embeddings,
    FeaturesMissingError,
    Located,
    Samples,
    embed,
    evict,
    locate_models,
    resample,
)
from rest_repro.grid._accuracies import finished_results
from rest_repro.grid._finished import note_finished
from rest_repro.grid._from_saved import open_saved
from rest_repro.grid._image_sets import ImageSets
from rest_repro.grid._plan import absent_images
from rest_repro.grid._saving import save_target
from rest_repro.grid._study import Hub, Study
from rest_repro.grid._truth import TrainedCell, train_hub
from rest_repro.inputs import DataSpec, Sampler, some
from rest_repro.recording import EVERY_METRIC, Recorder
from rest_repro.results import HubRecord, Manifest, Results
from rest_repro.scoring import Scores, Verdict, judge, measure, refusals_of, roles_for, score
from rest_repro.train import Training, cross_validated, tested

# `score`, or its first half `measure`, which is all that one model alone allows.
Scoring = Callable[..., Scores]


def run_study(study: Study) -> Results:
    """Measure all that can be measured. The manifest lists the rest, with the causes."""
    recorder, sets = _recorder(study), ImageSets(study)
    hubs, trained = [], list[TrainedCell]()
    for hub, located in _located_hubs(study, recorder):
        hubs.append((hub, located))
        if study.trains:
            trained += train_hub(study, hub, located, recorder)
    pairs = list(product(study.targets, hubs))
    with _own_cache_if_timed(study) as study:
        for number, (target, (hub, located)) in enumerate(pairs, 1):
            if len(pairs) > 1:
                log.info("Hub %s on %s (%d of %d).", hub.name, target.name, number, len(pairs))
            with _target_boundary(recorder, hub, target):
                _run_hub(study, hub, located, target, sets, recorder, trained)
    for hub, located in hubs:
        _describe_the_rest(study, hub, located, recorder)
    return finished_results(study, recorder, trained)


def _describe_the_rest(study: Study, hub: Hub, located: Located, recorder: Recorder) -> None:
    """The cards of models that no metric has loaded. The baselines and the verification read them."""
    if study.chooses_a_model(hub):
        return
    left = [one for one in located.models if one[0].name not in recorder.described(hub.name)]
    no_images = Samples(hub.variants[0], {}, {}, hub.variants[0].seed)
    execution = replace(study.execution, times_latency=False)
    described = embed(no_images, Located(left), execution)
    recorder.add_cards(hub.name, described)
    for target in study.targets:
        recorder.add_failures(hub.name, target.name, described.failures)


def _run_hub(
    study: Study,
    hub: Hub,
    located: Located,
    target: DataSpec,
    sets: ImageSets,
    recorder: Recorder,
    trained: Sequence[TrainedCell],
) -> None:
    """One hub on one target, under each variant and seed."""
    saved = None
    if study.save_to:  # what is saved is scored from its folder, as it will be later
        saved = open_saved(save_target(study, hub, located, target, sets, trained), hub)
    elif study.saved is not None:
        saved = open_saved(study.saved.get((hub.name, target.name)), hub)
    finished = []
    for settings in study.settings(hub):
        if len(study.settings(hub)) > 1:
            log.info("Measuring %s.", ", ".join(filter(None, [settings.variant, f"seed {settings.seed}"])))
        with _target_boundary(recorder, hub, target):
            if saved is None:
                scores = _score_images(study, hub, located, target, settings, sets, score)
            else:
                scores = _score_saved(study, hub, saved, settings)
            verdict = judge(scores) if scores.by_metric else None
            advises = study.chooses_a_model(hub)
            if advises and verdict and verdict.findings and study.cells == 1:
                verdict = _examined(study, hub, sets.sampler(target), scores, verdict)
            recorder.add_ranking(hub.name, target.name, scores, verdict, advises=advises)
            if scores.by_metric:
                finished.append(scores)
    _finish(study, hub, target, finished)


def _examined(study: Study, hub: Hub, images: Sampler | None, scores: Scores, verdict: Verdict) -> Verdict:
    """A run that only recommends one model examines it, as `rank` does. Saved embeddings have no images."""
    if images:
        settings = scores.samples.settings
        training = Training(images, scores.embeddings, hub.specs, study.measure, settings, study.execution)
        if training.can_test(verdict):
            return tested(training, verdict)
    with suppress(FeaturesMissingError):  # a large target's are not made again for the predictions alone
        return cross_validated(scores.embeddings, study.measure, verdict)
    return verdict


def _score_images(
    study: Study,
    hub: Hub,
    located: Located,
    target: DataSpec,
    settings: Settings,
    sets: ImageSets,
    scoring: Scoring,
) -> Scores:
    samples = sets.samples(hub, target, settings)
    if len(refusals_of(study.metrics, samples)) == len(study.metrics):
        located = Located(failures=located.failures)  # no model need load
    embedding = partial(embed, samples, located, study.execution)
    # A large target's features may have left the cache. They are needed only for what is not yet measured.
    try:
        return _score(study, embedding(verify=False), scoring)
    except FeaturesMissingError:
        return _score(study, embedding(verify=True), scoring)


def _score_saved(study: Study, hub: Hub, saved: Embeddings, settings: Settings) -> Scores:
    roles = roles_for(study.metrics, settings, saved.samples.annotations, arrays=saved.are_arrays)
    return _score(study, resample(saved, settings, roles, first_seed=hub.variants[0].seed, exact=True), score)


def _score(study: Study, embeddings: Embeddings, scoring: Scoring) -> Scores:
    return scoring(
        embeddings,
        study.metrics,
        study.execution.cache,
        resamples=study.halves(embeddings.samples),
        estimated_by=None if study.experiment.name else study.measure,
    )


def _finish(study: Study, hub: Hub, target: DataSpec, finished: Sequence[Scores]) -> None:
    """Once a hub is scored on a target under all its settings: tell later plans, and free the cache."""
    for scores in finished:
        note_finished(study, hub, target, scores)
        evict(scores.embeddings, study.execution)


def save_study(study: Study) -> None:
    """Save the embeddings and score nothing. What cannot be saved is an error, once the rest is."""
    recorder, sets = _recorder(study), ImageSets(study)
    for target, (hub, located) in product(study.targets, list(_located_hubs(study, recorder))):
        with _target_boundary(recorder, hub, target):
            save_target(study, hub, located, target, sets)
        if located.failures and not study.chooses_a_model(hub):
            recorder.add_gap(hub.name, target.name, EVERY_METRIC, _missing_weights(located))
    if gaps := recorder.gaps:
        cells = some(dict.fromkeys(f"hub {gap.hub} on {gap.target}" for gap in gaps))
        raise UnavailableError(f"Embeddings are missing for {cells}. The first cause: {gaps[0].reason}")


def run_shard(study: Study, shard: int, shards: int) -> None:
    """Fill the cache for this job's share of the (model, target) pairs. Scores need them all."""
    pairs = [(target, hub, spec) for target in study.targets for hub in study.hubs for spec in hub.specs]
    recorder, sets, causes = _recorder(study), ImageSets(study), list[str]()
    for target, hub, spec in pairs[shard::shards]:
        located = locate_models([spec], download=study.execution.download)
        causes += [failure.reason for failure in located.failures.values()]
        if located.models:
            if study.trains:
                train_hub(replace(study, targets=[target]), hub, located, recorder)
            with _target_boundary(recorder, hub, target):
                each = _measure_alone(study, hub, located, target, sets)
                causes += [failure.reason for one in each for failure in one.failures.values()]
    # Left to the last step, this work would be done again on the launching machine.
    if causes := list(dict.fromkeys([*causes, *(gap.reason for gap in recorder.gaps), *sets.causes])):
        raise UnavailableError(
            f"Job {shard} of {shards} could not do all its work. {' '.join(causes[:3])}\n"
            "Finished work is kept. Mend that and run again, or run without shards for a result with gaps."
        )


def _measure_alone(
    study: Study, hub: Hub, located: Located, target: DataSpec, sets: ImageSets
) -> list[Embeddings]:
    """One model's embeddings under each of the settings, which say why it failed, if it did."""
    if study.save_to:  # the last step scores the saved files
        return [embed(sets.samples_to_save(target, study.settings(hub)), located, study.execution)]
    finished = []
    for settings in study.settings(hub):
        log.info("Measuring %s on %s. %s", located.models[0][0].label, target.name, settings.variant)
        finished.append(_score_images(study, hub, located, target, settings, sets, measure))
    _finish(study, hub, target, finished)
    return [scores.embeddings for scores in finished]


def _recorder(study: Study) -> Recorder:
    header = Manifest(
        settings=dict(study.options),
        experiment=study.experiment,
        hubs={hub.name: HubRecord(dict(hub.members), hub.config.note or "") for hub in study.hubs},
        targets=[target.name for target in study.targets],
        paper_targets=study.paper_targets,
        variants=list(dict.fromkeys(one.variant for hub in study.hubs for one in hub.variants)),
    )
    return Recorder(header, study.metrics)


def _located_hubs(study: Study, recorder: Recorder) -> Iterator[tuple[Hub, Located]]:
    """Each hub of which some model is at hand, with the weights."""
    for hub in study.hubs:
        located = locate_models(hub.specs, download=study.execution.download)
        if located.models or not located.failures or study.chooses_a_model(hub):
            yield hub, located
            continue
        for target in study.targets:
            recorder.add_gap(hub.name, target.name, EVERY_METRIC, _missing_weights(located))
        # Named now, so that the user does not supply the weights only to learn of the images.
        for gap in absent_images(study):
            recorder.add_gap(hub.name, *gap)


def _missing_weights(located: Located) -> str:
    failures = located.failures
    first = next(iter(failures.values())).reason
    if len(failures) == 1:
        return first
    which = ", ".join(failures) if located.models else f"all {len(failures)} models"
    return f"No weights for {which}. The first: {first}"


@contextmanager
def _target_boundary(recorder: Recorder, hub: Hub, target: DataSpec) -> Iterator[None]:
    """One target's images may be unusable while the others are fine."""
    try:
        yield
    except FatalError:
        raise
    except (InputError, UnavailableError) as error:
        recorder.add_gap(hub.name, target.name, EVERY_METRIC, str(error))


@contextmanager
def _own_cache_if_timed(study: Study) -> Iterator[Study]:
    if not study.experiment.fresh_cache:
        yield study
        return
    with tempfile.TemporaryDirectory(prefix="rest_repro-") as cache:
        yield replace(study, execution=replace(study.execution, cache=Path(cache)))
