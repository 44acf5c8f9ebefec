"""Estimate a model's latency on this machine, from its published costs and a few networks timed here."""

import functools
from collections.abc import Sequence
from pathlib import Path

from rest_repro._store import cache_root
from rest_repro.models import Entry, entries

# Quick to time, and ranging from overhead-bound to compute-bound.
CALIBRATION = (
    "timm:mobilenetv3_small_100.lamb_in1k",
    "timm:efficientnet_b0.ra_in1k",
    "timm:convnext_atto.d2_in1k",
    "timm:deit_tiny_patch16_224.fb_in1k",
    "timm:resnet34.a1_in1k",
    "timm:deit_small_patch16_224.fb_in1k",
)


def estimated_latency(entry: Entry, size: int | None = None, device: str = "cpu") -> float:
    """Seconds for one image in float32, at `size` pixels or else the model's own."""
    return predicted(_calibration(device, cache_root()), entry, size)


def predicted(weights: Sequence[float], entry: Entry, size: int | None = None) -> float:
    return sum(weight * term for weight, term in zip(weights, _terms(entry, size), strict=True))


def fitted(seconds: dict[str, float]) -> list[float]:
    """The weights, none negative, that give these models' times with the least relative error."""
    from scipy.optimize import nnls

    rows = [[term / time for term in _terms(entries()[name])] for name, time in seconds.items()]
    return nnls(rows, [1.0] * len(rows))[0].tolist()


def _terms(entry: Entry, size: int | None = None) -> tuple[float, ...]:
    area = ((size or entry.size) / entry.size) ** 2
    return 1.0, entry.cpu_ms * area, entry.gmacs * area


@functools.cache
def _calibration(device: str, cache: Path) -> list[float]:
    from rest_repro import features

    execution = features.Execution(device=device, cache=cache)
    return fitted({name: features.architecture_latency(name, execution) for name in CALIBRATION})
