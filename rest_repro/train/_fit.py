"""The fit stage: choose among a ranking's first models after fine-tuning them, and save the chosen one."""

from dataclasses import dataclass, replace

from rest_repro._options import FitOptions
from rest_repro._progress import log
from rest_repro.features import Failure, model_boundary
from rest_repro.inputs import counted
from rest_repro.report import describe_licence, describe_model
from rest_repro.results import Trained
from rest_repro.saved import OnnxError, check_savable, write_model
from rest_repro.scoring import Verdict
from rest_repro.train._compare import FineTuning, candidate_name, compare
from rest_repro.train._examine import examined
from rest_repro.train._held_out import held_out
from rest_repro.train._training import Training


@dataclass(frozen=True)
class Choice:
    verdict: Verdict  # recommends and describes the model that is to be saved
    record: Trained
    finetuning: FineTuning | None = None  # where that model is a fine-tuned one


def finetune(training: Training, verdict: Verdict, options: FitOptions) -> Choice:
    """Compare the first models, fine-tuned and frozen. A failure is recorded, to keep the ranking."""
    record, failures = Trained(training.measure.name), dict[str, Failure]()
    if not options.finetune:
        return Choice(verdict, record)
    names = list(dict.fromkeys(filter(None, [verdict.recommended, *verdict.order])))[: options.finetune]
    with model_boundary(names[0], failures):
        learners = training.learners(*names)
        for learner in learners if options.save_model else ():
            check_savable(learner.linear_model())
        embedded = training.test_embeddings(learners)
        test = None if embedded is None else held_out(learners[0].frozen, embedded)
        compared = compare(learners, test, training.settings.seed)
        winner, finetuning = compared.winner.frozen, compared.finetuning
        if verdict.recommended:
            chosen = verdict.choosing(winner.name, finetuned=finetuning is not None)
            verdict = examined(chosen, winner, test, finetuning.outputs if finetuning else None)
        return Choice(verdict, compared.record, finetuning)
    return Choice(verdict, _with_problem(record, failures[names[0]].reason))


def save(training: Training, choice: Choice, options: FitOptions) -> Trained:
    """The choice's record, with what was saved, or why nothing was."""
    verdict, record, finetuning = choice.verdict, choice.record, choice.finetuning
    if not options.save_model or record.problem:
        return record
    if not verdict.recommended:
        return _with_problem(record, "The ranking recommends no model, so none was saved.")
    failures: dict[str, Failure] = {}
    with model_boundary(verdict.recommended, failures):
        (learner,) = training.learners(verdict.recommended)
        if finetuning:
            model, images = (
                learner.finetuned_model(finetuning.run, finetuning.calibration),
                finetuning.run.train,
            )
        else:
            model, images = learner.linear_model(), learner.frozen.images
        name = candidate_name(learner.spec.label, finetuned=verdict.finetuned)
        about = f"{name}, trained on {counted(len(images), 'image')}"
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
            return _with_problem(saved, str(error))
        return replace(saved, sentences=[*sentences, *more])
    return _with_problem(record, failures[verdict.recommended].reason)


def _with_problem(record: Trained, problem: str) -> Trained:
    log.warning("%s", problem)
    return replace(record, problem=problem)
