"""The errors and warnings that a user is meant to read."""

import difflib
from collections.abc import Iterable


class RestError(Exception):
    """An expected failure. Its message gives the cause and the remedy in a line or two."""


class InputError(RestError, ValueError):
    """A name, setting, file or array that cannot be used as given."""


class UnavailableError(RestError):
    """Weights or images that are not on this machine and could not be fetched."""


class FatalError(RestError):
    """A failure that no one model or image is to blame for, such as a full disk. It ends the run."""


class FatalInputError(FatalError, InputError):
    """An unusable input that shows only once a model is running, and is no fault of that model."""


class OutOfTimeError(FatalError):
    """A network could not finish by its deadline. What it had finished is in the cache."""


class UnreadableImageError(RestError):
    """One image that cannot be decoded. A sample replaces it and goes on."""


class ScoreWarning(UserWarning):
    """A score was computed but says little, usually because there are too few samples or models."""


class CallbackError(BaseException):
    """Carries its cause out of Hydra's callback, where an Exception would become a warning.

    It is not in `__main__`, which Hydra imports a second time to find the callback.
    """


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest known ones."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=3, cutoff=0.5)
    if nearest:
        return InputError(f"Unknown {kind} '{name}'. Did you mean {', '.join(nearest)}?")
    listed = ", ".join(names[:25]) + (", ..." if len(names) > 25 else "")
    return InputError(f"Unknown {kind} '{name}'. Choose from {listed}.")
