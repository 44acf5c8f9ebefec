"""Name a winner only where one is shown, recommend a model, and say so in a few sentences that agree."""

from dataclasses import replace

import numpy as np

from rest_repro._records import DEFAULT_METRICS, HEADLESS_NOTE
from rest_repro.results import TO_LABEL, Estimate, Verdict
from rest_repro.scoring._compare import Comparison, compare
from rest_repro.scoring._halves import best_of, contenders_of, first_share
from rest_repro.scoring._measure import score_warnings
from rest_repro.scoring._score import RIDGE, HubScores, MetricScores

_MOST_LISTED = 4
_FEW_LABELS = 3  # a class
# Timings are noisy, and reading an image takes its time whichever model follows.
_ABOUT_EQUAL, _READING_SECONDS = 1.15, 0.005
_SCORES_ONLY = (
    "These scores only order the models, and the order can be wrong: use it to choose two or three to try. "
    "With labels, the ranking is far surer and comes with the accuracy to expect."
)


def judge(hub: HubScores) -> Verdict:
    """The lead metric is the first metric whose scores mean something. It orders the ranking."""
    sound = [scores for scores in hub.by_metric.values() if not scores.saturated]
    lead, comparison = (sound or list(hub.by_metric.values()))[0], compare(hub)
    void = _why_void(hub, lead, comparison)
    contenders = _contenders(lead, comparison)
    refuted = _refuted(lead, comparison)
    worthy = [name for name in comparison.contenders if name in comparison.learners] if comparison else []
    choices = worthy if comparison else [] if void else contenders
    recommended = _cheapest(hub, choices) if choices else None
    sentences = [
        _coverage(hub),
        void or _headline(hub, lead, contenders, comparison),
        _weights_alone(hub, lead),
    ]
    curve = ""
    if comparison and recommended:
        estimate = comparison.estimates[recommended]
        sentences += [_advice(hub, lead, recommended, worthy, estimate), _few_labels(hub)]
        curve = "" if _few_labels(hub) else _more_labels(estimate)
    elif not comparison:
        sentences.append(_SCORES_ONLY if hub.samples.annotations.task == "none" else "")
        if hub.search and (count := len(hub.search.to_label)):
            sentences.append(
                f"Without labels a search knows little more than the models' reputations. Fill in {TO_LABEL} "
                f"in the result folder, which lists {count} varied images, and give it to rest-rank."
            )
    return Verdict(
        metric=lead.metric.name,
        winner=contenders[0] if len(contenders) == 1 and not (void or _unrefuted(hub)) else None,
        shortlist=[
            name for name in dict.fromkeys([*contenders, recommended]) if name and name not in refuted
        ],
        first_share={name: first_share(one) for name, one in hub.by_metric.items() if len(one.resampled)},
        sentences=[sentence for sentence in sentences if sentence],
        recommended=recommended,
        estimates=comparison.estimates if comparison else {},
        details=[*_other_metrics(hub, lead), *filter(None, [curve])],
        asides=_asides(hub, lead),
    )


def _coverage(hub: HubScores) -> str:
    if not (search := hub.search):
        return (
            f"The ranking is partial: {len(hub.failures)} model(s) could not be measured."
            if hub.failures
            else ""
        )
    reached, planned = search.entrants[0].images, search.rounds[-1]
    cut = f", and ended after {reached:,} of {planned:,} images" if reached < planned else ""
    luck = " The estimates are lowered for the luck of being picked." if search.luck and hub.estimates else ""
    tried = f"{len(search.entrants):,} of {search.candidates:,} candidates"
    return f"The search {'was stopped when it had ' if search.stopped else ''}tried {tried}{cut}.{luck}"


def _unrefuted(hub: HubScores) -> int:
    """How many candidates a search dropped for their place alone, without showing them to be worse."""
    return sum(not (one.finalist or one.behind) for one in hub.search.entrants) if hub.search else 0


