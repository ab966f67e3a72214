"""Label tables, as spreadsheets save them."""

import csv
import gzip
import io
import logging
import os
import pickle
import threading
import tracemalloc
from collections import Counter
from random import Random

import openpyxl
import pytest

from pyparaling import InputError
from pyparaling.data.loading import load_data
from pyparaling.io import text as text_files
from pyparaling.io.cells import write_csv
from pyparaling.io.grids import MAX_LINE_CHARACTERS, MAX_LINES, MAX_ROWS
from pyparaling.io.tables import open_table, read_table
from pyparaling.settings.common import DataOptions

ROWS = [["file", "speaker", "label"], ["a.wav", "03", "NA"], ["b, c.wav", "3", "None"], ["d.wav", "Jürgen", "0"]]
CLEAN = [("a", "03", "NA"), ("b,%20c", "3", "None"), ("d", "Jürgen", "0")]


@pytest.fixture(autouse=True)
def warnings_reach_caplog(monkeypatch):
    """The command line takes over the package's logger."""
    monkeypatch.setattr(logging.getLogger("pyparaling"), "propagate", True)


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
    "title with a lone quotation mark": '"My corpus\n' + as_text(delimiter="\t"),
    "title that names a column": "Audio, as of May\n" + as_text(delimiter="\t"),
    "odd other name": as_text([["f0,\nHz, z, mean", *ROWS[0]], *(["1,5", *row] for row in ROWS[1:])], delimiter=";"),
    "Excel's hint": "sep=;\n" + as_text(delimiter=";"),
    "header's case": as_text([["File", " SPEAKER ", "Label"], *ROWS[1:]]),
    "spaces": as_text([[f" {cell}\xa0" for cell in row] for row in ROWS]),
    "empty columns": as_text([["", *row, "", ""] for row in ROWS]),
    "decomposed accent": as_text().replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_read_alike_and_text_stays_text(read, spelling):
    assert read(SPELLINGS[spelling]) == CLEAN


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
        ("file,start,end\na.wav,2,1\n", "row 2: ends at 1"),
        ("file,start,end\na.wav,nan,1\n", "row 2: start"),
        ('file,start\na.wav,"1,234"\n', "row 2: start"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("separator", ";\t")
def test_decimal_commas_are_read(tmp_path, separator):
    (tmp_path / "t.csv").write_text("file;start;end\na.wav;0,5;1,250\n".replace(";", separator))
    (clip,) = load_data(tmp_path / "t.csv")
    assert (clip.audio.start, clip.audio.end) == (0.5, 1.25)


def test_a_table_past_the_limit_is_refused_unread(refused, tmp_path):
    with (tmp_path / "t.csv").open("wb") as sparse:
        sparse.truncate(text_files.MAX_TEXT_BYTES + 1)
    assert "limit" in refused("features", tmp_path / "t.csv", tmp_path / "out")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    cells = ["=1+1", "+cmd", "-x", "@SUM(A1)", "-1.5"]
    write_csv(tmp_path / "t.csv", ["label"], [[cell] for cell in cells])
    assert (tmp_path / "t.csv").read_text().split()[1:] == ["'=1+1", "'+cmd", "'-x", "'@SUM(A1)", "-1.5"]
    assert [row.get("label") for row in read_table(tmp_path / "t.csv", ["label"]).rows] == cells


def test_a_carriage_return_in_a_cell_does_not_end_the_row(tmp_path):
    write_csv(tmp_path / "t.csv", ["label", "text"], [["a", "one\rtwo"], ["b", "three"]])
    assert [row.get("text") for row in read_table(tmp_path / "t.csv", ["label"]).rows] == ["one\ntwo", "three"]


@pytest.fixture
def load(tmp_path, caplog):
    """Write a table, and read it as DATA. `caplog` then holds the warnings."""

    def run(text, name="t.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        caplog.clear()
        return load_data(tmp_path / name, DataOptions(**options))

    return run


def spans(clips):
    return [(clip.audio.start, clip.audio.end) for clip in clips]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "sentences",
    [
        ['"Open the door', "It is late", 'She said "yes" to it', "Good night"],
        ["It is late", '"Open the door', "Good night", "See you"],
        ['"Open the door', "It is late", 'Good night"'],
        ["It is late", '"Open the door'],
        ['"Yes," she said', '"No"'],
        ['A 5" nail', '"No"', '"'],
    ],
)
@pytest.mark.parametrize("extension", [".mp3", ""])
@pytest.mark.parametrize("text_last", [False, True])
def test_an_unquoted_tsv_gives_every_row_as_typed(load, sentences, extension, text_last):
    rows = [["path", "text", "label"], *([f"c{n}{extension}", text, f"l{n}"] for n, text in enumerate(sentences))]
    lines = ["\t".join([a, c, b] if text_last else [a, b, c]) for a, b, c in rows]
    clips = load("\n".join(lines), "t.tsv")
    assert [(clip.text, clip.label) for clip in clips] == [(text, label) for _, text, label in rows[1:]]


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_quoted_cells_hold_quotes_separators_and_line_breaks(load, caplog, separator, quoting):
    texts = ['She said "yes"', '"No', "a,b;c\td", "Well,\nyes, you; I\tsaid", "one\n\ntwo"]
    rows = [["file", "text"], *([f"c{n}.wav", text] for n, text in enumerate(texts))]
    assert [clip.text for clip in load(as_text(rows, delimiter=separator, quoting=quoting))] == texts
    assert not caplog.text


@pytest.mark.parametrize(
    "text",
    [
        'file,text,label\na.wav,"Open,x\nb.wav,She said "yes" to it,y\n',
        'file,text,label\na.wav,"Open,x\nb.wav,the door",y\n',
        'file,text,label\na,"Open,x\nb,the door",y\n',
        'file,text,label\na.wav,"Open\nb.flac,the door",y\n',
        'file,text,label\na.wav,"Open,x',
        'file,text,note,label\na.wav,"Open,the door",x\n',
        'file\ttext\tlabel\na.wav\t"two\nlines"\tx\nb.wav\t5" long\ty\n',
        '"file"\t"text"\n"a.wav"\t"Open\n"b.wav"\t"shut"\n',
    ],
)
def test_a_quotation_mark_that_would_lose_rows_is_refused(load, text):
    with pytest.raises(InputError, match=r"row 2: .*quotation mark"):
        load(text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("file,speaker,label\na.wav,anna,sad\nb.wav,sad\n", "row 3: has 2 cell"),
        ("file,text,label\na.wav,yes,sad\nb.wav,no, thanks,\n", "row 3: has 4 cell"),
        ("a.wav,sad\nfile,label\nz.wav,glad\n", "row 1: names a file, but is not read"),
        ("file,start,finish\na.wav,1,2\n", "--end-column"),
        ("file,onset,offset,duration\na.wav,1,3,2\n", "--start-column"),
    ],
)
def test_what_may_be_misread_gets_a_warning(load, caplog, text, warning):
    load(text)
    assert warning in caplog.text


