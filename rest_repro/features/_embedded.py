"""The seam of the pipeline: nothing after it needs torch, weights or images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rest_repro._records import Features, LazyImage, ModelCard, Preprocessing
from rest_repro.features._head import Head
from rest_repro.features._samples import Samples


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    """What is known of a model beside its features. Those that a user brings as arrays have only a name."""

    name: str
    label: str
    card: ModelCard | None = None
    preprocessing: Preprocessing | None = None
    weights_sha256: str | None = None
    imagenet_accuracy: float | None = None
    seconds_per_image: float | None = None  # in batches, through the tuned network, on `devices`
    latency_seconds: float | None = None  # of one image alone, through the plain network, on the run's device
    devices: Sequence[str] = ()

    def facts(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(ModelFacts)}


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True, kw_only=True)
class EmbeddedModel(ModelFacts):
    # Gives a row for each of `Samples.images`. A call, so that only one model's features are in memory.
    load: Callable[[], Features] = field(repr=False)
    key: str | None = None  # stands for the features in the cache; None where nothing can
    # The weights of the card's layers, by "penultimate" and "classifier". Empty where they are not known.
    matrices: Callable[[], Mapping[str, NDArray[np.float32]]] = field(default=dict, repr=False)
    head: Callable[[], Head | None] = field(default=partial(_same, None), repr=False)
    drop: Callable[[Sequence[LazyImage]], None] | None = field(default=None, repr=False)  # from the cache


@dataclass(frozen=True)
class Embedded:
    """A hub's features of one target's samples. `rest_repro.Embeddings` is its public face."""

    samples: Samples
    models: Sequence[EmbeddedModel]
    failures: Mapping[str, str]  # the models left out, and why
    dtype: str = "float32"  # that the networks ran in

    def find(self, name: object) -> EmbeddedModel | None:
        """A model by its name, with or without the `timm:` or `hf:` before it."""
        exact = (model for model in self.models if model.name == name)
        short = (model for model in self.models if name and model.name.partition(":")[2] == name)
        return next(exact, None) or next(short, None)

    def in_memory(self) -> Self:
        """A copy that outlives the images, the weights and the cache."""
        sets = {side: chosen.detached() for side, chosen in self.samples.sets.items()}
        models = [
            replace(
                model,
                load=held(model.load()),
                matrices=partial(_same, model.matrices()),
                head=partial(_same, model.head()),
                drop=None,
            )
            for model in self.models
        ]
        return replace(self, samples=replace(self.samples, sets=sets), models=models)


def held(features: Features) -> Callable[[], Features]:
    """A `load` for features that are in memory already. Unlike a lambda, it can cross to another process."""
    return partial(Features, features.penultimate, features.logits)
