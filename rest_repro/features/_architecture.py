"""What an architecture costs, found before its weights are downloaded."""

from typing import NamedTuple

from rest_repro import models
from rest_repro._files import digest_of
from rest_repro._progress import log
from rest_repro._store import Store, remembered
from rest_repro.features._execution import Execution
from rest_repro.features._timings import least_time

_VERSION = 1


class FeatureShape(NamedTuple):
    width: int  # of the features
    logits: int
    pixel_bytes: int  # of one input image


def feature_shape(spec: models.ModelSpec, preprocess: str, *, may_load: bool) -> FeatureShape | None:
    """None where it cannot be known. Without `may_load`, only the cache answers, so torch is not needed."""
    try:
        own_size = preprocess == "native"  # crop and squash give one size
        key = ("shape", _VERSION, models.architecture_key(spec), own_size)
        found = remembered(key, lambda: _shape(spec, preprocess) if may_load else None)
    except Exception:  # the run itself names whatever is wrong with the model
        log.debug("%s could not be built.", spec.name, exc_info=True)
        return None
    return found and FeatureShape(*found)


def architecture_latency(name: str, execution: Execution) -> float:
    """Seconds for one image, measured and cached as for a model in a ranking, but without a download."""

    def measure() -> float:
        from rest_repro.features._latency import latency

        log.info("Timing %s on this machine.", name)
        (spec,) = models.parse_models([name])
        device, network = execution.torch_device(), models.load_for_timing(spec)
        return latency(network.module, network.native.size, device)

    key = digest_of("timing", _VERSION, name, models.library_version("torch"), execution.hardware())
    seconds = least_time(Store("facts", execution.cache), key, measure)
    assert seconds is not None
    return seconds


def _shape(spec: models.ModelSpec, preprocess: str) -> FeatureShape:
    import torch

    network = models.load_for_timing(spec)
    image = torch.zeros(1, 3, *network.geometry(preprocess).size)
    with torch.inference_mode():
        features, logits = network.module(image)
    return FeatureShape(features.shape[1], 0 if logits is None else logits.shape[1], image.numel())
