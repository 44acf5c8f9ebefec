import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from toys import clear_cache, networks, picture

from rest_repro import Embeddings, embed, read_embeddings
from rest_repro._records import Settings
from rest_repro.features import Execution, _copies, _neighbours, copied_from, locate_models, sample
from rest_repro.features import embed as embed_samples
from rest_repro.inputs import Sampler, read_images
from rest_repro.models import parse_models


def photograph(seed):
    return picture(seed, size=96)


def recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=30)
    return Image.open(file)


def noisy(image, seed=0):
    levels = np.asarray(image) + np.random.default_rng(seed).normal(0, 6, (image.height, image.width, 3))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def versions(image, count, seed):
    """As an augmenting export makes them."""
    generator = np.random.default_rng(seed)
    return [
        image.rotate(90 * int(generator.integers(4))).crop((left, top, left + 76, top + 76))
        for left, top in generator.integers(0, 20, (count, 2))
    ]


ALTERATIONS = {
    "unchanged": lambda image: image,
    "recompressed": recompressed,
    "resized": lambda image: image.resize((60, 45)),
    "noisy": noisy,
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90),
    "upside down": ImageOps.flip,
    "rotated": lambda image: image.rotate(13, Image.Resampling.BILINEAR),
    "shifted": lambda image: image.rotate(0, translate=(6, -5)),
    "cropped": lambda image: image.crop((14, 4, 92, 82)),
    "turned and cropped": lambda image: image.rotate(270).crop((2, 12, 82, 92)),
}


def part(seed):
    """One kind of part in one pose, with a scratch of its own."""
    image, generator = photograph(0), np.random.default_rng(seed)
    left, top = generator.integers(10, 80, 2)
    ImageDraw.Draw(image).line([left, top, left + 6, top + 6], fill="black")
    return noisy(image, seed)


def stroke(seed):
    image, generator = Image.new("RGB", (56, 56)), np.random.default_rng(seed)
    ends = np.array([28, 10, 28, 28, 28, 46]) + generator.integers(-6, 7, 6)
    ImageDraw.Draw(image).line(ends.tolist(), fill="white", width=int(generator.integers(3, 8)))
    return image


def shape(seed):
    generator = np.random.default_rng(seed)
    image = Image.new("RGB", (64, 64), tuple(generator.integers(0, 90, 3)))
    corner, draw = generator.integers(4, 28, 2), ImageDraw.Draw(image)
    box = [*corner, *(corner + generator.integers(14, 34))]
    (draw.ellipse if seed % 2 else draw.rectangle)(box, tuple(generator.integers(140, 255, 3)))
    return noisy(image, seed)


LOOK_ALIKES = {
    "blobs": picture,
    "parts": part,
    "strokes": stroke,
    "shapes": shape,
    "flat": lambda seed: Image.new("RGB", (32, 32), (seed, 90, 255 - seed)),
    "tinted noise": lambda seed: noisy(Image.new("RGB", (32, 32), (200, 60 * (seed % 3), 40)), seed),
}


def embedded(images, classes=2):
    dataset = read_images(images, labels=[row % classes for row in range(len(images))])
    samples = sample(Sampler(dataset), None, Settings(source="none"), ["data"], every_image=True)
    return embed_samples(
        samples,
        locate_models(parse_models([networks(1)["net0"] | {"name": "net0"}]), download=False),
        Execution(),
    )


def in_order(values, embeddings):
    return values[np.argsort(embeddings.samples.rows["data"])]


def copied(train, test, classes=2):
    tested = embedded(test, classes)
    return in_order(copied_from(embedded(train), tested, "net0") >= 0, tested).tolist()


def groups_of(embeddings):
    return in_order(embeddings.samples.groups.numbers, embeddings)


@pytest.fixture(scope="module")
def originals():
    return [photograph(seed) for seed in range(40)]


@pytest.fixture(scope="module")
def altered(originals):
    return [alter(image) for alter, image in zip(ALTERATIONS.values(), originals, strict=False)]


def test_every_kind_of_copy_is_found_across_the_splits(originals, altered):
    found = copied(originals, altered + [photograph(seed) for seed in range(40, 80)])
    assert dict(zip(ALTERATIONS, found, strict=False)) == dict.fromkeys(ALTERATIONS, True)
    assert not any(found[len(altered) :])


