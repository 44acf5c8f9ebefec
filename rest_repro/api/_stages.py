"""One ranking through the stages, in order. Start reading here."""

import math
import time
from dataclasses import asdict, replace
from functools import partial

from rest_repro._progress import log
from rest_repro.api._inputs import source_sampler
from rest_repro.api._job import Job
from rest_repro.api._preprocess import TRIAL_IMAGES, choose_preprocess
from rest_repro.api._saving import check_saving, save_ranked, saves_before_scoring
from rest_repro.features import (
    ROLES,
    Embeddings,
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
from rest_repro.search import first_candidates, search
from rest_repro.train import Training, cross_validated, finetune, save, tested, with_test_split

_HUB = "custom"  # what the tables call the user's models
# Of a search's budget: for trying squash, and for the test split.
_PREPROCESS_SHARE, _TEST_SHARE = 0.25, 0.05


def run_stages(job: Job) -> Results:
    """The images are read already. What is finished is written before the next long step, which may fail."""
    started = time.monotonic() - job.seconds_spent
    if job.request.finetune and job.request.test_split != "none":
        job = replace(job, dataset=with_test_split(job.dataset, job.training_settings, job.execution))
    if job.embeddings is None and "preprocess" not in job.given:
        job = _with_chosen_preprocess(job, started)
    request, dataset, settings, execution = job.request, job.dataset, job.settings, job.execution
    target, source = Sampler(dataset), source_sampler(job.source, download=execution.download)
    if request.save_embeddings:
        check_saving(job, target, source)

    race, resamples = None, request.resamples
    if job.embeddings is not None:
        embeddings = resample(job.embeddings, settings, roles_of(job.usable_metrics, settings))
    elif job.limits:
        roles = roles_of(job.metrics, settings)
        embeddings, race = search(
            target, source, job.specs, job.limits, settings, roles, request.measure, execution, started
        )
        if job.limits.seconds or race.stopped:
            resamples = 0  # they could take longer than the time that is left
    else:
        log.info("%s.", describe_downloads(job.specs, download=execution.download))
        roles = set(ROLES) if request.save_embeddings else roles_of(job.usable_metrics, settings)
        samples = sample(target, source, settings, roles)
        embeddings = embed(samples, locate_models(job.specs, download=execution.download), execution)
    if request.save_embeddings and saves_before_scoring(job):
        save_ranked(job, embeddings, target, source)

    scores = score(
        embeddings, job.metrics, execution.cache, resamples=resamples, estimated_by=request.measure
    )
    verdict = judge(scores, race) if scores.by_metric else None
    results = _published(job, _record(job, scores, verdict, race))
    if request.save_embeddings and not saves_before_scoring(job):
        save_ranked(job, embeddings, target, source)

    assert verdict  # or nothing was scored, and recording has raised
    training = _training(job, target, embeddings)
    if verdict.recommended:
        verdict = _examined(job, training, verdict, stopped=bool(race and race.stopped))
        results = _published(job, _record(job, scores, verdict, race))
    if not job.trains:
        return results

    choice = finetune(training, verdict, request)
    results = _record(job, scores, choice.verdict, race)
    return _published(job, results.with_record(trained=save(training, choice, request)))


def _examined(job: Job, training: Training, verdict: Verdict, *, stopped: bool) -> Verdict:
    """A test split, or a model that is to be saved, is worth embedding more images for."""
    can_test = job.embeddings is None and training.can_test(verdict)
    if (can_test or job.trains) and not stopped:
        return tested(training, verdict)
    if can_test:
        verdict = replace(verdict, untested="The search was stopped.")
    return cross_validated(training.ranked, job.request.measure, verdict)


def _with_chosen_preprocess(job: Job, started: float) -> Job:
    """Only where some metric reads the labels. A search tries its first candidates, on few images."""
    if not any("labels" in metric.needs for metric in job.usable_metrics):
        return job
    execution, images = job.execution, TRIAL_IMAGES
    models = partial(locate_models, job.specs, download=execution.download)
    if job.limits:
        deadline = started + _PREPROCESS_SHARE * (job.limits.seconds or math.inf)
        execution, images = replace(execution, deadline=deadline), TRIAL_IMAGES // 3
        models = partial(first_candidates, job.specs, job.limits, execution, 2)
    dataset, settings = choose_preprocess(
        job.dataset, models, job.settings, execution, job.request.measure, images
    )
    return replace(job, dataset=dataset, settings=settings)


def _training(job: Job, target: Sampler, ranked: Embeddings) -> Training:
    """A model that is only tested learns from the images that it was ranked on."""
    if job.trains:
        return Training(target, ranked, job.specs, job.request.measure, job.training_settings, job.execution)
    seconds = _TEST_SHARE * job.limits.seconds if job.limits and job.limits.seconds else None
    return Training(
        target, ranked, job.specs, job.request.measure, ranked.samples.settings, job.execution, seconds
    )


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
