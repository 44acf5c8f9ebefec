"""Open a study's image sets, each once and only when a metric reads it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rest_repro._errors import FatalError, RestError, UnavailableError
from rest_repro._progress import log
from rest_repro._records import Metric, Settings
from rest_repro._retry import first_line
from rest_repro.features import Samples, Sampling, recalled_data, recalled_pair
from rest_repro.inputs import Annotations, ImageSet, Sampler, open_set
from rest_repro.run._study import Hub, Images, Study
from rest_repro.scoring import roles_of, why_not


@dataclass(frozen=True)
class Prepared:
    sampling: Sampling
    metrics: list[Metric]  # those that can run
    refusals: dict[str, str]  # why the others cannot
    held: Samples | None = None  # in place of `sampling`, where the hub is embedded already


class ImageSets:
    """Keeps the source and the current target open, so that hubs and seeds hash each file once."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._opened: dict[str, tuple[Images, Sampler | RestError]] = {}  # by "target" and "source"
        self.causes: dict[str, None] = {}  # why images could not be had, each once

    def prepare(self, hub: Hub, images: Images, settings: Settings) -> Prepared:
        """Images that cannot be had cost only the metrics that read them."""
        metrics, roles = self._study.metrics, roles_of(self._study.metrics, settings)
        annotations = hub.embedded.samples.annotations if hub.embedded else Annotations()
        target = source = None
        causes: dict[str, str] = {}  # by role
        if roles and not hub.embedded:
            with _noting(causes, *roles):
                target = self.sampler("target", images)
                annotations = target.image_set.annotations
        if target and "source" in roles and self._study.source is not None:
            with _noting(causes, "source"):
                source = self._source(self._study.source, [settings], annotations.class_count)
        self.causes |= dict.fromkeys(causes.values())
        held = _recalled(hub, roles, settings, causes) if hub.draws else None
        refusals = {}
        for metric in metrics:
            lacking = [cause for role, cause in causes.items() if role in roles_of([metric], settings)]
            if reason := lacking[0] if lacking else why_not(metric, annotations, arrays=hub.is_arrays):
                refusals[metric.name] = reason
        usable = [metric for metric in metrics if metric.name not in refusals]
        return Prepared(Sampling(target, source, hub.variants[0].seed), usable, refusals, held)

    def source_for(self, every: Sequence[Settings], classes: int | None) -> Sampler | None:
        """The source, if it can give the samples of all these settings."""
        if self._study.source is not None:
            with _noting({}):
                widest = [replace(one, gamma=1, k=one.k or 1) for one in every]
                return self._source(self._study.source, widest, classes)
        return None

    def sampler(self, side: str, images: Images) -> Sampler:
        """A set that failed to open is not tried again."""
        if side not in self._opened or self._opened[side][0] is not images:
            try:
                opened = (
                    images
                    if isinstance(images, ImageSet)
                    else open_set(images, download=self._study.download)
                )
                self._opened[side] = images, Sampler(opened)
            except RestError as error:
                self._warn(side, images, error)
                self._opened[side] = images, error
        if isinstance(outcome := self._opened[side][1], RestError):
            raise outcome
        return outcome

    def _source(self, images: Images, every: Sequence[Settings], classes: int | None) -> Sampler:
        """A remote source fetches its rows when they are drawn, so only that shows that it can be had."""
        source = self.sampler("source", images)
        try:
            for settings in every:
                source.random(settings.sample_size(classes), settings.seed)
        except UnavailableError as error:
            self._warn("source", images, error)
            raise
        return source

    def _warn(self, side: str, images: Images, error: RestError) -> None:
        """At once, since the list of gaps may be hours away."""
        if str(error) not in self.causes:
            words = "Cannot read the %s %s, so the metrics that need it are left out. %s"
            log.warning(words, side, images.name, first_line(error))


def _recalled(hub: Hub, roles: Collection[str], settings: Settings, causes: dict[str, str]) -> Samples:
    """The samples that the images would give. Those that were not saved are noted in `causes`."""
    assert hub.embedded
    held, seed = hub.embedded.samples, settings.seed
    rows: dict[str, list[int]] = {}
    if "target" in roles:
        with _noting(causes, "target"):
            rows |= recalled_pair(held, hub.draws, settings).rows
    if "data" in roles:
        with _noting(causes, "data"):
            data = recalled_data(held, hub.draws, settings, hub.variants[0].seed)
            rows, seed = rows | {role: data.rows[role] for role in data.rows if role in roles}, data.data_seed
    return Samples(settings, held.sets, rows, seed)


@contextmanager
def _noting(causes: dict[str, str], *roles: str) -> Iterator[None]:
    try:
        yield
    except FatalError:
        raise
    except RestError as error:
        causes |= dict.fromkeys(roles, str(error))
