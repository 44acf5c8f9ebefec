"""A test split for a user's images that have none."""

from dataclasses import replace

from rest_repro._records import Settings
from rest_repro.features import Execution, Located, embed, sample
from rest_repro.inputs import ImageSet, Sampler, counted, hold_out

_OVERSAMPLING = 1.25  # so that `labelled_samples` images remain once a fifth is held out


def with_test_split(dataset: ImageSet, settings: Settings, execution: Execution) -> ImageSet:
    """Where the user has no test split, a fifth is set aside before the ranking can see it."""
    if dataset.test:
        return dataset
    cap = settings.labelled_samples
    larger = replace(settings, labelled_samples=cap and round(_OVERSAMPLING * cap))
    # With no model, this only makes the thumbnails by which near-duplicates are found.
    samples = embed(sample(Sampler(dataset), None, larger, ["data"]), Located(), execution).samples
    rows = dataset.rows_of(image.name for image in samples.images_of("data"))
    sampled = dataset.subset(rows, dataset.split)
    sampled.annotations = replace(sampled.annotations, groups=list(map(str, samples.groups.numbers)))
    test = replace(hold_out(sampled)[1], notes=[])
    # Labelled images that were not sampled stay out too: they may be near-duplicates of the test images.
    unused = (set(dataset.annotations.labelled_rows()) - set(rows)) | set(dataset.rows_of(test.names))
    train = dataset.subset([row for row in range(len(dataset)) if row not in unused], dataset.split)
    note = (
        f"{dataset.name} has no test split, so {counted(len(test), 'image')} are set aside to test the "
        f"fine-tuning on. The other {len(rows) - len(test):,} sampled images are left for the ranking."
    )
    return replace(train, test=lambda: test, notes=[*train.notes, note])
