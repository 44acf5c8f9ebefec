"""Seeded samples of an image set, in which an unreadable image gives way to the next."""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from rest_repro._errors import InputError, UnreadableImageError
from rest_repro._progress import progress
from rest_repro._records import LazyImage
from rest_repro.inputs._decode import HEIF_EXTENSIONS, IMAGE_EXTENSIONS, MissingImageError, reads_heif
from rest_repro.inputs._image_set import ImageSet, counted, some
from rest_repro.inputs._strata import strata_of, stratum_sizes

_FEWEST_OF_A_CLASS = 2  # one to learn from, and one to test
_THREADS = min(8, 2 * (os.cpu_count() or 1))
_BATCH = 16  # images for each task, since most take less time than handing a task to a thread


class _FormatFailure(NamedTuple):
    """A file extension, most of whose files cannot be read."""

    extension: str
    reason: str
    remedy: str = ""

    @property
    def note(self) -> str:
        return f"Most {self.extension} files cannot be read: {self.remedy or self.reason}."


class Sampler:
    """Samples one set. It reads and hashes each sampled image once, and decodes none."""

    def __init__(self, image_set: ImageSet) -> None:
        self.image_set = image_set
        self.skipped: dict[str, str] = {}
        self._missing: set[str] = set()  # the skipped images whose file is not there
        self._images: dict[int, LazyImage] = {}
        self._order = functools.cache(image_set.order)
        self._raised_cap: int | None = None

    def random(self, n: int, seed: int, order: str = "hashed") -> ImageSet:
        """`n` images, or all if there are fewer, whatever their labels. A larger `n` only adds to them."""
        names = self.image_set.names

        def choose() -> list[int]:
            return list(islice((i for i in self._order(seed, order) if names[i] not in self.skipped), n))

        return self._holding(self._sample(choose) if n else [])

    def stratified(self, seed: int, *, total: int | None = None, per_class: int | None = None) -> ImageSet:
        """Labelled images: all, or at most `per_class` of each class and `total` in all.

        Under `total` the classes take turns, so small ones are filled first, and each has two images even
        past the cap. In a multi-label task an image's rarest label stands for its class.
        """
        names, known = self.image_set.names, self.image_set.annotations
        labelled = set(known.labelled_rows())
        if not labelled:
            raise InputError(f"{self.image_set.name} has no labels. Give class folders or a table of labels.")
        strata = strata_of(self.image_set)
        per_class = per_class if known.classes else None

        def choose() -> list[int]:
            taken: Counter[int] = Counter()
            turns: dict[int, int] = {}
            for index in self._order(seed, "hashed"):
                stratum = strata[index]
                if index in labelled and names[index] not in self.skipped and taken[stratum] != per_class:
                    turns[index] = taken[stratum]
                    taken[stratum] += 1
            if total is None:
                return list(turns)
            fewest = sum(min(count, _FEWEST_OF_A_CLASS) for count in taken.values())
            if total < fewest:
                self._raised_cap = fewest
            chosen = set(sorted(turns, key=turns.__getitem__)[: max(total, fewest)])
            return [index for index in turns if index in chosen]

        return self._holding(self._sample(choose))

    def union(self, samples: Iterable[ImageSet]) -> ImageSet:
        """The images of these samples, each once and in the set's own order, with the notes on sampling."""
        names = {name for sample in samples for name in sample.names}
        union = self._holding([row for row, name in enumerate(self.image_set.names) if name in names])
        whole = self.image_set.description
        if self.image_set.annotations.task == "multilabel":
            whole = {**whole, "strata": stratum_sizes(self.image_set)}
        return replace(union, whole=whole, skipped=dict(self.skipped), notes=self.notes())

    def reject(self, image: LazyImage, reason: str) -> None:
        """Leave an image out of all later samples."""
        self.skipped.setdefault(image.name, str(reason))
        if image.path and not os.path.isfile(image.path):  # noqa: PTH113 (never raises)
            self._missing.add(image.name)

    def notes(self) -> list[str]:
        """What a reader should know about the set and about the samples so far."""
        notes = list(self.image_set.notes)
        if self.skipped:
            notes.append(
                f"Skipped {counted(len(self.skipped), 'unreadable image')} of {self.image_set.name}."
            )
        if self._raised_cap:
            notes.append(
                f"The labelled sample was raised to {self._raised_cap:,} images, two for each class."
            )
        return notes + [failure.note for failure in self._format_failures()] + self._copies()

    def _holding(self, rows: Sequence[int]) -> ImageSet:
        return self.image_set.holding(rows, [self._images[row] for row in rows])

    def _sample(self, choose: Callable[[], list[int]]) -> list[int]:
        """Choose again until every chosen image has been read."""
        while unread := [index for index in choose() if index not in self._images]:
            self._read(unread)
        if sampled := choose():
            return sampled
        name, reason = next(iter(self.skipped.items()))
        # Without a remedy, the note on this image's own format would only repeat its reason.
        failures = [one for one in self._format_failures() if one.remedy or one.extension != _extension(name)]
        advice = " ".join(failure.note for failure in failures) or "Check the files."
        raise InputError(f"No image of {self.image_set.name} can be read ({name}: {reason}). {advice}")

    def _read(self, indices: Sequence[int]) -> None:
        if self.image_set.prepare:
            self.image_set.prepare(indices)
        batches = [indices[start : start + _BATCH] for start in range(0, len(indices), _BATCH)]
        with (
            ThreadPoolExecutor(_THREADS) as pool,
            progress(f"Reading {self.image_set.name}", len(indices), "image") as bar,
        ):
            for outcomes in pool.map(lambda batch: {i: self._try(i) for i in batch}, batches):
                for index, outcome in outcomes.items():
                    if isinstance(outcome, LazyImage):
                        self._images[index] = outcome
                    else:
                        self.skipped[self.image_set.names[index]] = str(outcome)
                    if isinstance(outcome, MissingImageError):
                        self._missing.add(self.image_set.names[index])
                bar.update(len(outcomes))

    def _try(self, index: int) -> LazyImage | UnreadableImageError:
        try:
            return self.image_set.image(index)
        except UnreadableImageError as error:
            return error.with_traceback(None)

    def _format_failures(self) -> list[_FormatFailure]:
        reasons = defaultdict(list)
        for name, reason in self.skipped.items():
            if name not in self._missing:
                reasons[_extension(name)].append(reason)
        if not reasons:
            return []
        tried = Counter(map(_extension, {*self.skipped, *(image.name for image in self._images.values())}))
        failures = []
        for extension, failed in sorted(reasons.items()):
            if extension not in IMAGE_EXTENSIONS or 2 * len(failed) <= tried[extension]:
                continue
            if extension in HEIF_EXTENSIONS and not reads_heif():
                failures.append(_FormatFailure(extension, failed[0], "install pillow-heif"))
            elif len(failed) > 2:
                remedy = "upgrade Pillow, or install pillow-avif-plugin" if extension == ".avif" else ""
                failures.append(_FormatFailure(extension, failed[0], remedy))
        return failures

    def _copies(self) -> list[str]:
        names = defaultdict(list)
        for image in self._images.values():
            if image.name not in self.skipped:
                names[image.digest].append(image.name)
        groups = [sorted(group) for group in names.values() if len(group) > 1]
        if not groups:
            return []
        if len(names) == 1:
            return [f"All {len(groups[0]):,} sampled images are copies of one image."]
        extra = counted(sum(len(group) - 1 for group in groups), "copy", "copies")
        return [f"The sampled images include {extra} of others, such as {some(min(groups))}."]


def _extension(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
