"""What one figure is drawn from: ReST's rows of one hub, origin and variant, beside the accuracies."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from rest_repro._records import MEASURED
from rest_repro.report._run import Block, Run, describe_settings


@dataclass(frozen=True)
class View:
    run: Run
    block: Block
    variant: str
    scores: pd.DataFrame  # with a column `accuracy`; only models and targets that have one
    components: pd.DataFrame  # of the whole hub, which the z-scores need
    agreement: pd.DataFrame
    same_in: tuple[str, ...] = ()  # other variants, in which ReST has the same scores

    @property
    def shared(self) -> str:
        return f"the same for {', '.join(self.same_in)}" if self.same_in else ""

    @property
    def has_images(self) -> bool:
        """Without them gamma cannot vary."""
        return bool(self.components["target_penultimate"].notna().all())

    @property
    def weights(self) -> tuple[float, float]:
        """The run's alpha and gamma."""
        return self.scores["alpha"].iloc[0], self.scores["gamma"].iloc[0] if self.has_images else 0.0

    @cached_property
    def targets(self) -> list[str]:
        return [target for target in self.run.targets if target in set(self.scores["target"])]

    @property
    def labels(self) -> dict[str, str]:
        return self.run.models(self.block.hub)

    def points(self, target: str) -> pd.DataFrame:
        """By model: the mean score over seeds, its deviation, and the accuracy."""
        by_model = self.scores[self.scores["target"] == target].groupby("model", sort=False)
        return by_model.agg(
            score=("score", "mean"), deviation=("score", "std"), accuracy=("accuracy", "first")
        )

    def provenance(self) -> str:
        """Origin, coverage and settings, for a caption."""
        measured = self.block.origin == MEASURED
        counts = self.scores.groupby("target")["model"].nunique()
        models = f"{counts.min()}" if counts.nunique() == 1 else f"{counts.min()} to {counts.max()}"
        origin = "Measured by this program" if measured else "Replayed from the ReST authors' stable ranks"
        own = self.run.ground_truth.get("label") or "the run's ground truth"
        accuracies = own if measured else "Shao et al., ECCV 2022"
        return (
            f"{origin}: hub {self.block.hub}, {models} of {len(self.labels)} models, {len(counts)} of "
            f"{len(self.run.targets)} targets. {describe_settings(self.scores)}. Accuracies: {accuracies}."
        )


def rest_views(run: Run, *, repeats: bool = False) -> list[View]:
    """Without `repeats`, variants that leave ReST as it is (such as the number of labels) give one view."""
    results = run.results
    views: dict[object, View] = {}
    for block, rows in run.blocks(results.scores[results.scores["metric"] == "rest"]):
        judged = rows.merge(run.truth(block), on=["model", "target"]).dropna(subset="score")
        judged = judged[judged.groupby(["variant", "target"])["model"].transform("nunique") > 1]
        for variant, scores in judged.groupby("variant", sort=False):
            components, agreement = (
                table[
                    (table["hub"] == block.hub)
                    & (table["origin"] == block.origin)
                    & (table["variant"] == variant)
                ]
                for table in (results.components, results.agreement[results.agreement["metric"] == "rest"])
            )
            content = scores.drop(columns=["variant", "labelled_samples"]).to_csv(index=False)
            key = (content, variant if repeats else None)
            if key in views:
                views[key] = replace(views[key], same_in=(*views[key].same_in, str(variant)))
            else:
                views[key] = View(run, block, str(variant), scores, components, agreement)
    return list(views.values())


def why_no_view(run: Run) -> str:
    if "rest" not in run.metrics:
        return "it shows ReST, which is not among the metrics."
    if (run.results.scores["metric"] == "rest").any():
        return "no ground truth covers these scores. Pass ground_truth=FILE."
    return "ReST was not measured, and no published record covers this hub with these targets and settings."
