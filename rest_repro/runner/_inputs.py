"""Open a study's image sets, each once and only when a metric reads it."""

from collections.abc import Sequence
from functools import cached_property

from rest_repro import inputs
from rest_repro._errors import RestError
from rest_repro._records import Metric, Settings
from rest_repro.ranking import Draws, reads_images
from rest_repro.runner._study import Study


class Inputs:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._target: tuple[str, inputs.ImageSet | RestError] | None = None
        self._draws: dict[bool, Draws] = {}

    def prepare(
        self, spec: inputs.DataSpec, settings: Settings
    ) -> tuple[Draws, list[Metric], list[tuple[Metric, str]]]:
        """The target's draws, the metrics whose images can be had, and why the others' cannot."""
        metrics = list(self._study.metrics)
        gaps: list[tuple[Metric, str]] = []
        target = source = None
        if reads_images(metrics, settings):
            target = self._open_target(spec)
        if isinstance(target, RestError):
            metrics, gaps = _split(metrics, settings, None, target)
            target = None
        if target is not None and reads_images(metrics, settings, "source"):
            source = self._drawable_source(settings.sample_size(target.class_count), settings.seed)
        if isinstance(source, RestError):
            metrics, gaps = _split(metrics, settings, "source", source)
            source = None
        if target is None:
            return Draws(None, None), metrics, gaps
        # Kept between hubs and seeds, because a Draws remembers the hashes of the files that it has read.
        draws = self._draws.setdefault(source is None, Draws(target, source, self._study.config.seed))
        return draws, metrics, gaps

    def _open_target(self, spec: inputs.DataSpec) -> inputs.ImageSet | RestError:
        if self._target is None or self._target[0] != spec.name:
            self._target, self._draws = (spec.name, self._open(spec)), {}
        return self._target[1]

    @cached_property
    def _source(self) -> inputs.Sampler | RestError | None:
        """A sampler, so that trial draws read each file once."""
        opened = self._open(self._study.source) if self._study.source else None
        return inputs.Sampler(opened) if isinstance(opened, inputs.ImageSet) else opened

    def _drawable_source(self, size: int, seed: int) -> inputs.ImageSet | RestError | None:
        """A remote source fetches its rows when they are drawn, so only a draw shows that it can be had."""
        if not isinstance(self._source, inputs.Sampler):
            return self._source
        try:
            self._source.random(size, seed)
        except RestError as error:
            return error
        return self._source.image_set

    def _open(self, spec: inputs.DataSpec) -> inputs.ImageSet | RestError:
        try:
            return inputs.open_set(spec, download=self._study.config.download)
        except RestError as error:
            return error


def _split(
    metrics: Sequence[Metric], settings: Settings, role: str | None, error: RestError
) -> tuple[list[Metric], list[tuple[Metric, str]]]:
    blocked = [metric for metric in metrics if reads_images([metric], settings, role)]
    return [metric for metric in metrics if metric not in blocked], [
        (metric, str(error)) for metric in blocked
    ]
