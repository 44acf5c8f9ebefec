"""The one rule for saving over embeddings, which may be their only copy: no features may be lost."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro.features._model import EmbeddedModel
from rest_repro.features._samples import Samples
from rest_repro.features._saved import EMBEDDINGS_FOLDER, Saved, read_folder
from rest_repro.inputs import ImageSet, counted, some


def saved_models(folder: Path) -> list[str]:
    """The names of the models whose embeddings the folder holds, if it holds any."""
    saved = _saved_in(folder)
    return [model.name for model in saved.models] if saved else []


def check_replaceable(folder: Path, samples: Samples, weights: Mapping[str, str | None], dtype: str) -> None:
    """Refuse embeddings that would lack some of the folder's. No network need have run yet.

    `weights` has the hash of each model's weights, by name.
    """
    if (saved := _saved_in(folder)) is None:
        return
    _check_models(folder, saved, weights)
    was, now = saved.samples.settings, samples.settings
    for name, old, new in (
        ("preprocess", was.preprocess, now.preprocess),
        ("precision", saved.dtype, dtype),
        ("source", now.source if was.source == "none" else was.source, now.source),
    ):
        if old != new:
            raise _refusal(folder, f"embeddings made with {name} '{old}'")
    if lost := _lost_images(saved.samples.sets["target"], samples.sets["target"]):
        raise _refusal(folder, f"the embeddings of {counted(lost, 'other image')}")


def check_arrays_replaceable(folder: Path, models: Sequence[EmbeddedModel]) -> None:
    """The same for features that came as arrays, whose images are known only by those features."""
    if (saved := _saved_in(folder)) is None:
        return
    _check_models(folder, saved, dict.fromkeys(model.name for model in models))
    new = {model.name: model for model in models}
    for model in saved.models:
        kept = {row.tobytes() for row in new[model.name].load().penultimate}
        if any(row.tobytes() not in kept for row in model.load().penultimate):
            raise _refusal(folder, f"other features under the name {model.name}")


def _saved_in(folder: Path) -> Saved | None:
    return None if EMBEDDINGS_FOLDER.manifest(folder) is None else read_folder(folder, checked=())


def _check_models(folder: Path, saved: Saved, weights: Mapping[str, str | None]) -> None:
    if lost := [model.name for model in saved.models if model.name not in weights]:
        raise _refusal(folder, f"the embeddings of {some(lost)}")
    if changed := [model.name for model in saved.models if model.card.sha256 != weights[model.name]]:
        raise _refusal(folder, f"embeddings by other weights of {some(changed)}")


def _lost_images(old: ImageSet, new: ImageSet) -> int:
    digests = {image.digest for image in new.images}
    # A file that could not be decoded last time will give way again, to an image that the folder has.
    replaceable = sum(name in old.skipped for name in new.names)
    return max(0, len({image.digest for image in old.images} - digests) - replaceable)


def _refusal(folder: Path, held: str) -> InputError:
    return InputError(
        f"{folder} holds {held}, which saving there would delete. "
        "Name another folder, or delete that one first."
    )
