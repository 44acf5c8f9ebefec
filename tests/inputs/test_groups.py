"""Groups from the files' names: by a pattern, and where an export marks augmented versions."""

from collections import defaultdict

import pytest
from made_images import make_files, noise, write
from reading import read

from rest_repro._errors import InputError

SCANS = [
    f"{kind}/s{site}_p{patient}_{i}.png" for kind, site in ("a1", "b2") for patient in "12" for i in "12"
]


def members(images):
    found = defaultdict(list)
    for name, group in zip(images.names, images.annotations.groups, strict=True):
        found[group].append(name)
    return found


def sizes(images):
    return {group: len(names) for group, names in members(images).items()}


@pytest.fixture
def scans(tmp_path):
    return make_files(tmp_path / "scans", SCANS)


@pytest.fixture
def table(scans):
    rows = [f"{name},{name[0]},{row}" for row, name in enumerate(SCANS)]
    return write(scans / "list.csv", "\n".join(["path,label,patient", *rows]))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"_p(\d)", {"1": 4, "2": 4}),
        (r"p\d", {"p1": 4, "p2": 4}),
        (r"s(\d)_p(\d)", {"1/1": 2, "1/2": 2, "2/1": 2, "2/2": 2}),
        (r"^a/(s1)|^b/(s2)", {"s1": 4, "s2": 4}),
    ],
)
def test_the_group_is_what_the_pattern_captures(scans, table, pattern, expected):
    for given in (scans, table, [scans / name for name in SCANS]):
        assert sizes(read(given, group_pattern=pattern)) == expected
    assert not any("'patient'. If" in note for note in read(table, group_pattern=pattern).notes)


def test_captures_are_not_merged_for_their_spelling(tmp_path):
    make_files(tmp_path, ["Ab_1.png", "AB_2.png", "AB_3.png"])
    assert sizes(read(tmp_path, group_pattern="(.*)_")) == {"Ab": 1, "AB": 2}


def test_files_that_the_pattern_misses_are_named_and_stand_alone(scans):
    images = read(scans, group_pattern=r"s1_(p\d)")
    assert sorted(sizes(images).values()) == [1, 1, 1, 1, 2, 2]
    assert "misses 4 files (b/s2_p1_1.png" in images.notes[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group_pattern": "p("}, "not a regular expression: missing"),
        ({"group_pattern": "patient"}, "captures nothing from any path, such as a/s1_p1_1.png"),
        ({"group_pattern": "png"}, "captures 'png' from every path"),
        ({"group_pattern": r"p\d", "group_column": "patient"}, "--group-pattern and --group-column both"),
    ],
)
def test_refusals(scans, table, options, cause):
    for given in (scans, table):
        with pytest.raises(InputError, match=cause):
            read(given, **options)


def test_a_pattern_needs_names_and_no_other_groups(scans):
    with pytest.raises(InputError, match="needs file names"):
        read([noise(0), noise(1)], group_pattern=r"\d")
    with pytest.raises(InputError, match="and groups= both"):
        read([scans / name for name in SCANS], groups=range(8), group_pattern=r"p\d")


def test_a_pattern_for_the_subfolders_points_to_the_folders_above_as_classes(tmp_path):
    make_files(tmp_path, [f"{folder}/{i}.png" for folder in ("run/v1", "run/v2", "sit/v3") for i in range(2)])
    assert "If they are, pass --label-column 1" in read(tmp_path, group_pattern=r"/(v\d)/").notes[0]
    images = read(tmp_path, group_pattern=r"/(v\d)/", label_column=1)
    assert (images.annotations.class_names, len(sizes(images))) == (["run", "sit"], 3)


def test_a_pattern_for_the_first_folders_does_not_make_them_classes(tmp_path):
    make_files(
        tmp_path, [f"{folder}/{i}.png" for folder in ("ann/ill", "bo/well", "cy/ill") for i in range(2)]
    )
    assert read(tmp_path, group_pattern=r"^\w+").annotations.task == "none"
    assert read(tmp_path, group_pattern=r"^\w+", label_column=2).annotations.class_names == ["ill", "well"]


def test_the_test_split_has_its_groups_and_shared_ones_are_reported(tmp_path):
    make_files(tmp_path, [*(f"train/{name}" for name in SCANS), "test/b/s2_p2_3.png", "test/a/s3_p1_1.png"])
    images = read(tmp_path, group_pattern=r"s\d_p\d")
    assert images.test().annotations.groups == ["s3_p1", "s2_p2"]
    assert "The splits share 1 group, such as s2_p2" in images.notes[-1]


def versions(folder, sources):
    return [f"{folder}{source}_jpg.rf.{i:02x}{'c' * 30}.jpg" for source in sources for i in range(3)]


def test_augmented_versions_are_grouped_by_their_source(tmp_path):
    names = [*versions("train/ok/", ["a.1", "a.2"]), *versions("train/bad/", "b"), "train/bad/plain.jpg"]
    make_files(tmp_path, names)
    for given in (tmp_path, [tmp_path / name for name in names]):
        assert sorted(sizes(read(given)).values()) == [1, 3, 3, 3]
        assert "grouped by their source's name before '.rf.', such as a.1_jpg" in " ".join(read(given).notes)
        assert read(given, group_column="none").annotations.groups is None
        assert sizes(read(given, group_pattern="ok|bad")) == {"ok": 6, "bad": 4}
    assert sizes(read(tmp_path, group_column="folder")) == {"ok": 6, "bad": 4}


def test_versions_in_an_export_with_a_table_of_classes(tmp_path):
    for split, sources in ("train", "abc"), ("test", "cd"):
        names = versions("", sources)
        make_files(tmp_path / split, names)
        rows = [f"{name}, {name < 'c':d}, {name > 'b':d}" for name in names]
        write(tmp_path / split / "_classes.csv", "\n".join(["filename, dent, rust", *rows]))
    for given in (tmp_path, tmp_path / "train/_classes.csv"):
        assert sizes(read(given)) == {"a_jpg": 3, "b_jpg": 3, "c_jpg": 3}
    assert "The splits share 1 group, such as c_jpg" in read(tmp_path).notes[-1]


def test_sources_of_one_name_in_two_classes_stay_apart(tmp_path):
    images = read(make_files(tmp_path, versions("ok/", "12") + versions("bad/", "12")))
    assert list(sizes(images).values()) == [3] * 4


def test_an_export_without_versions_has_no_groups(tmp_path):
    assert read(make_files(tmp_path, versions("", "abc")[::3])).annotations.groups is None
