"""Write a model folder, which the model's own library loads without this package."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from rest_repro._errors import InputError
from rest_repro._folders import MANIFEST, files_under, without_home
from rest_repro.features import ModelError
from rest_repro.saved._manifest import MODEL_FOLDER, ONNX, README
from rest_repro.saved._model import SavedModel, TrainedModel
from rest_repro.saved._onnx import OnnxError, write_onnx
from rest_repro.saved._open import cause, open_model

if TYPE_CHECKING:
    from rest_repro.saved._forms import Form


def check_savable(model: TrainedModel) -> None:
    """Raises ModelError unless the model's library can rebuild it with the same outputs. Writes nothing."""
    from rest_repro.saved._forms import forms  # it imports torch
    from rest_repro.saved._quiet import quietly

    causes: list[str] = []
    with quietly():
        if next(forms(model, causes), None) is None:
            raise _unsavable(model, causes)


def write_model(model: TrainedModel, folder: Path, about: Sequence[str], *, onnx: bool = False) -> list[str]:
    """Replace `folder` once the new files have been opened and checked. Returns sentences for the terminal.

    `about` is plain text for the README. OnnxError means that everything but model.onnx was saved.
    """
    from rest_repro.saved._quiet import quietly  # it imports torch

    sentences, failure = [], None
    with quietly(), MODEL_FOLDER.replacing(folder) as staging:
        form, opened = _write_verified(model, staging, about)
        if onnx:
            try:
                sentences.append(write_onnx(model, opened, staging / ONNX))
            except OnnxError as error:
                failure = error
            else:
                _describe(form, staging, about)
    if failure:
        raise failure
    return sentences


def _write_verified(model: TrainedModel, staging: Path, about: Sequence[str]) -> tuple[Form, SavedModel]:
    from rest_repro.saved._forms import forms

    causes: list[str] = []
    for form in forms(model, causes):
        form.write(staging)
        _describe(form, staging, about)
        try:
            opened = open_model(staging)
        except InputError as error:
            causes.append(f"its library cannot load what was written ({cause(error.__cause__ or error)})")
        else:
            if form.reference.matches(opened.module(form.reference.images)):
                return form, opened
            causes.append("loaded again, it gives other outputs")
        for name in {MANIFEST, *files_under(staging)}:
            (staging / name).unlink()
    raise _unsavable(model, causes)


def _describe(form: Form, staging: Path, about: Sequence[str]) -> None:
    """Write the README and the manifest for the files that are there."""
    from rest_repro.saved._readme import readme

    text = readme(
        form.manifest, type(form.rebuilt.module.model).__name__, about, onnx=(staging / ONNX).exists()
    )
    (staging / README).write_text(text, encoding="utf-8")
    manifest = {
        MODEL_FOLDER.marker: without_home(form.trained.spec.name),
        "weights_sha256": form.trained.weights.sha256,
        **msgspec.to_builtins(form.manifest),
        "files": [name for name in files_under(staging) if name != MANIFEST],
    }
    (staging / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def _unsavable(model: TrainedModel, causes: Sequence[str]) -> ModelError:
    return ModelError(f"{model.spec.name} cannot be saved: {causes[-1]}. Name another model.")
