"""Put into words which model to take, what to expect of it, and what limits that."""

from collections.abc import Iterator, Mapping

import numpy as np

from rest_repro._records import ModelCard
from rest_repro.inputs import counted, some
from rest_repro.results import Estimate, HeldOutScore, Mistakes
from rest_repro.scoring import Findings, Scores, Verdict

_FEW_LABELS = 3  # per class
_MOST_LABELS = 6
_VISIBLE_GAP = 0.5  # points between the two accuracies
FINETUNED_CAVEAT = "That figure is of trial runs on fewer images, and it also chose the model."


def describe_model(verdict: Verdict, images: str) -> list[str]:
    """What to expect of the recommended model. `images` are those that it was cross-validated on."""
    return [*_figures(verdict, images), *describe_errors(verdict.mistakes), *_equal_priors(verdict)]


def _figures(verdict: Verdict, images: str) -> list[str]:
    test, findings, estimate = (
        verdict.test,
        verdict.findings,
        verdict.estimates.get(verdict.recommended or ""),
    )
    before = "Before fine-tuning, with a linear head, its" if verdict.finetuned else ""
    if test and not test.is_of_copies:
        sentences = list(describe_test(test))
        if findings and estimate:
            sentences += () if before else _disagreement(test, estimate, findings)
            sentences.append(_estimate(estimate, images, before or "Its"))
        return sentences
    sentences = []
    if tuned := verdict.finetuned:
        held_out = counted(tuned.curve[-1][0], "validation image")
        sentences = [f"Its {tuned.measure} on {held_out} is {in_full(tuned)}.", FINETUNED_CAVEAT]
    if estimate:
        sentences += [
            _estimate(estimate, images, before or "With a linear head, its"),
            *(() if before else describe_other_accuracy(estimate)),
        ]
    if test:
        sentences.append(
            f"The test split cannot check it: {test.copies:,} of the {counted(test.images, 'test image')} "
            f"are copies or near-copies of training images. Its {test.measure} there is "
            f"{test.text(test.value)}."
        )
    return sentences


def describe_errors(mistakes: Mistakes | None) -> Iterator[str]:
    """What the measure hides: a regression's error in its own units, and each label at its threshold."""
    if mistakes is None:
        return
    where = "out of fold" if mistakes.split == "train" else f"on the {mistakes.split} images"
    if mistakes.mean_error is not None:
        error = np.format_float_positional(mistakes.mean_error, 3, fractional=False, trim="-")
        yield f"Its mean absolute error {where} is {error}, in the labels' units."
    elif mistakes.labels and not mistakes.confusions:
        each = [
            f"{one.name} (recall {_percent(one.recall)}, precision {_percent(one.precision)})"
            for one in mistakes.labels[:_MOST_LABELS]
        ]
        which = "The weakest labels" if len(each) < len(mistakes.labels) else "The labels"
        yield f"{which} {where}, each given at a probability above 0.5: {', '.join(each)}."


def _equal_priors(verdict: Verdict) -> Iterator[str]:
    """A head that is fitted for balanced accuracy is too sure of the rare classes."""
    figure, mistakes = verdict.test or verdict.estimates.get(verdict.recommended or ""), verdict.mistakes
    if not (figure and figure.measure == "balanced accuracy" and mistakes):
        return
    said = [one for one in mistakes.labels if one.precision is not None]
    worst = min(said, key=lambda one: one.precision or 0)
    yield (
        "Its probabilities take the classes to be equally common, so they overstate the rare ones: where it "
        f"says {worst.name}, it is right {_percent(worst.precision)} of the time. For probabilities at your "
        "classes' real shares, set measure to accuracy."
    )


def _percent(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.0f}%"


