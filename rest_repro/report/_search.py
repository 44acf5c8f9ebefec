"""The candidates that a search dropped, round by round."""

from itertools import groupby

from rest_repro.inputs import some
from rest_repro.results import Entrant, Manifest

_NAMED = 4


def dropped(manifest: Manifest) -> list[Entrant]:
    return [one for one in manifest.search.entrants if not one.finalist] if manifest.search else []


def dropped_lines(manifest: Manifest, *, verbose: bool) -> list[str]:
    """A line for each round, best first. Scores are left out, as the finalists' come from more images."""
    lines = []
    for images, entrants in groupby(dropped(manifest), lambda one: one.images):
        names = [one.name for one in entrants]
        lines.append(f"Dropped after {images:,} images: {some(names, len(names) if verbose else _NAMED)}.")
    return lines
