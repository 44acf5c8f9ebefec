"""Draw the images that a run embeds, and say which of them each metric reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

from numpy.typing import NDArray

from rest_repro._errors import InputError
from rest_repro._files import digest_of
from rest_repro._records import DEFAULT_SAMPLES, LazyImage, Sample, Settings
from rest_repro.features._copies import Units, find_units
from rest_repro.inputs import Annotations, DataSummary, ImageSet, Sampler, counted

# The samples: ReST's of the target and of the source; the one that the other metrics read; and, in a partly
# labelled set, the images without a label that the label-free ones read beside it.
ROLES = ("target", "source", "data", "unlabelled")
_FEWEST_SAMPLES = 20  # that the paper's main results rest on
# The settings that decide which images are drawn.
SAMPLING_SETTINGS = ("source", "k", "samples", "labelled_samples", "labelled_per_class", "seed")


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
    thumbnails: Sequence[bytes] | None = None  # to find near-copies by
    previews: Mapping[str, list[str]] = field(
        default_factory=dict
    )  # a few JPEG files of each class, in base64

    def summary(self) -> DataSummary:
        return DataSummary.of(self.name, self.description, self.annotations, self.notes)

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

    @cached_property
    def labels(self) -> NDArray[Any] | None:
        """The targets of the role "data", where there is something to learn."""
        if "data" not in self.rows or not _can_be_learnt(self.annotations):
            return None
        return self.annotations.targets(self.rows["data"])

    @cached_property
    def units(self) -> Units:
        """Which images of the role "data" must stay on one side of every split."""
        target, rows = self.sets["target"], self.rows["data"]
        return find_units(
            [target.images[row].digest for row in rows],
            target.thumbnails and [target.thumbnails[row] for row in rows],
            target.annotations.take(rows).groups,
            self.labels if target.annotations.task == "classification" else None,
        )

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
        return digest_of(
            digests, self.labels.tolist() if role == "data" and self.labels is not None else None
        )

    def copies_note(self) -> list[str]:
        """Costs a search for copies, so ask only where a metric reads the groups."""
        if self.labels is None or not (count := self.units.copies):
            return []
        copies = counted(count, "is a copy or near-copy", "are copies or near-copies")
        return [f"Of the labelled images, {copies} of others. They stay on one side of every split."]

    def notes(self) -> list[str]:
        notes = [note for chosen in self.used_sets.values() for note in chosen.notes]
        if "target" not in self.rows:
            return notes
        drawn, wanted = len(self.rows["target"]), self.settings.sample_size(self.annotations.class_count)
        if drawn < wanted:
            notes.append(f"ReST used {drawn} images a side, not {wanted}: there are no more to draw.")
        elif drawn < _FEWEST_SAMPLES and self.settings.samples:
            notes.append(
                f"ReST read only {drawn} images a side, where the paper's main results rest on "
                f"{_FEWEST_SAMPLES} or more. Raise samples for a steadier score."
            )
        if "source" not in self.rows:
            notes.append(
                "With no source, ReST scores the target's stable rank alone: a variant of the paper's."
            )
        return notes


def _can_be_learnt(annotations: Annotations) -> bool:
    return annotations.task != "none" and annotations.class_count != 1


class Sampling:
    """Remembers the files that it has hashed and those that proved unreadable, so keep it between seeds."""

    def __init__(self, target: Sampler | None, source: Sampler | None, first_seed: int | None = None) -> None:
        self._first_seed = first_seed
        self._samplers = {side: one for side, one in (("target", target), ("source", source)) if one}

    def draw(self, roles: Collection[str], settings: Settings, *, every_image: bool = False) -> Samples:
        """The samples of these roles. With `every_image`, the rows hold all of the target as well."""
        drawn: dict[str, Sample] = {}
        data_seed = self._data_seed(settings) if "data" in roles else settings.seed
        if "target" in roles:
            size = self._unlabelled_size(settings)
            # Stable rank grows with the number of rows, so both sides get as many as the smaller has.
            for side in self._samplers:
                size = len(self._random(side, size, settings.seed).images)
            drawn = {side: self._random(side, size, settings.seed) for side in self._samplers}
        if "data" in roles:
            drawn["data"] = self._data_sample(settings, data_seed)
        if "unlabelled" in roles and (rest := self._without_labels(settings)).images:
            drawn["unlabelled"] = rest
        wanted = dict(drawn)
        if every_image:
            wanted["all"] = self._random("target", len(self._samplers["target"].image_set), settings.seed)
        sets = {
            side: self._rows(side, samples)
            for side in self._samplers
            if (samples := [sample for role, sample in wanted.items() if set_of(role) == side])
        }
        places = {side: {image.name: row for row, image in enumerate(sets[side].images)} for side in sets}
        rows = {role: [places[set_of(role)][one.name] for one in drawn[role].images] for role in drawn}
        return Samples(settings, sets, rows, data_seed)

    def reject(self, samples: Samples, reasons: Mapping[str, str]) -> None:
        """Leave the images with these digests out of all later samples."""
        for side, chosen in samples.sets.items():
            for image in chosen.images:
                if image.digest in reasons:
                    self._samplers[side].reject(image, reasons[image.digest])

    @property
    def _annotations(self) -> Annotations:
        return self._samplers["target"].image_set.annotations

    def _data_seed(self, settings: Settings) -> int:
        """Repeats vary the sample. A whole split is no sample, so its repeats share the first one's work."""
        capped = settings.labelled_samples or settings.labelled_per_class
        whole = _can_be_learnt(self._annotations) and not capped
        return self._first_seed if whole and self._first_seed is not None else settings.seed

    def _unlabelled_size(self, settings: Settings) -> int:
        # The other metrics, and saved embeddings, need images even where ReST is zero-shot.
        return replace(settings, gamma=1, k=settings.k or 1).sample_size(self._annotations.class_count)

    def _data_sample(self, settings: Settings, seed: int) -> Sample:
        if not _can_be_learnt(self._annotations):
            return self._random("target", self._unlabelled_size(settings), seed)
        total, per_class = settings.labelled_samples, settings.labelled_per_class
        return self._enough(
            "target", self._samplers["target"].stratified(seed, total=total, per_class=per_class)
        )

    def _without_labels(self, settings: Settings) -> Sample:
        """Of a partly labelled set: those among a random sample."""
        whole = self._samplers["target"].image_set
        labelled = {whole.names[row] for row in self._annotations.labelled_rows()}
        if not _can_be_learnt(self._annotations) or len(labelled) == len(whole):
            return Sample(())
        sample = self._samplers["target"].random(settings.samples or DEFAULT_SAMPLES, settings.seed)
        return Sample(tuple(image for image in sample.images if image.name not in labelled))

    def _random(self, side: str, size: int, seed: int) -> Sample:
        return self._enough(side, self._samplers[side].random(size, seed))

    def _enough(self, side: str, sample: Sample) -> Sample:
        if len(sample.images) >= 2:
            return sample
        sampler = self._samplers[side]
        causes = [f"{name}: {reason}" for name, reason in list(sampler.skipped.items())[:1]]
        raise InputError(
            f"'{sampler.image_set.name}' has {len(sample.images)} readable image(s), and a score needs at "
            f"least two. {' '.join(causes)}".strip()
        )

    def _rows(self, side: str, samples: list[Sample]) -> ImageRows:
        sampler = self._samplers[side]
        whole, by_name = sampler.image_set, {image.name: image for one in samples for image in one.images}
        indices = [index for index, name in enumerate(whole.names) if name in by_name]
        return ImageRows(
            name=whole.name,
            description=whole.description,
            images=[by_name[whole.names[index]] for index in indices],
            keys=[whole.keys[index] for index in indices],
            annotations=whole.annotations.take(indices),
            skipped=dict(sampler.skipped),
            notes=sampler.notes(),
        )


