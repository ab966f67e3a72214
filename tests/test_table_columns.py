"""What the columns of a label table mean: times, files, ids and numbers."""

import pytest
from test_tables import load as load
from test_tables import spans, touch
from test_tables import warnings_reach_caplog as warnings_reach_caplog

from pyparaling import InputError
from pyparaling.io.cells import to_number


@pytest.mark.parametrize(
    ("header", "cells", "span"),
    [
        ("start,duration", "1,2", (1, 3)),
        ("start,stop", "1,3", (1, 3)),
        ("offset,duration", "1,2", (1, 3)),
        ("start,end,duration", "1,3,60", (1, 3)),
        ("duration", "2", (0, None)),
        ("start,end", "0:01:02.5,1:03", (62.5, 63)),
        ("start,end", '"00:01:02,500",01:00:00', (62.5, 3600)),
        ("start,end", "0 days 00:00:01.500000,1 days 00:00:03", (1.5, 86403)),
        ("start,end", "0 days 00:00:40,NaT", (40, None)),
    ],
)
def test_times_are_read_in_their_usual_forms(load, header, cells, span):
    assert spans(load(f"file,{header}\na.wav,{cells}\n")) == [span]


@pytest.mark.parametrize(
    "cell", ["1:75", "0:61:00", "-0:01", "-1 days +23:59:59", "1:2:3:4", "1e306", "9" * 99999 + "x"], ids=range(7)
)
def test_other_times_are_refused(load, cell):
    with pytest.raises(InputError, match="row 2: start"):
        load(f"file,start,end\na.wav,{cell},\n")


def test_an_audformat_table_of_segments_is_read(load):
    clips = load(
        "file,start,end,emotion\nwav/a.wav,0 days 00:00:00,0 days 00:00:01.244224065,anger\n"
        "wav/a.wav,0 days 00:00:02,,\nwav/b.wav,0 days,NaT,fear\n",
        "db.emotion.csv",
        columns={"label": "emotion"},
    )
    assert spans(clips) == [(0, 1.244224065), (2, None), (0, None)]
    assert [clip.label for clip in clips] == ["anger", None, "fear"]


@pytest.mark.parametrize("name", ["filename", "path", "file_name", "wav", "Audio"])
def test_other_usual_names_of_the_file_column_are_read(load, name):
    assert [clip.key for clip in load(f"Audio\n\n{name},mood\na.wav,sad\n")] == ["a"]


def test_of_two_file_columns_the_one_that_leads_to_files_is_read(load, tmp_path):
    touch(tmp_path, "x/a.wav")
    assert [clip.key for clip in load("filename,path\na.wav,x/a.wav\n")] == ["x/a"]


def test_a_missing_column_is_named_with_those_found_and_the_option(load):
    with pytest.raises(InputError, match=r"clip, who, mood\).*--file-column"):
        load("My corpus, 2020\nclip;who;mood\na.wav;anna;sad\n")
    with pytest.raises(InputError, match=r"'emotion' \(--label-column\), only file, mood"):
        load("file,mood\na.wav,sad\n", columns={"label": "emotion"})


def test_names_without_an_extension_are_found(load, tmp_path):
    touch(tmp_path, "a.WAV", "a.txt", "x/take.2.flac", "b.wav", "b.mp3")
    clips = load("file\na\nx\\take.2\n")
    assert [(clip.key, clip.audio.source) for clip in clips] == [
        ("a", str(tmp_path / "a.WAV")),
        ("x/take.2", str(tmp_path / "x/take.2.flac")),
    ]
    with pytest.raises(InputError, match=r"b\.mp3 or b\.wav"):
        load("file\nb\n")


def test_audio_in_another_folder_is_found_or_the_option_is_named(load, caplog, tmp_path):
    touch(tmp_path, "clips/a.mp3", "other/b.mp3")
    assert load("path\na.mp3\n")[0].audio.source == str(tmp_path / "clips/a.mp3")
    load("path\na.mp3\n", "other/t.csv")
    assert "clips/; pass --audio-root" in caplog.text
    touch(tmp_path, "denoised/a.mp3")
    assert load("path\na.mp3\n")[0].audio.source == str(tmp_path / "a.mp3")
    assert "--audio-root" in caplog.text
    (clip,) = load("path\na.mp3\n", audio_root=tmp_path / "denoised")
    assert (clip.key, clip.audio.source) == ("a", str(tmp_path / "denoised/a.mp3"))
    with pytest.raises(InputError, match="--audio-root"):
        load("path\na.mp3\n", audio_root=tmp_path / "none")


def test_only_a_column_that_is_used_is_said_to_be_read(load, caplog):
    caplog.set_level("INFO", "pyparaling")
    text = "path,subject,set\na.wav,anna,train\nb.wav,anna,test\n"
    assert [(clip.speaker, clip.split) for clip in load(text)] == [("anna", "train"), ("anna", "test")]
    assert all(said in caplog.text for said in ("path as file", "subject as speaker", "set as split"))
    assert len({clip.speaker for clip in load(text, columns={"speaker": "file"})}) == 2
    assert "as speaker" not in caplog.text


def test_a_column_id_may_be_the_person(load):
    text = "file,ID\na.wav,03\nb.wav,03\nc.wav,08\n"
    clips = load(text, columns={"speaker": "ID"})
    assert [(clip.key, clip.speaker) for clip in clips] == [("a", "03"), ("b", "03"), ("c", "08")]
    with pytest.raises(InputError, match=r"row 3: .*--speaker-column id.*--id-column"):
        load(text)
    assert [clip.key for clip in load("file,ID\na.wav,03\nc.wav,08\n", columns={"speaker": "ID"})] == ["03", "08"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("file;label\na.wav;2,107\nb.wav;3\n", [2.107, 3]),
        ("file\tlabel\na.wav\t2,107\nb.wav\t0,5\n", [2.107, 0.5]),
        ('file,label\na.wav,"2,107"\nb.wav,3\n', [None, 3]),
        ("file;label\na.wav;2,107\nb.wav;3.5\n", [None, 3.5]),
    ],
)
def test_a_comma_in_a_label_is_decimal_where_the_table_shows_it(load, text, values):
    assert [to_number(clip.label) for clip in load(text)] == values