def describe_test(test: HeldOutScore) -> Iterator[str]:
    which = f"the {counted(test.images, 'test image')}"
    if test.split_images > test.images + test.copies:
        which = f"{test.images:,} of the {test.split_images:,} test images (as many as the budget allowed)"
    trained = "Fine-tuned on" if test.finetuned else "With a linear head fitted to"
    yield (
        f"{trained} {counted(test.training_images, 'image')}, its {test.measure} on "
        f"{which} is {in_full(test)}. The test images had no part in the choice."
    )
    if test.with_copies is not None:
        yield (
            f"That leaves out {counted(test.copies, 'test image')} with a copy or near-copy among the "
            f"training images. With those, it is {test.text(test.with_copies)}."
        )
    yield from describe_other_accuracy(test)
    if test.missing:
        yield f"No test image is of {some(test.missing)}, so the test figure covers only part of the task."
    if test.few_groups:
        yield f"The test images form {counted(test.few_groups, 'group')}, and others may differ by more."


def _disagreement(test: HeldOutScore, estimate: Estimate, findings: Findings) -> Iterator[str]:
    """Where the test figure lies outside the estimate's interval, what that may mean."""
    if test.as_shown(estimate.low) <= test.as_shown(test.value) <= test.as_shown(estimate.high):
        return
    side = "below" if test.value < estimate.low else "above"
    outside = (
        f"The test figure lies {side} the cross-validated interval, {estimate.text(estimate.low)} to "
        f"{estimate.text(estimate.high)}"
    )
    if test.low <= estimate.high and estimate.low <= test.high:
        outside += f", though with {counted(test.images, 'test image')} that may be chance"
    if set(test.missing) != set(findings.left_out):
        cause = f"The two cover different {'labels' if test.is_multi_label else 'classes'}."
    elif side == "below":
        cause = (
            "The test images may come from another source or be labelled differently, or related training "
            "images (of one patient or video) may have inflated cross-validation. Expect the test figure on "
            "images like the test images."
        )
    elif test.training_images > estimate.curve[-1][0]:
        cause = "The tested head learnt from more images, and the test images may be easier."
    else:
        cause = "The test images may be easier, or show the same subjects as training images."
    yield f"{outside}. {cause}"


def _estimate(estimate: Estimate, images: str, opening: str) -> str:
    return f"{opening} cross-validated {estimate.measure} on {images} is {in_full(estimate)}."


def in_full(figure: Estimate | HeldOutScore) -> str:
    value, low, high = map(figure.text, (figure.value, figure.low, figure.high))
    chance = f"; chance level {figure.text(figure.baseline)}" if figure.baseline < 100 else ""
    return f"{value} (95% interval {low} to {high}{chance})"


def accuracies_differ(figure: Estimate | HeldOutScore) -> bool:
    return figure.other is not None and abs(figure.other.value - figure.value) >= _VISIBLE_GAP


def describe_other_accuracy(figure: Estimate | HeldOutScore) -> Iterator[str]:
    if not (figure.other and accuracies_differ(figure)):
        return
    other = figure.other
    value, chance = map(other.text, (other.value, other.baseline))
    if other.measure != "accuracy":
        yield f"Its balanced accuracy, which counts every class alike, is {value}."
    elif other.value > other.baseline:
        yield f"Its plain accuracy, which counts every image alike, is {value}."
    else:
        yield (
            f"Its plain accuracy is {value}, where always naming the largest class gets {chance}. To fit the "
            "head for plain accuracy, set measure to accuracy."
        )


def recommendation(scores: Scores, verdict: Verdict) -> Iterator[str]:
    """Only where the labels or a test split say what to expect."""
    if not (verdict.recommended and (verdict.findings or verdict.test)):
        return
    samples, images = scores.samples, ""
    if verdict.findings:
        images = counted(len(samples.weights), "labelled image")
        if samples.labelled_images > len(samples.weights):
            images = (
                f"{len(samples.weights):,} of the {samples.labelled_images:,} labelled images (capped by "
                "labelled_samples)"
            )
    if verdict.finetuned or verdict.overruled:
        why = f"{', fine-tuned' if verdict.finetuned else ''}, which did best on the validation images"
    else:
        why = "" if verdict.order[0] == verdict.recommended else ", which does best on your labels"
    headline, *more = describe_model(verdict, images) or [""]
    yield f"Take {scores.embeddings.model_labels[verdict.recommended]}{why}. {headline}".rstrip()
    yield from more
    if verdict.findings and verdict.findings.first != verdict.recommended and not verdict.overruled:
        best = scores.embeddings.model_labels[verdict.findings.first]
        metric = verdict.ranking.metric.label
        yield f"{best} does as well or a little better on your labels, but you chose to rank by {metric}."


