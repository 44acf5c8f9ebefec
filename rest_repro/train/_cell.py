"""One cell of the ground-truth table: one model on one target, from the cache where possible."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from rest_repro._errors import InputError, UnreadableImageError
from rest_repro._files import digest_of
from rest_repro._store import Store
from rest_repro.features import Execution, Extractor, PixelStore
from rest_repro.inputs import counted
from rest_repro.models import ModelSpec, Weights
from rest_repro.train._config import TruthConfig, check, protocol
from rest_repro.train._finetune import FineTuner
from rest_repro.train._grid_search import GridSearch
from rest_repro.train._labelled import count_leaked, fingerprint
from rest_repro.train._probe import PROBE_VERSION, probe
from rest_repro.train._splits import Splits


def measure(
    spec: ModelSpec,
    weights: Weights,
    splits: Splits,
    config: TruthConfig,
    *,
    preprocess: str,
    seed: int,
    execution: Execution,
) -> dict[str, Any]:
    """Test accuracy in percent, with the details of training, as JSON. Only the probe reads `preprocess`."""
    check(config)
    if config.method == "none":
        raise InputError("truth=none measures nothing. Choose truth=probe or truth=finetune.")
    if seed < 0:
        raise InputError(f"seed must be at least 0; got {seed}.")
    store = Store("truth", execution.cache)
    title = f"{spec.label} on {splits.train.name}"
    task = (protocol(config), seed, splits.measure.name, fingerprint(splits.train), fingerprint(splits.test))
    if config.method == "probe":
        with PixelStore(execution.cache) as pixels:
            extractor = Extractor(spec, weights, preprocess, execution, pixels)
            key = digest_of("probe", PROBE_VERSION, extractor.key, task)
            outcome = _cached(store, key, splits, lambda: probe(extractor, splits, config, seed, title))
    else:
        tuner = FineTuner(spec, weights, config, splits.measure, execution)
        key = digest_of("finetune", tuner.key, task)
        outcome = _cached(store, key, splits, lambda: GridSearch(tuner, seed, title).run(splits))

    # Names are not in the cache key, so everything that mentions one is added here.
    undecodable = outcome.pop("undecodable")
    notes = [*_notes(splits), *outcome.pop("notes")]
    if undecodable:
        notes.append(f"Skipped {counted(len(undecodable), 'undecodable image')} of {splits.train.name}.")
    return {
        "accuracy": fmean(outcome["repeats"]),
        "measure": splits.measure.name,
        **outcome,
        "splits": {"train": splits.train.description, "test": splits.test.description},
        "skipped": _skipped(splits, undecodable),
        "notes": notes,
    }


def _notes(splits: Splits) -> list[str]:
    notes = [*splits.train.notes, *splits.test.notes]
    if leaked := count_leaked(splits.train, splits.test):
        notes.append(
            f"The training images include copies of {counted(leaked, 'test image')}, which inflates accuracy."
        )
    return list(dict.fromkeys(notes))


def _skipped(splits: Splits, undecodable: dict[str, str]) -> dict[str, dict[str, str]]:
    """For each split, the reason for each skipped image, by name. `undecodable` has reasons by digest."""
    skipped = {}
    for name, split in (("train", splits.train), ("test", splits.test)):
        broken = {
            image.name: undecodable[image.digest] for image in split.images if image.digest in undecodable
        }
        if reasons := split.skipped | broken:
            skipped[name] = reasons
    return skipped


def _cached(store: Store, key: str, splits: Splits, compute: Callable[[], dict]) -> dict[str, Any]:
    with store.claim(key):
        entry = store.read(key)
        if entry and not _now_decodable(splits, entry.header["undecodable"]):
            return entry.header
        outcome = compute()
        store.write(key, outcome)
        return outcome


def _now_decodable(splits: Splits, digests: dict[str, str]) -> bool:
    """Whether an image that was skipped can be read after all, as when a plug-in has been installed."""
    for image in (*splits.train.images, *splits.test.images):
        if image.digest in digests:
            try:
                image.decode()
            except UnreadableImageError:
                continue
            return True
    return False
