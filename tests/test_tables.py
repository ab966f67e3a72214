"""Label tables, as spreadsheets save them."""

import csv
import io

import openpyxl
import pytest

from pyparaling import InputError
from pyparaling.base import tables
from pyparaling.corpora.data import load_data
from pyparaling.corpora.options import DataOptions

ROWS = [["file", "speaker", "label"], ["a.wav", "03", "NA"], ["b, c.wav", "3", "None"], ["d.wav", "Jürgen", "0"]]
CLEAN = [("a", "03", "NA"), ("b,%20c", "3", "None"), ("d", "Jürgen", "0")]


def as_text(rows=ROWS, **dialect):
    csv.writer(stream := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return stream.getvalue()


@pytest.fixture
def read(tmp_path):
    def run(text, saved_as="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(saved_as))
        return [(c.key, c.speaker, c.label) for c in load_data(tmp_path / "t.csv", DataOptions(**options))]

    return run


SPELLINGS = {
    "comma": as_text(),
    "semicolon": as_text(delimiter=";"),
    "tab": as_text(delimiter="\t"),
    "quoted": as_text(quoting=csv.QUOTE_ALL),
    "BOM and CRLF": "\ufeff" + as_text(lineterminator="\r\n"),
    "CR": as_text(lineterminator="\r"),
    "no last newline": as_text().rstrip(),
    "blank rows": as_text([ROWS[0], [], ROWS[1], ["", "", ""], *ROWS[2:], []]),
    "title": "My corpus; version 2, final\n\n" + as_text(delimiter=";"),
    "Excel's hint": "sep=;\n" + as_text(delimiter=";"),
    "header's case": as_text([["File", " SPEAKER ", "Label"], *ROWS[1:]]),
    "spaces": as_text([[f" {cell}\xa0" for cell in row] for row in ROWS]),
    "empty columns": as_text([["", *row, "", ""] for row in ROWS]),
    "decomposed accent": as_text().replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_read_alike_and_text_stays_text(read, spelling):
    assert read(SPELLINGS[spelling]) == CLEAN


def test_a_workbook_reads_alike(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["A title"], [], *ROWS[:3], ["d.wav", "Jürgen", 0]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    assert [(c.key, c.speaker, c.label) for c in load_data(tmp_path / "t.xlsx")] == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "mac-roman"])
def test_other_encodings_need_the_option(read, encoding):
    assert read(as_text(), encoding, encoding=encoding) == CLEAN
    with pytest.raises(InputError, match="--encoding"):
        read(as_text(), encoding)


def test_empty_labels_and_question_marks_are_unlabelled(read):
    assert [label for *_, label in read("file,label\na.wav,\nb.wav,?\nc.wav\n")] == [None] * 3


def test_options_name_other_columns(read):
    assert (
        read(as_text([["wav", "who", "mood"], *ROWS[1:]]), columns={"file": "WAV", "speaker": "who", "label": "mood"})
        == CLEAN
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label\na.wav,sad\na.wav,angry\n", "'sad' and 'angry'"),
        ("file,label\na.wav,sad\n./a.wav,angry\n", "'sad' and 'angry'"),
        ("file,id\na.wav,x\nb.wav,x\n", "x is listed twice"),
        ("name,label\na.wav,sad\n", "no row names the column file"),
        ("", "no row names"),
        ("file,label\n", "holds no clips"),
        ("file,label,label\na.wav,x,y\n", "more than one column"),
        ("file,label\na.wav,sad,very\n", "row 2: more cells"),
        ('file,label\na.wav,"sad\nb.wav,glad\n', "quotation mark"),
        ("file,label\n,sad\n", "row 2: names no file"),
        ("file,start,end\na.wav,2,1\n", "row 2: ends at 1"),
        ("file,start,end\na.wav,nan,1\n", "row 2: start"),
        ('file,start\na.wav,"1,234"\n', "row 2: start"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_decimal_commas_are_read(tmp_path):
    (tmp_path / "t.csv").write_text("file;start;end\na.wav;0,5;1,250\n")
    (clip,) = load_data(tmp_path / "t.csv")
    assert (clip.audio.start, clip.audio.end) == (0.5, 1.25)


def test_a_table_past_the_limit_is_refused_unread(refused, tmp_path):
    with (tmp_path / "t.csv").open("wb") as sparse:
        sparse.truncate(tables.MAX_TEXT_BYTES + 1)
    assert "limit" in refused("features", tmp_path / "t.csv", tmp_path / "out")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    cells = ["=1+1", "+cmd", "-x", "@SUM(A1)", "-1.5"]
    tables.write_csv(tmp_path / "t.csv", ["label"], [[cell] for cell in cells])
    assert (tmp_path / "t.csv").read_text().split()[1:] == ["'=1+1", "'+cmd", "'-x", "'@SUM(A1)", "-1.5"]
    assert [row.get("label") for row in tables.read_table(tmp_path / "t.csv", ["label"]).rows] == cells
