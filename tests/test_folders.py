"""Folders of audio as DATA: patterns, metadata, transcripts, chosen labels, kept columns, and outputs in the input."""

import os

import pytest
from support import write_wav
from test_tables import save_workbook, touch, warnings_reach_caplog  # noqa: F401

from pyparaling import InputError
from pyparaling.audio.loader import read_samples
from pyparaling.data.columns import PathPattern, kept_columns, require_labels
from pyparaling.data.loading import load_data
from pyparaling.data.selection import read_label_map
from pyparaling.runtime.cache import Destination, cached_stage
from pyparaling.settings.common import DataOptions


def load(source, *fields, **options):
    """For each clip, its key, or the key and these fields."""
    clips = load_data(source, DataOptions(**options))
    return [(clip.key, *(getattr(clip, field) for field in fields)) if fields else clip.key for clip in clips]


@pytest.mark.parametrize(
    ("pattern", "path", "columns"),
    [
        ("{label}/{speaker}_*", "sad/anna_take_2.wav", {"label": "sad", "speaker": "anna"}),
        ("./{Label}\\*.wav", "sad/anna/1.flac", {"label": "sad"}),
        ("*/{speaker}_*_{label}_*", "x/1001_DFA_ANG_XX.wav", {"speaker": "1001", "label": "ANG"}),
        ("{speaker}/{speaker}_{label}", "a_b/a_b_sad.wav", {"speaker": "a_b", "label": "sad"}),
        ("{speaker}/{speaker}_{label}", "a/b_sad.wav", None),
        ("[{label}] (v1.0)*", "[mu\u0308de] (v1.0).wav", {"label": "müde"}),
        ("{label}", "sad/a.wav", None),
    ],
)
def test_patterns_capture_columns(pattern, path, columns):
    assert PathPattern(pattern).columns(path) == columns


@pytest.mark.parametrize("pattern", ["{label/*", "{}/*", "*/*", "{speaker}{label}", "{label}*", "label}"])
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(InputError, match="--pattern"):
        PathPattern(pattern)


def test_a_pattern_labels_a_folder_and_counts_the_files_that_do_not_match(tmp_path, caplog):
    touch(tmp_path, "sad/03_f.wav", "glad/08_m.wav", "intro.wav")
    assert load(tmp_path, "label", "speaker", pattern="{label}/{speaker}_*") == [
        ("glad/08_m", "glad", "08"),
        ("sad/03_f", "sad", "03"),
    ]
    assert "left out 1 file(s) that do not match --pattern: intro.wav" in caplog.text
    by_sex = load(tmp_path, "label", pattern="{mood}/*_{sex}", columns={"label": "sex"})
    assert [label for _, label in by_sex] == ["m", "f"]
    with pytest.raises(InputError, match=r"no column 'age' \(--label-column\), only mood"):
        load(tmp_path, pattern="{mood}/*", columns={"label": "age"})
    with pytest.raises(InputError, match=r"no file matches.*glad/08_m$"):
        load(tmp_path, pattern="{label}-*")


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("{label}/{speaker}.wav", "{label}/*"),
        ("corpus/wav/{label}/{speaker}.wav", "corpus/wav/{label}/*"),
        ("{speaker}/{label}/1.wav", "{speaker}/{label}/*"),
        ("{split}/{label}/{speaker}.wav", "{split}/{label}/*"),
    ],
)
def test_class_folders_are_refused_with_a_pattern_that_works(tmp_path, layout, pattern):
    for speaker, split in (("anna", "train"), ("ben", "train"), ("cy", "test")):
        touch(tmp_path, *(layout.format(label=label, speaker=speaker, split=split) for label in ("sad", "glad")))
    with pytest.raises(InputError) as refusal:
        require_labels(load_data(tmp_path), tmp_path)
    assert f"--pattern '{pattern}' if the classes are the folders glad, sad" in str(refusal.value)
    clips = load_data(tmp_path, DataOptions(pattern=pattern))
    require_labels(clips, tmp_path)
    assert sorted(clip.label for clip in clips) == ["glad"] * 3 + ["sad"] * 3


