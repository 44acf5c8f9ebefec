"""The labels and notes that go with a run's tables and figures."""

from collections import Counter
from functools import cached_property

import pandas as pd

from rest_repro import published
from rest_repro._records import MEASURED, ORIGINS, REPLAYED, REPORTED
from rest_repro.analysis import Analysis, Coverage, Gain, Provenance, gains, gap_notes
from rest_repro.metrics import METRICS
from rest_repro.report._table import Cell, Column, Row, Section
from rest_repro.results import Results

_ORIGIN_NOTES = {
    MEASURED: "measured: from weights and images, by this program",
    REPLAYED: "replayed: computed from published measurements",
    REPORTED: "reported: copied from a paper",
}
_SCORED_ELSEWHERE = "replayed: computed from scores and accuracies that were measured elsewhere"
_FULL_NAMES = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100"}
_SOURCE_NOTES = {
    "photos": "the built-in source images (a stand-in for ImageNet)",
    "none": "no source (a variant of ReST: the target's rank alone)",
}
# A note for print has the paper's words where the others have the configuration's.
_PAPERS_WORDS = {
    "alpha": "\N{GREEK SMALL LETTER ALPHA} =",
    "gamma": "\N{GREEK SMALL LETTER GAMMA} =",
    "source mini_imagenet": "mini-ImageNet as the source",
    "preprocess crop": "centre-cropped images",
    "preprocess squash": "images resized without cropping",
}


class Report(Analysis):
    """What every table and figure is made from."""

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self._whole = results  # with the rows that the experiment does not choose

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self._whole)

    @cached_property
    def gains(self) -> dict[tuple[Provenance, str, str], Gain]:
        return gains(self._whole)

    def model_labels(self, hub: str) -> dict[str, str]:
        """Models that share a label go by their names."""
        labels = self.manifest.hubs[hub].models
        uses = Counter(labels.values())
        return {name: label if uses[label] == 1 else name for name, label in labels.items()}

    def hub_size(self, hub: str) -> int:
        return len(self.manifest.hubs[hub].models)

    @cached_property
    def _on_benchmark(self) -> bool:
        return set(self.targets) <= set(published.TARGET_LABELS)

    def target_label(self, target: str) -> str:
        return published.TARGET_LABELS[target] if self._on_benchmark else target

    def target_title(self, target: str) -> str:
        """For figures, which have room for the whole name."""
        label = self.target_label(target)
        return _FULL_NAMES.get(target, label) if self._on_benchmark else label

    @cached_property
    def target_columns(self) -> list[Column]:
        return [Column(target, self.target_label(target)) for target in self.targets]

    def method_label(self, metric: str, variant: str = "", origin: str = MEASURED) -> str:
        label = published.METHOD_LABELS[metric] if origin == REPORTED else self.manifest.metrics[metric].label
        return f"{label}, {variant}" if variant else label

    def method_row(self, metric: str, variant: str, origin: str, cells: list[Cell]) -> Row:
        return Row(self.method_label(metric, variant, origin), {"metric": metric, "variant": variant}, cells)

    def why_no_agreement(self, hub: str) -> str:
        scores = self.results.scores
        if ((scores["hub"] == hub) & (scores["origin"] == MEASURED)).any():
            return "no ground truth covers these scores: pass ground_truth=FILE"
        return "not measured"

    def accuracy_notes(self, rows: pd.DataFrame) -> list[str]:
        """What the accuracies behind these rows are, where the run trained its own."""
        protocol = self.manifest.ground_truth
        if rows.empty or not protocol:
            return []
        bias = " That favours the metrics that resemble a probe." if protocol.method == "probe" else ""
        return [f"Accuracy here is {protocol.label}.{bias}"]

    @property
    def size_note(self) -> str:
        """Where `hub.size` replaced the models' own input sizes. A sweep names it in each variant."""
        size = (self.manifest.settings.get("hub") or {}).get("size")
        swept = any("hub.size" in variant for variant in self.manifest.variants)
        return f"The hub's input size is {size} pixels." if size and not swept else ""

    def baseline_notes(self) -> list[str]:
        return [note for hub, stored in self.manifest.baselines.items() for note in gap_notes(hub, stored)]

    def reference_notes(self) -> list[str]:
        names = self.manifest.experiment.references
        about = {name for hub in self.manifest.hubs for name in published.references_about(hub, names)}
        references = [published.REFERENCES[name] for name in names if name in about]
        return [f"{reference.title}: {reference.note}" for reference in references if reference.note]

    def notes(self, rows: pd.DataFrame, *, explain_sd: bool = True) -> list[str]:
        """The origins, settings and caveats of these rows."""
        meanings = _ORIGIN_NOTES | ({REPLAYED: _SCORED_ELSEWHERE} if self.scored_elsewhere else {})
        origins = [meanings[origin] for origin in ORIGINS if origin in set(rows["origin"])]
        notes = [f"Origins. {'; '.join(origins)}."] if origins else []
        ours = rows[rows["origin"] != REPORTED]
        for provenance, own in self.by_provenance(ours):
            if settings := describe_settings(own):
                notes.append(f"{heading(provenance)}: {settings}.")
        return notes + self.caveats(ours, explain_sd=explain_sd)

    def caveats(self, ours: pd.DataFrame, *, explain_sd: bool = True) -> list[str]:
        """The caveats of the hubs, and of the metrics in these measured or replayed rows."""
        notes = [f"{hub}: {record.note}" for hub, record in self.manifest.hubs.items() if record.note]
        return notes + self.metric_caveats(ours, explain_sd=explain_sd)

    def metric_caveats(self, ours: pd.DataFrame, *, explain_sd: bool = True) -> list[str]:
        notes = [self.size_note] if self.size_note else []
        for name in ours["metric"].unique():
            metric = self.manifest.metrics[name]
            # Our own caveats name their metric. A plug-in's need not.
            is_plugin = not (name in METRICS or metric.baseline or self.scored_elsewhere)
            if metric.caveat:
                notes.append(f"{metric.label}: {metric.caveat}" if is_plugin else metric.caveat)
        if explain_sd and ours["seed"].nunique() > 1:
            notes.append("± gives the standard deviation over seeds.")
        return notes


