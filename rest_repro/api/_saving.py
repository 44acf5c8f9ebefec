"""`save_embeddings`: what a ranking keeps, and the refusals that come before any network runs."""

from dataclasses import replace

from rest_repro.api._embed import check_complete
from rest_repro.api._job import Job
from rest_repro.features import Embeddings, check_replaceable, embed, locate_models, sample, saved_models
from rest_repro.inputs import Sampler


def check_saving(job: Job, target: Sampler, source: Sampler | None) -> None:
    folder, execution = job.request.save_embeddings, job.execution
    if job.embeddings is not None:
        job.embeddings.check_replaces(folder)
        return
    samples, earlier = sample(target, source, job.settings), saved_models(folder)
    check_complete(samples)
    located = locate_models([spec for spec in job.specs if spec.name in earlier], download=execution.download)
    check_replaceable(folder, samples, located.hashes, execution.dtype)


def embeddings_to_save(job: Job, ranked: Embeddings, target: Sampler, source: Sampler | None) -> Embeddings:
    if job.embeddings is not None:
        return job.embeddings
    if not job.limits:
        return ranked
    # A search embeds only what its own metrics read. An earlier one's finalists and images must stay too.
    earlier = saved_models(job.request.save_embeddings)
    size = job.settings.labelled_samples if earlier else ranked.samples.settings.labelled_samples
    specs = {spec.name: spec for spec in job.specs}
    located = locate_models([specs[name] for name in dict.fromkeys([*ranked, *earlier])], download=False)
    samples = sample(target, source, replace(job.settings, labelled_samples=size))
    embeddings = embed(samples, located, job.execution)
    failures = {name: failure for name, failure in ranked.failures.items() if name not in embeddings}
    return replace(embeddings, failures={**failures, **embeddings.failures})
