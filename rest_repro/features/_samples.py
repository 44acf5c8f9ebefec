"""The images that a run embeds, and which of them each metric reads."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._records import LazyImage, Note, Settings
from rest_repro.features._copies import ARRAYS_ROUTE, Groups, find_groups
from rest_repro.inputs import Annotations, ImageSet, sampling_weights

# The samples: ReST's of the target and of the source; the one that the other metrics read; and, in a partly
# labelled set, the images without a label that the label-free ones read beside it.
ROLES = ("target", "source", "data", "unlabelled")
PAIR = ("target", "source")
# The settings that decide which images are sampled.
SAMPLING_SETTINGS = ("source", "k", "samples", "labelled_samples", "labelled_per_class", "seed", "order")
_FEWEST_SAMPLES = 20  # that the paper's main results rest on


def set_of(role: str) -> str:
    """The image set that a sample comes from."""
    return "source" if role == "source" else "target"


def without_pixels(name: str, digest: str) -> LazyImage:
    """An image of which only features are kept."""
    return LazyImage(name, digest, _no_pixels)


def _no_pixels() -> NoReturn:
    raise InputError("Embeddings hold no pixels. Give the images themselves.")


@dataclass(frozen=True)
class Selection:
    """The rows that one variant and seed sampled. It is part of the format of saved embeddings."""

    settings: Settings
    rows: dict[str, list[int]]
    data_seed: int


@dataclass(frozen=True)
class Samples:
    """Row numbers by role. Every model sees these same images."""

    settings: Settings
    sets: Mapping[str, ImageSet]  # the sampled images of the "target", then of the "source"
    rows: Mapping[str, Sequence[int]]  # by role: places in its set, in the order sampled
    data_seed: int  # of the role "data", which repeats of a whole split share
    unavailable: Mapping[str, str] = field(default_factory=dict)  # the roles that could not be had, and why
    selections: Sequence[Selection] = ()  # where `sets` holds the samples of several variants and seeds
    # Takes the digests of undecodable images with the reasons, and samples again without them.
    without: Callable[[Mapping[str, str]], "Samples"] | None = field(default=None, repr=False)
    # Of the target, made while it is embedded: one to find near-copies by for each image, and a few JPEG
    # files in base64 for each class.
    thumbnails: Sequence[bytes] | None = field(default=None, repr=False)
    previews: Mapping[str, list[str]] = field(default_factory=dict, repr=False)

    @property
    def images(self) -> list[LazyImage]:
        """One for each row of a model's features: the target's, then the source's."""
        return [image for chosen in self.sets.values() for image in chosen.images]

    @property
    def annotations(self) -> Annotations:
        return self.sets["target"].annotations if self.sets else Annotations()

    @cached_property
    def labels(self) -> NDArray[Any] | None:
        """The targets of the role "data", where there is something to learn."""
        if "data" not in self.rows or not self.annotations.can_be_learnt:
            return None
        return self.annotations.targets(self.rows["data"])

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """For each image of a labelled sample: how many of the whole set's it stands for."""
        return sampling_weights(self.sets["target"], self.rows["data"])

    @property
    def labelled_images(self) -> int:
        """How many the labelled sample stands for. It is more than the sample's where a cap applied."""
        return round(self.weights.sum())

    @cached_property
    def groups(self) -> Groups:
        """The cross-validation groups of the role "data"."""
        target, rows = self.sets["target"], self.rows["data"]
        return find_groups(
            [target.images[row].digest for row in rows],
            self.thumbnails and [self.thumbnails[row] for row in rows],
            target.annotations.take(rows).groups,
            self.labels if target.annotations.task == "classification" else None,
            are_pictures=target.description["route"] != ARRAYS_ROUTE,
        )

    @property
    def used_sets(self) -> dict[str, ImageSet]:
        return {side: chosen for side, chosen in self.sets.items() if side in map(set_of, self.rows)}

    def only(self, roles: Collection[str]) -> Self:
        if set(self.rows) <= set(roles):
            return self
        return replace(self, rows={role: rows for role, rows in self.rows.items() if role in roles})

    def detached(self) -> Self:
        """The same rows, with no hold on files or on the caller's objects."""
        sets = {
            side: replace(
                chosen, image=[without_pixels(one.name, one.digest) for one in chosen.images].__getitem__
            )
            for side, chosen in self.sets.items()
        }
        return replace(self, sets=sets, without=None)

    def images_of(self, role: str) -> list[LazyImage]:
        images = self.sets[set_of(role)].images
        return [images[row] for row in self.rows[role]]

    def feature_rows(self, role: str) -> list[int]:
        first = len(self.sets["target"]) if role == "source" else 0
        return [first + row for row in self.rows[role]]

    def fingerprint(self, role: str) -> str:
        digests = [image.digest for image in self.images_of(role)]
        labels = self.labels.tolist() if role == "data" and self.labels is not None else None
        return digest_of(digests, labels)

    def notes(self) -> list[Note]:
        return [
            Note(text, minor=side == "source")
            for side, chosen in self.used_sets.items()
            for text in chosen.notes
        ]

    def notes_on_pair(self) -> list[str]:
        """Of ReST's two samples."""
        if "target" not in self.rows:
            return []
        notes = []
        size, wanted = len(self.rows["target"]), self.settings.sample_size(self.annotations.class_count)
        if size < wanted:
            notes.append(f"ReST sampled {size} images, not {wanted}, since no more were available.")
        elif size < _FEWEST_SAMPLES and self.settings.samples:
            advice = f"the paper's main results rest on {_FEWEST_SAMPLES} or more. Raise samples"
            notes.append(f"ReST read only {size} images, where {advice} for a steadier score.")
        if "source" not in self.rows:
            variant = "With no source, ReST scores the target's stable rank alone: a variant of the paper's."
            notes.append(variant)
        return notes
