"""The work that a run has left, in images, bytes and seconds. Each finished part is noted in the cache."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from rest_repro import inputs, models
from rest_repro._files import digest_of
from rest_repro._records import Metric, Settings
from rest_repro._store import Store
from rest_repro.features import PIXEL_FILE_BYTES, ROLES, SAMPLING_SETTINGS, Pace, drop_features
from rest_repro.metrics import LEAD_ROWS
from rest_repro.run._saving import is_target_saved
from rest_repro.run._study import Hub, Images, Study
from rest_repro.scoring import HubScores, roles_of

_SAMPLE = "sample of "  # marks an embedded role among the names of finished metrics
_FLOAT_BYTES = 4
_DIGEST_BYTES = 70  # that names each row in the cache
# One core's seconds for N images, D features and C classes: a for each 1e9 of N D D, and b of N D C.
# Fitted to `make rehearsal-sizes`: docs/data.md. Other metrics are not timed.
_SCORING_COST = {
    "rest": (0.0, 0.0),
    "leep": (0.018, 0.0),
    "nleep": (0.39, 0.87),
    "logme": (0.045, 0.12),
    "pactran": (0.082, 5.7),
    "rankme": (0.039, 0.05),
    "sfda": (0.07, 0.21),
    "etran_energy": (0.024, 0.05),
    "etran": (0.032, 0.05),
    "lead": (0.36, 8.3),
}
_MOST_ROWS = {"lead": LEAD_ROWS}  # it draws a subset


@dataclass(frozen=True)
class Work:
    """What is left for one model on one target."""

    hub: Hub
    spec: models.ModelSpec
    images: int  # of the target, to pass through the network
    source_images: int
    scored: Sequence[tuple[Metric, int]]  # each measurement still to make, with its number of images
    classes: int | None

    @property
    def passes(self) -> int:
        return self.images + self.source_images

    def feature_bytes(self, pace: Pace, dtype: str) -> int:
        # After a pass in 16 bits, the head does not give the logits back.
        columns = pace.width + (0 if dtype == "float32" else pace.logits)
        return self.passes * columns * _FLOAT_BYTES

    def index_bytes(self) -> int:
        return self.passes * _DIGEST_BYTES

    def pixel_bytes(self, pace: Pace) -> int:
        return min(PIXEL_FILE_BYTES, self.passes * pace.pixel_bytes) if len(self.hub.specs) > 1 else 0

    def scoring_seconds(self, pace: Pace) -> float:
        timed = ((one.name, rows) for one, rows in self.scored if is_timed(one))
        costs = ((_SCORING_COST[name], min(rows, _MOST_ROWS.get(name, rows))) for name, rows in timed)
        return sum(n * pace.width * (a * pace.width + b * (self.classes or 1)) for (a, b), n in costs) / 1e9


def is_timed(metric: Metric) -> bool:
    return bool(metric.code) and metric.name in _SCORING_COST


def work_left(study: Study, hubs: Sequence[Hub], target: Images) -> list[Work] | None:
    """None where the number of the target's images cannot be known yet."""
    size, classes = (
        (len(target), target.class_count)
        if isinstance(target, inputs.ImageSet)
        else inputs.expected_size(target)
    )
    if size is None:
        return None
    return [work for hub in hubs for work in _work_of_hub(study, hub, target, size, classes)]


def note_finished(study: Study, target: Images, finished: Sequence[HubScores]) -> None:
    """Once a hub is scored on a target under all its settings: tell later plans, and free the cache."""
    store = Store("finished", study.execution.cache)
    for scores in finished:
        sets, settings = scores.samples.sets, scores.samples.settings
        size = sets["target"].description["images"] if sets else 0
        roles = [_SAMPLE + role for role in scores.samples.rows]
        for model in scores.models:
            if model.key:
                key = _key(study, target, size, settings, model.name, model.weights_sha256)
                store.offer(key, sorted({*_finished(store, key), *scores.measurements[model.name], *roles}))
        drop_features(scores.models, scores.samples, study.execution)


def _work_of_hub(study: Study, hub: Hub, target: Images, size: int, classes: int | None) -> Iterator[Work]:
    store = Store("finished", study.execution.cache)
    saving = bool(study.save_to) and not is_target_saved(study, hub, target)
    for spec in hub.specs:
        weights, scored = _hash_if_here(spec), []
        wanted: dict[tuple[str, int], int] = {}  # by role and seed
        for settings in study.settings(hub):
            names = _finished(store, _key(study, target, size, settings, spec.name, weights))
            todo = [metric for metric in study.metrics if metric.name not in names or not metric.is_cached]
            drawn = _drawn(settings, size, classes)
            kept = study.execution.keeps(max(drawn.values()))
            held = {role for role in ROLES if kept and _SAMPLE + role in names}
            roles: Iterable[str] = ROLES if saving else () if study.save_to else roles_of(todo, settings)
            for role in set(roles) - held:
                wanted[role, settings.seed] = max(wanted.get((role, settings.seed), 0), drawn[role])
            # Settings that differ only in how a hub is combined share their measurements.
            shared = replace(settings, variant="", alpha=0, gamma=1)
            scored += [(metric, drawn["data"], shared) for metric in todo]
        of_source = sum(count for (role, _), count in wanted.items() if role == "source")
        images = min(size, sum(wanted.values()) - of_source)
        distinct = {(metric.name, settings): (metric, rows) for metric, rows, settings in scored}
        yield Work(hub, spec, images, of_source if study.source else 0, list(distinct.values()), classes)


def _drawn(settings: Settings, size: int, classes: int | None) -> dict[str, int]:
    """The number of images in each role's sample. Those without a label are counted with `data`."""
    pair = min(size, settings.sample_size(classes))
    caps = (size, settings.labelled_samples, (settings.labelled_per_class or 0) * (classes or 0))
    return {"target": pair, "source": pair, "data": min(cap for cap in caps if cap), "unlabelled": 0}


def _key(study: Study, target: Images, size: int, settings: Settings, *model: str | None) -> str:
    named = isinstance(target, inputs.DataSpec) and target.kind == "named"
    drawing = [getattr(settings, name) for name in (*SAMPLING_SETTINGS, "preprocess")]
    images = target.name, target.split, None if named else size
    return digest_of(model, images, drawing, study.execution.precision)


def _finished(store: Store, key: str) -> list[str]:
    return entry.header if (entry := store.read(key)) else []


def _hash_if_here(spec: models.ModelSpec) -> str | None:
    with suppress(Exception):  # the run names whatever is wrong with the model
        return None if spec.module else models.locate(spec, download=False).sha256
    return None
