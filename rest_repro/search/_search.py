"""Race a study's models on its target, and return a study of the finalists."""

import math
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rest_repro import inputs
from rest_repro._errors import OutOfTimeError, UnavailableError
from rest_repro._progress import human_time, log
from rest_repro._records import Settings
from rest_repro.features import ROLES, Embedded, Located, Sampling, embed_hub
from rest_repro.results import Entrant, Search
from rest_repro.run import Study
from rest_repro.scoring import RIDGE, measure_hub, roles_of
from rest_repro.search._candidates import Limits, fast_enough
from rest_repro.search._downloads import Downloads
from rest_repro.search._race import MOST_KEPT, Race, Trial, round_sizes
from rest_repro.search._to_label import varied_images

_RACING_SHARE = 0.9  # of the budget. The rest is for the finalists' scores and the report.
_MOST_FINALISTS = 5


def describe_search(study: Study, limits: Limits) -> str:
    candidates = inputs.counted(len(study.hubs[0].specs), "candidate")
    within = f" within {human_time(limits.seconds)}" if limits.seconds else ""
    sizes = ", ".join(f"{size:,}" for size in _Track.sizes_of(study))
    candidates += ", less those over --max-latency," if limits.latency_seconds else ""
    return f"a search of {candidates}{within}, in rounds of {sizes} images"


def search(study: Study, limits: Limits, spent: float, *, every_role: bool) -> Study:
    """`spent` seconds of the budget are gone. With `every_role`, the embeddings serve any metric."""
    (hub,), started = study.hubs, time.monotonic() - spent
    hub = replace(hub, specs=fast_enough(hub.specs, limits, study.execution.device))
    track = _Track(replace(study, hubs=[hub]), limits)
    deadline = started + _RACING_SHARE * limits.seconds if limits.seconds else math.inf
    race, stopped = Race(track.sizes, track, deadline), False
    track.race = race
    try:
        race.run()
    except KeyboardInterrupt:
        if not race.rounds:
            raise
        stopped = True
    finally:
        track.downloads.stop()
    if not race.rounds:
        cause = next(iter(track.failures.values()), "The budget ended first: give a larger one.")
        raise UnavailableError(f"No candidate finished the first round. {cause}")
    return track.final(race, stopped=stopped, every_role=every_role)