def test_random_tables_give_every_row_or_a_refusal(tmp_path):
    random = Random(0)
    pieces = ['"', '"', ",", ";", "\t", "|", "\n", " ", "\\", "yes", "no", "é"]
    refused = Counter()
    for _ in range(600):
        style, separator = random.choice(["minimal", "all", "none"]), random.choice("\t\t,;|")
        line_end, header = random.choice(["\n", "\r\n", "\r"]), random.sample(["file", "text", "label", "note"], 4)
        allowed = [piece for piece in pieces if style != "none" or piece not in (separator, "\n")]
        rows = [
            {name: "".join(random.choices(allowed, k=random.randrange(4))) for name in ("text", "note")}
            | {"file": f"c{number}.wav", "label": f"l{number}"}
            for number in range(random.randint(1, 6))
        ]
        grid = [header, *([row[name] for name in header] for row in rows)]
        if style == "none":
            text = "".join(separator.join(cells) + line_end for cells in grid)
        else:
            quoting = csv.QUOTE_ALL if style == "all" else csv.QUOTE_MINIMAL
            text = as_text(grid, delimiter=separator, quoting=quoting).replace("\n", line_end)
        (tmp_path / "t.txt").write_bytes(text.encode())
        try:
            found = read_table(tmp_path / "t.txt", ["file"]).rows
        except InputError:
            refused[style, separator == "\t"] += 1
            continue
        names = ["file", "label"] if style == "none" else header  # without quoting, "yes" may stand for yes
        expected = [[row[name].strip() for name in names] for row in rows]
        assert [[row.cells.get(name) for name in names] for row in found] == expected, repr(text)
    assert set(refused) == {("none", False)}  # only CSV with stray quotation marks


