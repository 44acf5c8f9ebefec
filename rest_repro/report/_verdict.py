"""Put a verdict into words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rest_repro.inputs import counted
from rest_repro.models import promise_of
from rest_repro.report._licence import licences
from rest_repro.report._recommendation import cheaper_model, few_labels, limits, recommendation
from rest_repro.results import TO_LABEL, Estimate, Search, VerdictRecord
from rest_repro.scoring import BY_ESTIMATE, TRIANGLES_PRIOR, Findings, Outcome, Scores, Verdict

_MOST_LISTED = 4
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
        sentences=list(_sentences(scores, verdict, search)),
        recommended=verdict.recommended,
        cheaper=cheaper.name if verdict.findings and (cheaper := verdict.findings.cheaper) else None,
        test=verdict.test,
        estimates=verdict.estimates,
        details=[*_other_metrics(scores, verdict), *_learning_curve(scores, verdict)],
        asides=[note.text for note in verdict.notes if note.minor],
    )


def record_without_advice(scores: Scores, verdict: Verdict) -> VerdictRecord:
    """For a run that judges the metrics: it describes the ranking, and recommends no model."""
    sentences = [*_coverage(scores, verdict, None), *_without_images(scores, verdict)]
    if verdict.findings:
        sentences += _selection_bias(verdict.findings)
    record = verdict_record(scores, verdict)
    details = list(_other_metrics(scores, verdict))
    return replace(record, sentences=sentences, details=details, recommended=None, cheaper=None)


def _sentences(scores: Scores, verdict: Verdict, search: Search | None) -> Iterator[str]:
    """The answer comes first, and then how sure it is, and what the weights may be used for."""
    findings = verdict.findings
    yield from recommendation(scores, verdict)
    if not verdict.overruled:  # or the lead of the frozen ranking's first model would pass for the answer
        yield _headline(scores, verdict, searched=search is not None)
    yield from _coverage(scores, verdict, search)
    yield from _without_images(scores, verdict)
    if findings:
        yield from _selection_bias(findings)
        yield from cheaper_model(scores, findings)
        yield from limits(scores, findings)
    else:
        yield from _without_labels(scores, verdict, search)
    yield from licences(scores, verdict)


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
    yield f"The search {how} {len(search.entrants):,} of {search.candidates:,} candidates{early}."


def _selection_bias(findings: Findings) -> Iterator[str]:
    estimate = findings.estimates[findings.first]
    if findings.learnt and estimate.as_shown(findings.selection_bias):
        yield (
            "The best of several close models tends to be overrated, so the highest cross-validated figures "
            f"are lowered for selection bias, the first by {estimate.difference(findings.selection_bias)}."
        )


def _headline(scores: Scores, verdict: Verdict, *, searched: bool) -> str:
    ranking, findings = verdict.ranking, verdict.findings
    metric, best = ranking.metric.label, verdict.best[ranking.metric.name]
    first, contenders = _listed(scores, best), _listed(scores, verdict.contenders)
    images = f"these {len(scores.samples.rows.get('data', ())):,} labelled images"
    match verdict.outcome:
        case Outcome.IDENTICAL_IMAGES:
            return "No winner: the sampled images are copies of one, so they cannot tell the models apart."
        case Outcome.AT_CHANCE:
            assert findings
            estimate = findings.estimates[findings.first]
            return (
                f"No winner: no model's {estimate.measure} is significantly above the chance level of "
                f"{estimate.text(estimate.baseline)}.{_advice(findings)}"
            )
        case Outcome.ONE_MODEL:
            return f"Only {first} was scored, so there is nothing to rank it against."
        case Outcome.SATURATED:
            return f"No winner: with this few images {metric} cannot tell the models apart."
        case Outcome.UNTESTABLE:
            return f"No winner: the models cannot be tested, since {scores.no_estimate}."
        case Outcome.CLASSES_ARE_COPIES:
            return "No winner: most classes are near-copies of one image, which any model can recognise."
        case Outcome.TIE if ranking.metric is BY_ESTIMATE:
            return f"No winner: {first} tie. Of equal figures, the one with less squared error comes first."
        case Outcome.TIE:
            return f"No winner: {first} tie under {metric}."
        case Outcome.CONTRADICTED:
            assert findings
            return (
                f"No winner: {first} ranks first under {metric}, but on {images} it is significantly worse "
                f"than {_listed(scores, [findings.first])}."
            )
        case Outcome.NOT_SIGNIFICANT if ranking.metric is BY_ESTIMATE:
            leader, rivals = (
                _listed(scores, part) for part in (verdict.contenders[:1], verdict.contenders[1:])
            )
            return f"No clear winner: the lead of {leader} over {rivals} is not significant."
        case Outcome.NOT_SIGNIFICANT:
            return f"No clear winner: the differences between {contenders} are not significant on {images}."
        case Outcome.RIVALS_UNTESTED:
            others = counted(verdict.untested_rivals, "other model was", "other models were")
            return f"{first} ranks first, but {others} dropped without being shown to be worse."
        case Outcome.SIGNIFICANT if searched:
            return f"{first} is the best of those tried: it is significantly better than each of them."
        case Outcome.SIGNIFICANT:
            return f"{first} is the best: on {images}, it is significantly better than every other model."
        case Outcome.NOT_RESAMPLED:
            return (
                f"{first} ranks first under {metric}, but nothing tested that lead: no image was resampled."
            )
        case Outcome.UNSTABLE:
            return f"No clear winner: {metric} cannot tell {contenders} apart. {first} is {_wins(verdict)}."
        case Outcome.STABLE:
            return f"{first} ranks first under {metric}, and stays {_wins(verdict)}."


def _advice(findings: Findings) -> str:
    """Where nothing beats the chance level. `limits` names causes in the groups or the targets."""
    estimate = findings.estimates[findings.first]
    if findings.few_groups or findings.extreme_rows:
        return ""
    if (
        estimate.measure == "accuracy"
        and estimate.other
        and estimate.baseline > 1.5 * estimate.other.baseline
    ):
        return " That is the largest class's share. To count classes alike, set measure to balanced_accuracy."
    return " Check the labels, or label more images."


def _wins(verdict: Verdict) -> str:
    name, halves = verdict.ranking.metric.name, len(verdict.ranking.resampled)
    wins = round(verdict.win_rates[name][verdict.best[name][0]] * halves)
    return f"first in {wins} of {halves} resampled halves of the images"


def _without_images(scores: Scores, verdict: Verdict) -> Iterator[str]:
    if verdict.ranking.metric is TRIANGLES_PRIOR:
        yield from _prior(scores, verdict)
    elif verdict.decided_without_images and scores.samples.settings.zero_shot:
        yield "ReST read no image: it ranks the weights alone, and would say the same for any task."
    elif verdict.decided_without_images:
        yield "ReST's first place is the same from the weights alone, so your images did not decide it."


def _prior(scores: Scores, verdict: Verdict) -> Iterator[str]:
    models = verdict.ranking.models
    unknown = [name for name in models if promise_of(name) is None]
    if len(models) - len(unknown) < 2:
        yield "No published results compare these models, so only how they cluster your images counts."
        return
    yield "The score adds how tightly a model clusters your images to how well it does in published results."
    if unknown:
        yield f"No results are known for {_listed(scores, unknown)}, so the others' mean stands in."
    if verdict.decided_without_images:
        yield "The first place is the same from published results alone, so your images did not decide it."


def _without_labels(scores: Scores, verdict: Verdict, search: Search | None) -> Iterator[str]:
    if scores.samples.annotations.task == "none" or verdict.ranking.metric is TRIANGLES_PRIOR:
        yield _SCORES_ONLY
    if search and search.to_label:
        yield (
            f"Fill in {TO_LABEL} in the result folder, which lists {len(search.to_label)} varied images, "
            "and give it to rest-rank."
        )


def _learning_curve(scores: Scores, verdict: Verdict) -> Iterator[str]:
    estimate: Estimate | None = verdict.estimates.get(verdict.recommended or "")
    if estimate is None or len(estimate.curve) < 2 or few_labels(scores):
        return
    images, value = estimate.curve[-2]
    helps = estimate.value - value > (estimate.value - estimate.low) / 2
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
