"""The last stage: save the model that the verdict recommends."""

from dataclasses import replace

from rest_repro._options import FitOptions
from rest_repro.features import Failure, model_boundary
from rest_repro.inputs import counted
from rest_repro.report import describe_licence, describe_model
from rest_repro.results import Trained
from rest_repro.saved import OnnxError, write_model
from rest_repro.scoring import Verdict
from rest_repro.train._choice import Choice, with_problem
from rest_repro.train._compare import candidate_name
from rest_repro.train._examine import LEARNING_SHARE
from rest_repro.train._training import Training


def save(training: Training, verdict: Verdict, choice: Choice | None, options: FitOptions) -> Trained:
    """The choice's record, with what was saved, or why nothing was."""
    record, winner = (choice.record, choice.winner) if choice else (Trained(training.measure.name), None)
    if not options.save_model or record.problem:
        return record
    if not verdict.recommended:
        return with_problem(record, "The ranking recommends no model, so none was saved.")
    failures: dict[str, Failure] = {}
    with model_boundary(verdict.recommended, failures):
        if winner:
            learner, tuned = winner.learner, winner.tuned
        else:
            learner, tuned = training.learner(training.spec_of(verdict.recommended), LEARNING_SHARE), None
        model = tuned.trained_model() if tuned else learner.linear_model()
        images = tuned.images if tuned else len(learner.frozen.images)
        name = candidate_name(learner.spec.label, finetuned=tuned is not None)
        about = f"{name}, trained on {counted(images, 'image')}"
        available = learner.frozen.embeddings.samples.labelled_images
        if images < min(available, training.settings.labelled_samples or available):
            about += f" of the {available:,} (as many as the time allowed)"
        estimate = verdict.estimates.get(verdict.recommended)
        figures = describe_model(
            verdict, counted(estimate.curve[-1][0], "training image") if estimate else ""
        )
        readme = [f"This is {about}.", *figures, describe_licence(model.licence)]
        sentences = [*record.sentences, f"Saved {about}."]
        saved = replace(record, sentences=sentences, saved=learner.spec.name, folder=str(options.save_model))
        try:
            more = write_model(model, options.save_model, readme, onnx=options.onnx)
        except OnnxError as error:  # all else was saved
            return with_problem(saved, str(error))
        return replace(saved, sentences=[*sentences, *more])
    return with_problem(record, failures[verdict.recommended].reason)
