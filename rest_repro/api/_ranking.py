"""The answer of `rank`."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from rest_repro._errors import InputError
from rest_repro.report import (
    describe_ranking,
    describe_results,
    publish,
    ranking_as_dict,
    ranking_fragment,
    standings,
)
from rest_repro.results import Results, VerdictRecord


class Ranking:
    """The answer of `rank`. Print it, or take `to_dataframe()`."""

    def __init__(self, results: Results, *, verbose: bool = False) -> None:
        self._results, self._verbose = results, verbose

    @property
    def winner(self) -> str | None:
        """The model that is shown to be the best, or None where none is."""
        return self._verdict().winner

    @property
    def recommended(self) -> str | None:
        """The first model, unless the labels speak against it. None where nothing was learnt."""
        return self._verdict().recommended

    @property
    def cheaper(self) -> str | None:
        """A markedly cheaper model that the labels cannot tell from the recommended one, or None."""
        return self._verdict().cheaper

    @property
    def verdict(self) -> str:
        """How far to trust the ranking, in plain sentences."""
        return " ".join(self._verdict().sentences)

    @property
    def predictions(self) -> pd.DataFrame | None:
        """The recommended model's, for each image: path, split, label, predicted and confidence.

        A training image has its out-of-fold prediction. None without labels, or without a recommended model.
        """
        return self._results.predictions

    @property
    def results(self) -> Results:
        """Every table and the manifest, as `read_results` gives them."""
        return self._results

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each model, best first: rank, model, a column for each metric, cost and estimate."""
        return standings(self._results, self._verdict())

    def to_dict(self) -> dict[str, Any]:
        """What `rest-rank --json` prints, but for the result folder."""
        return ranking_as_dict(self._results, self._verdict())

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Write a result folder with `report.html`, and return its path."""
        folder = Path(out).expanduser()
        publish(self._results, folder)
        return folder

    def __repr__(self) -> str:
        if verdict := self._results.record.verdict:
            return describe_ranking(self._results, verdict, verbose=self._verbose)
        return describe_results(self._results)

    def _repr_html_(self) -> str | None:
        verdict = self._results.record.verdict
        return ranking_fragment(self._results, verdict) if verdict else None

    def _verdict(self) -> VerdictRecord:
        verdict = self._results.record.verdict
        if verdict is None:
            raise InputError(
                "These results hold several rankings, not one. Print them, or read `.results.scores`."
            )
        return verdict