def test_other_unlabelled_data_is_refused_with_its_own_remedy(tmp_path):
    touch(tmp_path, "a.wav")
    (tmp_path / "t.csv").write_text("file,Mood\na.wav,sad\n")
    for source, remedy in ((tmp_path / "t.csv", "--label-column .*file, mood"), (tmp_path, r"such as .*t\.csv")):
        with pytest.raises(InputError, match=remedy):
            require_labels(load_data(source), source)


def test_files_that_are_left_out_are_counted(tmp_path, caplog):
    touch(tmp_path, "a.wav", "a.lab", "b.xyz", "x/c.xyz", "README", ".DS_Store", "._a.wav", "Thumbs.db")
    assert load(tmp_path) == ["a"]
    assert "left out 3 file(s) that are not audio (2 .xyz, 1 without an extension)" in caplog.text


def test_links_in_a_circle_are_not_followed(tmp_path, refused):
    touch(tmp_path, "corpus/x/a.wav", "neighbour/b.wav")
    for name, target in {"self": "self", "x/up": "..", "outside": "..", "p": "q", "q": "p"}.items():
        os.symlink(target, tmp_path / "corpus" / name)
    assert load(tmp_path / "corpus") == ["x/a"]
    for command in (["features"], ["prepare", "emodb"]):
        assert "in a circle" in refused(*command, tmp_path / "corpus/self", tmp_path / "out")


def test_metadata_gives_a_folder_its_columns(tmp_path, caplog):
    touch(tmp_path, "train/a.wav", "train/x/b.wav", "train/unlisted.wav", "test/a.wav")
    (tmp_path / "train/metadata.csv").write_text("file_name,id,label\na.wav,1,sad\n./x/b.wav,2,glad\ngone.wav,3,sad\n")
    (tmp_path / "test/metadata.jsonl").write_text('{"file_name": "a.wav", "label": "calm"}\n')
    assert load(tmp_path, "label", "split") == [
        ("test/a", "calm", "test"),
        ("train/a", "sad", "train"),
        ("train/unlisted", None, None),
        ("train/x/b", "glad", "train"),
    ]
    assert "1 clip(s) that have no audio: gone" in caplog.text
    assert "no row for 1 audio file(s): train/unlisted" in caplog.text
    assert load(tmp_path / "train", "label", "speaker", pattern="{speaker}/*") == [("x/b", "glad", "x")]


def test_metadata_may_list_segments_and_is_passed_over_without_a_header(tmp_path, caplog):
    touch(tmp_path, "a.wav")
    (tmp_path / "metadata.csv").write_text("file_name,start,end\na.wav,0,1\na.wav,1,2\n")
    assert load(tmp_path) == ["a-00000000-00001000", "a-00001000-00002000"]
    (tmp_path / "metadata.csv").write_text("a|Printing, in the only sense|Printing\n")
    assert load(tmp_path) == ["a"]
    assert "the metadata is not read" in caplog.text


def test_transcripts_beside_the_audio_are_read(tmp_path, caplog):
    texts = {
        "a.lab": b"\xef\xbb\xbfthe cloth\r\nis here\r\n",
        "a.txt": b"notes",
        "b.1.TXT": b"yes",
        "c.txt": "schön".encode("cp1252"),
        "d.lab": b"0 1200000 sil\n1200000 2000000 a\n",
    }
    for name, content in texts.items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).with_suffix(".wav").touch()
    assert load(tmp_path, "text") == [("a", "the cloth is here"), ("b.1", "yes"), ("c", None), ("d", None)]
    assert "2 text file(s) are not read" in caplog.text and "--encoding" in caplog.text
    assert load(tmp_path / "c.wav", "text", encoding="cp1252") == [("c", "schön")]


@pytest.fixture
def moods(tmp_path):
    (tmp_path / "t.csv").write_text(
        "file,label,Age,start,end\na.wav,W,31,0:01,2\nb.wav,anger,,,\nc.wav,sad,40,,\nd.wav,calm,,,\ne.wav,,,,\n"
    )
    return tmp_path / "t.csv"


