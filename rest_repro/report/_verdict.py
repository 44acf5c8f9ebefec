"""Put a verdict into words."""

from collections.abc import Iterator, Sequence

import numpy as np

from rest_repro.inputs import counted
from rest_repro.results import TO_LABEL, Estimate, Search, VerdictRecord
from rest_repro.scoring import Outcome, Scores, Verdict

_MOST_LISTED = 4
_FEW_LABELS = 3  # per class
_SCORES_ONLY = (
    "These scores only order the models, and the order can be wrong: use it to choose two or three to try. "
    "With labels, the ranking is far more reliable and comes with the accuracy to expect."
)


def verdict_record(scores: Scores, verdict: Verdict, search: Search | None = None) -> VerdictRecord:
    """The verdict as a result folder stores it."""
    return VerdictRecord(
        metric=verdict.ranking.metric.name,
        winner=verdict.winner,
        shortlist=verdict.shortlist,
        first_share=verdict.win_rates,
        sentences=[
            *_coverage(scores, verdict, search),
            _headline(scores, verdict, searched=search is not None),
            *_weights_alone(scores, verdict),
            *_advice(scores, verdict, search),
        ],
        recommended=verdict.recommended,
        estimates=verdict.estimates,
        details=[*_other_metrics(scores, verdict), *_learning_curve(scores, verdict)],
        asides=[note.text for note in verdict.notes if note.minor],
    )


def _listed(scores: Scores, names: Sequence[str]) -> str:
    labels = scores.embeddings.model_labels
    shown = [labels[name] for name in names]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED - 1 :] = [f"{len(shown) - _MOST_LISTED + 1} others"]
    *others, last = shown
    return f"{', '.join(others)} and {last}" if others else last


def _coverage(scores: Scores, verdict: Verdict, search: Search | None) -> Iterator[str]:
    if search is None:
        if failed := len(scores.embeddings.failures):
            yield f"The ranking is partial: {counted(failed, 'model')} could not be measured."
        return
    reached, planned = search.entrants[0].images, search.rounds[-1]
    how = "was stopped when it had tried" if search.stopped else "tried"
    early = f", and ended after {reached:,} of {planned:,} images" if reached < planned else ""
    sentence = f"The search {how} {len(search.entrants):,} of {search.candidates:,} candidates{early}."
    if search.luck and verdict.estimates:
        sentence += " The estimates are corrected for selection bias."
    yield sentence


def _headline(scores: Scores, verdict: Verdict, *, searched: bool) -> str:
    ranking, comparison = verdict.ranking, verdict.comparison
    metric, best = ranking.metric.label, verdict.best[ranking.metric.name]
    first, contenders = _listed(scores, best), _listed(scores, verdict.contenders)
    images = f"these {len(scores.samples.rows.get('data', ())):,} labelled images"
    match verdict.outcome:
        case Outcome.IDENTICAL_IMAGES:
            return "No winner: the sampled images are copies of one, so they cannot tell the models apart."
        case Outcome.AT_CHANCE:
            assert comparison
            estimate = comparison.estimates[comparison.contenders[0]]
            return (
                f"No winner: no model's {estimate.measure} is significantly above the chance level of "
                f"{estimate.text(estimate.baseline)}. Check the labels, or label more images."
            )
        case Outcome.ONE_MODEL:
            return f"Only {first} was scored, so there is nothing to rank it against."
        case Outcome.SATURATED:
            return f"No winner: with this few images {metric} cannot tell the models apart."
        case Outcome.UNTESTABLE:
            return f"No winner: the models cannot be tested, since {scores.no_estimate}."
        case Outcome.CLASSES_ARE_COPIES:
            return "No winner: most classes are near-copies of one image, which any model can recognise."
        case Outcome.TIE:
            return f"No winner: {first} tie under {metric}."
        case Outcome.CONTRADICTED:
            assert comparison
            return (
                f"No winner: {first} ranks first under {metric}, but on {images} it is significantly worse "
                f"than {_listed(scores, comparison.contenders[:1])}."
            )
        case Outcome.NOT_SIGNIFICANT:
            return f"No clear winner: {images} cannot tell {contenders} apart."
        case Outcome.RIVALS_UNTESTED:
            others = counted(verdict.untested_rivals, "other model was", "other models were")
            return f"{first} ranks first, but {others} dropped without being shown to be worse."
        case Outcome.SIGNIFICANT if searched:
            return f"{first} is the best of those tried: it is significantly better than each of them."
        case Outcome.SIGNIFICANT:
            return f"{first} is the best: on {images}, it is significantly better than every other model."
        case Outcome.NOT_RESAMPLED:
            return f"{first} ranks first under {metric}; the images were not resampled."
        case Outcome.UNSTABLE:
            return f"No clear winner: {metric} cannot tell {contenders} apart. {first} is {_wins(verdict)}."
        case Outcome.STABLE:
            return f"{first} ranks first under {metric}, and stays {_wins(verdict)}."


