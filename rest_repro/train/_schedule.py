"""Which models to fine-tune in the time that is left, and for how long."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rest_repro.models import ModelSpec

# Of one image, as multiples of the time to embed it: in training, and through the network that is trained.
TRAINING_COST, PASS_COST = 5.0, 2.0
_LOADING_SECONDS = 2.0
TRIAL_SHARE = 0.5  # of the steps of a run on all the images
# Of a fold's run. With fewer, fine-tuning has not yet shown what it is worth.
_FEWEST_STEPS, _ENOUGH_STEPS = 30, 80
_MOST_TRIALS = 6  # each more is another chance for noise to win


@dataclass(frozen=True)
class Prospect:
    """A model that might be fine-tuned."""

    spec: ModelSpec
    seconds_per_image: float  # to embed one
    model: str  # shared by the input sizes of one model


@dataclass(frozen=True)
class Workload:
    images: int
    folds: int
    batch_size: int
    decoding_seconds: float  # for an image

    def passes_seconds(self, prospect: Prospect) -> float:
        """All of a trial but its steps: loading, embedding, and each fold's features."""
        per_image = (1 + self.folds * PASS_COST) * prospect.seconds_per_image + 2 * self.decoding_seconds
        return _LOADING_SECONDS + self.images * per_image

    def step_seconds(self, prospect: Prospect) -> float:
        """Of one step in every fold."""
        return self.folds * self.batch_size * TRAINING_COST * max(prospect.seconds_per_image, 1e-6)


def schedule(
    prospects: Sequence[Prospect],
    work: Workload,
    deadline: float,
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[tuple[Prospect, float]]:
    """Each next model, with the seconds for its folds' steps. `prospects` are the most promising first.

    Frozen accuracy says little of the order after fine-tuning, and more steps help. So it takes the most
    promising model that there is time to train long enough, or else the one that gets most steps.
    """
    # The rest is for the winner to learn from all the images, in proportion to that run's steps.
    for_trials = work.folds * TRIAL_SHARE / (1 + work.folds * TRIAL_SHARE)
    now, waiting = clock(), list(prospects)
    closing = now + for_trials * (deadline - now)
    for _ in range(_MOST_TRIALS):
        seconds = {one.spec.name: closing - clock() - work.passes_seconds(one) for one in waiting}
        steps = {one.spec.name: seconds[one.spec.name] / work.step_seconds(one) for one in waiting}
        chosen = max(waiting, key=lambda one: min(steps[one.spec.name], _ENOUGH_STEPS), default=None)
        if chosen is None or steps[chosen.spec.name] < _FEWEST_STEPS:
            return
        waiting = [one for one in waiting if one.model != chosen.model]
        yield chosen, seconds[chosen.spec.name]
