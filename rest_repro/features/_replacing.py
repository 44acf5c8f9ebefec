"""The one rule for saving over embeddings, which may be their only copy: no features may be lost."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rest_repro._errors import InputError
from rest_repro._records import ModelCard
from rest_repro.features._model import EmbeddedModel
from rest_repro.features._samples import SAMPLING_SETTINGS, Samples
from rest_repro.features._saved import EMBEDDINGS_FOLDER, Saved, read_folder
from rest_repro.inputs import ImageSet, counted, some


def saved_in(folder: Path) -> Saved | None:
    """The embeddings that the folder holds, if it holds any. Their files are not checked."""
    return None if EMBEDDINGS_FOLDER.manifest(folder) is None else read_folder(folder, checked=())


def check_replaceable(folder: Path, samples: Samples, cards: Mapping[str, ModelCard], dtype: str) -> None:
    """Refuse embeddings that would lack some of the folder's.

    `cards` are by model. Before any network has run, they need hold only the hash of the weights.
    """
    if (saved := saved_in(folder)) is None:
        return
    _check_models(folder, saved, cards)
    was, now = saved.samples.settings, samples.settings
    for name, old, new in (
        ("preprocess", was.preprocess, now.preprocess),
        ("precision", saved.dtype, dtype),
        ("source", now.source if was.source == "none" else was.source, now.source),
    ):
        if old != new:
            raise _refusal(folder, f"embeddings made with {name} '{old}'")
    for model in saved.models:
        card = cards[model.name]
        if card.preprocessing and _reading(card) != _reading(model.card):
            raise _refusal(folder, f"embeddings by {model.name} with other input settings or layers")
    for side, images in saved.samples.sets.items():
        if lost := _lost_images(images, samples, side):
            changed = [name for name in SAMPLING_SETTINGS if getattr(was, name) != getattr(now, name)]
            how = f" (sampled with {changed[0]}={getattr(was, changed[0])})" if changed else ""
            raise _refusal(folder, f"the features of {counted(lost, 'other image')} of {images.name}{how}")


def check_arrays_replaceable(folder: Path, models: Sequence[EmbeddedModel]) -> None:
    """The same for features that came as arrays, whose images are known only by those features."""
    if (saved := saved_in(folder)) is None:
        return
    _check_models(folder, saved, {model.name: model.card for model in models})
    new = {model.name: model for model in models}
    for model in saved.models:
        kept = {row.tobytes() for row in new[model.name].load().penultimate}
        if any(row.tobytes() not in kept for row in model.load().penultimate):
            raise _refusal(folder, f"other features under the name {model.name}")


def _check_models(folder: Path, saved: Saved, cards: Mapping[str, ModelCard]) -> None:
    if lost := [model.name for model in saved.models if model.name not in cards]:
        raise _refusal(folder, f"the embeddings of {some(lost)}")
    if changed := [model.name for model in saved.models if model.card.sha256 != cards[model.name].sha256]:
        raise _refusal(folder, f"embeddings by other weights of {some(changed)}")


def _reading(card: ModelCard) -> object:
    """What else decides the features that some weights give."""
    return card.preprocessing, [layer and layer.name for layer in (card.penultimate, card.classifier)]


def _lost_images(old: ImageSet, samples: Samples, side: str) -> int:
    new = samples.sets[side].images if side in samples.sets else []
    lost = len({image.digest for image in old.images} - {image.digest for image in new})
    if samples.without is None:
        return lost
    # Nothing is decoded yet. A file that was undecodable last time will give way again, in each sample.
    undecodable = sum(image.name in old.skipped for image in new)
    return max(0, lost - undecodable * len(samples.rows) * max(1, len(samples.selections)))


def _refusal(folder: Path, held: str) -> InputError:
    return InputError(
        f"{folder} holds {held}, which saving there would delete. "
        "Name another folder, or delete that one first."
    )