def heading(provenance: Provenance) -> str:
    hub, origin, reference = provenance
    return f"{hub}, {origin} in {reference}" if reference else f"{hub}, {origin}"


def new_section(provenance: Provenance, summary: str = "", **keys: str) -> Section:
    return Section(heading(provenance), provenance._asdict() | keys, summary=summary)


def span(values: pd.Series) -> str:
    low, high = values.min(), values.max()
    return f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"


def describe_settings(rows: pd.DataFrame, *, for_print: bool = False) -> str:
    """The settings behind measured or replayed rows of scores, agreement or timings."""

    def said(phrase: str) -> str:
        return _PAPERS_WORDS.get(phrase, phrase) if for_print else phrase

    parts = []
    if "reference" in rows and (records := [name for name in rows["reference"].unique() if name]):
        parts.append(f"from {', '.join(records)}")
    rest = rows[(rows["metric"] == "rest") & rows["alpha"].notna()]  # a file of scores names no settings
    if len(rest):
        weights = [name for name in ("alpha", "gamma") if rest[name].nunique() == 1]
        about = [f"{said(name)} {rest[name].iloc[0]:g}" for name in weights]
        seen = rest[rest["samples"].fillna(0) > 0]
        if len(seen):
            about.append(f"{span(rest['samples'])} images")
            about += [_SOURCE_NOTES.get(name, said(f"source {name}")) for name in seen["source"].unique()]
            about += [f"{name} shift" for name in seen["shift"].unique()]
        parts.append(f"ReST with {', '.join(about if len(seen) else [*about, 'no images'])}")
    if len(labelled := rows.loc[rows["metric"] != "rest", "labelled_samples"].dropna()):
        parts.append(f"{span(labelled)} labelled images")
    read_images = rows[(rows["metric"] != "rest") | (rows["samples"].fillna(0) > 0)]
    parts += [said(f"preprocess {name}") for name in read_images["preprocess"].unique() if name]
    plain = rows[rows["metric"].isin(["leep", "nleep"]) & ~rows["logarithm"].fillna(True).astype(bool)]
    if len(plain):
        names = " and ".join(published.METHOD_LABELS[name] for name in plain["metric"].unique())
        parts.append(f"{names} without the logarithm")
    if (seeds := rows["seed"].nunique()) > 1:
        parts.append(f"mean over {seeds} seeds")
    return "; ".join(parts)
