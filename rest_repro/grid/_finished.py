"""A note in the cache of each model that is finished on a target, so that a later plan leaves it out."""

from rest_repro._files import digest_of
from rest_repro._records import Settings
from rest_repro._store import Store
from rest_repro.features import SAMPLING_SETTINGS
from rest_repro.grid._study import Study
from rest_repro.inputs import DataSpec
from rest_repro.scoring import Scores

_VERSION = 2


def note_finished(study: Study, target: DataSpec, scores: Scores) -> None:
    store, samples = Store("finished", study.execution.cache), scores.samples
    size = samples.sets["target"].description["images"] if samples.sets else 0
    for model in scores.embeddings.entries:
        if model.key:
            place = target, size, samples.settings, model.name, model.card.sha256
            metrics, roles = finished(study, *place)
            header = [sorted({*metrics, *scores.measurements[model.name]}), sorted({*roles, *samples.rows})]
            store.offer(_key(study, *place), header)


def finished(
    study: Study, target: DataSpec, size: int, settings: Settings, model: str, weights: str | None
) -> tuple[list[str], list[str]]:
    """The metrics that were measured, and the roles that were embedded. `weights` is their hash."""
    entry = Store("finished", study.execution.cache).read(_key(study, target, size, settings, model, weights))
    metrics, roles = entry.header if entry else ([], [])
    return metrics, roles


def _key(
    study: Study, target: DataSpec, size: int, settings: Settings, model: str, weights: str | None
) -> str:
    sampling = [getattr(settings, name) for name in (*SAMPLING_SETTINGS, "preprocess")]
    images = target.name, target.split, None if target.kind == "named" else size
    return digest_of(_VERSION, model, weights, images, sampling, study.execution.precision)
