"""The samples of several variants and seeds: drawn together to be saved, and found again afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rest_repro._errors import InputError
from rest_repro._records import Sample, Settings
from rest_repro.features._samples import ImageRows, Samples, Sampling, resampled, set_of
from rest_repro.inputs import Sampler

_PAIR = ("target", "source")


@dataclass(frozen=True)
class Draw:
    """What one setting drew. The fields are those of `Samples`."""

    settings: Settings
    rows: dict[str, list[int]]
    data_seed: int


class JointSampling(Sampling):
    """Gives the images of all the settings at once, and leaves each one's own rows in `draws`."""

    def __init__(self, target: Sampler, source: Sampler | None, every: Sequence[Settings]) -> None:
        super().__init__(target, source, every[0].seed)
        self._every = every
        self.draws: list[Draw] = []

    def draw(self, roles: Collection[str], settings: Settings, *, every_image: bool = False) -> Samples:
        each = [Sampling.draw(self, roles, one, every_image=every_image) for one in self._every]
        sets = {
            side: self._rows(side, [Sample(tuple(one.sets[side].images)) for one in each])
            for side in each[0].sets
        }
        places = {side: {image.name: row for row, image in enumerate(sets[side].images)} for side in sets}
        self.draws = []
        for one in each:
            names = {role: [image.name for image in one.images_of(role)] for role in one.rows}
            rows = {role: [places[set_of(role)][name] for name in names[role]] for role in names}
            self.draws.append(Draw(one.settings, rows, one.data_seed))
        return Samples(settings, sets, self.draws[0].rows, self.draws[0].data_seed)


def recalled_pair(held: Samples, draws: Sequence[Draw], settings: Settings) -> Draw:
    """ReST's two samples, exactly as the images themselves would give them."""
    sides = _PAIR[:1] if settings.source == "none" else _PAIR
    if sides[-1] not in held.sets:
        raise InputError(f"These embeddings were saved without the source {settings.source}.")
    size = _unlabelled_size(held, settings)
    for draw in draws:
        # A larger sample only adds to a smaller one.
        if draw.settings.seed == settings.seed and _unlabelled_size(held, draw.settings) >= size:
            return Draw(settings, {side: draw.rows[side][:size] for side in sides}, settings.seed)
    return _drawn_anew(held, sides, settings, f"{size} images a side")


def recalled_data(held: Samples, draws: Sequence[Draw], settings: Settings, first_seed: int) -> Draw:
    """The other metrics' sample, exactly as the images themselves would give it."""

    def size(one: Settings) -> dict[str, int | None]:
        if held.labels is None:
            return {"samples": _unlabelled_size(held, one)}
        return {"labelled_samples": one.labelled_samples, "labelled_per_class": one.labelled_per_class}

    caps = ", ".join(f"{name}={value}" for name, value in size(settings).items() if value)
    settings = settings if caps else replace(settings, seed=first_seed)
    for draw in draws:
        if draw.data_seed == settings.seed and size(draw.settings) == size(settings):
            rows = {role: sample for role, sample in draw.rows.items() if role not in _PAIR}
            return Draw(settings, rows, settings.seed)
    return _drawn_anew(held, ("data", "unlabelled"), settings, caps or "the whole split")


def _unlabelled_size(held: Samples, settings: Settings) -> int:
    return replace(settings, gamma=1, k=settings.k or 1).sample_size(held.annotations.class_count)


def _drawn_anew(held: Samples, roles: Sequence[str], settings: Settings, wanted: str) -> Draw:
    """Only a set that is held whole gives the sample that its images would."""
    for chosen in (held.sets[set_of(role)] for role in roles):
        if len(chosen.images) < _readable(chosen):
            raise InputError(
                f"These embeddings hold {len(chosen.images):,} of the {_readable(chosen):,} images of "
                f"{chosen.name}, and not the sample of seed {settings.seed} with {wanted}. Save embeddings "
                "with these settings."
            )
    rows = resampled(held, roles, settings).rows
    return Draw(settings, {role: list(rows[role]) for role in roles if role in rows}, settings.seed)


def _readable(chosen: ImageRows) -> int:
    return chosen.description["images"] - len(chosen.skipped)
