"""The content of a result folder."""

from dataclasses import dataclass
from typing import Any

import msgspec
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


def manifest_of(results: Results) -> Manifest:
    """A checked, typed copy of `results.manifest`. The package reads the manifest only through this."""
    return msgspec.convert(results.manifest, Manifest)
