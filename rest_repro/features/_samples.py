"""The images that a run embeds, and which of them each metric reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._records import LazyImage, Settings
from rest_repro.inputs import Annotations

# The three samples: ReST's of the target and of the source, and the one that the other metrics read.
ROLES = ("target", "source", "data")
_PAPERS_SMALLEST_SAMPLE = 20


def set_of(role: str) -> str:
    """The image set that a sample comes from."""
    return "source" if role == "source" else "target"


def without_pixels(name: str, digest: str) -> LazyImage:
    """An image of which only features are kept."""
    return LazyImage(name, digest, _no_pixels)


def _no_pixels() -> NoReturn:
    raise InputError("Embeddings hold no pixels. Give the images themselves.")


@dataclass(frozen=True)
class ImageRows:
    """The chosen images of one set, in the set's own order."""

    name: str
    description: dict[str, Any]  # of the whole set
    images: Sequence[LazyImage]
    keys: Sequence[str]  # what a seed orders the images by
    annotations: Annotations
    skipped: dict[str, str]  # the names passed over, and why
    notes: list[str]

    def detached(self) -> Self:
        """The same rows, with no hold on files or on the caller's objects."""
        return replace(self, images=[without_pixels(image.name, image.digest) for image in self.images])


@dataclass(frozen=True)
class Samples:
    """Every model sees these same images."""

    settings: Settings
    sets: Mapping[str, ImageRows]  # "target", then "source"; both are absent where no image is read
    rows: Mapping[str, Sequence[int]]  # by role: places in its set, in the order drawn
    data_seed: int  # of the role "data", which repeats of a whole split share

    @property
    def images(self) -> list[LazyImage]:
        """One for each row of a model's features: the target's, then the source's."""
        return [image for chosen in self.sets.values() for image in chosen.images]

    @property
    def annotations(self) -> Annotations:
        return self.sets["target"].annotations if self.sets else Annotations()

    @property
    def labels(self) -> list[int] | None:
        """The classes of the role "data", where there are at least two."""
        classes = self.annotations.classes
        if "data" not in self.rows or classes is None or self.annotations.class_count == 1:
            return None
        return [classes[row] for row in self.rows["data"]]

    @property
    def used_sets(self) -> dict[str, ImageRows]:
        return {side: chosen for side, chosen in self.sets.items() if side in map(set_of, self.rows)}

    def images_of(self, role: str) -> list[LazyImage]:
        images = self.sets[set_of(role)].images
        return [images[row] for row in self.rows[role]]

    def feature_rows(self, role: str) -> list[int]:
        first = len(self.sets["target"].images) if role == "source" else 0
        return [first + row for row in self.rows[role]]

    def fingerprint(self, role: str) -> str:
        digests = [image.digest for image in self.images_of(role)]
        return digest_of(digests, self.labels if role == "data" else None)

    def notes(self) -> list[str]:
        notes = [note for chosen in self.used_sets.values() for note in chosen.notes]
        if self.annotations.groups is not None:
            notes.append("The metrics do not read the groups, so near-copies within one flatter the scores.")
        if "target" not in self.rows:
            return notes
        drawn, wanted = len(self.rows["target"]), self.settings.sample_size(self.annotations.class_count)
        if drawn < wanted:
            notes.append(f"ReST used {drawn} images a side, not {wanted}: there are no more to draw.")
        elif drawn < _PAPERS_SMALLEST_SAMPLE:
            notes.append(
                f"ReST read only {drawn} images a side, where the paper's main results rest on "
                f"{_PAPERS_SMALLEST_SAMPLE} or more. Raise samples for a steadier score."
            )
        if "source" not in self.rows:
            notes.append(
                "With no source, ReST scores the target's stable rank alone: a variant of the paper's."
            )
        return notes
