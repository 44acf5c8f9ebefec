"""A result folder as tables and figures see it: labels, order, and what must be said beside the numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, ORIGINS, REPLAYED, REPORTED
from rest_repro.analysis._baselines import gap_notes
from rest_repro.results import Results

_ORIGIN_NOTES = {
    MEASURED: "measured: from weights and images, by this program",
    REPLAYED: "replayed: computed from published measurements",
    REPORTED: "reported: copied from a paper",
}
_SOURCE_NOTES = {
    "photos": "source photos (a stand-in for ImageNet)",
    "none": "no source (a variant of ReST: the target's rank alone)",
}


@dataclass(frozen=True)
class Block:
    """Rows that may be compared and averaged: those of one hub, one origin and one printed table."""

    hub: str
    origin: str
    reference: str = ""

    @property
    def heading(self) -> str:
        return f"{self.hub}, {self.origin}" + (f" in {self.reference}" if self.reference else "")

    @property
    def keys(self) -> dict[str, str]:
        return {"hub": self.hub, "origin": self.origin, "reference": self.reference}


class Run:
    def __init__(self, results: Results) -> None:
        self.results = results
        manifest = results.manifest
        self.experiment: dict[str, Any] = manifest.get("experiment") or {}
        self.references: list[str] = list(self.experiment.get("references") or ())
        self.hubs: dict[str, Any] = manifest["hubs"]
        self.targets: list[str] = list(manifest["targets"])
        self._methods: dict[str, Any] = manifest["metrics"]
        self.metrics = {name: about for name, about in self._methods.items() if not about.get("baseline")}
        self.baselines: dict[str, Any] = manifest.get("baselines") or {}
        self.ground_truth: dict[str, Any] = manifest.get("ground_truth") or {}
        self.variants: list[str] = list(manifest.get("variants") or [""])

    def is_baseline(self, rows: pd.DataFrame) -> pd.Series:
        return rows["metric"].isin(self._methods.keys() - self.metrics.keys())

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """A sweep repeats the baselines for each job. Where the jobs agree, they come once and last."""
        table = self.results.agreement
        free = self.is_baseline(table)
        once = table[free].assign(variant="").drop_duplicates()
        if once.duplicated(["hub", "target", "metric"]).any():
            return table
        return pd.concat([table[~free], once], ignore_index=True)

    @cached_property
    def baseline_rows(self) -> pd.DataFrame:
        return self.agreement[self.is_baseline(self.agreement)]

    def truth(self, block: Block) -> pd.DataFrame:
        """Rows of model, target and accuracy. A replay is judged by the published ones, whatever is given."""
        own = self.results.ground_truth[self.results.ground_truth["hub"] == block.hub].drop(columns="hub")
        return (own if block.origin == MEASURED else published.finetune_accuracy()).dropna().drop_duplicates()

    def models(self, hub: str) -> dict[str, str]:
        """Each model's label. Models that share one go by their names."""
        labels = self.hubs[hub]["models"]
        used = list(labels.values())
        return {name: label if used.count(label) == 1 else name for name, label in labels.items()}

    def target_label(self, target: str) -> str:
        on_benchmark = set(self.targets) <= set(published.TARGET_LABELS)
        return published.TARGET_LABELS[target] if on_benchmark else target

    def target_title(self, target: str) -> str:
        """For figures, which have room for the whole name."""
        label = self.target_label(target)
        return label if label == target else {"C10": "CIFAR-10", "C100": "CIFAR-100"}.get(label, label)

    @property
    def target_columns(self) -> dict[str, str]:
        return {target: self.target_label(target) for target in self.targets}

    def method_label(self, metric: str, variant: str, origin: str) -> str:
        if origin == REPORTED:
            label = published.METHOD_LABELS[metric]
        else:
            label = self._methods.get(metric, {}).get("label", metric)
            if metric == "lead" and "reading" not in label:
                label += " (our reading)"
        return f"{label}, {variant}" if variant else label

    def blocks(self, table: pd.DataFrame) -> Iterator[tuple[Block, pd.DataFrame]]:
        """The table in reading order. Each hub has a measured block, even an empty one."""
        for hub in self.hubs:
            for origin in ORIGINS:
                rows = table[(table["hub"] == hub) & (table["origin"] == origin)]
                if origin == REPORTED and "reference" in rows:
                    for reference, printed in rows.groupby("reference", sort=False):
                        yield Block(hub, origin, str(reference)), printed
                elif origin == MEASURED or len(rows):
                    yield Block(hub, origin), rows

    def methods(self, block: Block, rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """A block's metric and variant pairs in order. What was asked for but not measured is there too."""
        metrics = _ordered(self.metrics, rows["metric"], keep=block.origin == MEASURED)
        for metric in metrics:
            own = rows[rows["metric"] == metric]
            asked = block.origin == MEASURED and metric in self.metrics
            for variant in _ordered(
                self.variants, own["variant"], keep=asked and set(own["variant"]) != {""}
            ):
                yield metric, variant, own[own["variant"] == variant]

    def why_unjudged(self, hub: str) -> str:
        """Why a hub has no measured agreement."""
        scores = self.results.scores
        if ((scores["hub"] == hub) & (scores["origin"] == MEASURED)).any():
            return "no ground truth covers these scores: pass ground_truth=FILE"
        return "not measured"

    def accuracy_notes(self, rows: pd.DataFrame) -> list[str]:
        """What the accuracies behind these rows are, where the manifest says."""
        if rows.empty or not (label := self.ground_truth.get("label")):
            return []
        probe = self.ground_truth.get("method") == "probe"
        return [f"Accuracy here is {label}." + " That favours the metrics that resemble a probe." * probe]

    def baseline_notes(self) -> list[str]:
        return [note for hub, stored in self.baselines.items() for note in gap_notes(hub, stored)]

    def notes(self, rows: pd.DataFrame, *, deviations: bool = True) -> list[str]:
        """What a reader needs beside these rows: origins, settings, caveats."""
        origins = [_ORIGIN_NOTES[origin] for origin in ORIGINS if origin in set(rows["origin"])]
        notes = [f"Origins. {'; '.join(origins)}."] if origins else []
        for block, own in self.blocks(rows):
            if block.origin != REPORTED and (settings := describe_settings(own)):
                notes.append(f"{block.heading}: {settings}.")
        notes += [f"{hub}: {about['note']}" for hub, about in self.hubs.items() if about.get("note")]
        ours = rows[rows["origin"] != REPORTED]
        for metric in ours["metric"].unique():
            if caveat := self._methods.get(metric, {}).get("caveat"):
                label = self.method_label(metric, "", MEASURED)
                notes.append(caveat if caveat.startswith(label.split()[0]) else f"{label}: {caveat}")
        if deviations and ours["seed"].nunique() > 1:
            notes.append("± gives the standard deviation over seeds.")
        return notes

    @cached_property
    def printed_means(self) -> dict[str, pd.DataFrame]:
        """By hub: the printed means that are over the run's targets, each beside the `mean` of its cells."""
        references = [
            name for name in self.references if set(published.REFERENCES[name].mean_over) == set(self.targets)
        ]
        tables = {hub: published.reported("tau", hub, references, list(self.metrics)) for hub in self.hubs}
        cells = list(published.TARGET_LABELS)
        return {hub: table.assign(mean=table[cells].mean(axis=1)) for hub, table in tables.items()}

    def reference_notes(self) -> list[str]:
        about = {name for hub in self.hubs for name in published.references_about(hub, self.references)}
        references = [published.REFERENCES[name] for name in self.references if name in about]
        return [f"{reference.title}: {reference.note}" for reference in references if reference.note]


def _ordered(expected: Iterable[str], present: pd.Series, keep: bool) -> list[str]:
    found = list(present.unique())
    return list(dict.fromkeys([*(name for name in expected if keep or name in found), *found]))


def _span(values: pd.Series) -> str:
    low, high = values.min(), values.max()
    return f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"


def describe_settings(rows: pd.DataFrame) -> str:
    """The settings behind measured or replayed rows of scores, agreement or timings."""
    parts = []
    if "reference" in rows and (records := [name for name in rows["reference"].unique() if name]):
        parts.append(f"from {', '.join(records)}")
    rest = rows[rows["metric"] == "rest"]
    if len(rest):
        weights = [name for name in ("alpha", "gamma") if rest[name].nunique() == 1]
        about = [f"{name} {rest[name].iloc[0]:g}" for name in weights]
        seen = rest[rest["samples"].fillna(0) > 0]
        if len(seen):
            about.append(f"{_span(rest['samples'])} images")
            about += [_SOURCE_NOTES.get(name, f"source {name}") for name in seen["source"].unique()]
            about += [f"{name} shift" for name in seen["shift"].unique()]
        parts.append(f"ReST with {', '.join(about if len(seen) else [*about, 'no images'])}")
    if len(labelled := rows.loc[rows["metric"] != "rest", "labelled_samples"].dropna()):
        parts.append(f"{_span(labelled)} labelled images")
    read_images = rows[(rows["metric"] != "rest") | (rows["samples"].fillna(0) > 0)]
    parts += [f"preprocess {name}" for name in read_images["preprocess"].unique() if name]
    plain = rows[rows["metric"].isin(["leep", "nleep"]) & ~rows["logarithm"].fillna(True).astype(bool)]
    if len(plain):
        names = " and ".join(published.METHOD_LABELS[name] for name in plain["metric"].unique())
        parts.append(f"{names} without the logarithm")
    if (seeds := rows["seed"].nunique()) > 1:
        parts.append(f"mean over {seeds} seeds")
    return "; ".join(parts)
