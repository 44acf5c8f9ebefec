"""Internal. Named data sets, users' images, decoding and seeded sampling."""

from rest_repro.inputs._annotations import Annotations
from rest_repro.inputs._geometry import fit
from rest_repro.inputs._image_set import ImageSet, counted
from rest_repro.inputs._open import expand, from_user, open_set, open_train_test, plan
from rest_repro.inputs._sampler import Sampler
from rest_repro.inputs._spec import DataSpec

__all__ = [
    "Annotations",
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