def test_labels_are_renamed_and_then_chosen(moods, caplog):
    found = load(moods, "label", label_map=read_label_map("anger=angry, W=angry,T=sad"), classes=("angry", "sad"))
    assert found == [("a", "angry"), ("b", "angry"), ("c", "sad"), ("e", None)]
    assert "WARNING" not in caplog.text
    swapped = load(moods, "label", label_map=read_label_map("sad=calm,calm=sad,W=?,Anger=x"))
    assert [label for _, label in swapped] == [None, "anger", "calm", "sad", None]
    assert "no label Anger (--map)" in caplog.text
    load(moods, classes=("sad", "glad"))
    assert "no label glad (--classes)" in caplog.text
    with pytest.raises(InputError, match="choose from W, anger, calm, sad"):
        load(moods, classes=("glad",))


@pytest.mark.parametrize(
    "text", ["W,angry\nT,sad\n", "\ufeffW;angry\r\n\r\nT ; sad", "W\tangry\nT\tsad\n", "W angry\nT  sad\n", None]
)
def test_a_map_may_be_a_file(tmp_path, text):
    path = tmp_path / "map.txt"
    if text is None:
        path = save_workbook(tmp_path / "map.xlsx", one=[["W", "angry"], ["T", "sad"]])
    else:
        path.write_text(text, "utf-8")
    assert read_label_map(str(path)) == {"W": "angry", "T": "sad"}


@pytest.mark.parametrize(("value", "cause"), [("map.csv", "neither a file nor a pair"), ("a=b,a=c", "both 'b' and")])
def test_a_bad_map_is_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        read_label_map(value)


def test_the_options_reach_prepare(tmp_path, cli):
    for name in ("W/anna_1.wav", "T/ben_1.wav", "N/ben_2.wav"):
        write_wav(tmp_path / "corpus" / name)
    options = ["--pattern", "{label}/{speaker}_*", "--map", "W=angry,T=sad", "--classes", "angry,sad"]
    cli("prepare", "folder", "--format", "kaldi", *options, tmp_path / "corpus", tmp_path / "out")
    assert [fields[1:] for fields in load(tmp_path / "out", "speaker", "label")] == [("anna", "angry"), ("ben", "sad")]


def test_prepare_is_redone_when_only_a_further_column_changes(tmp_path, cli):
    write_wav(tmp_path / "a.wav")
    for age in ("30", "31"):
        (tmp_path / "t.csv").write_text(f"file,age\na.wav,{age}\n")
        cli("prepare", "table", "--format", "kaldi", tmp_path / "t.csv", tmp_path / "out")
        assert (tmp_path / "out/utt2age").read_text() == f"a {age}\n"


def test_prepare_saves_audio_that_a_manifest_cannot_point_to(tmp_path, cli):
    (tmp_path / "wav.ark").write_bytes(b"a " + write_wav(tmp_path / "a.wav").read_bytes())
    (tmp_path / "wav.scp").write_text(f"a {tmp_path / 'wav.ark'}:2\n")
    cli("prepare", "kaldi", tmp_path, tmp_path / "out")
    (saved,), (original,) = load_data(tmp_path / "out"), load_data(tmp_path / "a.wav")
    assert read_samples(saved.audio).tolist() == read_samples(original.audio).tolist()


def test_kept_columns_come_from_the_data_or_the_clip(moods):
    clips = load_data(moods, DataOptions(label_map={"W": "angry"}))[:2]
    kept = kept_columns(clips, ["AGE", "age", "id", "label", "start", "speaker"], ["ID", "label"], "true_label")
    assert kept == {"AGE": ["31", ""], "true_label": ["angry", "anger"], "start": ["0:01", ""], "speaker": ["", ""]}
    touch(moods.parent, "x.wav")
    assert kept_columns(load_data(moods.parent), ["start", "end", "label"], ["label"]) == {
        "start": ["0.0"],
        "end": [""],
    }
    with pytest.raises(InputError, match="no column sex; choose from file, label, age"):
        kept_columns(clips, ["sex"], [])


def run_stage(command, out, name):
    cached_stage(Destination(out), command, [], lambda output: touch(output.files, name))


