"""The fit stage: fine-tune and compare a ranking's first models, and save one model with its head."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rest_repro._options import FitOptions
from rest_repro._progress import log
from rest_repro.features import Failure, model_boundary
from rest_repro.inputs import counted
from rest_repro.report import describe_estimate, describe_figures, disagreement
from rest_repro.results import Estimate, HeldOutScore, Trained
from rest_repro.saved import write_model
from rest_repro.scoring import Verdict
from rest_repro.train._compare import candidate_name, compare
from rest_repro.train._finetune import Run
from rest_repro.train._held_out import score_on_test
from rest_repro.train._training import Training
from rest_repro.train._transfer import Learner


def fit(training: Training, verdict: Verdict, options: FitOptions) -> Trained:
    """Returns a record of what was done. A model's failure is recorded, not raised, to keep the ranking."""
    folder = options.save_model if verdict.recommended else None
    trained = Trained(training.measure.name)
    failures: dict[str, Failure] = {}

    if options.finetune:
        names = list(dict.fromkeys(filter(None, [verdict.recommended, *verdict.order])))[: options.finetune]
        with model_boundary(names[0], failures):
            learners = training.learners(*names)
            comparison = compare(learners, training.test_embeddings(learners), training.settings.seed)
            trained = comparison.record
            if folder:
                name = comparison.winner.spec.name
                if comparison.run:
                    summary = " ".join([comparison.summary, *_before_finetuning(verdict, name)])
                else:
                    summary = _summary(verdict, name, _test_of(training, verdict, name))
                trained = _save(trained, folder, comparison.winner, comparison.run, summary)
    elif folder and verdict.recommended:
        # If the recommended model cannot be saved, try those that are statistically tied with it.
        for name in dict.fromkeys([verdict.recommended, *verdict.shortlist]):
            with model_boundary(name, failures):
                (learner,), test = training.learners(name), _test_of(training, verdict, name)
                sentences = [failure.reason for failure in failures.values()]
                if test and name != verdict.recommended:
                    sentences.append(f"On the test images, {learner.spec.label} has {test.with_interval()}.")
                summary = _summary(verdict, name, test)
                return _save(replace(trained, sentences=sentences), folder, learner, None, summary)

    problem = next((failure.reason for failure in failures.values()), None)
    if options.save_model and not verdict.recommended:
        problem = "The ranking recommends no model, so none was saved."
    if problem:
        log.warning("%s", problem)
    return replace(trained, problem=problem)


def _save(trained: Trained, folder: Path, learner: Learner, run: Run | None, summary: str) -> Trained:
    """Save the model as `run` fine-tunes it, or else with its linear head. Returns the extended record."""
    if run:
        model, images = learner.finetuned_model(run), run.train
    else:
        model, images = learner.linear_model(), learner.images
    name = candidate_name(learner.spec.label, finetuned=run is not None)
    about = f"{name}, trained on {counted(len(images), 'image')}"
    write_model(model, folder, [f"This is {about}.", summary])
    return replace(trained, sentences=[*trained.sentences, f"Saved {about}."], saved=learner.spec.name)


def _test_of(training: Training, verdict: Verdict, name: str) -> HeldOutScore | None:
    return score_on_test(training, name) if verdict.test and verdict.test.model != name else verdict.test


def _summary(verdict: Verdict, name: str, test: HeldOutScore | None) -> str:
    return " ".join(describe_figures(test, verdict.findings, name, _images_of(verdict.estimates.get(name))))


def _before_finetuning(verdict: Verdict, name: str) -> Iterator[str]:
    if verdict.findings and (estimate := verdict.estimates.get(name)):
        yield describe_estimate(estimate, _images_of(estimate), "Before fine-tuning, with a linear head, its")
        if (test := verdict.test) and test.model == name:
            yield f"That head's {test.measure} on the test images is {test.text(test.value)}."
            yield from disagreement(test, estimate, verdict.findings)


def _images_of(estimate: Estimate | None) -> str:
    return counted(estimate.curve[-1][0], "training image") if estimate else ""
