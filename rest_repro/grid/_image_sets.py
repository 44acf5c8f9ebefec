"""Open a study's image sets, each once and only when a metric reads it."""

from collections.abc import Sequence
from dataclasses import replace

from rest_repro._errors import FatalError, RestError
from rest_repro._progress import log
from rest_repro._records import Settings
from rest_repro._spelling import SIDE, spelling
from rest_repro.features import PAIR, ROLES, Samples, sample, sample_jointly
from rest_repro.grid._study import Hub, Study
from rest_repro.inputs import DataSpec, Sampler, open_set
from rest_repro.scoring import roles_for, roles_of


class ImageSets:
    """Keeps the source and the current target open, so that hubs and seeds hash each file once."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._opened: dict[str, tuple[DataSpec, Sampler | RestError]] = {}  # by "target" and "source"
        self.causes: list[str] = []  # why images could not be had, each once

    def samples(self, hub: Hub, target: DataSpec, settings: Settings) -> Samples:
        """What the study's metrics read. Images that cannot be had cost only the metrics that read them."""
        metrics, none = self._study.metrics, Samples(settings, {}, {}, settings.seed)
        if not roles_of(metrics, settings):
            return none
        images = self._open("target", target)
        if isinstance(images, RestError):
            return replace(none, unavailable=dict.fromkeys(ROLES, str(images)))
        roles = roles_for(metrics, settings, images.image_set.annotations)
        source, unavailable = self._source() if "source" in roles else (None, {})
        roles -= unavailable.keys()
        samples = sample(images, source, settings, roles, first_seed=hub.variants[0].seed)
        self._warn_of_source(samples)
        return replace(samples, unavailable={**unavailable, **samples.unavailable})

    def samples_to_save(self, target: DataSpec, every: Sequence[Settings]) -> Samples:
        """All that any metric could read under these settings. A source that cannot be had is left out."""
        images, source = self._open("target", target), self._source()[0]
        if isinstance(images, RestError):
            raise images
        if source is None:
            every = [replace(settings, source="none") for settings in every]
        samples = sample_jointly(images, source, every)
        self._warn_of_source(samples)
        return samples

    def sampler(self, target: DataSpec) -> Sampler | None:
        """The target's, if it is open."""
        spec, opened = self._opened.get("target", (None, None))
        return opened if spec is target and isinstance(opened, Sampler) else None

    def _source(self) -> tuple[Sampler | None, dict[str, str]]:
        """The source; or the roles that cannot be sampled without it, and why."""
        opened = self._open("source", self._study.source) if self._study.source else None
        if isinstance(opened, RestError):
            return None, dict.fromkeys(PAIR, str(opened))
        return opened, {}

    def _open(self, side: str, spec: DataSpec) -> Sampler | RestError:
        """A set that failed to open is not tried again."""
        if side not in self._opened or self._opened[side][0] is not spec:
            try:
                with spelling(SIDE, side):
                    images = open_set(spec, download=self._study.execution.download)
                self._opened[side] = spec, Sampler(images)
            except FatalError:
                raise
            except RestError as error:
                self._warn(side, spec, str(error))
                self._opened[side] = spec, error
        return self._opened[side][1]

    def _warn_of_source(self, samples: Samples) -> None:
        if self._study.source and "source" in samples.unavailable:
            self._warn("source", self._study.source, samples.unavailable["source"])

    def _warn(self, side: str, spec: DataSpec, cause: str) -> None:
        """At once, since the list of gaps may be hours away."""
        if cause not in self.causes:
            self.causes.append(cause)
            words = "Cannot read the %s %s, so the metrics that need it are left out. %s"
            log.warning(words, side, spec.name, cause.partition("\n")[0])
