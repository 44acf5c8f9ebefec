"""The search stage: race the candidates on growing samples, and embed the finalists."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from rest_repro._errors import OutOfTimeError, UnavailableError
from rest_repro._interrupt import finishing
from rest_repro._progress import human_time, log
from rest_repro._records import Settings
from rest_repro.features import Embeddings, Execution, Failure, Located, embed, sample
from rest_repro.inputs import ImageSet, Sampler, counted
from rest_repro.models import ModelSpec, licence_of
from rest_repro.results import ESTIMATE, Entrant, Search
from rest_repro.scoring import estimate
from rest_repro.search._candidates import Limits, fast_enough, with_scouts
from rest_repro.search._downloads import Downloads
from rest_repro.search._race import MOST_KEPT, Race, Trial, round_sizes
from rest_repro.search._to_label import varied_images

_MOST_FINALISTS = 5


def search(
    target: Sampler,
    source: Sampler | None,
    candidates: Sequence[ModelSpec],
    limits: Limits,
    settings: Settings,
    roles: Collection[str],
    measure: str,
    execution: Execution,
    closing: float,
) -> tuple[Embeddings, Search]:
    """The finalists' embeddings, and the log of the race.

    The last round embeds the samples of `roles`. A race that ends before it has only a smaller labelled
    sample, as the embeddings' settings then say. After `closing`, on the monotonic clock, only the leader
    goes on, until the execution's deadline.
    """
    candidates = fast_enough(candidates, limits, execution.device)
    trials = _NetworkTrials(target, source, candidates, limits, settings, roles, measure, execution, closing)
    race, stopped = trials.race, False
    try:
        race.run()
    except KeyboardInterrupt:
        if not race.rounds:
            raise
        stopped = True
    finally:
        trials.downloads.stop()
    if not race.rounds:
        reasons = (failure.reason for failure in trials.failures.values())
        cause = next(reasons, "The budget ended first: give a larger one.")
        raise UnavailableError(f"No candidate finished the first round. {cause}")

    images, labelled = max(race.rounds), target.image_set.annotations.can_be_learnt
    finalists = race.order(images)[:_MOST_FINALISTS] if labelled else race.order(images)
    has_time = not stopped and time.monotonic() < execution.deadline
    with finishing() as pressed:
        embeddings = trials.embed(finalists, images, timed=has_time)
    record = Search(
        candidates=len(candidates),
        rounds=list(race.sizes),
        entrants=trials.entrants(finalists),
        luck=race.selection_bias(),
        metric=ESTIMATE,
        stopped=stopped or pressed.is_set(),
        to_label=varied_images(embeddings) if not labelled and embeddings.samples.rows else [],
    )
    return replace(embeddings, failures={**trials.failures, **embeddings.failures}), record


def first_candidates(
    candidates: Sequence[ModelSpec], limits: Limits, execution: Execution, count: int
) -> Located:
    """The first few that a race would try, as far as they can be had by the execution's deadline."""
    downloads = Downloads(fast_enough(candidates, limits, execution.device), download=execution.download)
    try:
        found = [downloads.next(execution.deadline) for _ in range(count)]
    finally:
        downloads.stop()
    return Located([model for located in found if located for model in located.models])


def describe_search(target: ImageSet, candidates: int, limits: Limits, settings: Settings) -> str:
    which = counted(candidates, "candidate")
    if limits.latency_seconds:
        which += ", less those over --max-latency,"
    within = f" within {human_time(limits.seconds)}" if limits.seconds else ""
    sizes = ", ".join(f"{size:,}" for size in _round_sizes(target, settings))
    return f"a search of {which}{within}, in rounds of {sizes} images"


def _round_sizes(target: ImageSet, settings: Settings) -> list[int]:
    if not target.annotations.can_be_learnt:
        return [min(len(target), settings.sample_size(target.class_count))]
    labelled = len(target.annotations.labelled_rows())
    return round_sizes(
        min(labelled, settings.labelled_samples or labelled), len(target.annotations.target_names)
    )


