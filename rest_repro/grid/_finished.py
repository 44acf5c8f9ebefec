"""A note in the cache of each model that is finished on a target, so that a later plan leaves it out."""

from rest_repro._files import digest_of
from rest_repro._records import Settings
from rest_repro._store import Store
from rest_repro.features import SAMPLING_SETTINGS
from rest_repro.grid._study import Hub, Study
from rest_repro.inputs import DataSpec
from rest_repro.scoring import Scores

_VERSION = 3


def note_finished(study: Study, hub: Hub, target: DataSpec, scores: Scores) -> None:
    store, samples = Store("finished", study.execution.cache), scores.samples
    size = samples.sets["target"].description["images"] if samples.sets else 0
    for model in scores.embeddings.entries:
        if model.key:
            place = hub, target, size, samples.settings, model.name, model.card.sha256
            metrics, roles = finished(study, *place)
            header = [sorted({*metrics, *scores.measurements[model.name]}), sorted({*roles, *samples.rows})]
            store.offer(_key(study, *place), header)


def finished(
    study: Study, hub: Hub, target: DataSpec, size: int, settings: Settings, model: str, weights: str | None
) -> tuple[list[str], list[str]]:
    """The metrics that were measured, and the roles that were embedded. `weights` is their hash."""
    key = _key(study, hub, target, size, settings, model, weights)
    entry = Store("finished", study.execution.cache).read(key)
    metrics, roles = entry.header if entry else ([], [])
    return metrics, roles


def _key(
    study: Study, hub: Hub, target: DataSpec, size: int, settings: Settings, model: str, weights: str | None
) -> str:
    sampling = [getattr(settings, name) for name in (*SAMPLING_SETTINGS, "preprocess")]
    images = target.name, target.split, None if target.kind == "named" else size
    input_size = next((spec.size for spec in hub.specs if spec.name == model), None)
    return digest_of(_VERSION, model, weights, input_size, images, sampling, study.execution.precision)