def _contenders(lead: MetricScores, comparison: Comparison | None) -> list[str]:
    """A metric that reads the labels has a winner only where the comparison image by image agrees."""
    if comparison and "labels" in lead.metric.needs:
        return list(dict.fromkeys([*best_of(lead.models, lead.values), *comparison.contenders]))
    return contenders_of(lead)


def _refuted(lead: MetricScores, comparison: Comparison | None) -> list[str]:
    """Those that a metric which reads the labels puts first, though the labels show them to be behind."""
    if comparison and "labels" in lead.metric.needs:
        return [name for name in best_of(lead.models, lead.values) if name not in comparison.contenders]
    return []


def _cheapest(hub: HubScores, names: list[str]) -> str:
    """The fastest; of those that are about as fast, the smallest; and of those that are left, the first."""
    seconds = {model.name: _READING_SECONDS + (model.latency_seconds or np.inf) for model in hub.models}
    sizes = {model.name: model.card.parameters if model.card else np.inf for model in hub.models}
    for cost in (seconds, sizes):
        least = min(cost[name] for name in names)
        names = [name for name in names if cost[name] <= _ABOUT_EQUAL * least]
    return names[0]


def _listed(hub: HubScores, names: list[str]) -> str:
    labels = {model.name: model.label for model in hub.models}
    shown = [labels[name] for name in names]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED - 1 :] = [f"{len(shown) - _MOST_LISTED + 1} others"]
    *others, last = shown
    return f"{', '.join(others)} and {last}" if others else last


def _why_void(hub: HubScores, lead: MetricScores, comparison: Comparison | None) -> str:
    """The reason that first place means nothing here, or ""."""
    samples = hub.samples
    drawn = {one.digest for role in samples.rows if role != "source" for one in samples.images_of(role)}
    if len(drawn) == 1:
        return "No winner: the images drawn are copies of one, so they cannot tell the models apart."
    if comparison and not set(comparison.contenders) & set(comparison.learners):
        best = comparison.estimates[comparison.contenders[0]]
        return (
            f"No winner: no model is shown to beat guessing, whose {best.measure} is "
            f"{best.text(best.baseline)}. Check the labels, or label more images."
        )
    if len(lead.models) == 1 and not (comparison and hub.search and len(hub.search.entrants) > 1):
        return f"Only {_listed(hub, list(lead.models))} was scored, so there is nothing to rank it against."
    if lead.saturated:
        return f"No winner: with this few images {lead.metric.label} cannot tell the models apart."
    if hub.no_estimate and "labels" in lead.metric.needs:
        return f"No winner: the models cannot be tested, since {hub.no_estimate}."
    # Features alone cannot tell copies from a class that every model finds easy.
    if comparison and samples.units.classes_are_copies and any(model.card for model in hub.models):
        return "No winner: most classes are near-copies of one image, which any model can recognise."
    return ""


def _headline(
    hub: HubScores, lead: MetricScores, contenders: list[str], comparison: Comparison | None
) -> str:
    metric, names, best = lead.metric.label, _listed(hub, contenders), best_of(lead.models, lead.values)
    if len(best) > 1:
        return f"No winner: {_listed(hub, best)} tie under {metric}."
    if comparison and "labels" in lead.metric.needs:
        images = f"{len(hub.samples.rows['data']):,} labelled images"
        if _refuted(lead, comparison):
            return (
                f"No winner: {_listed(hub, best)} comes first under {metric}, but these {images} show it to "
                f"be behind {_listed(hub, comparison.contenders[:1])}."
            )
        if len(contenders) > 1:
            return f"No clear winner: these {images} cannot tell {names} apart."
        if dropped := _unrefuted(hub):
            return (
                f"{names} comes first, but {dropped:,} other(s) were dropped without being shown to be worse."
            )
        if hub.search:
            return f"{names} is the best of those tried: its lead over each of them is more than luck."
        return f"{names} is the best: on these {images}, its lead over every other model is more than luck."
    if not len(lead.resampled):
        return f"{names} comes first under {metric}; the images were not resampled."
    repeats = len(lead.resampled)
    kept = (
        f"first in {round(first_share(lead)[best[0]] * repeats)} of {repeats} resampled halves of the images"
    )
    if len(contenders) > 1:
        return f"No clear winner: {metric} cannot tell {names} apart. {_listed(hub, best)} is {kept}."
    return f"{names} comes first under {metric}, and stays {kept}."


