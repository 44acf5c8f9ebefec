"""What `rank` has understood and would run, before any model loads."""

from collections.abc import Iterator
from typing import Any

from rest_repro._progress import log
from rest_repro.api._job import Job
from rest_repro.api._ranking import Ranking
from rest_repro.api._stages import run_stages
from rest_repro.inputs import counted, some, summarise
from rest_repro.models import describe_downloads
from rest_repro.report import describe_lines
from rest_repro.scoring import roles_of
from rest_repro.search import describe_search

_NAMED_MODELS = 20


class Plan:
    """The answer of `rank(..., dry_run=True)`. Print it, take `to_dict()`, or `run()` it."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.reading = summarise(job.dataset)

    def run(self) -> Ranking:
        job = self._job
        for note in job.notes:
            log.info("%s", describe_lines([note]))
        return Ranking(run_stages(job), verbose=job.request.verbose)

    def to_dict(self) -> dict[str, Any]:
        """What `rest-rank --dry-run --json` prints."""
        job = self._job
        plan = {"data": self.reading.as_json(), "models": [{"name": name} for name in job.model_labels]}
        if job.request.commercial:
            plan["left_out"] = [{"name": name, "licence": licence} for name, licence in job.left_out.items()]
        return plan

    def __repr__(self) -> str:
        return f"{describe_lines(self.reading.lines())}\n\n{describe_lines(self._work())}"

    def _work(self) -> Iterator[str]:
        job, settings, images = self._job, self._job.settings, self.reading.images
        if job.limits:
            models = describe_search(job.dataset, len(job.specs), job.limits, settings)
        elif job.specs:
            models = describe_downloads(job.specs, download=job.execution.download)
        else:
            models = "saved embeddings"
        yield f"Plan: {models}: {some(job.model_labels.values(), _NAMED_MODELS)}."
        yield from job.notes
        yield f"Metrics: {', '.join(metric.label for metric in job.usable_metrics)}."
        roles, labelled = roles_of(job.usable_metrics, settings), images - self.reading.unlabelled
        size = min(images, settings.sample_size(job.dataset.class_count))
        if "data" in roles and labelled:
            yield f"Labelled images to sample: {min(labelled, settings.labelled_samples or labelled):,}."
        elif "data" in roles:
            yield f"Images to sample: {size:,}."
        if "target" in roles:
            yield f"Images for ReST: {size:,}, beside the source '{settings.source}'."
        if "data" in roles and labelled and self.reading.test_images and job.embeddings is None:
            yield f"To test the recommended model on: {counted(self.reading.test_images, 'image')}."
        count = min(job.request.finetune, len(job.specs))
        if job.finetunes_within_budget:
            among = f", among the first {counted(count, 'model')}" if count else ""
            yield f"To fine-tune: what the budget allows after the race{among}."
        elif count:
            yield f"To fine-tune: the first {counted(count, 'model')}."
        if job.request.save_model:
            which = "best" if count or job.finetunes_within_budget else "recommended"
            also = ", also as ONNX" if job.request.onnx else ""
            yield f"To save in {job.request.save_model}: the {which} model{also}."
