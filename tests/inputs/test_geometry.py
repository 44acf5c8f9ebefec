import numpy as np
import pytest
from made_images import noise
from PIL import Image
from torchvision.transforms import InterpolationMode, functional

from rest_repro._records import Geometry
from rest_repro.inputs import fit

GEOMETRIES = [
    Geometry((32, 32), 32),
    Geometry((32, 32), 37, "bilinear"),
    Geometry((24, 40), (24, 40), "bilinear"),
    Geometry((24, 24), (31, 29), "lanczos"),
    Geometry((33, 36), 20, "nearest"),
]


def by_torchvision(image, geometry):
    resized = functional.resize(image, geometry.resize, InterpolationMode(geometry.interpolation))
    return np.asarray(functional.center_crop(resized, geometry.size))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_equals_torchvision(geometry):
    for height, width in np.random.default_rng(0).integers(1, 120, (40, 2)):
        image = Image.fromarray(noise(0, (height, width, 3)))
        np.testing.assert_array_equal(fit(image, geometry), by_torchvision(image, geometry), strict=True)


@pytest.mark.parametrize("shape", [(3, 21_000, 3), (21_000, 3, 3)])
def test_the_route_for_strips_differs_only_by_rounding(shape):
    """At this length the resized strip would have over eight million pixels."""
    image = Image.fromarray(noise(0, shape) // 2 + 64)
    assert np.abs(fit(image, GEOMETRIES[1]).astype(int) - by_torchvision(image, GEOMETRIES[1])).max() <= 1


def test_a_strip_that_would_swell_to_400_gigabytes():
    result = fit(Image.new("RGB", (2_000_000, 1), (9, 99, 199)), Geometry((224, 224), 224))
    np.testing.assert_array_equal(result, np.broadcast_to([9, 99, 199], (224, 224, 3)))