class _Track:
    """Runs the race's trials with real weights and images."""

    race: Race

    def __init__(self, study: Study, limits: Limits) -> None:
        (self._hub,), (target,), source = study.hubs, study.targets, study.source
        assert isinstance(target, inputs.ImageSet)
        assert not isinstance(source, inputs.DataSpec)
        self._study, self._limits, self.sizes = study, limits, self.sizes_of(study)
        self._labelled = _is_labelled(target)
        self._sampling = Sampling(inputs.Sampler(target), inputs.Sampler(source) if source else None)
        self._located: dict[str, Located] = {}
        self._failures: dict[str, str] = {}
        self._seconds: dict[str, float] = {}  # for an image
        self.downloads = Downloads(self._hub.specs, download=study.download)

    @staticmethod
    def sizes_of(study: Study) -> list[int]:
        (target,), (settings,) = study.targets, study.hubs[0].variants
        assert isinstance(target, inputs.ImageSet)
        if not _is_labelled(target):
            return [min(len(target), settings.sample_size(target.class_count))]
        labelled = len(target.annotations.labelled_rows())
        return round_sizes(min(labelled, settings.labelled_samples or labelled), target.class_count)

    @property
    def failures(self) -> dict[str, str]:
        return self._failures | dict(self.downloads.failures)

    def next_candidate(self, until: float) -> str | None:
        if self._labelled and self.sizes[0] in self.race.rounds and self.downloads.is_full():
            further = {name for size in self.sizes[1:] for name in self.race.rounds.get(size, ())}
            further |= set(self.race.survivors(self.sizes[0]))
            ranked = self.race.order(self.sizes[0])[MOST_KEPT:]
            self.downloads.trim([name for name in (*ranked, *self._failures) if name not in further])
        if not (located := self.downloads.next(until)):
            return None
        self._located[name := located[0][0].name] = located
        return name

    def trial(self, name: str, images: int, until: float) -> Trial | None:
        if name in self._failures:
            return None
        timed = images > self.sizes[0] or len(self.sizes) == 1 or bool(self._limits.latency_seconds)
        with suppress(OutOfTimeError):
            embedded = self._embed(
                [name], self._roles(images), self._settings(images), deadline=until, timed=timed
            )
            return self._judge(name, images, embedded)
        if images == self.sizes[0]:
            self._failures[name] = f"{name} did not finish its first round within the budget."
        return None

    def _judge(self, name: str, images: int, embedded: Embedded) -> Trial | None:
        hub = measure_hub(embedded, [RIDGE] if self._labelled else [], 0, self._study.execution.cache)
        if cause := hub.failures.get(name) or self._limits.broken_by(hub.models[0]):
            self._failures[name] = cause
            return None
        self._seconds[name] = hub.models[0].seconds_per_image or 0
        if not self._labelled:
            log.info("%s is embedded.", name)
            return Trial(np.zeros(1), np.zeros(1, np.intp))
        ridge, units = hub.measurements[name][RIDGE.name], embedded.samples.units.numbers
        # A small sample may hold one class or one number, which says nothing about any candidate.
        if ridge.refusal and images == self.sizes[-1]:
            self._failures[name] = f"{name} cannot be scored: {ridge.refusal}"
            return None
        trial = Trial(ridge.parts[0]["losses"] if ridge.parts else np.zeros(len(units)), units)
        rivals = self.race.rounds.get(images, {}) | {name: trial}
        leader = min(rivals, key=lambda one: rivals[one].losses.mean())
        log.info("%s saw %s. The leader on these: %s.", name, inputs.counted(images, "image"), leader)
        return trial

    def _roles(self, images: int) -> set[str]:
        """The last round embeds for every metric, and the others only for the race."""
        roles = roles_of(self._study.metrics, self._settings(images)) if images == self.sizes[-1] else set()
        return roles | {"data"} if self._labelled else roles

    def _settings(self, images: int) -> Settings:
        (settings,) = self._hub.variants
        return settings if images == self.sizes[-1] else replace(settings, labelled_samples=images)

    def _embed(
        self, names: list[str], roles: Collection[str], settings: Settings, *, deadline: float, timed: bool
    ) -> Embedded:
        execution = replace(self._study.execution, deadline=deadline, times_latency=timed)
        located = [one for name in names for one in self._located[name]]
        return embed_hub(located, self._sampling, roles, settings, execution)

    def final(self, race: Race, *, stopped: bool, every_role: bool) -> Study:
        images = max(race.rounds)
        finalists, settings = race.order(images), self._settings(images)
        finalists = finalists[:_MOST_FINALISTS] if self._labelled else finalists
        roles = ROLES if every_role else self._roles(images)
        if "target" not in roles:  # no time was left for ReST's own images
            settings = replace(settings, gamma=0)
        timed = not stopped and time.monotonic() < race.deadline
        embedded = self._embed(finalists, roles, settings, deadline=math.inf, timed=timed)
        embedded = replace(embedded, failures=self.failures | dict(embedded.failures))
        record = Search(
            candidates=len(self._hub.specs),
            rounds=list(self.sizes),
            entrants=self._entrants(race, finalists),
            luck=race.luck() if self._labelled else 0.0,
            stopped=stopped,
        )
        if not self._labelled and embedded.samples.sets:
            record.to_label = varied_images(embedded)
        specs = [self._located[name][0][0] for name in finalists]
        hub = replace(self._hub, variants=[settings], specs=specs, embedded=embedded, search=record)
        # Halves of the images could take longer than the time that is left.
        resamples = 0 if self._limits.seconds or stopped else self._study.resamples
        return replace(self._study, hubs=[hub], resamples=resamples)

    def _entrants(self, race: Race, finalists: list[str]) -> list[Entrant]:
        """Those that came furthest first; then by their score in the last round that they finished."""
        entrants: dict[str, Entrant] = {}
        for images in sorted(race.rounds, reverse=True):
            behind = race.behind(images)
            for name in (name for name in race.order(images) if name not in entrants):
                entrants[name] = Entrant(
                    name,
                    images,
                    finalist=name in finalists,
                    behind=name in behind,
                    scores=[
                        -float(race.rounds[size][name].losses.mean())
                        for size in sorted(race.rounds)
                        if self._labelled and name in race.rounds[size]
                    ],
                    batched_ms=1000 * self._seconds[name],
                )
        return list(entrants.values())


def _is_labelled(target: inputs.ImageSet) -> bool:
    return target.annotations.task != "none" and target.class_count != 1
