"""The options of one model, as the keys of a hub entry or the `#key=value` end of a name."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rest_repro._errors import InputError, unknown_name
from rest_repro._options import LARGEST_SIZE
from rest_repro.models._spec import NO_CLASSIFIER, SUFFIX_KEYS, Triple

SUFFIX = re.compile(r"(.*)#(\w+=[^,#]*(?:,\s*\w+=[^,#]*)*)", re.DOTALL)


def existing(text: str) -> Path | None:
    """The file or folder that the text names, if it names one."""
    try:
        path = Path(text).expanduser()
        return path if text and path.exists() else None
    except (OSError, RuntimeError):  # too long for a path, or the home of an unknown user
        return None


def split_suffix(text: str) -> tuple[str, dict[str, str]]:
    """A name without its options, and those options under a hub entry's keys."""
    match = SUFFIX.fullmatch(text)
    if not match or existing(text.partition("@")[2]):
        return text, {}
    options = {}
    for pair in match[2].split(","):
        key, _, value = pair.strip().partition("=")
        if key not in SUFFIX_KEYS and key not in SUFFIX_KEYS.values():
            raise unknown_name("model option", key, SUFFIX_KEYS)
        options[SUFFIX_KEYS.get(key, key)] = value
    return match[1], options


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, in the types that a spec holds."""
    checked = {}
    for key, value in options.items():
        if key not in READERS:
            raise unknown_name("hub entry key", str(key), ("model", *READERS))
        if value is not None:
            read, expected = READERS[key]
            try:
                checked[key] = read(value)
            except (TypeError, ValueError):
                raise InputError(f"A model's {key} must be {expected}; got {value!r}.") from None
    return checked


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        raise ValueError
    return str(value)


def _url(value: Any) -> str:
    if not _text(value).startswith(("https://", "http://")):
        raise ValueError
    return value


def _prefix(value: Any) -> str:
    return "" if value == "" else _text(value).removesuffix(".") + "."


def _classifier(value: Any) -> str:
    return NO_CLASSIFIER if _text(value).lower() == NO_CLASSIFIER else _text(value)


def _size(value: Any) -> int:
    if not 1 <= int(_text(value)) <= LARGEST_SIZE:
        raise ValueError
    return int(value)


def _mean(value: Any) -> Triple:
    parts = (
        value.split("/") if isinstance(value, str) else [value] if isinstance(value, int | float) else value
    )
    numbers = [float(part) for part in parts]
    red, green, blue = numbers * 3 if len(numbers) == 1 else numbers
    if not math.isfinite(red + green + blue):
        raise ValueError
    return red, green, blue


def _std(value: Any) -> Triple:
    if min(_mean(value)) <= 0:
        raise ValueError
    return _mean(value)


READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    **dict.fromkeys(("name", "label", "repo", "revision", "by_hand", "penultimate_layer"), (_text, "text")),
    "classifier_layer": (_classifier, f"a layer's name, or {NO_CLASSIFIER}"),
    "url": (_url, "an http or https address"),
    "prefix": (_prefix, "text"),
    "arguments": (lambda value: dict(**value), "a mapping of constructor arguments"),
    "mean": (_mean, "one number or three"),
    "std": (_std, "one positive number or three"),
    "size": (_size, f"a number of pixels, up to {LARGEST_SIZE}"),
}
