"""Successive halving against a clock. It knows candidates by name only, and never runs a network itself."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from rest_repro._errors import OutOfTimeError
from rest_repro.metrics import CrossValidation
from rest_repro.scoring import Comparison

_FEWEST_IMAGES = 24
_KEPT_SHARE, _FEWEST_KEPT, MOST_KEPT = 1 / 3, 2, 16
_VARIED_SHARE, _FEWEST_VARIED = 1 / 2, 4  # of the models, whose other input sizes are tried too


@dataclass(frozen=True)
class Trial:
    """One candidate on one round's images, which are the same for all."""

    estimate: CrossValidation | None  # None without labels, or where these images or features allow none


class TrialRunner(Protocol):
    def next_candidate(self, until: float) -> str | None:
        """None if there are no more, or none can be had by then."""

    def trial(self, name: str, images: int, until: float) -> Trial | None:
        """None if the candidate failed. Raises `OutOfTimeError` once it cannot finish by then."""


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
    closing: float = math.inf  # after it, only the leader goes on. Another stage wants the time
    # For a model's other input sizes: the candidate whose first round decides whether they enter.
    scouts: Mapping[str, str] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)  # for their scouts to do well
    rounds: dict[int, dict[str, Trial]] = field(default_factory=dict)  # by their number of images
    _first_trials: list[float] = field(default_factory=list)  # in seconds

    def run(self) -> None:
        """Newcomers get half of the time, and the best of them the rest. What is left is shared again."""
        self._admit(wait=True)
        self._vary()
        self._promote()
        while self._admit(wait=False):
            self._vary()
            self._promote()

    def order(self, images: int) -> list[str]:
        return list(dict.fromkeys([*self._comparison(images).order, *self.rounds[images]]))

    def by_loss(self, images: int) -> list[str]:
        """On a few dozen images, squared error tells the later order better than a count of hits does."""
        comparison = self._comparison(images)
        return sorted(comparison.order, key=lambda name: comparison.models[name].loss)

    def behind(self, images: int) -> set[str]:
        """Those that the verdict's own test puts behind this round's leader. The rounds share its level."""
        comparison, names = self._comparison(images), self.rounds[images]
        if not comparison.models:
            return set()
        unlearnt = set(names) - set(comparison.models)
        return comparison.behind((len(names) - 1) * len(self.sizes)) | unlearnt

    def survivors(self, images: int) -> list[str]:
        if not (names := self.by_loss(images)):
            return self.order(images)  # these images hold one class or one value, and say nothing
        behind, kept = self.behind(images), _kept(_KEPT_SHARE * len(self.rounds[images]))
        return [name for name in names if name not in behind][:kept]

    def selection_bias(self) -> float:
        """How far being picked inflates a finalist's figure, in standard errors of the leader's last.

        Each round's part is diluted by the images that were added later.
        """
        last = max(self.rounds)
        rounds = {images: one for images in self.rounds if (one := self._comparison(images)).models}
        error = rounds[last].models[self.order(last)[0]].standard_error if last in rounds else 0
        bias = math.hypot(*(one.selection_bias() * images / last for images, one in rounds.items()))
        return bias / error if error > 1e-9 else 0.0

    def _comparison(self, images: int) -> Comparison:
        trials = self.rounds.get(images, {})
        return Comparison({name: one.estimate for name, one in trials.items() if one.estimate})

    def _admit(self, *, wait: bool) -> bool:
        """Whether any candidate came. With `wait`, the first two may take all the time."""
        closing, came = self._after(1 / 2), False
        while self._has_time():
            until, ends = closing, self._after(2 / 3)
            if wait and len(self._first_trials) < _FEWEST_KEPT:
                until = ends = self.deadline
            elif len(self.sizes) == 1:  # no later round needs time
                until = ends = self._after(1)
            if self.clock() >= until or not (name := self.runner.next_candidate(until)):
                break
            came = True
            if name in self.scouts:
                self.waiting.append(name)
            else:
                self._enter(name, ends)
        return came

    def _vary(self) -> None:
        """Let in the other sizes of the better models, and of those whose scout gave no estimate."""
        ranked = [name for name in self.by_loss(self.sizes[0]) if name not in self.scouts]
        places = {name: place for place, name in enumerate(ranked)}
        kept = _kept(max(_FEWEST_VARIED, _VARIED_SHARE * len(ranked)))
        until = self._after(1 / min(2, len(self.sizes))) if ranked else self.deadline
        for name in sorted(self.waiting, key=lambda name: places.get(self.scouts[name], len(places))):
            if places.get(self.scouts[name], 0) < kept and self._has_time() and self.clock() < until:
                self.waiting.remove(name)
                self._enter(name, until)

    def _enter(self, name: str, until: float) -> None:
        start = self.clock()
        with suppress(OutOfTimeError):
            if self._try(name, self.sizes[0], until):
                self._first_trials.append(self.clock() - start)

    def _promote(self) -> None:
        for number, images in enumerate(self.sizes[1:], 1):
            if self.sizes[number - 1] not in self.rounds:
                return
            ends = self.deadline, self._after(1), self._after(1 / (len(self.sizes) - number))
            for place, name in enumerate(self.survivors(self.sizes[number - 1])):
                until = ends[min(place, 2)]  # the leader's, the runner-up's or the others'
                if name in self.rounds.get(images, ()) or not self._has_time() or self.clock() >= until:
                    continue
                try:
                    self._try(name, images, until)
                except OutOfTimeError:
                    if place == 0:
                        return  # or a worse model would win by its speed alone

    def _try(self, name: str, images: int, until: float) -> bool:
        if trial := self.runner.trial(name, images, until):
            self.rounds.setdefault(images, {})[name] = trial
        return trial is not None

    def _after(self, share: float) -> float:
        """The moment at which this share of the time before closing is gone."""
        now = self.clock()
        return now + share * (min(self.deadline, self.closing) - now)

    def _has_time(self) -> bool:
        """Loading a model cannot be cut short, so none is begun at the last moment."""
        usual = float(np.median(self._first_trials[-MOST_KEPT:] or [0]))
        return self.clock() + usual / 2 < self.deadline


def _kept(count: float) -> int:
    return min(MOST_KEPT, max(_FEWEST_KEPT, math.ceil(count)))