def test_every_kind_of_copy_joins_its_original_in_saved_embeddings_too(originals, altered, tmp_path):
    embeddings = embed(originals + altered, networks(1), labels=np.arange(53) % 2, source="none")
    groups = groups_of(embeddings)
    assert groups[40:].tolist() == groups[: len(altered)].tolist()
    assert len(set(groups)) == 40
    clear_cache()
    assert groups_of(read_embeddings(embeddings.save(tmp_path / "saved"))).tolist() == groups.tolist()


@pytest.mark.parametrize("count", [5, 15])
def test_an_original_is_found_among_its_augmented_versions(originals, count):
    train = [one for seed in range(12) for one in versions(originals[seed], count, seed)]
    assert copied(train, originals[:24]) == [True] * 12 + [False] * 12


def test_augmented_versions_of_one_photograph_are_one_group(originals):
    images = [one for seed in range(20) for one in versions(originals[seed], 5, seed)]
    groups = groups_of(embedded(images)).reshape(20, 5)
    assert (groups == groups[:, :1]).all()
    assert len(set(groups[:, 0])) == 20


@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_images_that_only_look_alike_are_not_copies(kind):
    images = [LOOK_ALIKES[kind](seed) for seed in range(120)]
    assert not any(copied(images[:80], images[80:]))


def test_a_plain_shape_is_still_found_where_it_is_only_turned():
    shapes = [shape(seed) for seed in range(20)]
    assert copied(shapes, [noisy(shapes[0]), shapes[1].rotate(90), shape(20)]) == [True, True, False]


def test_repeats_of_a_file_do_not_hide_its_near_copy(originals):
    assert copied(originals[:10] + [originals[0]] * 50, [originals[0].rotate(90), originals[20]]) == [
        True,
        False,
    ]


def test_a_test_split_of_one_class_is_searched_too(originals):
    assert copied(originals[:10], [originals[20], originals[3].rotate(90)], classes=1) == [False, True]


@pytest.mark.parametrize("count", [2, 3])
def test_the_smallest_splits_can_be_searched(originals, count):
    assert copied(originals[:count], [originals[20], originals[0]]) == [False, True]


def test_features_that_are_all_equal_make_no_copies(originals, altered):
    train, test = embedded(originals), embedded([*altered[:3], photograph(50)])
    for side in (train, test):
        features = side.entries[0].load()
        features.penultimate[:] = 1
        side.entries[0] = replace(side.entries[0], load=lambda features=features: features)
    assert in_order(copied_from(train, test, "net0") >= 0, test).tolist() == [True, True, True, False]


@pytest.fixture
def small_cells(monkeypatch):
    monkeypatch.setattr(_neighbours, "_EXACT", 100)
    monkeypatch.setattr(_neighbours, "_CELL", 10)


def test_copies_are_found_where_the_images_are_searched_in_cells(originals, altered, small_cells):
    train = originals + [picture(seed) for seed in range(100, 200)]
    assert copied(train, [*altered[:9], photograph(50)]) == [True] * 9 + [False]


def arrays_with_copies(count):
    """In tight clusters. The last tenth of the rows repeat the first, with noise."""
    generator, labels = np.random.default_rng(0), np.arange(count) % 10
    features = 2 * generator.normal(size=(10, 64))[labels] + generator.normal(size=(count, 64))
    features[-count // 10 :] = features[: count // 10] + 0.1 * generator.normal(size=(count // 10, 64))
    arrays = Embeddings.from_arrays({"mine": features}, labels)
    return replace(arrays, samples=replace(arrays.samples, rows={"data": range(count)}))


def test_arrays_are_grouped_in_work_that_grows_as_their_rows_do(monkeypatch):
    compared, search = {}, _neighbours._searched_whole

    def counting(queries, views, count):
        compared[rows] = compared.get(rows, 0) + len(queries) * sum(map(len, views))
        return search(queries, views, count)

    monkeypatch.setattr(_neighbours, "_searched_whole", counting)
    for rows in (2_000, 20_000):
        groups = groups_of(arrays_with_copies(rows))
        assert (groups[: rows // 10] == groups[-rows // 10 :]).all()
        assert len(set(groups)) == 0.9 * rows
    assert compared[2_000] == 2_000**2
    assert compared[20_000] <= 12 * compared[2_000]


def test_saved_arrays_are_not_taken_for_pictures(tmp_path, monkeypatch):
    monkeypatch.delattr(_copies, "aligned_pairs")
    assert read_embeddings(arrays_with_copies(500).save(tmp_path / "saved")).samples.groups.copies == 50