def _wins(verdict: Verdict) -> str:
    name, halves = verdict.ranking.metric.name, len(verdict.ranking.resampled)
    wins = round(verdict.win_rates[name][verdict.best[name][0]] * halves)
    return f"first in {wins} of {halves} resampled halves of the images"


def _weights_alone(scores: Scores, verdict: Verdict) -> Iterator[str]:
    if verdict.decided_by_weights and scores.samples.settings.zero_shot:
        yield "ReST read no image: it ranks the weights alone, and would say the same for any task."
    elif verdict.decided_by_weights:
        yield "ReST's first place is the same from the weights alone, so your images did not decide it."


def _advice(scores: Scores, verdict: Verdict, search: Search | None) -> Iterator[str]:
    if verdict.comparison is None:
        if scores.samples.annotations.task == "none":
            yield _SCORES_ONLY
        if search and search.to_label:
            yield (
                f"Without labels a search relies mostly on the models' published results. Fill in {TO_LABEL} "
                f"in the result folder, which lists {len(search.to_label)} varied images, and give it to "
                "rest-rank."
            )
    elif verdict.recommended:
        yield _recommendation(scores, verdict, verdict.recommended, len(verdict.comparison.choices))
        if few := _few_labels(scores):
            yield (
                f"With only {counted(few, 'labelled image')} per class, every score is unreliable and the "
                "estimate is biased low: more labels will help most."
            )


def _recommendation(scores: Scores, verdict: Verdict, name: str, choices: int) -> str:
    metric, estimate = verdict.ranking.metric, verdict.estimates[name]
    take = (
        "Take" if "labels" in metric.needs else f"{metric.label} reads no labels. Based on your labels, take"
    )
    timed = choices > 1 and any(model.card.latency_ms for model in scores.embeddings.entries)
    why = ", the cheapest that is not significantly worse than the best" if timed else ""
    value, low, high, chance = map(
        estimate.text, (estimate.value, estimate.low, estimate.high, estimate.baseline)
    )
    return (
        f"{take} {_listed(scores, [name])}{why}. With a linear head on its frozen features, its "
        f"cross-validated {estimate.measure} is {value} (95% interval {low} to {high}). "
        f"The chance level is {chance}."
    )


def _few_labels(scores: Scores) -> int:
    """The median class's number of labelled images, if that is few, and else 0."""
    if scores.samples.annotations.task != "classification":
        return 0
    median = int(np.median(np.unique(np.asarray(scores.samples.labels), return_counts=True)[1]))
    return median if median <= _FEW_LABELS else 0


def _learning_curve(scores: Scores, verdict: Verdict) -> Iterator[str]:
    estimate: Estimate | None = verdict.estimates.get(verdict.recommended or "")
    if estimate is None or len(estimate.curve) < 2 or _few_labels(scores):
        return
    images, value = estimate.curve[-2]
    helps = estimate.value - value > (estimate.high - estimate.low) / 4
    outlook = "more labels should help" if helps else "more labels may add little"
    yield f"With {images:,} of the labels its head reached {estimate.text(value)}, so {outlook}."


def _other_metrics(scores: Scores, verdict: Verdict) -> Iterator[str]:
    """A metric that could not score the first model neither confirms nor disputes it."""
    first = set(verdict.best[verdict.ranking.metric.name])
    highest = [
        f"{_listed(scores, verdict.best[name])} under {one.metric.label}"
        for name, one in scores.by_metric.items()
        if not one.saturated and first <= set(one.models)
    ]
    if len(highest) > 1 and len(scores.embeddings) > 1:
        yield f"The highest scores: {'; '.join(highest)}."
    if saturated := [one.metric.label for one in scores.by_metric.values() if one.saturated]:
        yield f"Left out for too few images: {', '.join(saturated)}."
