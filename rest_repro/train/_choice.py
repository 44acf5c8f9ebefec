"""The fine-tuning stage: choose among linear and fine-tuned candidates, and train the winner in full."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rest_repro._progress import log
from rest_repro.features import Failure, model_boundary
from rest_repro.inputs import counted
from rest_repro.metrics import fold_widening, interval
from rest_repro.results import Candidate, Estimate, Trained
from rest_repro.saved import check_savable
from rest_repro.scoring import Verdict
from rest_repro.train._compare import Contender, Contest, contest_of, try_each, try_within
from rest_repro.train._examine import LEARNING_SHARE, TESTING_SHARE, FineTuned, examined
from rest_repro.train._held_out import HeldOut, held_out, score_on_test
from rest_repro.train._labelled import labels_of
from rest_repro.train._schedule import PASS_COST, Prospect
from rest_repro.train._training import Training
from rest_repro.train._transfer import Learner
from rest_repro.train._tuned import Tuned, finetune_on_all

# Of the time left, to embed more images for a fine-tuned winner, and test images. Its steps need the rest.
_MORE_IMAGES_SHARE, _TEST_IMAGES_SHARE = 0.1, 0.07


@dataclass(frozen=True)
class Finished:
    """A contender that has learnt from all the images."""

    contender: Contender
    learner: Learner  # with those images
    tuned: Tuned | None = None
    test: HeldOut | None = None
    untested: str = ""

    @property
    def test_figure(self) -> float | None:
        if not self.test:
            return None
        frozen, test = self.learner.frozen, self.test
        outputs = self.tuned.on_test if self.tuned else test.outputs_of(frozen)
        assert outputs is not None
        defined = frozen.measure.is_defined(labels_of(test.images))
        return score_on_test(frozen, test, outputs).value if defined else None


@dataclass(frozen=True)
class Choice:
    """The model that is to be saved, where fine-tuning had a say."""

    record: Trained
    winner: Finished | None = None

    def applied_to(self, verdict: Verdict) -> Verdict:
        """The verdict that recommends and describes this model."""
        if not ((winner := self.winner) and verdict.recommended):
            return verdict
        frozen, contender, tuned, finetuned = winner.learner.frozen, winner.contender, winner.tuned, None
        if contender.trial:
            validation = contender.validation
            rows = frozen.images.rows_of(contender.learner.frozen.images.take(validation.rows).names)
            on_test, learnt = (tuned.on_test, tuned.images) if tuned else (None, len(frozen.images))
            finetuned = FineTuned(rows, validation.outputs, on_test, learnt)
        chosen = verdict.choosing(frozen.name, finetuned=self.record.estimate)
        return examined(replace(chosen, untested=winner.untested), frozen, winner.test, finetuned)


def finetune_first(training: Training, verdict: Verdict, count: int, *, saving: bool) -> Choice:
    """The first models of the ranking, all to the end. A failure is recorded, to keep the ranking."""
    names = list(dict.fromkeys(filter(None, [verdict.recommended, *verdict.order])))[:count]
    failures: dict[str, Failure] = {}
    with model_boundary(names[0], failures):
        learners = [training.on_ranked(training.spec_of(name)) for name in names]
        for learner in learners if saving else ():
            check_savable(learner.linear_model())
        contest = contest_of(learners[0])
        try_each(contest, learners)
        winner = _winner(training, contest, saving=saving)
        tests = [_test_figure(training, one, winner) for one in contest.contenders]
        return Choice(_record(training, contest, winner, tests), winner)
    return Choice(with_problem(Trained(training.measure.name), failures[names[0]].reason))


def finetune_within(
    training: Training, verdict: Verdict, prospects: Sequence[Prospect], *, saving: bool
) -> Choice:
    """As many of `prospects` as the deadline allows, against the recommended model. Ctrl-C ends it early."""
    assert verdict.recommended
    failures: dict[str, Failure] = {}
    with model_boundary(verdict.recommended, failures):
        contest = contest_of(training.on_ranked(training.spec_of(verdict.recommended)))
        try:
            note = try_within(contest, training, prospects, saving=saving)
            winner = _winner(training, contest, saving=saving)
        except KeyboardInterrupt:
            contest.keep_savable()
            note, best = "The fine-tuning was stopped, so this is the best model so far.", contest.best
            untested = "The search was stopped." if training.target.image_set.test else ""
            tuned = best.trial.last if best.trial else None
            winner = Finished(best, best.learner, tuned, untested=untested)
        tests = [winner.test_figure if one is winner.contender else None for one in contest.contenders]
        return Choice(_record(training, contest, winner, tests, note), winner)
    return Choice(
        Trained(training.measure.name, sentences=[f"Not fine-tuned: {failures.popitem()[1].reason}"])
    )


def with_problem(record: Trained, problem: str) -> Trained:
    log.warning("%s", problem)
    return replace(record, problem=problem)


def _winner(training: Training, contest: Contest, *, saving: bool) -> Finished:
    """The best contender, trained on all the images. One that then fails gives way to the next."""
    while (best := contest.best).trial:
        with model_boundary(best.learner.spec.name, contest.failures):
            return _trained(training, best, keep=saving)
        contest.contenders = [one for one in contest.contenders if one is not best]
        if training.deadline < math.inf:
            contest.keep_savable()
    return _trained(training, best, keep=saving)


def _trained(training: Training, one: Contender, *, keep: bool) -> Finished:
    learning, testing = (
        (_MORE_IMAGES_SHARE, _TEST_IMAGES_SHARE) if one.trial else (LEARNING_SHARE, TESTING_SHARE)
    )
    learner, failures = training.learner(one.learner.spec, learning), dict[str, Failure]()
    test, tuned = None, None
    with model_boundary("test", failures):  # an unreadable test split costs only the test figure
        embedded = training.test_embeddings(learner, testing)
        test = None if embedded is None else held_out(learner.frozen, embedded)
    if one.trial and (keep or test):
        until, images = training.deadline, len(learner.frozen.images) + (len(test.images) if test else 0)
        if until < math.inf:
            until -= images * (PASS_COST * learner.frozen.seconds_per_image + training.decoding_seconds)
        tuned = finetune_on_all(learner, one.trial, test.images if test else None, keep=keep, until=until)
    return Finished(one, learner, tuned, test, failures["test"].reason if failures else "")


def _test_figure(training: Training, one: Contender, winner: Finished) -> float | None:
    """Every candidate's is on the winner's test images, and after learning from all the training images."""
    if one is winner.contender or not winner.test:
        return winner.test_figure
    with model_boundary(one.name, {}):
        other = _trained(training, one, keep=False)
        return replace(other, test=other.test and replace(other.test, rows=winner.test.rows)).test_figure
    return None


def _record(
    training: Training, contest: Contest, winner: Finished, tests: Sequence[float | None], note: str = ""
) -> Trained:
    best, measure = winner.contender, training.measure
    candidates = [
        Candidate(
            one.learner.spec.name, one.trial is not None, one.validation.figure.value, test, one is best
        )
        for one, test in zip(contest.contenders, tests, strict=True)
    ]
    sentences = [*contest.sentences(), *filter(None, [note])]
    if len(candidates) == 1 and training.deadline < math.inf:
        return Trained(measure.name, sentences=sentences)  # nothing was compared
    if any(one.validation.figure.value > best.validation.figure.value + 1e-9 for one in contest.contenders):
        sentences.append(f"The choice is {best.name}. Among linear heads, the ranking decides.")
    else:
        sentences.append(f"The best on validation is {best.name}.")
    if tuned := winner.tuned:
        sentences.append(
            f"It learnt from {counted(tuned.images, 'image')}, for {counted(tuned.steps, 'step')}."
        )
    estimate, figure = None, best.validation.figure
    if best.trial:
        low, high = interval(measure, figure, fold_widening(measure, figure))
        curve = [(len(best.validation.rows), figure.value)]
        estimate = Estimate(measure.name, figure.value, low, high, figure.chance_level, curve, {})
    return Trained(measure.name, candidates, sentences, estimate=estimate)
