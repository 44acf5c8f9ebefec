"""One ranking through the stages, in order. Start reading here."""

import time
from dataclasses import asdict

from rest_repro._progress import log
from rest_repro.api._inputs import source_sampler
from rest_repro.api._job import Job
from rest_repro.api._saving import check_saving, save_ranked, saves_before_scoring
from rest_repro.features import (
    ROLES,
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
from rest_repro.search import search
from rest_repro.train import fit, with_test_split

_HUB = "custom"  # what the tables call the user's models


def run_stages(job: Job) -> Results:
    """The images are read already. What is finished is written before the next long step, which may fail."""
    request, settings, execution = job.request, job.settings, job.execution
    started = time.monotonic() - job.seconds_spent
    dataset = with_test_split(job.dataset, settings, execution) if request.finetune else job.dataset
    target, source = Sampler(dataset), source_sampler(job.source, download=execution.download)
    if request.save_embeddings:
        check_saving(job, target, source)

    race, resamples = None, request.resamples
    if job.embeddings is not None:
        embeddings = resample(job.embeddings, settings, roles_of(job.usable_metrics, settings))
    elif job.limits:
        roles = roles_of(job.metrics, settings)
        embeddings, race = search(target, source, job.specs, job.limits, settings, roles, execution, started)
        if job.limits.seconds or race.stopped:
            resamples = 0  # they could take longer than the time that is left
    else:
        log.info("%s.", describe_downloads(job.specs, download=execution.download))
        roles = set(ROLES) if request.save_embeddings else roles_of(job.usable_metrics, settings)
        samples = sample(target, source, settings, roles)
        embeddings = embed(samples, locate_models(job.specs, download=execution.download), execution)
    if request.save_embeddings and saves_before_scoring(job):
        save_ranked(job, embeddings, target, source)

    scores = score(embeddings, job.metrics, execution.cache, resamples=resamples)
    verdict = judge(scores, race) if scores.by_metric else None
    results = _record(job, scores, verdict, race)
    if request.out:
        publish(results, request.out)
    if request.save_embeddings and not saves_before_scoring(job):
        save_ranked(job, embeddings, target, source)

    if job.trains and verdict:
        trained = fit(dataset, embeddings, verdict, job.specs, request, settings, execution)
        results = results.with_record(trained=trained)
        if request.out:
            publish(results, request.out)
    return results


def _record(job: Job, scores: Scores, verdict: Verdict | None, race: Search | None) -> Results:
    """Raises where nothing was scored."""
    request, name = job.request, job.dataset.name
    options = {"resamples": request.resamples, "device": request.device, "precision": job.execution.precision}
    header = Manifest(
        settings=asdict(job.settings) | options,
        hubs={_HUB: HubRecord(scores.embeddings.model_labels if race else job.model_labels)},
        targets=[name],
        variants=[job.settings.variant],
    )
    recorder = Recorder(header, job.metrics)
    recorder.add_ranking(_HUB, name, scores, verdict, race)
    if verdict is None:
        raise recorder.nothing_measured()
    results = recorder.results(one_ranking=True)
    if job.ground_truth is None:
        return results
    # A search's failures may be thousands, and each would be built to count its parameters.
    specs = () if race else job.specs
    return with_accuracies(results, {_HUB: job.ground_truth}, {_HUB: specs}, users_own=True)
