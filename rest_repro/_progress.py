"""Progress bars and status lines. Both go to stderr, so stdout holds only results."""

import logging
import sys

from rich.filesize import decimal
from tqdm import tqdm

log = logging.getLogger("rest_repro")


def progress(description: str, total: int | None, unit: str = "it") -> tqdm:
    """A bar that shows only once a step has taken a moment. `unit="B"` counts bytes."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=0.5,
        leave=False,
        # A log file gets a line now and then, not ten a second.
        mininterval=0.1 if terminal else 10,
    )


def human_size(size: float) -> str:
    """Bytes in decimal units, as download pages give them."""
    return decimal(round(size))


def human_time(seconds: float) -> str:
    """A forecast, to two figures in the largest unit of which it has two."""
    units = {"days": 86_400, "hours": 3_600, "minutes": 60}
    name, length = next((unit for unit in units.items() if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{float(f'{seconds / length:.2g}'):g} {name}"
