"""Find a hub's weights and embed the samples with each model, inside one boundary around each."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from rest_repro import models, published
from rest_repro._errors import FatalError, RestError
from rest_repro._progress import log
from rest_repro._records import LazyImage, Settings
from rest_repro.features._embedded import Embedded, EmbeddedModel
from rest_repro.features._execution import Execution
from rest_repro.features._extractor import Extractor, UnreadableImages
from rest_repro.features._pixels import PixelStore
from rest_repro.features._samples import Samples, Sampling
from rest_repro.features._thumbnails import Thumbnails

Located = Sequence[tuple[models.ModelSpec, models.Weights]]
Result = TypeVar("Result")


def locate_hub(specs: Sequence[models.ModelSpec], *, download: bool) -> tuple[Located, dict[str, str]]:
    """The weights that can be had, and why the others cannot."""
    located = []
    failures: dict[str, str] = {}
    for spec in specs:
        with model_boundary(spec.name, failures):
            located.append((spec, models.locate(spec, download=download)))
    return located, failures


def embed_hub(
    located: Located,
    sampling: Sampling,
    roles: Collection[str],
    settings: Settings,
    execution: Execution,
    *,
    every_image: bool = False,
    stop_at_failure: bool = False,
) -> Embedded:
    """Draw the samples of these roles, and embed them with every model that works."""
    with PixelStore(execution.cache) as pixels:
        extractors = [Extractor(*model, settings.preprocess, execution, pixels) for model in located]
        failures: dict[str, str] = {}
        thumbnails = Thumbnails(execution.cache)
        while True:
            samples = sampling.draw(roles, settings, every_image=every_image)
            try:
                embedded = _embed_each(extractors, thumbnails.watch(samples), failures, stop_at_failure)
            except UnreadableImages as error:
                # Only decoding shows a broken file. It gives way to the next image, for every model.
                sampling.reject(samples, error.reasons)
            else:
                return Embedded(thumbnails.added(), embedded, failures, execution.dtype)


def drop_features(hub: Sequence[EmbeddedModel], samples: Samples, execution: Execution) -> None:
    """Free the cache of a finished target's features, if they are more than `keep_features` allows."""
    images = samples.sets["target"].images if samples.sets else ()
    for model in () if execution.keeps(len(images)) else hub:
        if model.drop:
            model.drop(images)


def imagenet_accuracy(spec: models.ModelSpec) -> float | None:
    """The top-1 accuracy that the model's library publishes for these very weights."""
    if spec.backend == "timm" and spec.published:
        return published.timm_accuracies().get(spec.model)
    return models.torchvision_accuracy(spec)


def _embed_each(
    extractors: Sequence[Extractor], images: Sequence[LazyImage], failures: dict[str, str], stop: bool
) -> list[EmbeddedModel]:
    embedded = []
    for turn, extractor in enumerate(extractors):
        if extractor.spec.name in failures or (stop and failures):
            continue
        with model_boundary(extractor.spec.name, failures):
            extractor.extract(images, later=extractors[turn + 1 :])
            embedded.append(_embedded_model(extractor, images))
        extractor.release()
    return embedded


def _embedded_model(extractor: Extractor, images: Sequence[LazyImage]) -> EmbeddedModel:
    seconds, devices = extractor.cost(images)
    return EmbeddedModel(
        name=extractor.spec.name,
        label=extractor.spec.label,
        load=partial(_briefly, extractor, Extractor.features, images),
        matrices=partial(_briefly, extractor, Extractor.matrices),
        head=partial(_briefly, extractor, Extractor.head),
        drop=partial(_briefly, extractor, Extractor.drop),
        key=extractor.key if extractor.weights.reusable else None,
        card=extractor.card,
        preprocessing=extractor.preprocessing,
        weights_sha256=extractor.weights.sha256,
        imagenet_accuracy=imagenet_accuracy(extractor.spec),
        seconds_per_image=seconds / len(images) if images else 0.0,
        latency_seconds=extractor.latency(),
        devices=devices,
    )


def _briefly(extractor: Extractor, method: Callable[..., Result], *arguments: object) -> Result:
    try:
        return method(extractor, *arguments)
    finally:
        extractor.release()


@contextmanager
def model_boundary(name: str, failures: dict[str, str]) -> Iterator[None]:
    """Whatever this model raises, note the cause under its name in `failures`, and go on."""
    try:
        yield
    except (FatalError, UnreadableImages):  # every other model would meet these too
        raise
    except RestError as error:
        failures[name] = str(error)
    except (Exception, SystemExit) as error:  # a model's own code may raise anything
        log.debug("%s failed.", name, exc_info=True)
        cause = str(error).strip().partition("\n")[0]
        failures[name] = f"{name} failed with {type(error).__name__}{': ' if cause else '.'}{cause}"
