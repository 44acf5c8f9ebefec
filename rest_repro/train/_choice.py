"""The fine-tuning stage: choose among linear and fine-tuned candidates, and train the winner in full."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rest_repro._progress import log
from rest_repro.features import Failure, model_boundary
from rest_repro.inputs import counted
from rest_repro.metrics import interval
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
_WIDENING = 1.2  # of a standard error, since folds share their training images


@dataclass(frozen=True)
class Choice:
    """The model that is to be saved, where fine-tuning had a say."""

    record: Trained
    winner: Contender | None = None
    learner: Learner | None = None  # the winner's, with all the images that it learnt from
    tuned: Tuned | None = None
    test: HeldOut | None = None
    untested: str = ""

    def applied_to(self, verdict: Verdict) -> Verdict:
        """The verdict that recommends and describes this model."""
        if not (self.winner and self.learner and verdict.recommended):
            return verdict
        frozen, finetuned = self.learner.frozen, None
        if self.winner.trial:
            validation = self.winner.validation
            rows = frozen.images.rows_of(self.winner.learner.frozen.images.take(validation.rows).names)
            on_test, learnt = (
                (self.tuned.on_test, self.tuned.images) if self.tuned else (None, len(frozen.images))
            )
            finetuned = FineTuned(rows, validation.outputs, on_test, learnt)
        chosen = verdict.choosing(frozen.name, finetuned=self.record.estimate)
        return examined(replace(chosen, untested=self.untested), frozen, self.test, finetuned)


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
        return replace(winner, record=_record(training, contest, winner, tests))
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
            winner = Choice(Trained(""), best, best.learner, tuned, untested=untested)
        tests = [_value(winner) if one is winner.winner else None for one in contest.contenders]
        return replace(winner, record=_record(training, contest, winner, tests, note))
    return Choice(
        Trained(training.measure.name, sentences=[f"Not fine-tuned: {failures.popitem()[1].reason}"])
    )


def with_problem(record: Trained, problem: str) -> Trained:
    log.warning("%s", problem)
    return replace(record, problem=problem)


def _winner(training: Training, contest: Contest, *, saving: bool) -> Choice:
    """The best contender, trained on all the images. One that then fails gives way to the next."""
    while (best := contest.best).trial:
        with model_boundary(best.learner.spec.name, contest.failures):
            return _trained(training, best, keep=saving)
        contest.contenders = [one for one in contest.contenders if one is not best]
        if training.deadline < math.inf:
            contest.keep_savable()
    return _trained(training, best, keep=saving)


def _trained(training: Training, one: Contender, *, keep: bool) -> Choice:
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
    return Choice(Trained(""), one, learner, tuned, test, failures["test"].reason if failures else "")


def _test_figure(training: Training, one: Contender, winner: Choice) -> float | None:
    """Every candidate's is on the winner's test images, and after learning from all the training images."""
    if one is winner.winner or not winner.test:
        return _value(winner)
    with model_boundary(one.name, {}):
        other = _trained(training, one, keep=False)
        return _value(replace(other, test=other.test and replace(other.test, rows=winner.test.rows)))
    return None


def _value(choice: Choice) -> float | None:
    if not (choice.test and choice.learner):
        return None
    frozen, test = choice.learner.frozen, choice.test
    outputs = choice.tuned.on_test if choice.tuned else test.outputs_of(frozen)
    assert outputs is not None
    defined = frozen.measure.is_defined(labels_of(test.images))
    return score_on_test(frozen, test, outputs).value if defined else None


def _record(
    training: Training, contest: Contest, choice: Choice, tests: Sequence[float | None], note: str = ""
) -> Trained:
    best, measure = choice.winner, training.measure
    assert best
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
        sentences.append(f"The choice is {best.name}. Among linear heads the ranking decides, by more folds.")
    else:
        sentences.append(f"The best on validation is {best.name}.")
    if tuned := choice.tuned:
        sentences.append(
            f"It learnt from {counted(tuned.images, 'image')}, for {counted(tuned.steps, 'step')}."
        )
    estimate, figure = None, best.validation.figure
    if best.trial:
        low, high = interval(measure, figure, _WIDENING)
        curve = [(len(best.validation.rows), figure.value)]
        estimate = Estimate(measure.name, figure.value, low, high, figure.chance_level, curve, {})
    return Trained(measure.name, candidates, sentences, estimate=estimate)
