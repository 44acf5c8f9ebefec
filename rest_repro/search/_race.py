"""Successive halving against a clock. It knows candidates by name only, and never runs a network itself."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rest_repro.scoring import significantly_worse

_FEWEST_IMAGES = 24
_KEPT_SHARE, _FEWEST_KEPT, MOST_KEPT = 1 / 3, 2, 16
_WEIGHTINGS = 200


@dataclass(frozen=True)
class Trial:
    """One candidate on one round's images, which are the same for all."""

    losses: NDArray[np.float64]
    groups: NDArray[np.intp]


class TrialRunner(Protocol):
    def next_candidate(self, until: float) -> str | None:
        """None if there are no more, or none can be had by then."""

    def trial(self, name: str, images: int, until: float) -> Trial | None:
        """None if the candidate failed, or time ran out."""


def round_sizes(images: int, classes: int | None) -> list[int]:
    """Each round doubles the images. The first has at least two of each class."""
    sizes = [images]
    while sizes[0] // 2 >= max(_FEWEST_IMAGES, 2 * (classes or 0)):
        sizes.insert(0, sizes[0] // 2)
    return sizes


@dataclass
class Race:
    """Its state is whole after every trial, so it can be stopped at any time."""

    sizes: Sequence[int]
    runner: TrialRunner
    deadline: float = math.inf
    clock: Callable[[], float] = time.monotonic
    rounds: dict[int, dict[str, Trial]] = field(default_factory=dict)  # by their number of images
    _first_trials: list[float] = field(default_factory=list)  # in seconds

    def run(self) -> None:
        """Newcomers get half of the time, and the best of them the rest. What is left is shared again."""
        self._admit(wait=True)
        self._promote()
        while self._admit(wait=False):
            self._promote()

    def order(self, images: int) -> list[str]:
        trials = self.rounds[images]
        return sorted(trials, key=lambda name: trials[name].losses.mean())

    def behind(self, images: int) -> set[str]:
        """Those that the verdict's own test puts behind this round's leader."""
        names, trials = self.order(images), self.rounds[images]
        losses, groups = np.array([trials[name].losses for name in names]), trials[names[0]].groups
        if not groups.any():
            return set()
        return set(np.compress(significantly_worse(losses, 0, groups, len(names)), names).tolist())

    def survivors(self, images: int) -> list[str]:
        names, behind = self.order(images), self.behind(images)
        if not any(trial.losses.any() for trial in self.rounds[images].values()):
            return names  # these images hold one class or one value, and say nothing
        kept = min(MOST_KEPT, max(_FEWEST_KEPT, math.ceil(_KEPT_SHARE * len(names))))
        return [name for name in names[:kept] if name not in behind]

    def selection_bias(self) -> float:
        """How far being picked inflates a finalist's figure, in standard errors of its last round's.

        Each round's part is found by the bootstrap, and is diluted by the images that were added later.
        """
        last = max(self.rounds)
        return math.hypot(*(self._optimism(images) * math.sqrt(images / last) for images in self.rounds))

    def _optimism(self, images: int) -> float:
        trials = [self.rounds[images][name] for name in self.order(images)]
        losses, groups = np.array([trial.losses for trial in trials]), trials[0].groups
        weights = np.random.default_rng(0).exponential(size=(_WEIGHTINGS, groups.max() + 1))[:, groups]
        means = weights @ losses.T / weights.sum(axis=1, keepdims=True)
        shifts = means - means.mean(axis=0)
        gain = -shifts[np.arange(_WEIGHTINGS), means.argmin(axis=1)].mean()
        # What half of the images would see and the other half would not: twice the shift, in a half's spread.
        return float(math.sqrt(2) * gain / spread) if (spread := shifts[:, 0].std()) else 0.0

    def _admit(self, *, wait: bool) -> bool:
        """Whether any candidate came. With `wait`, the first two may take all the time."""
        closing, came = self._after(1 / 2), False
        while self._has_time():
            open_end = len(self.sizes) == 1 or (wait and len(self._first_trials) < _FEWEST_KEPT)
            until = self.deadline if open_end else closing
            if self.clock() >= until or not (name := self.runner.next_candidate(until)):
                break
            start, came = self.clock(), True
            if self._try(name, self.sizes[0], self.deadline if open_end else self._after(2 / 3)):
                self._first_trials.append(self.clock() - start)
        return came

    def _promote(self) -> None:
        for number, images in enumerate(self.sizes[1:], 1):
            if self.sizes[number - 1] not in self.rounds:
                return
            closing = self._after(1 / (len(self.sizes) - number))
            for place, name in enumerate(self.survivors(self.sizes[number - 1])):
                until = self.deadline if place < _FEWEST_KEPT else closing
                if name not in self.rounds.get(images, ()) and self._has_time() and self.clock() < until:
                    self._try(name, images, until)

    def _try(self, name: str, images: int, until: float) -> bool:
        if trial := self.runner.trial(name, images, until):
            self.rounds.setdefault(images, {})[name] = trial
        return trial is not None

    def _after(self, share: float) -> float:
        """The moment at which this share of the remaining time is gone."""
        now = self.clock()
        return now + share * (self.deadline - now)

    def _has_time(self) -> bool:
        """Loading a model cannot be cut short, so none is begun at the last moment."""
        usual = float(np.median(self._first_trials[-MOST_KEPT:] or [0]))
        return self.clock() + usual / 2 < self.deadline
