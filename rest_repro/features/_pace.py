"""What each image will cost one model in disk and time, tried out before its weights are downloaded."""

import statistics
from contextlib import closing
from itertools import repeat
from typing import NamedTuple

import numpy as np

from rest_repro import models
from rest_repro._progress import log
from rest_repro._store import remembered
from rest_repro.features._execution import Execution
from rest_repro.features._extractor import MOST_DECODERS
from rest_repro.features._threads import usable_cores

_VERSION = 1
_FEWEST_BATCHES, _TRIAL_SECONDS = 3, 0.5
_DECODE_SECONDS = 0.005  # of one core, to decode and resize a JPEG file of about 500 x 400 pixels


class Pace(NamedTuple):
    width: int  # of the features
    logits: int
    pixel_bytes: int
    seconds: float


def pace_of(spec: models.ModelSpec, preprocess: str, execution: Execution, *, trial: bool) -> Pace | None:
    """None where it cannot be known. Without `trial`, only an earlier one answers, so torch is not needed."""
    try:
        architecture = models.architecture_key(spec)
        own_size = preprocess == "native"  # crop and squash give one size
        key = ("pace", _VERSION, architecture, own_size, execution.precision, execution.hardware())
        found = remembered(key, lambda: _tried(spec, preprocess, execution) if trial else None)
    except Exception:  # the run itself names whatever is wrong with the model or the device
        log.debug("%s could not be timed.", spec.name, exc_info=True)
        return None
    return found and Pace(*found)


def architecture_latency(spec: models.ModelSpec, execution: Execution) -> float:
    """Seconds for one image, measured as for a model in a ranking, but without a download."""
    from rest_repro.features._latency import latency

    device, network = execution.torch_device(), models.load_for_timing(spec)
    return latency(network.module, network.native.size, device)


def _tried(spec: models.ModelSpec, preprocess: str, execution: Execution) -> Pace:
    from rest_repro.features._engine import Engine

    device, network = execution.torch_device(), models.load_for_timing(spec)
    geometry = network.geometry(preprocess)
    image = np.random.default_rng(0).integers(0, 256, (*geometry.size, 3), np.uint8)
    each: list[float] = []
    spent = 0.0
    with closing(Engine(network, geometry, device, execution.dtype).run(repeat(image))) as batches:
        next(batches)  # warms up
        while len(each) < _FEWEST_BATCHES or spent < _TRIAL_SECONDS:
            features, seconds = next(batches)
            each.append(seconds / len(features.penultimate))
            spent += seconds
    forward, decoding = statistics.median(each), _DECODE_SECONDS / min(usable_cores(), MOST_DECODERS)
    return Pace(
        features.penultimate.shape[1],
        0 if features.logits is None else features.logits.shape[1],
        image.nbytes,
        forward + decoding if device.type == "cpu" else max(forward, decoding),
    )