def cheaper_model(scores: Scores, findings: Findings) -> Iterator[str]:
    if not (findings.recommended and (cheaper := findings.cheaper)):
        return
    first, estimate = findings.estimates[findings.recommended], findings.estimates[cheaper.name]
    cards: Mapping[str, ModelCard] = {model.name: model.card for model in scores.embeddings.entries}
    shown = first.as_shown(first.value) - first.as_shown(estimate.value)
    gap = f"is {first.difference(shown)} {'lower' if shown > 0 else 'higher'}" if shown else "is the same"
    if first.as_shown(cheaper.largest_gap) > max(shown, 0):
        gap += f" here, and could be up to {first.difference(cheaper.largest_gap)} lower"
    yield (
        f"{scores.embeddings.model_labels[cheaper.name]} is cheaper "
        f"({_saving(cards[cheaper.name], cards[findings.recommended])}). Its {estimate.measure} {gap}."
    )


def _saving(card: ModelCard, first: ModelCard) -> str:
    """By the cost in which it saves more."""
    times, sizes = (
        (card.latency_ms or 1, first.latency_ms or 1),
        (card.parameters or 1, first.parameters or 1),
    )
    if card.latency_ms and min(times[0] / times[1], 1) <= max(sizes[0] / sizes[1], 2 / 3):
        return f"{times[0]:,.1f} ms for an image, against {times[1]:,.1f}"
    return f"{sizes[0] / sizes[1]:.0%} of the parameters"


def limits(scores: Scores, findings: Findings) -> Iterator[str]:
    """What about the labels makes the estimates weak, or leaves something out of them."""
    samples = scores.samples
    if findings.few_groups:
        sizes = np.bincount(samples.groups.numbers)
        groups = f"The images form only {counted(len(sizes), 'group')}"
        if sizes.max() > 3 * sizes.mean():
            groups = f"One of the {len(sizes):,} groups holds {sizes.max():,} of the {sizes.sum():,} images"
        yield (
            f"{groups}. A group counts as one observation, so the intervals are wide. More groups would "
            "narrow them, and more images of these would not."
        )
    if rows := findings.extreme_rows:
        value, name = np.asarray(samples.labels)[rows[0]], samples.images_of("data")[rows[0]].name
        yield (
            f"Over half of the targets' variance lies in {counted(len(rows), 'extreme value')} (the "
            f"farthest is {value:.4g}, of image {name}), so R² says little of the other images. Correct any "
            "outlier, or take the logarithm of a skewed target."
        )
    if findings.left_out:
        kind = ("class", "classes") if samples.annotations.class_count else ("label", "labels")
        yield (
            f"The estimates leave out {counted(len(findings.left_out), *kind)} with too few images or groups "
            f"to both learn from and test on: {some(findings.left_out)}."
        )
    if findings.learnt and (few := few_labels(scores)):
        yield (
            f"With only {counted(few, 'labelled image')} per class, every score is unreliable and the "
            "estimate is biased low: more labels will help most."
        )


def few_labels(scores: Scores) -> int:
    """The median class's number of labelled images, if that is few, and else 0."""
    if scores.samples.annotations.task != "classification":
        return 0
    sizes = np.bincount(np.asarray(scores.samples.labels))
    median = int(np.median(sizes[sizes > 1]))  # a class of one image is not judged
    return median if median <= _FEW_LABELS else 0
