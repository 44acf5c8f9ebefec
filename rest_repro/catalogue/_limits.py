"""Limits as people write them: 30M parameters, 30ms for an image, 10m for a search."""

import math
import re

from rest_repro._errors import InputError

_COUNTS = {"k": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "g": 1e9, "billion": 1e9}
_SECONDS = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
}
_PART = r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) ?([a-z]*) ?"


def parse_parameters(value: str | float) -> int:
    """A count, from "30M", "1.5B" or a plain number."""
    return round(_quantity(value, {"": 1.0, **_COUNTS}, "a number of parameters, such as 30M"))


def parse_latency(value: str | float) -> float:
    """Seconds, from "30ms", "0.5s" or a plain number of milliseconds."""
    units = {"": 1e-3, "ms": 1e-3, "s": 1.0}  # "30m" is a typo, not half an hour for one image
    return _quantity(value, units, "a latency, such as 30ms")


def parse_duration(value: str | float) -> float:
    """Seconds, from "10m", "1h30m" or a plain number of seconds."""
    return _quantity(value, {"": 1.0, **_SECONDS}, "a time, such as 90s, 10m or 1h30m")


def _quantity(value: str | float, units: dict[str, float], wanted: str) -> float:
    text = str(value).strip().lower()
    parts = re.findall(_PART, text) if not re.sub(_PART, "", text) else []
    # In "1h30", the unit of 30 would be a guess.
    if all(unit in units and (unit or len(parts) == 1) for _, unit in parts):
        total = sum(float(number) * units[unit] for number, unit in parts)
        if 0 < total < math.inf:
            return total
    raise InputError(f"Expected {wanted}, above zero; got '{value}'.")
