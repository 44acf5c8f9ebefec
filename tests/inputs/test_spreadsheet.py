import pytest
from made_images import write

from rest_repro._errors import InputError
from rest_repro._spreadsheet import read_rows

CELLS = [["path", "label"], ["café.jpg", "crème"], ["b.jpg", "1,5"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        'path,label\ncafé.jpg,crème\nb.jpg,"1,5"',
        "path;label\r\ncafé.jpg;crème\r\n;\r\nb.jpg;1,5\r\n\r\n",
        "path\tlabel\rcafé.jpg\tcrème\rb.jpg\t1,5\r",
        'sep=;\npath; label\ncafé.jpg ; "crème"\u00a0\nb.jpg;1,5\n',
    ],
)
def test_every_way_of_saving_gives_the_same_cells(tmp_path, text, encoding):
    rows = read_rows(write(tmp_path / "t.csv", text.encode(encoding)))
    assert [cells for _, cells in rows] == CELLS


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("niño", "cp1252"),
        ("œuf", "cp1252"),
        ("犬の写真", "cp932"),
        ("고양이 강아지", "cp949"),
        ("正常图片", "gbk"),
    ],
)
def test_excel_s_code_pages(tmp_path, label, encoding):
    rows = read_rows(write(tmp_path / "t.csv", f"path,label\na.jpg,{label}\nb.jpg,{label}".encode(encoding)))
    assert rows[1:] == [(2, ["a.jpg", label]), (3, ["b.jpg", label])]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_long_table(tmp_path, encoding):
    rows = read_rows(write(tmp_path / "t.csv", ("a.jpg,ok\n" * 40_000 + "b.jpg,crème").encode(encoding)))
    assert rows[-1] == (40_001, ["b.jpg", "crème"])


def test_line_numbers_are_those_of_the_file(tmp_path):
    rows = read_rows(write(tmp_path / "t.csv", 'sep=,\nTitle\n\na,"two\nlines"\nb,c\n'))
    assert rows == [(2, ["Title"]), (4, ["a", "two\nlines"]), (6, ["b", "c"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04....", "not a readable workbook"),
        (b"", "empty"),
        (b'a,b\nc,"d\ne,f\n', "line 2: a quote"),
        (b"path,label\n" + b"a.jpg,cat\n" * 99 + b"b.jpg,cat\0\n", "not a text table"),
        (bytes(range(256)) * 4, "not a text table"),
    ],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(write(tmp_path / "t.csv", content))


def test_limits(tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(200_000_001)
    long = write(tmp_path / "long.csv", b"a\n" * 2_000_001)
    for path in (tmp_path / "large.csv", long):
        with pytest.raises(InputError, match="200 MB, 2,000,000 lines"):
            read_rows(path)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="Check the path"):
        read_rows(tmp_path / "absent.csv")
