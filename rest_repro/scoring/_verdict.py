"""Say in plain sentences how far a ranking can be trusted."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rest_repro._ties import places
from rest_repro.results import Verdict
from rest_repro.scoring._measure import score_warnings
from rest_repro.scoring._score import HubScores, MetricScores

# A model that comes first in fewer of the resampled halves than this is not called the winner.
_CLEAR_SHARE = 0.8
# A model that comes first in at least this share is still a contender.
_CONTENDER_SHARE = 0.1

_MEANING = (
    "A score only orders these models against each other on these images. It is not an accuracy, and the "
    "order can be wrong: use it to choose the two or three models that you fine-tune."
)


def judge(hub: HubScores) -> Verdict:
    """The lead metric is the first metric whose scores mean something. It orders the ranking."""
    labels = {model.name: model.label for model in hub.models}
    sound = [scores for scores in hub.by_metric.values() if not scores.saturated]
    lead = (sound or list(hub.by_metric.values()))[0]
    # A metric that could not score the leader neither confirms nor disputes it.
    voters = [scores for scores in sound if set(_best(lead.models, lead.values)) <= set(scores.models)]
    contenders = _contenders(lead)
    shortlist = list(dict.fromkeys(name for scores in voters for name in _contenders(scores)))
    void = _why_void(hub, lead, labels)
    sentences = [
        f"The ranking is partial: {len(hub.failures)} model(s) could not be measured."
        if hub.failures
        else "",
        void or _headline(lead, contenders, labels),
        _weights_alone(hub, lead),
        _other_metrics(hub, voters, labels),
        f"Worth fine-tuning: {_listed(shortlist, labels)}." if len(shortlist) > len(contenders) else "",
        _MEANING,
    ]
    return Verdict(
        metric=lead.metric.name,
        winner=contenders[0] if len(contenders) == 1 and not void else None,
        shortlist=shortlist,
        first_share={
            name: dict(zip(scores.models, _first_share(scores).tolist(), strict=True))
            for name, scores in hub.by_metric.items()
            if len(scores.resampled)
        },
        sentences=[sentence for sentence in sentences if sentence],
    )


def _first_share(scores: MetricScores) -> NDArray[np.float64]:
    """How often each model comes first when the images are resampled. Tied models share the place."""
    first = np.array([places(values) == 1 for values in scores.resampled])
    return (first / first.sum(axis=1, keepdims=True)).mean(axis=0)


def _best(models: tuple[str, ...], values: NDArray[np.float64]) -> list[str]:
    return [models[index] for index in np.flatnonzero(places(values) == 1)]


def _contenders(scores: MetricScores) -> list[str]:
    """The top model, and those that a tie or resampling does not separate from it."""
    best = _best(scores.models, scores.values)
    if not len(scores.resampled):
        return best
    share = dict(zip(scores.models, _first_share(scores), strict=True))
    if sum(share[name] for name in best) >= _CLEAR_SHARE:
        return best
    rivals = sorted(set(scores.models) - set(best), key=lambda name: (-share[name], name))
    return [*best, rivals[0], *(name for name in rivals[1:] if share[name] >= _CONTENDER_SHARE)]


def _listed(names: list[str], labels: dict[str, str]) -> str:
    *others, last = [labels[name] for name in names]
    return f"{', '.join(others)} and {last}" if others else last


def _why_void(hub: HubScores, lead: MetricScores, labels: dict[str, str]) -> str:
    """The reason that first place means nothing here, or ""."""
    if len(lead.models) == 1:
        return f"Only {labels[lead.models[0]]} was scored, so there is nothing to rank it against."
    drawn = {
        one.digest for role in hub.samples.rows if role != "source" for one in hub.samples.images_of(role)
    }
    if len(drawn) == 1:
        return "No winner: the images drawn are copies of one, so they cannot tell the models apart."
    if lead.saturated:
        return f"No winner: with this few images {lead.metric.label} cannot tell the models apart."
    return ""


def _headline(lead: MetricScores, contenders: list[str], labels: dict[str, str]) -> str:
    metric, names = lead.metric.label, _listed(contenders, labels)
    best = _best(lead.models, lead.values)
    if len(best) > 1:
        return f"No winner: {_listed(best, labels)} tie under {metric}."
    if not len(lead.resampled):
        return f"{names} comes first under {metric}; the images were not resampled."
    repeats = len(lead.resampled)
    wins = round(_first_share(lead)[lead.models.index(best[0])] * repeats)
    kept = f"first in {wins} of {repeats} resampled halves"
    if len(contenders) > 1:
        return (
            f"No clear winner: {metric} cannot tell {names} apart. {labels[best[0]]} is {kept} of the images."
        )
    return f"{names} comes first under {metric}, and stays {kept} of the images."


def _weights_alone(hub: HubScores, lead: MetricScores) -> str:
    """A winner that survives resampling may do so only because the images hardly count."""
    if lead.metric.name != "rest":
        return ""
    if hub.samples.settings.zero_shot:
        return "ReST read no image: it ranks the weights alone, and would say the same for any task."
    parts = [hub.measurements[model]["rest"].parts[0] for model in lead.models]
    with score_warnings():
        blind = lead.metric.combine(parts, replace(hub.samples.settings, gamma=0))
    if _best(lead.models, blind) != _best(lead.models, lead.values):
        return ""
    return "ReST's first place is the same from the weights alone, so your images did not decide it."


def _other_metrics(hub: HubScores, voters: list[MetricScores], labels: dict[str, str]) -> str:
    if len(hub.models) < 2 or not voters:
        return ""
    saturated = [scores.metric.label for scores in hub.by_metric.values() if scores.saturated]
    aside = f" Left out for too few images: {', '.join(saturated)}." if saturated else ""
    firsts = {scores.metric.label: _listed(_best(scores.models, scores.values), labels) for scores in voters}
    if len(firsts) == 1:
        return f"No other metric could score {', '.join(firsts.values())}, so none confirms this.{aside}"
    if len(set(firsts.values())) == 1:
        return f"The metrics agree on first place: {', '.join(firsts)}.{aside}"
    picks = "; ".join(f"{metric} prefers {first}" for metric, first in firsts.items())
    return f"The metrics disagree: {picks}.{aside}"
