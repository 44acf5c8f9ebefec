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
from rest_repro.train import _probe, _search
from rest_repro.train._config import TruthConfig, check, protocol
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
    """Test accuracy in percent, and how it came about, as JSON. Only the probe reads `preprocess`."""
    check(config)
    if config.method == "none":
        raise InputError("truth=none measures nothing. Choose truth=probe or truth=finetune.")
    if seed < 0:
        raise InputError(f"seed must be at least 0; got {seed}.")
    store = Store("truth", execution.cache)
    title = f"{spec.label} on {splits.name}"
    task = (protocol(config), seed, splits.measure.name, splits.train.fingerprint, splits.test.fingerprint)
    if config.method == "probe":
        with PixelStore(execution.cache) as pixels:
            extractor = Extractor(spec, weights, preprocess, execution, pixels)
            key = digest_of("probe", _probe.VERSION, extractor.key, task)
            outcome = _cached(
                store, key, splits, lambda: _probe.probe(extractor, splits, config, seed, title)
            )
    else:
        search = _search.GridSearch(spec, weights, splits, config, seed, execution, store, title)
        outcome = _cached(store, digest_of("finetune", search.key, task), splits, search.run)

    # Names are no part of the key, so whatever holds one is added here.
    undecodable = outcome.pop("undecodable")
    notes = [*splits.notes(), *outcome.pop("notes")]
    if undecodable:
        notes.append(f"Skipped {counted(len(undecodable), 'undecodable image')} of {splits.name}.")
    return {
        "accuracy": fmean(outcome["repeats"]),
        "measure": splits.measure.name,
        **outcome,
        "splits": splits.description,
        "skipped": splits.skipped(undecodable),
        "notes": notes,
    }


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
