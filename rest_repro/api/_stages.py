"""One ranking through the stages, in order. Start reading here."""

import math
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import partial

from rest_repro._interrupt import finishing
from rest_repro._progress import log
from rest_repro.api._inputs import source_sampler
from rest_repro.api._job import Job
from rest_repro.api._preprocess import TRIAL_IMAGES, choose_preprocess
from rest_repro.api._saving import check_saving, save_ranked, saves_before_scoring
from rest_repro.features import (
    ROLES,
    Embeddings,
    Located,
    embed,
    locate_models,
    resample,
    sample,
)
from rest_repro.inputs import Sampler
from rest_repro.models import describe_downloads
from rest_repro.recording import Recorder, with_accuracies
from rest_repro.report import publish
from rest_repro.results import HubRecord, Manifest, Results, Search
from rest_repro.scoring import Scores, Verdict, judge, roles_of, score
from rest_repro.search import first_candidates, prospects_of, search
from rest_repro.train import Choice, Training, cross_validated, finetune_first, finetune_within, save, tested

_HUB = "custom"  # what the tables call the user's models
# Shares of a search's budget by which each step is over. The rest is for saving and for the report.
_PREPROCESS_ENDS, _TRAINING_ENDS = 0.25, 0.96
_SAVING_SECONDS, _ONNX_SECONDS = 4.0, 10.0  # that are left in any case
_RACE_ENDS, _RACE_ENDS_BEFORE_SAVING = 0.9, 0.8
_RACE_CLOSES_BEFORE_FINETUNING = 0.5  # only its leader goes on after this


def run_stages(job: Job) -> Results:
    """The images are read already. What is finished is written before the next long step, which may fail."""
    started = time.monotonic() - job.seconds_spent
    if job.embeddings is None and "preprocess" not in job.given:
        job = _with_chosen_preprocess(job, started)
    request, execution = job.request, job.execution
    target, source = Sampler(job.dataset), source_sampler(job.source, download=execution.download)
    if request.save_embeddings:
        check_saving(job, target, source)
    embeddings, race = _embedded(job, target, source, started)

    with _short_step(race) as pressed:
        if request.save_embeddings and saves_before_scoring(job):
            save_ranked(job, embeddings, target, source)
        # Resamples could take longer than the time that a search has left.
        resamples = 0 if race and (race.stopped or job.budget_seconds) else request.resamples
        scores = score(
            embeddings, job.metrics, execution.cache, resamples=resamples, estimated_by=request.measure
        )
        verdict = judge(scores, race) if scores.by_metric else None
        # A budget that fine-tunes has time to test only the model that is chosen in the end.
        if verdict and job.finetunes_within_budget:
            verdict = cross_validated(embeddings, request.measure, verdict)
        results = _published(job, _record(job, scores, verdict, race))
        if request.save_embeddings and not saves_before_scoring(job):
            save_ranked(job, embeddings, target, source)

    assert verdict  # or nothing was scored, and recording has raised
    if race and pressed.is_set():
        race = replace(race, stopped=True)
    elif not (verdict.recommended or job.trains):
        return results
    training = _training(job, target, embeddings, _training_deadline(job, started))
    return _after_ranking(job, training, scores, verdict, race)


def _after_ranking(
    job: Job, training: Training, scores: Scores, verdict: Verdict, race: Search | None
) -> Results:
    """Examine, fine-tune and save. In a search, Ctrl-C goes on to saving."""
    request, choice, stopped = job.request, None, bool(race and race.stopped)
    try:
        if job.finetunes_within_budget and race and verdict.recommended and not stopped:
            choice = _finetuned_within_budget(job, training, verdict, race)
        if verdict.recommended and not (stopped or (choice and choice.winner)):
            verdict = _examined(job, training, verdict)
            if job.trains:
                _published(job, _record(job, scores, verdict, race))
        if request.finetune and not (job.finetunes_within_budget or stopped):
            choice = finetune_first(training, verdict, request.finetune, saving=bool(request.save_model))
    except KeyboardInterrupt:
        if not race:
            raise
        stopped = True

    with _short_step(race):
        if stopped and race:
            race, training = replace(race, stopped=True), replace(training, deadline=time.monotonic())
            verdict = verdict if verdict.test else _untested(job, training, verdict)
        if choice and race:
            scores, verdict, race = _with_winner_ranked(job, choice, scores, verdict, race)
        verdict = choice.applied_to(verdict) if choice else verdict
        results = _record(job, scores, verdict, race)
        if job.trains:
            results = results.with_record(trained=save(training, verdict, choice, request))
        return _published(job, results)


def _embedded(
    job: Job, target: Sampler, source: Sampler | None, started: float
) -> tuple[Embeddings, Search | None]:
    """From saved embeddings, by a race, or of every model."""
    request, settings, execution = job.request, job.settings, job.execution
    if job.embeddings is not None:
        return resample(job.embeddings, settings, roles_of(job.usable_metrics, settings)), None
    if job.limits:
        closing = deadline = _moment(job, started, _RACE_ENDS_BEFORE_SAVING if job.trains else _RACE_ENDS)
        if job.finetunes_within_budget:
            closing = _moment(job, started, _RACE_CLOSES_BEFORE_FINETUNING)
        roles, racing = roles_of(job.metrics, settings), replace(execution, deadline=deadline)
        return search(
            target, source, job.specs, job.limits, settings, roles, request.measure, racing, closing
        )
    log.info("%s.", describe_downloads(job.specs, download=execution.download))
    roles = set(ROLES) if request.save_embeddings else roles_of(job.usable_metrics, settings)
    samples = sample(target, source, settings, roles)
    return embed(samples, locate_models(job.specs, download=execution.download), execution), None


