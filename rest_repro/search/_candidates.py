"""Which models enter a search, and within what limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rest_repro import catalogue
from rest_repro._errors import InputError
from rest_repro.features import EmbeddedModel
from rest_repro.models import ModelSpec, parse_models


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    latency_seconds: float | None = None
    parameters: float | None = None

    def broken_by(self, model: EmbeddedModel) -> str:
        """The limit that a measured model exceeds, or ""."""
        if self.parameters and model.card and model.card.parameters > self.parameters:
            return f"{model.name} is over --max-parameters ({model.card.parameters / 1e6:,.1f} M)."
        if self.latency_seconds and (model.latency_seconds or 0) > self.latency_seconds:
            return f"{model.name} is over --max-latency ({1000 * (model.latency_seconds or 0):,.1f} ms here)."
        return ""


def with_sizes(specs: Sequence[ModelSpec], sizes: Sequence[int]) -> list[ModelSpec]:
    """A candidate for each size that a model takes. One whose size was set, or is fixed, stays as it is."""
    return [sized for spec in specs for sized in _sized(spec, sizes)]


def _sized(spec: ModelSpec, sizes: Sequence[int]) -> Iterator[ModelSpec]:
    entry = catalogue.entry_of(spec.name)
    if not sizes or spec.size or (entry and not entry.resizable):
        yield spec
        return
    for size in dict.fromkeys(sizes):
        sized = replace(spec, name=f"{spec.name}#size={size}", label=f"{spec.label}#size={size}", size=size)
        yield spec if entry and entry.size == size else sized


def catalogue_specs(limits: Limits, sizes: Sequence[int], device: str) -> list[ModelSpec]:
    """In the prior's order. A model that is too slow at its own size may enter at a smaller one."""
    entries = catalogue.candidates(limits.parameters, None, device)
    specs = [
        sized
        for entry, spec in zip(entries, parse_models(entry.name for entry in entries) if entries else (), strict=True)
        for sized in _sized(spec, sizes)
        if not limits.latency_seconds
        or catalogue.estimated_latency(entry, sized.size, device) <= limits.latency_seconds
    ]
    if not specs:
        raise InputError("No model of the catalogue is within these limits. See rest-rank --list-models.")
    return specs


def estimated_latency(spec: ModelSpec, device: str) -> float | None:
    entry = catalogue.entry_of(spec.name.partition("#")[0])
    return entry and catalogue.estimated_latency(entry, spec.size, device)
