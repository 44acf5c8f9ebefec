"""The judge stage: name a winner only where one is shown, and recommend a model. `report` words it."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from rest_repro._options import DEFAULT_METRICS
from rest_repro._records import Note
from rest_repro.results import Estimate, Search
from rest_repro.scoring._compare import PairedTest, compare
from rest_repro.scoring._measure import score_warnings
from rest_repro.scoring._score import RIDGE, MetricScores, Scores
from rest_repro.scoring._win_rate import best_of, contenders_of, win_rates

# Timings are noisy, and reading an image takes its time whichever model follows.
_ABOUT_EQUAL, _READING_MS = 1.15, 5.0


class Outcome(Enum):
    """What is shown of first place."""

    # It means nothing:
    IDENTICAL_IMAGES = auto()
    AT_CHANCE = auto()  # no leading model is significantly above the chance level
    ONE_MODEL = auto()
    SATURATED = auto()
    UNTESTABLE = auto()  # the labels allow no cross-validation
    CLASSES_ARE_COPIES = auto()
    # It is shared:
    TIE = auto()
    # By the paired test on the labels:
    CONTRADICTED = auto()  # the ranking metric's first model is significantly worse than another
    NOT_SIGNIFICANT = auto()
    RIVALS_UNTESTED = auto()  # a search dropped some for their place alone
    SIGNIFICANT = auto()
    # By the win rate on halves of the images:
    NOT_RESAMPLED = auto()
    UNSTABLE = auto()
    STABLE = auto()


@dataclass(frozen=True)
class Verdict:
    """How far one ranking can be trusted. Models go by their names."""

    ranking: MetricScores  # of the metric that orders the models
    outcome: Outcome
    order: list[str]  # every model that has a score, best first
    best: dict[str, list[str]]  # by metric: the models with its highest score
    contenders: list[str]  # the first models, and those that cannot be told from them
    winner: str | None
    recommended: str | None
    shortlist: list[str]
    comparison: PairedTest | None  # on the labels
    win_rates: dict[str, dict[str, float]]  # by metric and model
    untested_rivals: int  # that a search dropped without showing them to be worse
    decided_by_weights: bool  # ReST's first place is the same without the images
    notes: list[Note]

    @property
    def estimates(self) -> dict[str, Estimate]:
        return self.comparison.estimates if self.comparison else {}


def judge(scores: Scores, search: Search | None = None) -> Verdict:
    """The ranking metric is the first that is not saturated. `search` is the one that picked these models."""
    every = list(scores.by_metric.values())
    ranking = next((one for one in every if not one.saturated), every[0])
    best = {name: best_of(one.models, one.values) for name, one in scores.by_metric.items()}
    first, comparison = best[ranking.metric.name], compare(scores, search)
    untested = sum(not (one.finalist or one.behind) for one in search.entrants) if search else 0

    # A metric that reads the labels has a winner only where the paired test agrees.
    if comparison and "labels" in ranking.metric.needs:
        contenders = list(dict.fromkeys([*first, *comparison.contenders]))
        contradicted = [name for name in first if name not in comparison.contenders]
        outcome = _by_paired_test(contenders, contradicted, untested)
    else:
        contenders, contradicted = contenders_of(ranking), []
        outcome = _by_win_rate(ranking, contenders)
    void = _why_void(scores, ranking, comparison, search)

    choices = comparison.choices if comparison else [] if void else contenders
    recommended = _cheapest(scores, choices) if choices else None
    shortlist = dict.fromkeys([*contenders, recommended] if recommended else contenders)
    return Verdict(
        ranking=ranking,
        outcome=void or (Outcome.TIE if len(first) > 1 else outcome),
        order=_order(scores, ranking),
        best=best,
        contenders=contenders,
        winner=contenders[0] if len(contenders) == 1 and not (void or untested) else None,
        recommended=recommended,
        shortlist=[name for name in shortlist if name not in contradicted],
        comparison=comparison,
        win_rates={name: win_rates(one) for name, one in scores.by_metric.items() if len(one.resampled)},
        untested_rivals=untested,
        decided_by_weights=_decided_by_weights(scores, ranking),
        notes=_notes(scores, ranking),
    )


def _by_paired_test(contenders: list[str], contradicted: list[str], untested: int) -> Outcome:
    if contradicted:
        return Outcome.CONTRADICTED
    if len(contenders) > 1:
        return Outcome.NOT_SIGNIFICANT
    return Outcome.RIVALS_UNTESTED if untested else Outcome.SIGNIFICANT


def _by_win_rate(ranking: MetricScores, contenders: list[str]) -> Outcome:
    if not len(ranking.resampled):
        return Outcome.NOT_RESAMPLED
    return Outcome.UNSTABLE if len(contenders) > 1 else Outcome.STABLE


def _why_void(
    scores: Scores, ranking: MetricScores, comparison: PairedTest | None, search: Search | None
) -> Outcome | None:
    samples = scores.samples
    digests = {one.digest for role in samples.rows if role != "source" for one in samples.images_of(role)}
    if len(digests) == 1:
        return Outcome.IDENTICAL_IMAGES
    if comparison and not comparison.choices:
        return Outcome.AT_CHANCE
    if len(ranking.models) == 1 and not (comparison and search and len(search.entrants) > 1):
        return Outcome.ONE_MODEL
    if ranking.saturated:
        return Outcome.SATURATED
    if scores.no_estimate and "labels" in ranking.metric.needs:
        return Outcome.UNTESTABLE
    # Features alone cannot tell copies from a class that every model finds easy.
    if comparison and samples.groups.classes_are_copies and not scores.embeddings.are_arrays:
        return Outcome.CLASSES_ARE_COPIES
    return None


def _order(scores: Scores, ranking: MetricScores) -> list[str]:
    ranked = [ranking.models[index] for index in np.argsort(-ranking.values, kind="stable")]
    return list(dict.fromkeys([*ranked, *(name for one in scores.by_metric.values() for name in one.models)]))


def _cheapest(scores: Scores, names: list[str]) -> str:
    """The fastest; of those that are about as fast, the smallest; and of those that are left, the first."""
    cards = {model.name: model.card for model in scores.embeddings.entries}
    times = {name: _READING_MS + (card.latency_ms or np.inf) for name, card in cards.items()}
    sizes = {name: card.parameters or np.inf for name, card in cards.items()}
    for cost in (times, sizes):
        least = min(cost[name] for name in names)
        names = [name for name in names if cost[name] <= _ABOUT_EQUAL * least]
    return names[0]


def _decided_by_weights(scores: Scores, ranking: MetricScores) -> bool:
    """A winner that survives resampling may do so only because the images hardly count."""
    if ranking.metric.name != "rest":
        return False
    parts = [scores.measurements[model]["rest"].parts[0] for model in ranking.models]
    with score_warnings():
        blind = ranking.metric.combine(parts, replace(scores.samples.settings, gamma=0))
    return best_of(ranking.models, blind) == best_of(ranking.models, ranking.values)


def _notes(scores: Scores, ranking: MetricScores) -> list[Note]:
    """Beside ridge's estimate, the notes of the other default metrics do not bear on the answer."""
    by_default = (
        bool(scores.estimates) and ranking.metric is RIDGE and set(scores.by_metric) <= set(DEFAULT_METRICS)
    )
    of_metrics = (
        Note(text, minor=by_default and one is not ranking)
        for one in scores.by_metric.values()
        for text in one.notes
    )
    return [*scores.notes, *of_metrics]
