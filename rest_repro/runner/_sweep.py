"""Merge the result folders of a sweep's jobs into one."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from rest_repro._errors import InputError
from rest_repro._records import MEASURED, REPORTED
from rest_repro.results import TABLE_COLUMNS, Results

# These have columns of their own.
_UNLABELLED = {"hub", "target", "target.path", "seed"}


def combine(jobs: Sequence[Results]) -> Results:
    """Each job's rows get a `variant` that names the values in which the job differs from the others."""
    labels = _labels([job.manifest["overrides"] for job in jobs])
    tables = {
        name: _concatenated(
            [_labelled(getattr(job, name), label) for job, label in zip(jobs, labels, strict=True)]
        )
        for name in TABLE_COLUMNS
    }
    if tables["ground_truth"].duplicated(["hub", "model", "target"]).any():
        raise InputError(
            "The sweep's jobs have different ground truths, so they cannot share a table. Each job's own "
            "result folder is in the sweep's folder."
        )
    manifest: dict[str, Any] = {}
    for job, label in zip(jobs, labels, strict=True):
        own = {
            "variants": [_joined(variant, label) for variant in job.manifest["variants"]],
            "samples": [
                sample | {"variant": _joined(sample["variant"], label)} for sample in job.manifest["samples"]
            ],
            "jobs": [{"variant": label, **{key: job.manifest[key] for key in ("overrides", "settings")}}],
        }
        manifest = _merged(manifest, job.manifest | own)
    first, *others = (job.manifest for job in jobs)
    manifest["overrides"] = [
        one for one in first["overrides"] if all(one in job["overrides"] for job in others)
    ]
    manifest["settings"] = {
        key: value
        for key, value in first["settings"].items()
        if all(job["settings"][key] == value for job in others)
    }
    return Results(**tables, manifest=manifest)


def _labels(overrides: list[list[str]]) -> list[str]:
    def varies(override: str) -> bool:
        return override.partition("=")[0] not in _UNLABELLED and any(override not in job for job in overrides)

    return [" ".join(filter(varies, job)) for job in overrides]


def _joined(variant: str, label: str) -> str:
    return f"{variant} {label}".strip()


def _labelled(table: pd.DataFrame, label: str) -> pd.DataFrame:
    if "variant" not in table:
        return table
    # A printed number is the same in every job, and is kept once.
    ours = (table["origin"] == MEASURED) | (table["alpha"].notna() & (table["origin"] != REPORTED))
    return table.assign(
        variant=table["variant"].mask(ours, [_joined(variant, label) for variant in table["variant"]])
    )


def _concatenated(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True).drop_duplicates(ignore_index=True)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old[key], value) if key in old else value for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return old
