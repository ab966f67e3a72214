"""Label tables in Excel workbooks."""

import re
import zipfile
from datetime import time, timedelta
from random import Random

import openpyxl
import pytest
from test_tables import CLEAN, ROWS, save_workbook, spans
from test_tables import warnings_reach_caplog as warnings_reach_caplog

from pyparaling import InputError
from pyparaling.data.loading import load_data
from pyparaling.io.tables import read_table


def edit_sheet(path, edit):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, edit(content) if name.endswith("sheet1.xml") else content)


def test_a_workbook_reads_alike(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["A title"], [], *ROWS[:3], ["d.wav", "Jürgen", 0]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    assert [(c.key, c.speaker, c.label) for c in load_data(tmp_path / "t.xlsx")] == CLEAN


def test_only_the_visible_sheet_is_read_and_a_second_one_is_named(tmp_path, caplog):
    path, old = tmp_path / "t.xlsx", [ROWS[0], ["old.wav", "1", "x"]]
    assert len(load_data(save_workbook(path, hidden=old, new=ROWS, empty=[]))) == 3
    assert "notes" not in caplog.text and "sheet" not in caplog.text.replace(str(tmp_path), "")
    assert len(load_data(save_workbook(path, notes=[["file", "The recording"]], new=ROWS))) == 3
    assert "and not 'notes'" in caplog.text
    with pytest.raises(InputError, match="'train', 'test' each hold a table"):
        load_data(save_workbook(path, train=old, test=ROWS))


@pytest.mark.parametrize(("cell", "cause"), [("=LEFT(A3,1)", "formula with no stored value"), ("#N/A", "error #N/A")])
def test_a_cell_without_a_value_is_refused_if_its_column_is_used(tmp_path, cell, cause):
    rows = [["a.wav", "anna"], ["b.wav", cell]]
    with pytest.raises(InputError, match=f"sheet 'one', row 3: speaker is .*{cause}"):
        load_data(save_workbook(tmp_path / "t.xlsx", one=[["file", "speaker"], *rows]))
    assert len(load_data(save_workbook(tmp_path / "t.xlsx", one=[["file", "note"], *rows]))) == 2


def test_stored_values_of_formulas_are_read(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", one=[["file", "label"], ["a.wav", "=1"], ["b.wav", "=2"]])
    edit_sheet(
        path,
        lambda xml: re.sub(rb"><f>(\d)</f><v ?/>", rb' t="str"><f>\1</f><v></v>', xml).replace(
            b"1</f><v>", b"1</f><v>sad"
        ),
    )
    assert [clip.label for clip in load_data(path)] == ["sad", None]


def test_time_cells_and_merged_cells_are_read_as_they_are_shown(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["file", "speaker", "start", "end"])
    workbook.active.append(["a.wav", "anna", time(0, 1, 2, 500000), timedelta(hours=25, seconds=0.5)])
    for name in ("b.wav", "c.wav"):
        workbook.active.append([name])
    workbook.active.merge_cells("B2:B3")
    workbook.save(tmp_path / "t.xlsx")
    clips = load_data(tmp_path / "t.xlsx")
    assert spans(clips)[0] == (62.5, 90000.5)
    assert [clip.speaker for clip in clips] == ["anna", "anna", None]


def test_a_styled_cell_in_the_last_column_does_not_widen_the_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for number, row in enumerate(ROWS, 1):
        workbook.active.append(row)
        workbook.active[f"XFD{number}"].number_format = "0.00"
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", ["file"])
    assert [table.header, *(list(row.cells.values()) for row in table.rows)] == ROWS


def test_a_damaged_workbook_is_refused_or_still_right(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", one=ROWS)
    whole, random = path.read_bytes(), Random(0)
    for position in random.sample(range(len(whole) - 8), 40):
        path.write_bytes(whole[:position] + random.randbytes(8) + whole[position + 8 :])
        try:
            assert [(c.key, c.speaker, c.label) for c in load_data(path)] == CLEAN
        except InputError as error:
            assert re.search("not a readable workbook|unpacks to|sheets are empty", str(error))
    for edit in (lambda xml: xml[:-200], lambda xml: xml.replace(b'r="B3"', b'r="?"')):
        path.write_bytes(whole)
        edit_sheet(path, edit)
        with pytest.raises(InputError, match="not a readable workbook"):
            load_data(path)


def test_a_workbook_that_unpacks_too_far_is_refused_unread(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", one=ROWS)
    edit_sheet(path, lambda xml: b" " * (9 << 20))
    with pytest.raises(InputError, match="unpacks to 9 MiB, past the limit"):
        load_data(path)