def resampled(held: Samples, roles: Collection[str], settings: Settings) -> Samples:
    """Samples from rows that are already embedded: their own, unless `settings` ask for others."""

    def sets_for(rows: Collection[str]) -> dict[str, ImageRows]:
        return {side: one for side, one in held.sets.items() if side == "target" or side in rows}

    if all(getattr(settings, name) == getattr(held.settings, name) for name in SAMPLING_SETTINGS):
        rows = {role: sample for role, sample in held.rows.items() if role in roles}
        return replace(held, settings=settings, sets=sets_for(rows), rows=rows)
    source = held.sets.get("source") if settings.source != "none" else None
    drawn = Sampling(_sampler(held.sets["target"]), _sampler(source) if source else None).draw(
        roles, settings
    )
    places = {side: {one.name: row for row, one in enumerate(held.sets[side].images)} for side in held.sets}
    rows = {role: [places[set_of(role)][one.name] for one in drawn.images_of(role)] for role in drawn.rows}
    sets = {side: _noted(one) for side, one in sets_for(rows).items()}
    return Samples(settings, sets, rows, drawn.data_seed)


def _sampler(chosen: ImageRows) -> Sampler:
    images = ImageSet(
        name=chosen.name,
        names=[image.name for image in chosen.images],
        image=chosen.images.__getitem__,
        keys=chosen.keys,
        route="embeddings",
        annotations=chosen.annotations,
    )
    return Sampler(images)


def _noted(chosen: ImageRows) -> ImageRows:
    held, whole = len(chosen.images), chosen.description["images"] - len(chosen.skipped)
    note = (
        f"Of the {whole:,} images of {chosen.name}, only the {held:,} that were embedded could be drawn. "
        "For a fresh sample, embed the images again with these options."
    )
    return replace(chosen, notes=[*chosen.notes, note]) if held < whole else chosen
