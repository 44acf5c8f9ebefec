"""The one boundary around each model."""

from collections.abc import Iterator
from contextlib import contextmanager

from rest_repro._errors import FatalError, RestError
from rest_repro._progress import log
from rest_repro.features._extractor import UnreadableImages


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
