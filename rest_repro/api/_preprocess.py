"""Try `squash` against each model's own centre crop, where that would cut off much of the images."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from rest_repro._errors import OutOfTimeError, UnreadableImageError
from rest_repro._progress import log
from rest_repro._records import LazyImage, Settings
from rest_repro._store import remembered
from rest_repro.features import Execution, Located, embed, sample
from rest_repro.inputs import ImageSet, Sampler, counted
from rest_repro.scoring import Estimates, estimate

TRIAL_IMAGES = 300
_PROBED = 16
# An image is elongated where its central square leaves out over a third, as it does past 3:2.
_ELONGATED, _ELONGATED_SHARE = 1.55, 1 / 4


def choose_preprocess(
    dataset: ImageSet,
    models: Callable[[], Located],
    settings: Settings,
    execution: Execution,
    measure: str = "auto",
    images: int = TRIAL_IMAGES,
) -> tuple[ImageSet, Settings]:
    """The settings with the better `preprocess`, and the data set with a note where the two were tried.

    The trial's images are the first of the labelled sample, so the winner's features are used again.
    """
    target = Sampler(dataset)
    if not dataset.annotations.can_be_learnt or not _are_elongated(target.random(_PROBED, settings.seed)):
        return dataset, settings
    log.info("The images are elongated, so a centre crop is tried against squashing them.")
    trial = replace(settings, labelled_samples=min(images, settings.labelled_samples or images))

    def tried(preprocess: str, located: Located) -> tuple[Estimates, Located, int]:
        samples = sample(target, None, replace(trial, preprocess=preprocess), ["data"])
        embeddings = embed(samples, located, replace(execution, times_latency=False))
        geometries = {
            one.name: one.card.preprocessing.geometry for one in embeddings.entries if one.card.preprocessing
        }
        crops = {name for name, geometry in geometries.items() if geometry.resize != geometry.size}
        cropping = Located([model for model in located.models if model[0].name in crops])
        return estimate(embeddings, measure, execution.cache), cropping, len(embeddings.samples.rows["data"])

    try:
        native, cropping, count = tried("native", models())
        if not (cropping.models and native.comparison.models):
            return dataset, settings
        squashed = tried("squash", cropping)[0]
    except OutOfTimeError:
        return _noted(
            dataset, "The budget left no time to try preprocess squash on these elongated images."
        ), settings
    if not (names := [name for name in squashed.comparison.models if name in native.comparison.models]):
        return dataset, settings
    before, after = (
        fmean(one.comparison.models[name].figure.value for name in names) for one in (native, squashed)
    )
    squash, text = after > before, ("{:.1f}%" if native.measure.percent else "{:.2f}").format
    note = (
        f"The images are elongated, and are {'squashed to a square' if squash else 'centre-cropped'}. "
        f"On {counted(count, 'image')}, the models' {native.measure.name} averaged {text(before)} with their "
        f"own crop and {text(after)} with squash. Set preprocess to choose yourself."
    )
    return _noted(dataset, note), replace(settings, preprocess="squash") if squash else settings


def _noted(dataset: ImageSet, note: str) -> ImageSet:
    return replace(dataset, notes=[*dataset.notes, note])


def _are_elongated(probed: ImageSet) -> bool:
    def share() -> float:
        return fmean([_aspect(image) > _ELONGATED for image in probed.images] or [0])

    # Remembered, so that a run whose features are all cached decodes nothing.
    return bool(
        remembered(("elongated", _ELONGATED, [one.digest for one in probed.images]), share)
        >= _ELONGATED_SHARE
    )


def _aspect(image: LazyImage) -> float:
    with suppress(UnreadableImageError):
        size = image.decode().size
        return max(size) / min(size)
    return 1.0
