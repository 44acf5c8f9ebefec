"""Internal. Named data sets, users' images, decoding and seeded sampling."""

from rest_repro.data._geometry import fit
from rest_repro.data._image_set import ImageSet, counted
from rest_repro.data._open import expand, from_user, open_set, open_train_test, plan
from rest_repro.data._sampler import Sampler
from rest_repro.data._spec import DataSpec

__all__ = [
    "DataSpec",
    "ImageSet",
    "Sampler",
    "counted",
    "expand",
    "fit",
    "from_user",
    "open_set",
    "open_train_test",
    "plan",
]
