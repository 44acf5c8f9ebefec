"""Put into words which model to take, what to expect of it, and what limits that."""

from collections.abc import Iterator, Mapping

import numpy as np

from rest_repro._records import ModelCard
from rest_repro.inputs import counted, some
from rest_repro.results import Estimate, HeldOutScore
from rest_repro.scoring import Findings, Scores

_FEW_LABELS = 3  # per class
_VISIBLE_GAP = 0.5  # points between the two accuracies


def describe_test(test: HeldOutScore, estimate: Estimate | None) -> Iterator[str]:
    """The test figure, and what it says of the estimate."""
    which = f"the {counted(test.images, 'test image')}"
    if test.split_images > test.images + (test.copies if test.with_copies is not None else 0):
        which = f"{test.images:,} of the {test.split_images:,} test images (as many as the budget allowed)"
    yield (
        f"With a linear head fitted to {counted(test.training_images, 'image')}, its {test.measure} on "
        f"{which} is {_in_full(test)}. The test images had no part in the choice."
    )
    yield from _other_accuracy(test)
    if test.with_copies is not None:
        yield (
            f"That leaves out {counted(test.copies, 'test image')} with a copy or near-copy among the "
            f"training images. With those, it is {test.text(test.with_copies)}."
        )
    elif test.copies:
        yield (
            f"But {test.copies:,} of them are copies or near-copies of training images, and too few are not, "
            "so that figure says little of new images."
        )
    if estimate and not estimate.low - 1e-9 <= test.value <= estimate.high + 1e-9:
        yield _disagreement(test, estimate)


def _disagreement(test: HeldOutScore, estimate: Estimate) -> str:
    side = "below" if test.value < estimate.low else "above"
    outside = (
        f"The test figure lies {side} the cross-validated interval, {estimate.text(estimate.low)} to "
        f"{estimate.text(estimate.high)}"
    )
    if test.low <= estimate.high and estimate.low <= test.high:
        outside += f", though with {counted(test.images, 'test image')} that may be chance"
    if side == "below":
        return (
            f"{outside}. The test images may come from another source or be labelled differently, or related "
            "training images (of one patient or video) may have inflated cross-validation. Expect the test "
            "figure on images like the test images."
        )
    if estimate.curve and test.training_images > estimate.curve[-1][0]:
        return f"{outside}. The tested head learnt from more images, and the test images may be easier."
    return f"{outside}. The test images may be easier, or show the same subjects as training images."


def describe_estimate(estimate: Estimate, images: str, opening: str = "Its") -> str:
    return f"{opening} cross-validated {estimate.measure} on {images} is {_in_full(estimate)}."


def _in_full(figure: Estimate | HeldOutScore) -> str:
    value, low, high = map(figure.text, (figure.value, figure.low, figure.high))
    return f"{value} (95% interval {low} to {high}; chance level {figure.text(figure.baseline)})"


def accuracies_differ(figure: Estimate | HeldOutScore) -> bool:
    return figure.other is not None and abs(figure.other.value - figure.value) >= _VISIBLE_GAP


def _other_accuracy(figure: Estimate | HeldOutScore) -> Iterator[str]:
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


def recommendation(scores: Scores, findings: Findings, test: HeldOutScore | None, why: str) -> Iterator[str]:
    """`why` follows the model's name."""
    estimate, samples = findings.estimates[findings.first], scores.samples
    take = f"Take {scores.embeddings.model_labels[findings.first]}{why}."
    images = counted(len(samples.weights), "labelled image")
    if samples.labelled_images > len(samples.weights):
        images = (
            f"{len(samples.weights):,} of the {samples.labelled_images:,} labelled images (capped by "
            "labelled_samples)"
        )
    if test:
        headline, *more = describe_test(test, estimate)
        yield from (f"{take} {headline}", *more, describe_estimate(estimate, images))
    else:
        with_head = describe_estimate(estimate, images, "With a linear head, its")
        yield from (f"{take} {with_head}", *_other_accuracy(estimate))


def cheaper_model(scores: Scores, findings: Findings) -> Iterator[str]:
    if not (cheaper := findings.cheaper):
        return
    estimate = findings.estimates[cheaper.name]
    cards: Mapping[str, ModelCard] = {model.name: model.card for model in scores.embeddings.entries}
    gap = "is the same"
    if estimate.difference(cheaper.gap) != estimate.difference(0):
        gap = f"is {estimate.difference(cheaper.gap)} lower"
    if estimate.difference(cheaper.largest_gap) != estimate.difference(cheaper.gap):
        gap += f" here, and could be up to {estimate.difference(cheaper.largest_gap)} lower"
    yield (
        f"{scores.embeddings.model_labels[cheaper.name]} is cheaper "
        f"({_saving(cards[cheaper.name], cards[findings.first])}). Its {estimate.measure} {gap}."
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
        yield (
            f"The images form only {counted(findings.few_groups, 'group')}. Each counts as one observation, "
            "so the intervals are wide. More groups would narrow them, and more images of these would not."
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
    median = int(np.median(np.unique(np.asarray(scores.samples.labels), return_counts=True)[1]))
    return median if median <= _FEW_LABELS else 0
