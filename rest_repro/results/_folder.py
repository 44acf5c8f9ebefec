"""A run's results as a folder."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._folders import MANIFEST, FolderKind, files_under, without_home
from rest_repro.results._manifest import FORMAT_VERSION, TO_LABEL, Manifest
from rest_repro.results._predictions import PREDICTIONS, read_predictions
from rest_repro.results._results import Results
from rest_repro.results._tables import TABLE_COLUMNS, read_table, write_csv

RESULT_FOLDER = FolderKind("result folder", marker="hubs", version=FORMAT_VERSION)


def read_results(folder: str | os.PathLike[str]) -> Results:
    """Open a result folder. Each CSV becomes the DataFrame of its name, and `.manifest` is a dictionary."""
    path = Path(folder).expanduser()
    tables = {}
    with RESULT_FOLDER.reading(path):
        manifest, _ = RESULT_FOLDER.read(path, Manifest)
        for name in TABLE_COLUMNS:
            try:
                tables[name] = read_table(name, path / f"{name}.csv")
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot read {path / name}.csv: {error}") from error
        is_ours = PREDICTIONS in manifest.get("files", ())
        predictions = (
            read_predictions(path / PREDICTIONS) if is_ours and (path / PREDICTIONS).exists() else None
        )
    return Results(**tables, manifest=manifest, predictions=predictions)


@contextmanager
def result_folder(results: Results, folder: Path) -> Iterator[Path]:
    """Stage `results` and let the caller add files. Together they then replace ours in `folder`."""
    with RESULT_FOLDER.replacing(folder) as staging:
        for name in TABLE_COLUMNS:
            write_csv(getattr(results, name), staging / f"{name}.csv")
        if results.predictions is not None:
            write_csv(results.predictions, staging / PREDICTIONS)
        yield staging
        # The user fills that one in, so the next run must not take it for ours and delete it.
        files = [name for name in files_under(staging) if name != TO_LABEL]
        manifest = without_home(results.manifest | {"files": files})
        text = json.dumps(manifest, indent=1, ensure_ascii=False, default=str)
        (staging / MANIFEST).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