class _NetworkTrials:
    """Runs the race's trials with real weights and images."""

    def __init__(
        self,
        target: Sampler,
        source: Sampler | None,
        candidates: Sequence[ModelSpec],
        limits: Limits,
        settings: Settings,
        roles: Collection[str],
        measure: str,
        execution: Execution,
        closing: float,
    ) -> None:
        self._target, self._source, self._limits = target, source, limits
        self._settings, self._roles, self._execution = settings, roles, execution
        self._measure = measure
        self._labelled = target.image_set.annotations.can_be_learnt
        self._sizes = _round_sizes(target.image_set, settings)
        self._located: dict[str, Located] = {}
        self._failures: dict[str, Failure] = {}
        self._seconds: dict[str, float] = {}  # for an image
        candidates, scouts = with_scouts(candidates) if self._labelled else (candidates, {})
        self.downloads = Downloads(candidates, download=execution.download)
        self.race = Race(self._sizes, self, execution.deadline, closing=closing, scouts=scouts)

    @property
    def failures(self) -> dict[str, Failure]:
        return self._failures | dict(self.downloads.failures)

    def next_candidate(self, until: float) -> str | None:
        first, race = self._sizes[0], self.race
        if self._labelled and first in race.rounds and self.downloads.is_full():
            further = {name for size in self._sizes[1:] for name in race.rounds.get(size, ())}
            further |= set(race.survivors(first))
            hopeless = [name for name in race.by_loss(first) if name not in race.scouts][MOST_KEPT:]
            untried = [name for name in race.waiting if race.scouts[name] in hopeless]
            losers = [*race.order(first)[MOST_KEPT:], *untried, *self._failures]
            self.downloads.trim([name for name in losers if name not in further])
        if (located := self.downloads.next(until)) is None:
            return None
        ((spec, weights),) = located.models
        if weights.licence is None and self._execution.download:  # cached weights were found without asking
            weights = replace(weights, licence=licence_of(spec, download=True))
        self._located[spec.name] = Located([(spec, weights)])
        return spec.name

    def trial(self, name: str, images: int, until: float) -> Trial | None:
        if name in self._failures:
            return None
        timed = images > self._sizes[0] or len(self._sizes) == 1 or bool(self._limits.latency_seconds)
        try:
            return self._trial_of(name, images, self.embed([name], images, timed=timed, deadline=until))
        except OutOfTimeError:
            if images == self._sizes[0]:
                reason = f"{name} did not finish its first round within the budget."
                self._failures[name] = Failure(reason, "out of time")
            raise

    def embed(self, names: list[str], images: int, *, timed: bool, deadline: float = math.inf) -> Embeddings:
        """The last round embeds for every metric, and the others only for the race."""
        settings, roles = self._settings, {*self._roles, "data"} if self._labelled else self._roles
        if images < self._sizes[-1]:
            # Without images of its own, ReST can only be zero-shot.
            settings, roles = replace(settings, labelled_samples=images, gamma=0), {"data"}
        located = Located([model for name in names for model in self._located[name].models])
        execution = replace(self._execution, deadline=deadline, times_latency=timed)
        return embed(sample(self._target, self._source, settings, roles), located, execution)

    def entrants(self, finalists: list[str]) -> list[Entrant]:
        """Those that came furthest first; then by their score in the last round that they finished."""
        race, entrants = self.race, dict[str, Entrant]()
        for images in sorted(race.rounds, reverse=True):
            behind = race.behind(images)
            for name in (name for name in race.order(images) if name not in entrants):
                finished = [
                    race.rounds[size][name] for size in sorted(race.rounds) if name in race.rounds[size]
                ]
                entrants[name] = Entrant(
                    name,
                    images,
                    finalist=name in finalists,
                    behind=name in behind,
                    scores=[trial.estimate.figure.value for trial in finished if trial.estimate],
                    batched_ms=1000 * self._seconds[name],
                    licence=self._located[name].models[0][1].licence,
                )
        return list(entrants.values())

    def _trial_of(self, name: str, images: int, embeddings: Embeddings) -> Trial | None:
        failure, trial = embeddings.failures.get(name), Trial(None)
        if not (failure := failure or self._limits.broken_by(embeddings.entries[0])) and self._labelled:
            estimates = estimate(embeddings, self._measure, self._execution.cache)
            failure, trial = estimates.failures.get(name), Trial(estimates.comparison.models.get(name))
            # A small sample may hold one class or one value, which says nothing about any candidate.
            if (refusal := estimates.refusals.get(name)) and images == self._sizes[-1]:
                failure = Failure(f"{name} cannot be scored: {refusal}.", refusal)
        if failure:
            self._failures[name] = failure
            return None
        self._seconds[name] = embeddings.entries[0].seconds_per_image or 0
        reached = f": {trial.estimate.figure.value:.3g}" if trial.estimate else ""
        log.info("%s saw %s%s.", name, counted(images, "image"), reached)
        return trial