def _finetuned_within_budget(job: Job, training: Training, verdict: Verdict, race: Search) -> Choice:
    request, order = job.request, [*filter(None, [verdict.recommended]), *verdict.order]
    prospects = prospects_of(race, job.specs, order, request.finetune, shrinks=not request.sizes)
    return finetune_within(training, verdict, prospects, saving=bool(request.save_model))


def _training_deadline(job: Job, started: float) -> float:
    least = _SAVING_SECONDS + _ONNX_SECONDS * job.request.onnx
    return min(_moment(job, started, _TRAINING_ENDS), _moment(job, started, 1) - least)


def _short_step(race: Search | None) -> AbstractContextManager[threading.Event]:
    """After a search, Ctrl-C asks for the best so far."""
    return finishing() if race else nullcontext(threading.Event())


def _moment(job: Job, started: float, share: float) -> float:
    """When this share of the budget is spent."""
    return started + share * (job.budget_seconds or math.inf)


def _with_winner_ranked(
    job: Job, choice: Choice, scores: Scores, verdict: Verdict, race: Search
) -> tuple[Scores, Verdict, Search]:
    """A model that the race dropped, or never ran at this size, joins the finalists if it has won."""
    ranked = scores.embeddings
    if not choice.winner or (learner := choice.winner.learner).spec.name in ranked.models:
        return scores, verdict, race
    own = embed(ranked.samples, Located([(learner.spec, learner.weights)]), job.execution)  # times it too
    embeddings = replace(ranked, entries=[*ranked.entries, *own.entries])
    entrants = [replace(one, finalist=one.finalist or one.name in own.models) for one in race.entrants]
    race = replace(race, entrants=entrants)
    scores = score(
        embeddings, job.metrics, job.execution.cache, resamples=0, estimated_by=job.request.measure
    )
    return scores, judge(scores, race), race


def _examined(job: Job, training: Training, verdict: Verdict) -> Verdict:
    """A test split, or a model that is to be saved, is worth embedding more images for."""
    if job.trains or (job.embeddings is None and training.can_test(verdict)):
        return tested(training, verdict)
    return cross_validated(training.ranked, job.request.measure, verdict)


def _untested(job: Job, training: Training, verdict: Verdict) -> Verdict:
    if training.can_test(verdict):
        verdict = replace(verdict, untested="The search was stopped.")
    if verdict.predictions is not None:
        return verdict
    return cross_validated(training.ranked, job.request.measure, verdict)


def _with_chosen_preprocess(job: Job, started: float) -> Job:
    """Only where some metric reads the labels. A search tries its first candidates, on few images."""
    if not any("labels" in metric.needs for metric in job.usable_metrics):
        return job
    execution, images = job.execution, TRIAL_IMAGES
    models = partial(locate_models, job.specs, download=execution.download)
    if job.limits:
        deadline = _moment(job, started, _PREPROCESS_ENDS)
        execution, images = replace(execution, deadline=deadline), TRIAL_IMAGES // 3
        models = partial(first_candidates, job.specs, job.limits, execution, 2)
    dataset, settings = choose_preprocess(
        job.dataset, models, job.settings, execution, job.request.measure, images
    )
    return replace(job, dataset=dataset, settings=settings)


def _training(job: Job, target: Sampler, ranked: Embeddings, deadline: float) -> Training:
    """A model that is only tested learns from the images that it was ranked on."""
    settings = job.training_settings if job.trains else ranked.samples.settings
    return Training(target, ranked, job.specs, job.request.measure, settings, job.execution, deadline)


def _published(job: Job, results: Results) -> Results:
    if job.request.out:
        publish(results, job.request.out)
    return results


def _record(job: Job, scores: Scores, verdict: Verdict | None, race: Search | None) -> Results:
    """Raises where nothing was scored."""
    request, name = job.request, job.dataset.name
    options = {
        "resamples": request.resamples,
        "measure": request.measure,
        "device": request.device,
        "precision": job.execution.precision,
    }
    header = Manifest(
        settings=asdict(job.settings) | options,
        hubs={_HUB: HubRecord(scores.embeddings.model_labels if race else job.model_labels)},
        targets=[name],
        variants=[job.settings.variant],
    )
    recorder = Recorder(header, job.metrics)
    recorder.add_notes(job.notes)
    recorder.add_ranking(_HUB, name, scores, verdict, race)
    if verdict is None:
        raise recorder.nothing_measured()
    if job.embeddings is not None and job.dataset.description.get("test_images") and verdict.findings:
        recorder.add_notes(
            ["Embeddings hold no test images, so the answer is not tested. Rank the images for that."]
        )
    results = recorder.results(one_ranking=True)
    if job.ground_truth is None:
        return results
    # A search's failures may be thousands, and each would be built to count its parameters.
    specs = () if race else job.specs
    return with_accuracies(results, {_HUB: job.ground_truth}, {_HUB: specs}, users_own=True)
