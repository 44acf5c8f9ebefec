"""What `rank` has understood and would run, before any model loads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rest_repro.api._ranking import Ranking
from rest_repro.api._trained import Request
from rest_repro.inputs import Annotations, DataSummary, counted, some
from rest_repro.report import describe_lines
from rest_repro.run import Study, describe_downloads
from rest_repro.scoring import roles_of, why_not
from rest_repro.search import Limits, describe_search

_NAMED_MODELS = 20


@dataclass(frozen=True, repr=False)
class Plan:
    """The answer of `rank(..., dry_run=True)`. Print it, take `to_dict()`, or `run()` it."""

    _reading: DataSummary
    _annotations: Annotations
    _study: Study
    _training: Request
    _limits: Limits | None
    run: Callable[[], Ranking]

    def to_dict(self) -> dict[str, Any]:
        """What `rest-rank --dry-run --json` prints."""
        models = [{"name": name} for name in self._study.hubs[0].model_labels]
        return {"data": self._reading.as_json(), "models": models}

    def __repr__(self) -> str:
        return f"{describe_lines(self._reading.lines())}\n\n{describe_lines(self._work())}"

    def _work(self) -> Iterator[str]:
        study, known = self._study, self._annotations
        (hub,), images = study.hubs, self._reading.images
        usable = [metric for metric in study.metrics if not why_not(metric, known, arrays=hub.is_arrays)]
        if self._limits:
            models = describe_search(study, self._limits)
        else:
            models = (
                describe_downloads(hub.specs, download=study.download) if hub.specs else "saved embeddings"
            )
        yield f"Plan: {models}: {some(hub.model_labels.values(), _NAMED_MODELS)}."
        yield f"Metrics: {', '.join(metric.label for metric in usable)}."
        (settings,) = hub.variants
        roles, labelled = roles_of(usable, settings), images - self._reading.unlabelled
        if "data" in roles and labelled:
            yield f"Labelled images to draw: {min(labelled, settings.labelled_samples or labelled):,}."
        if "target" in roles:
            drawn = min(images, settings.sample_size(known.class_count))
            yield f"Images for ReST: {drawn:,}, beside the source '{settings.source}'."
        if count := min(self._training.finetune, len(hub.specs)):
            yield f"To fine-tune: the first {counted(count, 'model')}."
        if self._training.folder:
            yield f"To save in {self._training.folder}: the {'best' if count else 'recommended'} model."
