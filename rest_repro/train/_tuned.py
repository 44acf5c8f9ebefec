"""Fine-tune one model: first on each fold, to learn what it is worth, and then on all the images."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rest_repro._records import LinearHead
from rest_repro.features import ModelError
from rest_repro.inputs import ImageSet, counted
from rest_repro.saved import TrainedModel
from rest_repro.train._folds import Fold, Validation, rows_of, validate, validate_frozen
from rest_repro.train._frozen import FrozenModel
from rest_repro.train._head import Outputs
from rest_repro.train._labelled import labels_of
from rest_repro.train._run import SLOWER, RunResult
from rest_repro.train._transfer import Learner

if TYPE_CHECKING:  # it imports torch, which a cached run does not need
    from rest_repro.train._classifier import Classifier

_LEAST_SHARE = 0.25  # of a fold's steps. A last run that the clock cuts shorter is not what was validated


@dataclass(frozen=True)
class Tuned:
    """A fine-tuned backbone, with a head that was fitted to all of the learner's images."""

    learner: Learner
    network: Classifier | None  # None where it was only tested
    head: LinearHead
    images: int  # that the backbone learnt from
    steps: int
    on_test: Outputs | None = None

    def trained_model(self) -> TrainedModel:
        assert self.network
        return self.learner.trained_model(self.network.backbone, self.head)


@dataclass(frozen=True)
class Trial:
    """One model, fine-tuned on each fold."""

    validation: Validation
    steps: int  # of its shortest run
    slowed: bool  # whether a run was begun again with a lower learning rate
    last: Tuned | None  # under a budget, the last fold's model: it is at hand if time or patience runs out


def try_finetuning(
    learner: Learner, folds: Sequence[Fold], rival: FrozenModel, steps: int, seconds: float = math.inf
) -> Trial:
    """Raises `ModelError` as soon as it is getting worse, or a fold puts it significantly behind `rival`.

    `seconds` are for the steps of all the folds.
    """
    tuner, images, results = learner.tuner(), learner.frozen.images, list[RunResult]()
    model = None
    for number, fold in enumerate(folds, 1):
        run = learner.run(fold.train, steps, seconds / len(folds), f", fold {number} of {len(folds)}")
        if seconds < math.inf:
            model = None  # one network in memory at a time
            model = tuner.train(run)
            results.append(tuner.result(model, [images], run.title))
        else:
            results.append(tuner.evaluate(run, [images]))
        _check(results[-1], learner)
        if number < len(folds):
            _check_against(rival, learner, folds[:number], results)
    features = [result.outputs[0] for result in results]
    validation, last = validate(learner.frozen, folds, features), None
    if model:
        head = validation.head_on(learner.frozen, features[-1])
        last = Tuned(learner, model.cpu().eval(), head, len(folds[-1].train), results[-1].steps)
    return Trial(validation, min(one.steps for one in results), any(one.slowed for one in results), last)


def finetune_on_all(
    learner: Learner, trial: Trial, test: ImageSet | None, *, keep: bool, until: float = math.inf
) -> Tuned:
    """The backbone has then seen every image, so the head takes its penalty and calibration from the trial.

    Args:
        keep: Whether the backbone is wanted, and not only its outputs on the test images.
        until: The moment at which the steps must end. If too few fit, or they diverge, the trial's last
            backbone serves.
    """
    tuner, images = learner.tuner(), learner.frozen.images
    sets, learnt, last, model = [images, test] if test else [images], len(images), trial.last, None
    run = learner.run(range(learnt), learner.steps(longest=until < math.inf), math.inf, " on all the images")
    if trial.slowed:
        rate = run.hyperparameters.learning_rate / SLOWER
        run = replace(run, hyperparameters=replace(run.hyperparameters, learning_rate=rate))
    if last:
        # The network is loaded before the time that is left is read.
        model = tuner.trainer.fit(replace(run, seconds=until - time.monotonic()), None)
        if not model or len(model.losses) < _LEAST_SHARE * last.steps:
            model, learnt = last.network, last.images
    elif keep:
        model = tuner.train(run)
    result = tuner.result(model, sets, run.title) if last or keep else tuner.evaluate(run, sets)
    _check(result, learner)
    head = trial.validation.head_on(learner.frozen, result.outputs[0])
    on_test = head.outputs(result.outputs[1]) if test else None
    return Tuned(learner, model.cpu() if model else None, head, learnt, result.steps, on_test)


def _check(result: RunResult, learner: Learner) -> None:
    if result.diverged:
        raise ModelError(f"{learner.spec.label} was stopped early, because its training loss kept rising.")


def _check_against(
    rival: FrozenModel, learner: Learner, folds: Sequence[Fold], results: Sequence[RunResult]
) -> None:
    rows = rows_of(folds)
    if not rival.measure.is_defined(labels_of(rival.images)[rows]):
        return
    own = validate(learner.frozen, folds, [result.outputs[0] for result in results])
    if own.is_behind(other := validate_frozen(rival, folds)):
        whose = "its own linear head" if rival.name == learner.spec.name else "the best linear head"
        raise ModelError(
            f"{learner.spec.label} was stopped early, because on {counted(len(rows), 'validation image')} it "
            f"was significantly worse than {whose} ({own.figure.value:.3g} against {other.figure.value:.3g})."
        )
