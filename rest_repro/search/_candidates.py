"""Which models enter a search, and within what limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rest_repro import catalogue
from rest_repro._errors import InputError
from rest_repro._options import SearchOptions
from rest_repro.features import EmbeddedModel, Failure
from rest_repro.models import ModelSpec, model_of, parse_models

_USUAL_SIZE = 224


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None
    latency_seconds: float | None = None
    parameters: int | None = None
    whole_catalogue: bool = False  # the candidates were not named

    def broken_by(self, model: EmbeddedModel) -> Failure | None:
        """The limit that a measured model exceeds."""
        parameters, latency = model.card.parameters or 0, model.card.latency_ms or 0
        if self.parameters and parameters > self.parameters:
            return Failure(f"{model.name} is over --max-parameters ({parameters / 1e6:,.1f} M).", "too large")
        if self.latency_seconds and latency > 1000 * self.latency_seconds:
            return Failure(f"{model.name} is over --max-latency ({latency:,.1f} ms here).", "too slow")
        return None


def limits_of(options: SearchOptions, *, whole_catalogue: bool) -> Limits | None:
    """None without a search."""
    budget, latency, parameters = options.budget, options.max_latency, options.max_parameters
    if not options.search:
        if (budget, latency, parameters) != (None, None, None):
            raise InputError(
                "A budget, and limits on latency and parameters, are for a search. Add --search."
            )
        return None
    if budget is None and whole_catalogue:
        budget = catalogue.DEFAULT_BUDGET_SECONDS
    return Limits(
        None if budget is None else catalogue.parse_duration(budget),
        None if latency is None else catalogue.parse_latency(latency),
        None if parameters is None else catalogue.parse_parameters(parameters),
        whole_catalogue,
    )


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


def with_scouts(specs: Sequence[ModelSpec]) -> tuple[list[ModelSpec], dict[str, str]]:
    """The candidates, and for each of a model's other sizes the name of its middle one.

    The smallest is a poor scout, since a transformer can be the worst model there and the best at the next.
    The scout comes last of its model, so that the next model downloads while it runs.
    """
    models: dict[str, list[ModelSpec]] = {}
    for spec in specs:
        models.setdefault(model_of(spec.name), []).append(spec)
    ordered, scouts = list[ModelSpec](), dict[str, str]()
    for sizes in models.values():
        sizes.sort(key=_input_size)
        scout = sizes.pop(len(sizes) // 2)
        ordered += [*sizes, scout]
        scouts |= {spec.name: scout.name for spec in sizes}
    return ordered, scouts


def _input_size(spec: ModelSpec) -> int:
    entry = catalogue.entry_of(spec.name)
    return spec.size or (entry.size if entry else _USUAL_SIZE)


def catalogue_specs(limits: Limits) -> Sequence[ModelSpec]:
    """In the prior's order for the budget."""
    chosen = catalogue.candidates(limits.parameters, budget_seconds=limits.seconds)
    if not (names := [entry.name for entry in chosen]):
        raise InputError("No model of the catalogue has so few parameters. See rest-rank --list-models.")
    return parse_models(names)


def fast_enough(specs: Sequence[ModelSpec], limits: Limits, device: str) -> Sequence[ModelSpec]:
    """Of the catalogue's models, by their estimated latency. One may pass only at a smaller size."""

    def seconds(spec: ModelSpec) -> float:
        entry = catalogue.entry_of(model_of(spec.name))
        return catalogue.estimated_latency(entry, spec.size, device) if entry else 0

    if not (limits.latency_seconds and limits.whole_catalogue):
        return specs
    if not (kept := [spec for spec in specs if seconds(spec) <= limits.latency_seconds]):
        raise InputError("No model of the catalogue is that fast here. See rest-rank --list-models.")
    return kept
