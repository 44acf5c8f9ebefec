"""Draw the samples of one target and the source."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rest_repro._errors import InputError
from rest_repro._records import Sample, Settings
from rest_repro.features._samples import ImageRows, Samples, set_of
from rest_repro.inputs import ImageSet, Sampler

# The settings that decide which images are drawn.
SAMPLING_SETTINGS = ("source", "k", "samples", "labelled_samples", "labelled_per_class", "seed")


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
    def _classes(self) -> int:
        return self._samplers["target"].image_set.annotations.class_count or 0

    def _data_seed(self, settings: Settings) -> int:
        """Repeats vary the sample. A whole split is no sample, so its repeats share the first one's work."""
        capped = settings.labelled_samples or settings.labelled_per_class
        return settings.seed if self._first_seed is None or capped or self._classes < 2 else self._first_seed

    def _unlabelled_size(self, settings: Settings) -> int:
        # The other metrics, and saved embeddings, need images even where ReST is zero-shot.
        return replace(settings, gamma=1, k=settings.k or 1).sample_size(self._classes)

    def _data_sample(self, settings: Settings, seed: int) -> Sample:
        if self._classes < 2:
            return self._random("target", self._unlabelled_size(settings), seed)
        total, per_class = settings.labelled_samples, settings.labelled_per_class
        return self._enough(
            "target", self._samplers["target"].stratified(seed, total=total, per_class=per_class)
        )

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
    if all(getattr(settings, name) == getattr(held.settings, name) for name in SAMPLING_SETTINGS):
        rows = {role: sample for role, sample in held.rows.items() if role in roles}
        return replace(held, settings=settings, rows=rows)
    source = held.sets.get("source") if settings.source != "none" else None
    drawn = Sampling(_sampler(held.sets["target"]), _sampler(source) if source else None).draw(
        roles, settings
    )
    places = {side: {one.name: row for row, one in enumerate(held.sets[side].images)} for side in held.sets}
    rows = {role: [places[set_of(role)][one.name] for one in drawn.images_of(role)] for role in drawn.rows}
    return Samples(settings, {side: _noted(one) for side, one in held.sets.items()}, rows, drawn.data_seed)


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
