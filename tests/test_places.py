"""Nothing in a table, a file of turns or a transcript is ignored in silence."""

import gzip
import logging

import openpyxl
import pytest
from support import read_rows, voice, write_table, write_wav

from pyparaling import InputError
from pyparaling.data.loading import load_data
from pyparaling.data.selection import read_label_map
from pyparaling.hmm.lexicon import Lexicon
from pyparaling.settings.common import DataOptions


def load(tmp_path, text, name="t.csv", **columns):
    (tmp_path / name).write_text(text, "utf-8")
    return load_data(tmp_path / name, DataOptions(columns=columns))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Begin Time (s),End Time (s)", "1.5,4"),
        ("start_ms,end_ms", "1500,4000"),
        ("StartTime[ms],Duration [ms]", "1500,2500"),
        ("onset_s,offset_s", "1.5,4"),
        ("segment_start_seconds,end", "1.5,4"),
        ("start,end_in_milliseconds", "1.5,4000"),
    ],
)
def test_times_with_units_are_read_and_reported(tmp_path, caplog, header, cells):
    with caplog.at_level(logging.INFO, "pyparaling"):
        (clip,) = load(tmp_path, f"file,{header},notes\na.wav,{cells},x\n")
    assert (clip.audio.start, clip.audio.end) == (1.5, 4)
    assert " as " in caplog.text and "notes" not in caplog.text and "WARNING" not in caplog.text


@pytest.mark.parametrize(
    "header", ["start_sample,end_sample", "t0,t1", "onset,offset", "from,to", "Start of the turn,x", "offset,x"]
)
def test_other_columns_that_look_like_times_are_named_with_the_option(tmp_path, caplog, header):
    (clip,) = load(tmp_path, f"file,{header}\na.wav,1,2\n")
    assert (
        clip.audio.end is None and header.partition(",")[0].lower() in caplog.text and "--start-column" in caplog.text
    )


def test_an_end_needs_its_start_and_an_offset_needs_no_duration(tmp_path, caplog):
    assert load(tmp_path, '{"audio_filepath": "a.wav", "offset": 10.0}\n', "t.jsonl")[0].audio.start == 10
    load(tmp_path, "file,start_date,weekend,length\na.wav,2020-01-01,1,3\n")
    assert "WARNING" not in caplog.text
    assert load(tmp_path, "file,end\na.wav,2\n")[0].audio.end == 2 and "no start" in caplog.text
    with pytest.raises(InputError, match="begin is not read as the start; pass --start-column"):
        load(tmp_path, "file,begin,end\na.wav,1,2\n")
    with pytest.raises(InputError, match="convert it to seconds"):
        load(tmp_path, "file,start_sample,end\na.wav,1,2\n", start="start_sample")


@pytest.mark.parametrize(
    ("cells", "expected", "said"),
    [
        ("0 1", [0, 1], ""),
        ("L right", [0, 1], ""),
        ("1 2", [0, 1], "count from 1"),
        ("1 1", [None], "--channel-column"),
        ("phone web", [None], ""),
    ],
)
def test_a_column_of_channels_is_read_or_named(tmp_path, caplog, cells, expected, said):
    clips = load(tmp_path, "file,channel\n" + "".join(f"a.wav,{cell}\n" for cell in cells.split()))
    assert [clip.audio.channel for clip in clips] == expected and said in caplog.text
    assert load(tmp_path, "file,side\na.wav,1\n", channel="side")[0].audio.channel == 1


def test_times_in_another_unit_get_a_message_about_the_unit(cli, refused, tmp_path):
    rows = [{"document": "a", "start": 3000 * n, "end": 3000 * n + 2500} for n in range(9)]
    assert "milliseconds" in refused(
        "summarize", "run", "default", write_table(tmp_path / "s.csv", rows), tmp_path / "out"
    )
    (tmp_path / "s.csv").write_text((tmp_path / "s.csv").read_text().replace("start,end", "start_ms,end_ms"))
    assert "0.0 minutes" in cli("summarize", "run", "default", tmp_path / "s.csv", tmp_path / "out").out
    table = write_table(tmp_path / "t.csv", [{"file": write_wav(tmp_path / "a.wav"), "start": 100, "end": 400}])
    assert "milliseconds or samples" in refused("prepare", "table", table, tmp_path / "data")


