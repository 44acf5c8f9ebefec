"""The candidates of a finished race that might be worth fine-tuning."""

from collections.abc import Sequence

from rest_repro import catalogue
from rest_repro.models import ModelSpec, model_of
from rest_repro.results import Search
from rest_repro.search._candidates import with_sizes
from rest_repro.search._race import MOST_KEPT
from rest_repro.train import Prospect

# Patches of both 14 and 16 pixels divide it. It takes a quarter of the arithmetic of 224.
_SMALLER_SIZE = 112
_FIXED_COST = 0.1  # the share of an image's time that does not shrink with its area


def prospects_of(
    race: Search, specs: Sequence[ModelSpec], order: Sequence[str], count: int | None, *, shrinks: bool
) -> list[Prospect]:
    """The entrants of the first `count` models, those in `order` first.

    With `shrinks`, the same follow at a smaller size, at which more steps fit in the time.
    """
    by_name = {spec.name: spec for spec in specs}
    seconds = {one.name: one.batched_ms / 1000 for one in race.entrants}
    names = list(dict.fromkeys([*order, *seconds]))
    models = list(dict.fromkeys(map(model_of, names)))[: count or MOST_KEPT]  # later ones may lack weights
    own = [
        Prospect(by_name[name], seconds[name], model_of(name)) for name in names if model_of(name) in models
    ]
    smaller = []
    for one in own if shrinks else ():
        entry, (spec,) = catalogue.entry_of(one.spec.name), with_sizes([one.spec], [_SMALLER_SIZE])
        # A size that the user chose stays, and so does that of a model of which too little is known.
        if entry and entry.size > _SMALLER_SIZE and spec.name not in by_name:
            share = _FIXED_COST + (1 - _FIXED_COST) * (_SMALLER_SIZE / entry.size) ** 2
            smaller.append(Prospect(spec, share * one.seconds_per_image, one.model))
    return [*own, *smaller]
