"""A run's results in memory."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from rest_repro.results._manifest import Manifest


@dataclass(frozen=True)
class Results:
    """The tables of a run, and its manifest as the dictionary that `manifest.json` holds."""

    scores: pd.DataFrame
    components: pd.DataFrame
    agreement: pd.DataFrame
    ground_truth: pd.DataFrame
    timings: pd.DataFrame
    manifest: dict[str, Any]
    predictions: pd.DataFrame | None = (
        None  # of the recommended model, where there is one ranking with labels
    )

    @cached_property
    def record(self) -> Manifest:
        """The manifest as its checked type. The package reads it only through this, and never edits it."""
        return Manifest.from_dict(_upgraded(self.manifest))

    def with_record(self, **changes: Any) -> Self:
        """A copy with these fields of the manifest changed. Keys that this release does not know are kept."""
        return replace(self, manifest=self.manifest | replace(self.record, **changes).to_dict())


def _upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """Folders up to commit 134075a say only in words that a gap is about a model, and what kind it is."""
    gaps = []
    for gap in manifest.get("not_measured", ()):
        if "model" not in gap and gap["what"].startswith("model "):
            model = gap["what"].removeprefix("model ")
            gap = gap | {"model": model, "cause": re.split(r"\.\s| \(", gap["reason"].replace(model, ""))[0]}
        gaps.append(gap)
    return manifest | {"not_measured": gaps}