def _advice(hub: HubScores, lead: MetricScores, name: str, worthy: list[str], estimate: Estimate) -> str:
    timed = len(worthy) > 1 and any(model.latency_seconds for model in hub.models)
    why = ", the cheapest that your labels cannot tell from the best" if timed else ""
    take = (
        "Take"
        if "labels" in lead.metric.needs
        else f"{lead.metric.label} reads no labels. Going by them, take"
    )
    value, low, high, baseline = map(
        estimate.text, (estimate.value, estimate.low, estimate.high, estimate.baseline)
    )
    return (
        f"{take} {_listed(hub, [name])}{why}. With a linear head on its frozen features, its cross-validated "
        f"{estimate.measure} is {value} (95% interval {low} to {high}), where guessing gets {baseline}."
    )


def _few_labels(hub: HubScores) -> str:
    samples = hub.samples
    if samples.annotations.task == "classification":
        sizes = np.unique(np.asarray(samples.labels), return_counts=True)[1]
        if (typical := int(np.median(sizes))) <= _FEW_LABELS:
            return (
                f"With only {typical} labelled image(s) a class, every score is weak and the estimate errs "
                "low: more labels will help most."
            )
    return ""


def _more_labels(estimate: Estimate) -> str:
    if len(estimate.curve) < 2:
        return ""
    images, value = estimate.curve[-2]
    helps = estimate.value - value > (estimate.high - estimate.low) / 4
    outlook = "more labels should help" if helps else "more labels may add little"
    return f"With {images:,} of the labels its head reached {estimate.text(value)}, so {outlook}."


def _weights_alone(hub: HubScores, lead: MetricScores) -> str:
    """A winner that survives resampling may do so only because the images hardly count."""
    if lead.metric.name != "rest":
        return ""
    if hub.samples.settings.zero_shot:
        return "ReST read no image: it ranks the weights alone, and would say the same for any task."
    parts = [hub.measurements[model]["rest"].parts[0] for model in lead.models]
    with score_warnings():
        blind = lead.metric.combine(parts, replace(hub.samples.settings, gamma=0))
    if best_of(lead.models, blind) != best_of(lead.models, lead.values):
        return ""
    return "ReST's first place is the same from the weights alone, so your images did not decide it."


def _asides(hub: HubScores, lead: MetricScores) -> list[str]:
    """Notes that do not bear on the answer: on the source, a missing head, or a metric that only follows."""
    source = hub.samples.sets.get("source")
    notes = [*(source.notes if source else ()), *(note for note in hub.notes if note.endswith(HEADLESS_NOTE))]
    unasked = hub.estimates and lead.metric is RIDGE and set(hub.by_metric) <= set(DEFAULT_METRICS)
    return notes + [
        note for one in hub.by_metric.values() if unasked and one is not lead for note in one.notes
    ]


def _other_metrics(hub: HubScores, lead: MetricScores) -> list[str]:
    """A metric that could not score the leader neither confirms nor disputes it."""
    leaders, every = set(best_of(lead.models, lead.values)), hub.by_metric.values()
    firsts = [
        f"{_listed(hub, best_of(one.models, one.values))} under {one.metric.label}"
        for one in every
        if not one.saturated and leaders <= set(one.models)
    ]
    saturated = [one.metric.label for one in every if one.saturated]
    sentences = [f"The highest scores: {'; '.join(firsts)}."] if len(firsts) > 1 < len(hub.models) else []
    return sentences + ([f"Left out for too few images: {', '.join(saturated)}."] if saturated else [])
