"""What one figure is drawn from: ReST's rows of one hub, origin and variant, beside the accuracies."""

from dataclasses import dataclass

import pandas as pd

from rest_repro import published
from rest_repro.records import MEASURED
from rest_repro.report._run import Block, Run, describe_settings


@dataclass(frozen=True)
class View:
    run: Run
    block: Block
    variant: str
    scores: pd.DataFrame  # with a column `accuracy`; only models and targets that have one
    components: pd.DataFrame  # of the whole hub, which the z-scores need
    agreement: pd.DataFrame

    @property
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
        accuracies = "the run's ground truth" if measured else "Shao et al., ECCV 2022"
        return (
            f"{origin}: hub {self.block.hub}, {models} of {len(self.labels)} models, {len(counts)} of "
            f"{len(self.run.targets)} targets. {describe_settings(self.scores)}. Accuracies: {accuracies}."
        )


def rest_views(run: Run) -> list[View]:
    results = run.results
    views = []
    for block, rows in run.blocks(results.scores[results.scores["metric"] == "rest"]):
        # A replay is judged by the published accuracies, whatever ground truth the run was given.
        own_truth = results.ground_truth[results.ground_truth["hub"] == block.hub].drop(columns="hub")
        truth = own_truth if block.origin == MEASURED else published.finetune_accuracy()
        judged = rows.merge(truth.drop_duplicates(), on=["model", "target"]).dropna(
            subset=["score", "accuracy"]
        )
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
            views.append(View(run, block, str(variant), scores, components, agreement))
    return views


def why_no_view(run: Run) -> str:
    if "rest" not in run.metrics:
        return "it shows ReST, which is not among the metrics."
    if (run.results.scores["metric"] == "rest").any():
        return "no ground truth covers these scores. Pass ground_truth=FILE."
    return "ReST was not measured, and no published record covers this hub with these targets and settings."