@pytest.mark.parametrize("name", ["t.jsonl", "manifest.json"])
def test_json_lines_are_read(load, name):
    clips = load(
        '\ufeff{"audio_filepath": "a.wav", "duration": 2, "speaker": 3, "label": 1.50, "text": null}\r\n\r\n'
        '{"label": NaN, "audio_filepath": "b.wav", "offset": 1, "duration": 2, "text": "caf\\u00e9", "ok": true}',
        name,
    )
    assert [(clip.speaker, clip.label, clip.text) for clip in clips] == [("3", "1.50", None), (None, None, "café")]
    assert spans(clips) == [(0, 2), (1, 3)]
    assert [clip.columns["ok"] for clip in clips] == ["", "true"]


@pytest.mark.parametrize(
    "line",
    ['{"file": "b.wav"', "[1]", '{"file": "b", "File": "c"}', '{"file": "\\u0000"}', '{"file": "\\ud800"}', "[" * 9999],
    ids=range(6),
)
def test_a_bad_json_line_is_named(load, line):
    with pytest.raises(InputError, match="line 2: not a JSON object"):
        load('{"file": "a.wav"}\n' + line, "t.jsonl")


def test_gzipped_and_piped_tables_are_read(tmp_path):
    packed = gzip.compress(as_text().encode())
    (tmp_path / "t.csv.gz").write_bytes(packed)
    assert [(c.key, c.speaker, c.label) for c in load_data(tmp_path / "t.csv.gz")] == CLEAN
    (tmp_path / "t.csv.gz").write_bytes(packed[:-12])
    with pytest.raises(InputError, match="not a complete gzip file"):
        load_data(tmp_path / "t.csv.gz")
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=(as_text(), "utf-8"), daemon=True).start()
    assert [(c.key, c.speaker, c.label) for c in load_data(tmp_path / "pipe")] == CLEAN


@pytest.mark.parametrize("name", ["t.xls", "t.ods", "db.files.parquet"])
def test_other_formats_name_the_remedy(load, name):
    with pytest.raises(InputError, match="save the table as CSV or xlsx"):
        load("", name)


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.active = len(sheets) - 1
    workbook.save(path)
    return path


def test_a_gzipped_table_is_refused_as_soon_as_it_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 1 << 20)
    damaged_end = gzip.compress(b"file\n" + (b"x" * 999 + b"\n") * 9000, 1)[:-20]
    (tmp_path / "t.csv.gz").write_bytes(damaged_end)
    for read_file in (load_data, text_files.read_text):
        with pytest.raises(InputError, match="more than the limit"):
            read_file(tmp_path / "t.csv.gz")


@pytest.mark.parametrize(
    ("start", "repeated", "times", "cause"),
    [
        ("file\n", "\n", MAX_LINES, "lines"),
        ("file\n", ",", MAX_LINE_CHARACTERS + 1, "line 2: longer than the limit"),
        ('file,text\na.wav,"', "b.wav,text\n", 20000, "row 2: a cell is longer than the limit"),
    ],
)
def test_text_past_a_limit_is_refused(load, start, repeated, times, cause):
    with pytest.raises(InputError, match=cause):
        load(start + repeated * times)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_one_row_too_many_is_refused_before_any_row_is_given(tmp_path, name):
    header, row = ("file\n", "a.wav\n") if name == "t.csv" else ("", '{"file": "a.wav"}\n')
    (tmp_path / name).write_text(header + row * (MAX_ROWS + 1))
    with pytest.raises(InputError, match="limit of 2,000,000 rows"):
        open_table(tmp_path / name, ["file"])
    if header:
        (tmp_path / name).write_text(header + row * MAX_ROWS)
        assert next(open_table(tmp_path / name, ["file"])[1]).get("file") == "a.wav"


def test_a_clip_holds_its_columns_in_little_more_than_their_text(load):
    names = [f"column{number}" for number in range(30)]
    text = as_text([["file", *names], *([f"{row}.wav", *(f"{row}-{n}" for n in range(30))] for row in range(500))])
    held = []
    for _ in range(2):  # Python's own table of interned strings may grow during one of them
        tracemalloc.start()
        clips = load(text)
        held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert min(held) < len(text) + 1000 * len(clips)  # a dictionary of the cells takes 2500 bytes a row
    assert pickle.loads(pickle.dumps(clips[0])).columns["column29"] == "0-29"
