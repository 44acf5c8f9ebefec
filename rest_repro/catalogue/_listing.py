"""What `rest-rank --list-models` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rest_repro._columns import aligned
from rest_repro._errors import InputError
from rest_repro._progress import human_size, log
from rest_repro.catalogue._latency import estimated_latency
from rest_repro.inputs import some
from rest_repro.models import Entry, entry_of, parse_models

_HEADER = ("Model", "Pixels", "Parameters", "Download", "Latency", "ImageNet", "Pretraining", "Licence")
_TEXT_COLUMNS = (0, 6, 7)


def only_named(chosen: Sequence[Entry], models: Sequence[str]) -> list[Entry]:
    """Those of the chosen entries that `--models` names, in its order. What the catalogue lacks is said."""
    # Other weights have the same architecture, but not the entry's accuracy or licence.
    names = dict.fromkeys(
        spec.name if spec.path or spec.url or spec.repo else f"{spec.backend}:{spec.model}"
        for spec in parse_models(models)
    )
    if absent := [name for name in names if not entry_of(name)]:
        message = f"The catalogue does not list {some(absent)}. You can still rank any model that loads."
        if len(absent) == len(names):
            raise InputError(message)
        log.warning("%s", message)
    entries = {entry.name: entry for entry in chosen}
    return [entries[name] for name in names if name in entries]


def listing_as_dict(chosen: Sequence[Entry], device: str) -> dict[str, Any]:
    return {
        "models": [
            asdict(entry)
            | {
                "reported": entry.reported.split(),
                "latency_ms": round(1000 * estimated_latency(entry, device=device), 3),
                "latency_origin": "estimated",
            }
            for entry in chosen
        ]
    }


def listing_as_text(chosen: Sequence[Entry], device: str) -> str:
    if not chosen:
        return "No model of the catalogue is within these limits. Check their units, as in 30M and 30ms."
    rows = [_HEADER, *(_row(entry, device) for entry in chosen)]
    return "\n".join(
        [
            f"Models: {len(chosen):,}, in the order in which a search would try them.",
            "Latency is an estimate for one image on this machine. ImageNet is the top-1 that timm reports.",
            "",
            *aligned(rows, left=_TEXT_COLUMNS),
        ]
    )


def _row(entry: Entry, device: str) -> tuple[str, ...]:
    milliseconds = float(f"{1000 * estimated_latency(entry, device=device):.2g}")
    return (
        entry.name,
        str(entry.size),
        f"{entry.parameters / 1e6:,.1f} M",
        human_size(entry.download_bytes),
        f"~{milliseconds:,g} ms",
        "-" if entry.accuracy is None else f"{entry.accuracy:.1f}",
        entry.pretraining,
        entry.licence,
    )
