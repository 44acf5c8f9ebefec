"""Which of a run's taus are over only a part of their hub."""

from collections.abc import Iterable

from rest_repro import published
from rest_repro._records import MEASURED, REPLAYED
from rest_repro.results import Results


class Coverage:
    """A hub is partial on a target where some of its models have no accuracy, or no score by any metric.

    A metric that skips a model which others score, as LEEP skips one without a head, does not make it so.
    """

    def __init__(self, results: Results) -> None:
        """`results` must hold every row, whatever the experiment chooses to show."""
        manifest = results.record
        self.own_origin = REPLAYED if manifest.scored_elsewhere else MEASURED  # of the run's own scores
        self._baselines = {name for name, record in manifest.metrics.items() if record.baseline}
        self._sizes = {
            hub: len(record.models)
            for hub, record in manifest.hubs.items()
            # Someone else's benchmark may have other models on each target, and is whole as it stands.
            if hub in published.HUB_TITLES or not manifest.scored_elsewhere
        }
        truth = results.ground_truth.dropna(subset="accuracy")
        scores = results.scores[results.scores["origin"] == self.own_origin].dropna(subset="score")
        self._with_accuracy, self._with_both = (
            rows.groupby(["hub", "target"])["model"].nunique().to_dict()
            for rows in (truth, truth.merge(scores, on=["hub", "target", "model"]))
        )

    def is_partial(self, hub: str, origin: str, metric: str, targets: Iterable[str]) -> bool:
        """On any of these targets. Printed numbers and published records are about the whole hub."""
        is_baseline = metric in self._baselines
        if hub not in self._sizes or not (is_baseline or origin == self.own_origin):
            return False
        counts = self._with_accuracy if is_baseline else self._with_both
        # With fewer than two models there is no tau at all.
        return any(1 < counts.get((hub, target), 0) < self._sizes[hub] for target in targets)