@pytest.mark.parametrize("out", [".", "exp/summary"])
def test_audio_that_a_stage_wrote_is_not_input(tmp_path, caplog, out):
    corpus = tmp_path / "corpus"
    touch(corpus, "a.wav", ".make.stamp")
    run_stage("summarize-run", corpus / out, "a.summary.wav")
    run_stage("download", corpus / "fetched", "b.wav")
    run_stage("synthesize", corpus / "made", "c.wav")
    assert load(corpus) == ["a", "fetched/b", "made/c"]
    assert "WARNING" not in caplog.text


def test_output_that_is_named_on_purpose_is_input(tmp_path):
    run_stage("summarize-run", tmp_path / "exp/summary", "a.summary.wav")
    assert load(tmp_path / "exp/summary") == load(tmp_path / "exp/summary/a.summary.wav") == ["a.summary"]
    assert load(tmp_path / "exp") == ["summary/a.summary"]


@pytest.mark.parametrize("out", ["data", "train"])
@pytest.mark.parametrize("form", ["kaldi", "lhotse"])
def test_what_prepare_writes_into_its_source_does_not_hide_new_audio(tmp_path, cli, form, out):
    corpus = tmp_path / "corpus"
    write_wav(corpus / "a.wav")
    cli("prepare", "folder", "--format", form, corpus, corpus / out)
    write_wav(corpus / "b.wav")
    assert load(corpus, "split") == [("a", None), ("b", None)]
    assert "2 clips" in cli("prepare", "folder", "--format", form, corpus, corpus / out).err
    assert load(corpus / out) == ["a", "b"]


@pytest.mark.parametrize("form", ["kaldi", "lhotse"])
def test_prepare_refuses_to_write_into_its_source_itself(tmp_path, refused, form):
    corpus = write_wav(tmp_path / "corpus/a.wav").parent
    assert "choose another OUT" in refused("prepare", "folder", "--format", form, corpus, corpus)
    assert os.listdir(corpus) == ["a.wav"]


@pytest.mark.parametrize("form", ["kaldi", "lhotse"])
def test_labels_prepared_into_the_audio_folder_are_input_with_a_warning(tmp_path, cli, form):
    corpus = write_wav(tmp_path / "corpus/a.wav").parent
    (corpus / "t.csv").write_text("file,label\na.wav,sad\n")
    cli("prepare", "table", "--format", form, corpus / "t.csv", corpus)
    write_wav(corpus / "b.wav")
    assert load(corpus, "label") == [("a", "sad")]
    assert "no data added later" in cli("prepare", "folder", corpus, tmp_path / "out").err
    assert "no data added later" not in cli("prepare", "lhotse", tmp_path / "out", tmp_path / "again").err


def test_prepared_folders_beside_the_audio_are_its_splits(tmp_path, cli):
    for name in ("train", "test", "kaldi"):
        write_wav(tmp_path / f"{name}.wav")
        (tmp_path / "t.csv").write_text(f"file\n{name}.wav\n")
        cli("prepare", "table", "--format", "kaldi", tmp_path / "t.csv", tmp_path / name)
    assert load(tmp_path, "split") == [("kaldi", "kaldi"), ("test", "test"), ("train", "train")]


@pytest.mark.parametrize(("form", "out"), [("lhotse", "all"), ("kaldi", "all")])
def test_kaldi_directories_stay_the_input_of_prepare(tmp_path, cli, form, out):
    data = tmp_path / "data"
    touch(data, "train/wav.scp")
    for keys in ("a", "ab"):
        (data / "train/wav.scp").write_text("".join(f"{key} {write_wav(tmp_path / 'a.wav')}\n" for key in keys))
        assert load(data, "split") == [(key, "train") for key in keys]
        assert f"{len(keys)} clips" in cli("prepare", "kaldi", "--format", form, data, data / out).err


def test_prepare_does_not_mix_manifests(tmp_path, cli, refused):
    cli("prepare", "folder", write_wav(tmp_path / "a.wav"), tmp_path / "data")
    (tmp_path / "data/.prepare.stamp").unlink()
    assert "choose another OUT" in refused("prepare", "lhotse", tmp_path / "data", tmp_path / "data")
