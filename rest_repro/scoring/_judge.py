"""The judge stage: name a winner only where one is shown, and recommend a model. `report` words it."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pandas as pd

from rest_repro._records import Note
from rest_repro.results import Estimate, HeldOutScore, Mistakes, Search
from rest_repro.scoring._labelled import Findings, findings_of
from rest_repro.scoring._measure import score_warnings
from rest_repro.scoring._score import BY_ESTIMATE, TRIANGLES_PRIOR, MetricScores, Scores
from rest_repro.scoring._win_rate import best_of, contenders_of, win_rates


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
    findings: Findings | None  # where there are labels
    win_rates: dict[str, dict[str, float]]  # by metric and model
    untested_rivals: int  # that a search dropped without showing them to be worse
    decided_without_images: bool  # the first place is the same from the weights or the prior alone
    notes: list[Note]
    test: HeldOutScore | None = None  # added once everything is chosen
    untested: str = ""  # why a test split gave none
    predictions: pd.DataFrame | None = None  # the recommended model's, likewise
    mistakes: Mistakes | None = None
    finetuned: Estimate | None = None  # on validation, where the recommended model is a fine-tuned one
    overruled: bool = False  # whether a comparison after fine-tuning chose another model than the ranking

    @property
    def estimates(self) -> dict[str, Estimate]:
        return self.findings.estimates if self.findings else {}

    def choosing(self, model: str, *, finetuned: Estimate | None) -> "Verdict":
        """With this model recommended, and no cheaper one: that was compared with another head."""
        overruled = model != self.recommended
        if not (overruled or finetuned):
            return self
        return replace(
            self,
            recommended=model,
            winner=None if overruled else self.winner,
            shortlist=list(dict.fromkeys([*self.shortlist, model])),
            findings=self.findings and replace(self.findings, recommended=model, cheaper=None),
            finetuned=finetuned,
            overruled=overruled,
        )


def judge(scores: Scores, search: Search | None = None) -> Verdict:
    """The estimate orders the models, or else the first metric that is not saturated.

    `search` is the one that picked these models.
    """
    every = [*filter(None, [scores.by_estimate]), *scores.by_metric.values()]
    ranking = next((one for one in every if not one.saturated), every[0])
    best = {one.metric.name: best_of(one.models, one.values) for one in every}
    first = best[ranking.metric.name]
    findings = findings_of(
        scores, search, None if ranking.metric is BY_ESTIMATE or len(first) > 1 else first[0]
    )
    untested = sum(not (one.finalist or one.behind) for one in search.entrants) if search else 0
    order = _order(scores, ranking, findings)

    contradicted = [name for name in first if findings and name not in findings.contenders]
    # A metric that reads the labels has a winner only where the paired test agrees.
    if findings and (contradicted or "labels" in ranking.metric.needs):
        contenders = [name for name in order if name in (*first, *findings.contenders)]
        outcome = _by_paired_test(contenders, contradicted, untested)
    else:
        contenders = contenders_of(ranking)
        outcome = _by_win_rate(ranking, contenders)
    void = _why_void(scores, ranking, findings, search)
    # Among models that the test cannot tell apart, equal counts of hits are no news.
    tied = len(first) > 1 and (ranking.metric is not BY_ESTIMATE or len(first) == len(contenders))
    outcome = void or (Outcome.TIE if tied else outcome)

    recommended = findings.recommended if findings else None if void else order[0]
    shown = outcome in (Outcome.SIGNIFICANT, Outcome.STABLE) and not untested and contenders[0] == recommended
    shortlist = dict.fromkeys([*contenders, recommended] if recommended else contenders)
    return Verdict(
        ranking=ranking,
        outcome=outcome,
        order=order,
        best=best,
        contenders=contenders,
        winner=recommended if shown else None,
        recommended=recommended,
        shortlist=[name for name in shortlist if name not in contradicted],
        findings=findings,
        win_rates={one.metric.name: win_rates(one) for one in every if len(one.resampled)},
        untested_rivals=untested,
        decided_without_images=_decided_without_images(scores, ranking),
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
    scores: Scores, ranking: MetricScores, findings: Findings | None, search: Search | None
) -> Outcome | None:
    samples = scores.samples
    digests = {one.digest for role in samples.rows if role != "source" for one in samples.images_of(role)}
    if len(digests) == 1:
        return Outcome.IDENTICAL_IMAGES
    if findings and not findings.learnt:
        return Outcome.AT_CHANCE
    if len(ranking.models) == 1 and not (findings and search and len(search.entrants) > 1):
        return Outcome.ONE_MODEL
    if ranking.saturated:
        return Outcome.SATURATED
    if scores.no_estimate and "labels" in ranking.metric.needs:
        return Outcome.UNTESTABLE
    # Features alone cannot tell copies from a class that every model finds easy.
    if findings and samples.groups.classes_are_copies and not scores.embeddings.are_arrays:
        return Outcome.CLASSES_ARE_COPIES
    return None


def _order(scores: Scores, ranking: MetricScores, findings: Findings | None) -> list[str]:
    ranked = [ranking.models[index] for index in np.argsort(-ranking.values, kind="stable")]
    if findings and ranking.metric is BY_ESTIMATE:
        ranked = list(findings.estimates)
    return list(dict.fromkeys([*ranked, *(name for one in scores.by_metric.values() for name in one.models)]))


def _decided_without_images(scores: Scores, ranking: MetricScores) -> bool:
    """A winner that survives resampling may do so only because the images hardly count."""
    name, settings = ranking.metric.name, scores.samples.settings
    if name not in ("rest", TRIANGLES_PRIOR.name):
        return False
    parts = [scores.measurements[model][name].parts[0] for model in ranking.models]
    with score_warnings():
        if name == "rest":
            blind = ranking.metric.combine(parts, replace(settings, gamma=0))
        else:
            blind = ranking.metric.combine([{**one, "triangles": 0.0} for one in parts], settings)
    return best_of(ranking.models, blind) == best_of(ranking.models, ranking.values)


def _notes(scores: Scores, ranking: MetricScores) -> list[Note]:
    """Beside the estimate, the notes of the default metrics do not bear on the answer."""
    texts = [
        *scores.samples.notes_on_pair(),
        *(text for one in scores.by_metric.values() for text in one.notes),
    ]
    return [*scores.notes, *(Note(text, minor=ranking.metric is BY_ESTIMATE) for text in texts)]
