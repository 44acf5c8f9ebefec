"""`save_embeddings`: what a ranking keeps, and the refusals that come before any network runs."""

import math
from dataclasses import replace

from rest_repro._files import is_inside
from rest_repro.api._embed import check_complete
from rest_repro.api._job import Job
from rest_repro.features import (
    Embeddings,
    check_replaceable,
    check_replaces,
    embed,
    locate_models,
    sample,
    saved_in,
)
from rest_repro.inputs import Sampler


def check_saving(job: Job, target: Sampler, source: Sampler | None) -> None:
    folder, execution = job.request.save_embeddings, job.execution
    if job.embeddings is not None:
        check_replaces(job.embeddings, folder)
        return
    samples = sample(target, source, job.settings)
    check_complete(samples)
    if earlier := saved_in(folder):
        names = {model.name for model in earlier.models}
        located = locate_models(
            [spec for spec in job.specs if spec.name in names], download=execution.download
        )
        check_replaceable(folder, samples, located.cards, execution.dtype)


def saves_before_scoring(job: Job) -> bool:
    """Scoring may fail, so embeddings come first. But a search's budget is for its ranking.

    Of two nested folders the outer one comes first, or else it would seem to hold someone else's files.
    """
    results, embeddings = job.request.out, job.request.save_embeddings
    return is_inside(results, embeddings) or not (job.limits or is_inside(embeddings, results))


def save_ranked(job: Job, ranked: Embeddings, target: Sampler, source: Sampler | None) -> None:
    if job.embeddings is not None:
        job.embeddings.save(job.request.save_embeddings)
    elif job.limits:
        _of_search(job, ranked, target, source).save(job.request.save_embeddings)
    elif ranked.entries:  # or else the ranking says why no model worked
        ranked.save(job.request.save_embeddings)


def _of_search(job: Job, ranked: Embeddings, target: Sampler, source: Sampler | None) -> Embeddings:
    """A search embeds only what its own metrics read. An earlier one's finalists and images must stay too."""
    names, caps = ranked.models, [ranked.samples.settings.labelled_samples]
    if earlier := saved_in(job.request.save_embeddings):
        names += [model.name for model in earlier.models]
        caps.append(earlier.samples.settings.labelled_samples)
    specs = {spec.name: spec for spec in job.specs}
    located = locate_models([specs[name] for name in dict.fromkeys(names)], download=job.execution.download)
    cap = max(caps, key=lambda cap: math.inf if cap is None else cap)
    embeddings = embed(
        sample(target, source, replace(job.settings, labelled_samples=cap)), located, job.execution
    )
    failures = {name: failure for name, failure in ranked.failures.items() if name not in embeddings}
    return replace(embeddings, failures={**failures, **embeddings.failures})
