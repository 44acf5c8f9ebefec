"""Find the models' weights, and keep one model's failure from ending the run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from rest_repro import models
from rest_repro._errors import FatalError, RestError, UnavailableError
from rest_repro._progress import log
from rest_repro._records import ModelCard
from rest_repro.features._extractor import UnreadableImagesError
from rest_repro.models import ModelSpec, Weights


@dataclass(frozen=True)
class Failure:
    """Why a model was left out."""

    reason: str  # for the user
    cause: str = ""  # shared by models that failed alike, which a report then lists together


@dataclass(frozen=True)
class Located:
    """Models whose weights are on this machine, and why others' are not."""

    models: Sequence[tuple[ModelSpec, Weights]] = ()
    failures: Mapping[str, Failure] = field(default_factory=dict)

    @property
    def cards(self) -> dict[str, ModelCard]:
        """By name, with the hash of the weights alone."""
        return {spec.name: ModelCard(sha256=weights.sha256) for spec, weights in self.models}


def locate_models(specs: Sequence[ModelSpec], *, download: bool) -> Located:
    found = []
    failures: dict[str, Failure] = {}
    for spec in specs:
        with model_boundary(spec.name, failures):
            found.append((spec, models.locate(spec, download=download)))
    return Located(found, failures)


def published_card(spec: ModelSpec) -> ModelCard:
    """What is known of a model without its weights."""
    return ModelCard(models.parameter_count(spec), imagenet_accuracy=models.imagenet_accuracy(spec))


@contextmanager
def model_boundary(name: str, failures: dict[str, Failure]) -> Iterator[None]:
    """Whatever this model raises, note the cause under its name in `failures`, and go on."""
    try:
        yield
    except (FatalError, UnreadableImagesError):  # every other model would meet these too
        raise
    except RestError as error:
        failures[name] = Failure(str(error), "unavailable" if isinstance(error, UnavailableError) else "")
    except (Exception, SystemExit) as error:  # a model's own code may raise anything
        log.debug("%s failed.", name, exc_info=True)
        message = str(error).strip().partition("\n")[0]
        cause = f"{type(error).__name__}: {message}" if message else f"{type(error).__name__}."
        failures[name] = Failure(f"{name} failed with {cause}", cause)
