"""Other samples from images that are embedded already."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from rest_repro._records import Settings
from rest_repro.features._embeddings import Embeddings
from rest_repro.features._sample import data_seed_of, rows_in, sample
from rest_repro.features._samples import PAIR, Samples, Selection, set_of
from rest_repro.inputs import ImageSet, Sampler


def resample(
    embeddings: Embeddings,
    settings: Settings,
    roles: Collection[str],
    *,
    first_seed: int | None = None,
    exact: bool = False,
) -> Embeddings:
    """The embeddings with the samples that these settings would take from the images themselves.

    Where they lack those images, a role is sampled from the rows that they do hold, with a note. With
    `exact`, it is unavailable instead.
    """
    held = embeddings.samples
    data_seed = data_seed_of(settings, held.annotations, first_seed)
    sets, rows, unavailable = dict(held.sets), dict[str, list[int]](), dict[str, str]()
    for wanted in _sampled_together(held, settings, roles):
        if "source" in wanted and "source" not in held.sets:
            unavailable["source"] = f"These embeddings were saved without the source {settings.source}."
        elif (recorded := _recorded(held, settings, wanted, data_seed)) is not None:
            rows |= recorded
        else:
            partial = [side for side in map(set_of, wanted) if len(sets[side]) < _readable(sets[side])]
            if partial and exact:
                unavailable[wanted[0]] = _not_held(sets[partial[0]], settings)
                continue
            source = Sampler(held.sets["source"]) if "source" in wanted else None
            anew = sample(Sampler(held.sets["target"]), source, settings, wanted, first_seed=first_seed)
            rows |= rows_in(held.sets, anew)
            sets |= {side: _noted(held.sets[side]) for side in partial}
    samples = replace(
        held, settings=settings, sets=sets, rows=rows, data_seed=data_seed, unavailable=unavailable
    )
    return replace(embeddings, samples=samples)


def _sampled_together(held: Samples, settings: Settings, roles: Collection[str]) -> Iterator[tuple[str, ...]]:
    if "target" in roles:
        yield PAIR[:1] if settings.source == "none" else PAIR
    if "data" in roles:
        yield ("data",)
    known = held.annotations
    if (
        "unlabelled" in roles
        and known.can_be_learnt
        and len(known.labelled_rows()) < len(held.sets["target"])
    ):
        yield ("unlabelled",)


def _recorded(
    held: Samples, settings: Settings, roles: tuple[str, ...], data_seed: int
) -> dict[str, list[int]] | None:
    """The rows of these roles, if a selection that was made from the images gives them, and else None."""
    classes, role = held.annotations.class_count, roles[0]
    size = settings.sample_size(classes)
    own = Selection(held.settings, {role: list(rows) for role, rows in held.rows.items()}, held.data_seed)
    for selection in held.selections or [own]:
        made, rows = selection.settings, selection.rows
        if role == "target":
            # A larger sample only adds to a smaller one. A small source may have cut the target's short.
            enough = len(rows.get(role, ())) >= size or made.source == settings.source
            alike = (made.seed, made.order) == (settings.seed, settings.order)
            if role in rows and alike and made.sample_size(classes) >= size and enough:
                return {side: rows[side][:size] for side in roles}
        elif role == "unlabelled":
            if (made.seed, made.samples) == (settings.seed, settings.samples):
                return {role: rows[role]} if role in rows else {}
        elif selection.data_seed == data_seed and _data_size(held, made) == _data_size(held, settings):
            return {role: rows[role]}
    return None


def _data_size(held: Samples, settings: Settings) -> tuple[int | None, ...]:
    if held.annotations.can_be_learnt:
        return settings.labelled_samples, settings.labelled_per_class
    return (settings.sample_size(held.annotations.class_count),)


def _readable(images: ImageSet) -> int:
    return images.description["images"] - len(images.skipped)


def _not_held(images: ImageSet, settings: Settings) -> str:
    return (
        f"These embeddings hold {len(images):,} of the {_readable(images):,} images of {images.name}, "
        f"and not the sample of seed {settings.seed} with {_sizes(settings)}. "
        "Save embeddings with these settings."
    )


def _sizes(settings: Settings) -> str:
    names = ["k" if settings.samples is None else "samples", "labelled_samples", "labelled_per_class"]
    if settings.order != Settings.order:
        names.append("order")
    return ", ".join(f"{name}={value}" for name in names if (value := getattr(settings, name)) is not None)


def _noted(images: ImageSet) -> ImageSet:
    note = (
        f"Of the {_readable(images):,} images of {images.name}, only the {len(images):,} that were embedded "
        "could be sampled. For a fresh sample, embed the images again with these options."
    )
    return replace(images, notes=[*images.notes, note])
