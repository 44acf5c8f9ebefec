"""The answer of `rank`."""

import os
from pathlib import Path

import pandas as pd

from rest_repro._errors import InputError
from rest_repro.report import describe_results, publish, ranking_fragment, standings
from rest_repro.results import Results, Verdict, manifest_of


class Ranking:
    """The answer of `rank`. Print it, or take `to_dataframe()`."""

    def __init__(self, results: Results) -> None:
        self._results = results

    @property
    def winner(self) -> str | None:
        """The first model's name, or None where a tie or resampling leaves no clear winner."""
        return self._verdict().winner

    @property
    def verdict(self) -> str:
        """How far to trust the ranking, in plain sentences."""
        return " ".join(self._verdict().sentences)

    @property
    def results(self) -> Results:
        """Every table and the manifest, as `read_results` gives them."""
        return self._results

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each model, best first: rank, model, a column for each metric, and the model's cost."""
        return standings(self._results, self._verdict())

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Write a result folder with `report.html`, and return its path."""
        folder = Path(out).expanduser()
        publish(self._results, folder)
        return folder

    def __repr__(self) -> str:
        return describe_results(self._results)

    def _repr_html_(self) -> str | None:
        verdict = manifest_of(self._results).verdict
        return ranking_fragment(self._results, verdict) if verdict else None

    def _verdict(self) -> Verdict:
        verdict = manifest_of(self._results).verdict
        if verdict is None:
            raise InputError(
                "These results are a study's, not one ranking's. Print them, or read `.results.scores`."
            )
        return verdict
