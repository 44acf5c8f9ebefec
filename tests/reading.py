"""The read stage, with its options as keywords."""

from rest_repro._options import ReadOptions
from rest_repro.inputs import read_images


def read(images, labels=None, *, groups=None, download=True, **options):
    return read_images(images, ReadOptions(**options), labels=labels, groups=groups, download=download)