def test_labels_that_hold_json_get_a_warning(tmp_path, caplog):
    load(tmp_path, 'file,label\na.wav,sad\nb.wav,"[{""start"": 1}]"\n')
    assert "JSON" in caplog.text


@pytest.mark.parametrize(
    ("columns", "cells", "remedy"),
    [
        ("start_time", ("0", "2"), "--start-column"),
        ("onset,offset", ("0,1", "2,3"), "--start-column"),
        ("start,finish", ("0,1", "2,3"), "--end-column"),
        ("channel", ("1", "3"), "--channel-column"),
    ],
)
def test_an_unread_place_stops_only_if_it_tells_the_rows_of_a_file_apart(tmp_path, caplog, columns, cells, remedy):
    with pytest.raises(InputError, match=f"the rows of a.wav differ in .*{remedy}"):
        load(tmp_path, f"file,label,{columns}\na.wav,sad,{cells[0]}\na.wav,sad,{cells[1]}\n")
    assert len(load(tmp_path, f"file,label,{columns}\na.wav,sad,{cells[0]}\nb.wav,sad,{cells[1]}\n")) == 2
    assert remedy in caplog.text


def test_whole_numbers_of_a_workbook_have_no_decimals(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["file", "label"])
    for column, text in enumerate(("101.0", "1.0"), 1):
        book.active.cell(2, column, text).data_type = "n"
    book.save(tmp_path / "t.xlsx")
    assert [(clip.key, clip.label) for clip in load_data(tmp_path / "t.xlsx")] == [("101", "1")]


def test_files_are_found_deeper_and_a_row_without_one_can_be_skipped(cli, refused, tmp_path):
    paths = [write_wav(tmp_path / f"audio/p{number}/{number}.wav") for number in range(2)]
    (tmp_path / "t.csv").write_text("file,label\n0.wav,a\n,b\n1,b\n")
    command = "prepare", "table", "--audio-root", tmp_path / "audio", tmp_path / "t.csv", tmp_path / "out"
    assert "row 3 names no file" in refused(*command)
    cli(*command, "--skip-bad")
    assert [clip.audio.source for clip in load_data(tmp_path / "out")] == list(map(str, paths))
    write_wav(tmp_path / "audio/p1/0.wav")
    assert "p0/0.wav, p1/0.wav" in refused(*command)
    (tmp_path / "map.csv").write_text("W,angry,from the German Wut\nT,sad,\n")
    assert read_label_map(str(tmp_path / "map.csv")) == {"W": "angry", "T": "sad"}


def test_turns_may_lie_in_a_folder_and_end_a_little_late(cli, refused, tmp_path):
    (tmp_path / "turns").mkdir()
    for name in "ab":
        write_wav(tmp_path / f"calls/{name}.wav", voice(2))
        (tmp_path / f"turns/{name}.rttm").write_text(f"SPEAKER {name} 1 0.5 2.1 <NA> <NA> x <NA> <NA>\n")
    said = cli("predict", "--no-vad", "--rttm", tmp_path / "turns", "sex-v1", tmp_path / "calls")
    assert [(row["id"], row["end"]) for row in read_rows(said.out)] == [(f"{n}-x-0000500-0002000", "2.0") for n in "ab"]
    assert "is shortened" in said.err
    for option in ("--min-pause=1e308", "--max-segment=nan", "--window=1e308"):
        assert "above zero" in refused("predict", option, "sex-v1", tmp_path / "calls")


@pytest.mark.parametrize("note", ["(laughs)", "((coughs))", "0 118000", "00:01:02.500"])
def test_notes_in_a_transcript_are_shown_and_a_sharp_s_is_found(caplog, note):
    lexicon = Lexicon({"dass": [("d", "a", "s")]})
    assert lexicon.transcribe({"a": "Daß 10:30 [00:01:02]"})["a"][0].pronunciations == (("d", "a", "s"),)
    assert "parentheses" not in caplog.text
    lexicon.transcribe({"a": f"{note} daß"})
    assert f"[brackets]: {note}" in caplog.text


def test_a_manifest_of_one_endless_line_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("pyparaling.data.manifest_files.MAX_DOCUMENT_BYTES", 1 << 20)
    (tmp_path / "cuts.jsonl.gz").write_bytes(gzip.compress(b'{"id": "' + b"x" * (3 << 20)))
    with pytest.raises(InputError, match="limit of"):
        load_data(tmp_path / "cuts.jsonl.gz")
