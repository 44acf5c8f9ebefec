"""Compare models with a linear head and fine-tuned, on the same held-out images."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rest_repro._progress import human_time, log
from rest_repro.features import Failure, model_boundary
from rest_repro.inputs import counted
from rest_repro.saved import check_savable
from rest_repro.train._folds import Fold, Validation, folds_of, rows_of, validate_frozen
from rest_repro.train._schedule import PASS_COST, TRAINING_COST, TRIAL_SHARE, Prospect, Workload, schedule
from rest_repro.train._training import Training
from rest_repro.train._transfer import Learner, short_recipe
from rest_repro.train._tuned import Trial, try_finetuning

_LEAST_ERROR = 0.01  # as a share of a perfect figure. Below it, no gain could be shown


@dataclass(frozen=True)
class Contender:
    learner: Learner
    validation: Validation
    trial: Trial | None = None  # where it is fine-tuned

    @property
    def name(self) -> str:
        return candidate_name(self.learner.spec.label, finetuned=self.trial is not None)


@dataclass
class Contest:
    """Its state is whole after every trial, so it can be stopped at any time."""

    folds: Sequence[Fold]
    contenders: list[Contender] = field(default_factory=list)  # in the ranking's order
    failures: dict[str, Failure] = field(default_factory=dict)

    @property
    def best(self) -> Contender:
        """A tie goes to the linear head, and then to the higher rank.

        The ranking chose among linear heads, by more folds and images, so only its first may win here.
        """
        first, *others = self.contenders
        eligible = [first, *(one for one in others if one.trial)]
        return max(eligible, key=lambda one: round(one.validation.figure.value, 9))

    def keep_savable(self) -> None:
        """Under a budget there is no time to train again one whose network was let go."""
        self.contenders = [one for one in self.contenders if not one.trial or one.trial.last]

    def add_linear(self, learner: Learner) -> None:
        if all(one.learner.spec.name != learner.spec.name for one in self.contenders):
            self.contenders.append(Contender(learner, validate_frozen(learner.frozen, self.folds)))

    def add_finetuned(self, learner: Learner, trial: Trial) -> None:
        self.contenders.append(Contender(learner, trial.validation, trial))
        best = self.best
        # Only the leader's network is worth its memory.
        self.contenders = [
            replace(one, trial=replace(one.trial, last=None)) if one.trial and one is not best else one
            for one in self.contenders
        ]

    def sentences(self) -> Iterator[str]:
        trials = {one.learner.spec.label: one.trial for one in self.contenders if one.trial}
        if trials:
            fewest, most = (f"{pick(one.steps for one in trials.values()):,}" for pick in (min, max))
            yield (
                f"The candidates were compared on {counted(len(rows_of(self.folds)), 'validation image')}, "
                f"held out in {counted(len(self.folds), 'fold')}. For a fold, each learnt from about "
                f"{counted(len(self.folds[0].train), 'other image')}, and fine-tuning took "
                f"{fewest if fewest == most else f'{fewest} to {most}'} steps."
            )
        for label in (label for label, trial in trials.items() if trial.slowed):
            yield f"The training loss of {label} rose, so it was begun again with a lower learning rate."
        yield from (f"Left out: {failure.reason}" for failure in self.failures.values())


def candidate_name(label: str, *, finetuned: bool) -> str:
    return f"the fine-tuned {label}" if finetuned else f"{label} with a linear head"


def contest_of(first: Learner) -> Contest:
    contest = Contest(folds_of(first.frozen))
    contest.add_linear(first)
    return contest


def try_each(contest: Contest, learners: Sequence[Learner]) -> None:
    """However long it takes."""
    _log_duration(learners, contest.folds)
    for learner in learners:
        contest.add_linear(learner)
        with model_boundary(learner.spec.name, contest.failures):
            steps = math.ceil(TRIAL_SHARE * learner.steps())
            contest.add_finetuned(learner, try_finetuning(learner, contest.folds, learner.frozen, steps))


def try_within(contest: Contest, training: Training, prospects: Sequence[Prospect], *, saving: bool) -> str:
    """Those that fit before the training's deadline. Returns why none was tried, or ""."""
    first, measure = contest.contenders[0], training.measure
    if first.validation.figure.value >= (1 - _LEAST_ERROR) * measure.perfect:
        return "No model was fine-tuned, since the linear head leaves next to nothing to gain."
    rival, why = (
        first.learner.frozen,
        "No model was fine-tuned, since none fits in what was left of the budget.",
    )
    work = Workload(
        len(rival.images), len(contest.folds), short_recipe().batch_size, training.decoding_seconds
    )
    for prospect, seconds in schedule(prospects, work, training.deadline):
        why = ""
        with model_boundary(prospect.spec.name, contest.failures):
            learner = training.on_ranked(prospect.spec)
            if saving:
                check_savable(learner.linear_model())
            log.info("Fine-tuning %s.", learner.spec.label)
            steps = math.ceil(TRIAL_SHARE * learner.steps(longest=True))
            trial = try_finetuning(learner, contest.folds, rival, steps, seconds)
            contest.add_linear(learner)
            contest.add_finetuned(learner, trial)
    return why


def _log_duration(learners: Sequence[Learner], folds: Sequence[Fold]) -> None:
    batch_size, seconds = short_recipe().batch_size, 0.0
    for learner in learners:
        trained = (1 + TRIAL_SHARE * len(folds)) * learner.steps() * batch_size
        passed = (1 + len(folds)) * len(learner.frozen.images)
        seconds += (TRAINING_COST * trained + PASS_COST * passed) * learner.frozen.seconds_per_image
    log.info(
        "Fine-tuning %s on %s and then on all the images: about %s for these %s. "
        "The same command resumes a stopped run.",
        counted(len(learners), "model"),
        counted(len(folds), "fold"),
        human_time(seconds),
        counted(len(learners[0].frozen.images), "image"),
    )
