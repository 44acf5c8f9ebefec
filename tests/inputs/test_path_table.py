import os
import sys

import pandas as pd
import pytest
from made_images import labels_of, make_files, write
from reading import read

from rest_repro._errors import InputError
from rest_repro.inputs import DataSpec, Sampler, open_set, printable
from rest_repro.results import write_csv

FILES = ["img/a.jpg", "img/b é.jpg", "img/c.jpg", "img/d.jpg"]


@pytest.fixture
def table(tmp_path):
    make_files(tmp_path, FILES)
    return lambda text: read(write(tmp_path / "list.csv", text))


def lines(heading, row):
    labels = ["cat", "cat", "dog", "dog"]
    return heading + "".join(
        row.format(i=i, path=file, name=file[4:], stem=file[4:-4], label=label) + "\n"
        for i, (file, label) in enumerate(zip(FILES, labels, strict=True))
    )


PLAIN = lines("path,label\n", "{path},{label}")
TABLES = {
    "plain": PLAIN,
    "no heading": lines("", "{path},{label}"),
    "swapped": lines("Class;File Name\n", "{label};{path}"),
    "other headings": lines("Bild\tTier\n", "{path}\t{label}"),
    "title and total": lines("My pets, 2024\n\npath,label\n", "{path},{label}") + "Total,4\n",
    "pandas index": lines(",file,animal\n", "{i},{path},{label}"),
    "more columns": lines("id,width,path,label,note\n", "{i},16,{path},{label},ok"),
    "class among others": lines("File names,Class,Remark\n", "{path},{label},ok"),
    "plural headings": lines("images,classes,remark\n", "{path},{label},ok"),
    "label spellings": PLAIN.replace("cat", "cat.", 1).replace("dog", "\uff44og", 1),
    "numbers as floats": PLAIN.replace("cat", "1.0", 1).replace("cat", "1").replace("dog", "2"),
    "a mask column first": lines("mask,image,label\n", "masks/{name},{path},{label}"),
    "backslashes": PLAIN.replace("img/", ".\\img\\"),
    "decomposed accents": PLAIN.replace("é", "e\u0301"),
    "bare names": lines("filename,label\n", "{name},{label}"),
    "bare identifiers": lines("id,breed\n", "{stem},{label}"),
    "repeated rows": PLAIN + PLAIN,
    "a moved folder": PLAIN.replace("img/", "C:\\old\\pictures\\"),
    "spaces": lines("", "{path}   {label}"),
    "spaces and a heading": lines("path label\n", "{path} {label}"),
    "spaces and a row number": lines("", "{i} {path} {label}"),
    "a constant column": lines("annotator,choice,image\n", "7,{label},{path}"),
    "one-hot": lines("file, cat, dog\n", "{path}, {label}")
    .replace("g, cat", "g, 1, 0")
    .replace("g, dog", "g, 0, 1"),
    "a row without a label": PLAIN + "img/e.jpg,\nimg/f.jpg,#N/A\nimg/g.jpg,#DIV/0!\n",
    "a split column": lines("path,label,split\n", "{path},{label},train") + "img/e.jpg,cat,test\n",
    "split spellings": lines("path,label,Usage\n", "{path},{label},Train").replace("Train", "train.", 1),
}


@pytest.mark.parametrize("kind", TABLES)
def test_each_form_gives_the_sample_of_the_plain_one(table, kind):
    expected, sample = (Sampler(table(text)).stratified(0) for text in (PLAIN, TABLES[kind]))
    assert len(sample.images) == 4
    assert [p.digest for p in sample.images] == [p.digest for p in expected.images]
    assert sample.annotations.classes == expected.annotations.classes


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("name", ["a\\b/c.png", "c\\d.png", os.fsdecode(b"caf\xe9.png")])
def test_a_list_of_images_to_label_is_read_back_whatever_their_names(tmp_path, name):
    paths = [str(tmp_path / "img" / one) for one in (name, "z.png")]
    make_files(tmp_path, paths)
    write_csv(
        pd.DataFrame({"path": map(printable, paths), "label": ["cat", "dog"]}), tmp_path / "to_label.csv"
    )
    sample = Sampler(read(tmp_path / "to_label.csv")).stratified(0)
    assert sorted(str(image.path) for image in sample.images) == paths


def test_absolute_paths_are_not_recorded(table, tmp_path):
    images = table(PLAIN.replace("img/", f"{tmp_path}/img/"))
    assert labels_of(images) == {"a.jpg": 0, "b é.jpg": 0, "c.jpg": 1, "d.jpg": 1}


@pytest.mark.parametrize("text", [lines("", "{path}"), lines("path,label\n", "{path},")])
def test_paths_alone_are_unlabelled(table, text):
    assert (table(text).names, table(text).class_count) == (FILES, None)


def test_case_is_merged_and_said_but_letters_stay_apart(table):
    images = table(PLAIN.replace("cat", "Cat", 1))
    assert images.annotations.classes == [0, 0, 1, 1]
    assert "Read the label 'cat' as 'Cat'." in images.notes
    assert table(PLAIN.replace("cat", "A").replace("dog", "a")).annotations.classes == [0, 0, 1, 1]


def test_what_is_left_out_is_said(table):
    images = table(PLAIN + "img/gone.jpg,cat\nTotal,6\n")
    assert images.names == FILES
    assert images.notes == [
        "Ignored 1 row without an image file (line 7).",
        "Left out 1 row whose file was not found: img/gone.jpg.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "img/a.jpg,dog\n", "img/a.jpg is listed twice.*--task multilabel"),
        (PLAIN + "img/e.jpg,dog, small\n", "line 6, the label holds the separator"),
        (
            lines("path,An_imal,kind\n", "{path},{label},{label}"),
            "'An_imal', 'kind' could be.*--label-column",
        ),
        (PLAIN.replace("img/", "/other/x"), "do not exist, such as /other/xa.jpg"),
        ("url\nhttps://example.invalid/x.jpg\n", "Images are not downloaded"),
        ("model,accuracy\nresnet,80\n", "lists no image files"),
        ("path,label\n", "lists no image files"),
    ],
)
def test_refusals(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text)


def test_names_that_another_encoding_garbles_are_shown_as_not_found(table):
    assert table(PLAIN.encode("cp1252")).notes == []
    assert "Left out 1 row whose file was not found: img/b " in table(PLAIN.encode("cp850")).notes[0]
    with pytest.raises(InputError, match="do not exist, such as img/b "):
        table("path\nimg/b é.jpg\n".encode("cp850"))


def test_each_image_knows_its_split(tmp_path):
    make_files(tmp_path, FILES)
    path = write(tmp_path / "list.csv", "path,split\nimg/c.jpg,Training\nimg/a.jpg,val\n")
    images = open_set(DataSpec(kind="folder", path=str(path), split="all"), download=False)
    assert (images.names, images.annotations.splits) == (["img/a.jpg", "img/c.jpg"], ["val", "Training"])


def test_names_found_in_two_folders_are_not_guessed(table, tmp_path):
    make_files(tmp_path, [file.replace("img", "copy") for file in FILES])
    with pytest.raises(InputError, match=r"any of copy/a\.jpg, img/a\.jpg.*--exclude"):
        table(TABLES["bare names"])
