"""Corpora in their own layouts."""

import io
import json
import tarfile
import threading
import zipfile
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import miniatures
import pytest
import soundfile
from support import shell, voice, write_table, write_wav

from pyparaling import InputError
from pyparaling.corpora import known
from pyparaling.corpora.known import unpack
from pyparaling.data.loading import load_data
from pyparaling.io.textgrids import Interval, write_tiers


@pytest.fixture
def prepared(cli, tmp_path):
    def run(kind, source, *options):
        run.said = cli("prepare", kind, source, tmp_path / "out", *options).err
        return {clip.key: clip for clip in load_data(tmp_path / "out")}

    return run


def test_voiced(prepared, refused, tmp_path):
    root = miniatures.voiced(tmp_path / "voiced")
    clips = prepared("voiced", root)
    assert Counter(clip.label for clip in clips.values()) == {"healthy": 4, "disorder": 8}
    assert {"age": "24", "sex": "male", "diagnosis": "hyperkinetic dysphonia"}.items() <= clips[
        "voice001"
    ].columns.items()
    samples, rate = soundfile.read(clips["voice003"].audio.source)
    assert (rate, samples) == (8000, pytest.approx(voice(0.5, 116, 8000, 3), abs=1e-4))
    (root / "voice002.dat").write_bytes(bytes(100))
    assert "voice002.dat: is shorter" in refused("prepare", "voiced", root, tmp_path / "out")


def test_emodb_and_librispeech(prepared, real_data):
    clips = prepared("emodb", real_data / "emodb")
    assert Counter(clip.label for clip in clips.values()).most_common(2) == [("anger", 127), ("boredom", 81)]
    sentences = dict(
        line.split("\t") for line in (real_data / "emodb" / "sentences.tsv").read_text("utf-8").splitlines()
    )
    assert all(clip.text == sentences[key[2:5]] for key, clip in clips.items())
    assert "warning" not in prepared.said
    clips = prepared("librispeech", real_data / "LibriSpeech", "--splits", "dev-clean")
    assert len({clip.speaker for clip in clips.values()}) == 5


def test_ravdess(prepared, tmp_path):
    for name in ("Actor_01/03-01-05-01-02-01-01", "Actor_24/03-01-01-01-01-01-24", "Actor_24/03-02-01-01-01-01-24"):
        write_wav(tmp_path / "r" / f"{name}.wav")
    clips = prepared("ravdess", tmp_path / "r").values()
    assert [(c.label, c.speaker, c.fold) for c in clips] == [("neutral", "24", "4"), ("angry", "01", "1")]
    assert "warning: all: 2 clips (published: 1440)" in prepared.said


def test_cremad_keeps_the_actors_that_a_shipped_model_heard_out_of_its_test_split(prepared, tmp_path):
    for name in ("AudioWAV/1045_IEO_ANG_HI.wav", "AudioWAV/1046_ITH_SAD_X.wav", "AudioMP3/1045_IEO_ANG_HI.mp3"):
        write_wav(tmp_path / "c" / name, format="WAV")
    clips = sorted(prepared("cremad", tmp_path / "c").values(), key=lambda clip: clip.key)
    assert [(c.speaker, c.label, c.split) for c in clips] == [("1045", "angry", "train"), ("1046", "sad", "test")]
    assert clips[0].audio.source.endswith(".wav")


def test_emovo_and_turevdb(prepared, tmp_path):
    write_wav(tmp_path / "e" / "f1" / "rab-f1-b2.wav")
    (clip,) = prepared("emovo", tmp_path / "e").values()
    assert (clip.speaker, clip.label, clip.columns["sex"]) == ("f1", "angry", "female")
    write_wav(tmp_path / "t" / "Sound Source" / "Calm" / "1157_sk_acik.wav")
    (clip,) = prepared("turevdb", tmp_path / "t").values()
    assert (clip.speaker, clip.label, clip.columns["word"]) == ("1157", "calm", "acik")


def test_aibo(prepared, tmp_path):
    clips = prepared("aibo", miniatures.aibo(tmp_path / "a"))
    expected = {
        "Ohm_01": "train",
        "Ohm_02": "train",
        "Ohm_25": "dev",
        "Ohm_31": "dev",
        "Mont_01": "test",
        "Mont_02": "test",
    }
    assert {clip.speaker: clip.split for clip in clips.values()} == expected
    assert clips["Mont_01_005_00"].label == "R"
    assert "(published: 2381); 2 speakers; A 2, E 2, N 4" in prepared.said


def test_urtic_with_hidden_and_with_supplied_test_labels(prepared, refused, tmp_path):
    root = miniatures.urtic(tmp_path / "u")
    clips = prepared("urtic", root)
    assert (clips["devel_0004"].split, clips["devel_0004"].label, clips["devel_0004"].speaker) == ("dev", "C", None)
    assert clips["test_0004"].label is None
    labels = write_table(tmp_path / "l.csv", [{"file_name": "test_0004.wav", "cold": "C"}])
    speakers = write_table(tmp_path / "s.csv", [{"filename": "test_0004", "speaker": "007"}])
    clip = prepared("urtic", root, "--labels", labels, "--speakers", speakers)["test_0004"]
    assert (clip.label, clip.speaker) == ("C", "007")
    write_table(labels, [{"file_name": "train_0001.wav", "cold": "C"}])
    assert "'C', and 'NC'" in refused("prepare", "urtic", "--labels", labels, root, tmp_path / "out")


def test_eat_takes_its_dev_speakers_from_train(prepared, tmp_path):
    clips = prepared("eat", miniatures.eat(tmp_path / "e")).values()
    expected = {"Prob01": "train", "Prob02": "train", "Prob25": "dev", "Prob31": "dev", None: "test"}
    assert {clip.speaker: clip.split for clip in clips} == expected


def test_later_compare_packages(prepared, refused, tmp_path):
    root = tmp_path / "c" / "dist"
    for split, value in (("train", "1"), ("devel", "2"), ("test", "?")):
        write_wav(root / "wav" / f"{split}_1.wav")
        write_table(root / "lab" / f"{split}.csv", [{"filename": f"{split}_1.wav", "arousal": value, "valence": "0"}])
    assert "--label-column" in refused("prepare", "compare", root.parent, tmp_path / "out")
    clips = prepared("compare", root.parent, "--label-column", "arousal").values()
    assert {clip.split: clip.label for clip in clips} == {"train": "1", "dev": "2", "test": None}


ROWS = [("train_1", "a", "07"), ("train_2", "b, c", "08"), ("devel_1", "a", "09"), ("test_1", "?", "?")]


def _table(header, separator, rows=ROWS, suffix=".wav"):
    lines = [separator.join([name + suffix, f'"{label}"', who][: len(header)]) for name, label, who in rows]
    return "\r\n".join([separator.join(header), *lines])


def _arff(split, attributes="@ATTRIBUTE class {a,'b, c'}", values="'{1}'"):
    head = ["% features", "@relation x", "@attribute name string", "@attribute 'F0 mean' numeric", attributes, "@DATA"]
    return "\n".join([*head, *(f"'{row[0]}.wav',1e-3,{values.format(*row)}" for row in ROWS if split in row[0])])


SPLITS = ("train", "devel", "test")
PACKAGES = {
    "a TSV with commas": {"lab/ComParE2016_X.tsv": _table(["file_name", "deception"], ",")},
    "no test rows": {"lab/X.tsv": _table(["file_name", "Cold (x)"], "\t", ROWS[:3]), "arff/X.test.arff": _arff("test")},
    "names without a suffix": {"lab/labels.csv": _table(["filename_audio", "label"], ";", suffix="")},
    "a table for each split, and one of the classes": {
        **{f"lab/{s}.csv": _table(["filename", "label"], ",", [r for r in ROWS if s in r[0]]) for s in SPLITS[:2]},
        "lab/test.csv": "filename\ntest_1.wav\n",
        "lab/classes.csv": "code,meaning\na,angry\n",
    },
    "ARFF files alone": {f"arff/X.ComParE.{split}.arff": _arff(split) for split in SPLITS},
}


def write_package(root, files):
    for name, _, _ in ROWS:
        write_wav(root / "wav" / f"{name}.wav")
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize("year", PACKAGES)
def test_the_packages_of_all_years_give_the_same_clips(prepared, tmp_path, year):
    clips = prepared("table", write_package(tmp_path / "p" / "dist", PACKAGES[year]).parent)
    expected = {"train_1": ("train", "a"), "train_2": ("train", "b, c"), "devel_1": ("dev", "a")}
    assert {key: (clip.split, clip.label) for key, clip in clips.items()} == expected | {"test_1": ("test", None)}


def test_a_folder_with_exported_vectors_is_no_package_and_one_without_labels_can_be_given_them(prepared, tmp_path):
    write_wav(tmp_path / "mine/anna.wav").with_name("vectors.arff").write_text(_arff("train"))
    assert list(prepared("table", tmp_path / "mine")) == ["anna"]
    labels = write_table(tmp_path / "l.csv", [{"filename": "train_1.wav", "label": "a"}])
    assert prepared("table", write_package(tmp_path / "p", {}), "--labels", labels)["train_1"].label == "a"


def test_an_arff_with_several_tasks_needs_a_choice_and_gives_its_speakers(prepared, refused, tmp_path):
    attributes = "@attribute speaker string\n@attribute age numeric\n@attribute mood {a}\n@attribute sex {f}"
    root = write_package(tmp_path / "p", {f"{s}.arff": _arff(s, attributes, "{2},31,'{1}',f") for s in SPLITS})
    assert "the columns mood, sex; choose one" in refused("prepare", "table", root, tmp_path / "out")
    clip = prepared("table", root, "--label-column", "mood")["train_2"]
    assert (clip.label, clip.speaker, clip.columns["sex"]) == ("b, c", "08", "f")
    assert prepared("table", root, "--label-column", "age")["train_2"].label == "31"
    (root / "train.arff").write_text((root / "train.arff").read_text()[:-12])
    assert "train.arff, line 11: has 3 values" in refused("prepare", "table", root, tmp_path / "out")


def test_the_arff_of_one_task_gives_no_labels_to_another(prepared, tmp_path):
    files = {"lab/X.csv": _table(["file", "mood", "age"], ",", ROWS[:3]), "X.test.arff": _arff("test", values="a")}
    assert prepared("table", write_package(tmp_path / "p", files), "--label-column", "age")["test_1"].label is None


def test_splits_come_from_the_tables_and_equal_test_labels_are_hidden_ones(prepared, refused, tmp_path):
    for split, labels in (("train", "ab"), ("test", "a" * 10)):
        rows = [{"filename": f"{len(labels)}-{number}.wav", "label": label} for number, label in enumerate(labels)]
        write_table(tmp_path / "p/lab" / f"{split}.csv", rows)
        for name in (*(f"{folder}/{row['filename']}" for row in rows for folder in ("wav", "raw")), "wav/x.wav"):
            write_wav(tmp_path / "p" / name)
    clips = prepared("table", tmp_path / "p").values()
    assert Counter((c.split, c.label) for c in clips) == {("train", "a"): 1, ("train", "b"): 1, ("test", None): 10}
    assert all("/wav/" in clip.audio.source for clip in clips)
    assert "it is hidden" in prepared.said and "left out 1 file(s) in none of train" in prepared.said
    write_wav(tmp_path / "p/other/wav/2-0.wav")
    assert "has the same name" in refused("prepare", "table", tmp_path / "p", tmp_path / "out")


def test_bea_in_its_forms(prepared, tmp_path):
    root = miniatures.bea(tmp_path / "b")
    write_wav(root / "wavs" / "bea_037_f_20_stm_0075.wav")
    entry = {"audio_filepath": "/elsewhere/bea_037_f_20_stm_0075.wav", "text": "igen"}
    (root / "dev-spont.json").write_text(json.dumps(entry) + "\n")
    write_wav(root / "bea099n.wav", voice(2))
    write_tiers(root / "bea099n.TextGrid", {"speaker": [Interval(0.5, 1.5, "hát ő")]}, 2)
    clips = prepared("bea", root)
    assert (clips["bea002f001_0003"].speaker, clips["bea002f001_0003"].text) == ("bea002f001", "hol van a ház")
    assert (clips["bea_037_f_20_stm_0075"].speaker, clips["bea_037_f_20_stm_0075"].split) == ("037", "dev-spont")
    assert (clips["bea099n-speaker-00000"].text, clips["bea099n-speaker-00000"].audio.end) == ("hát ő", 1.5)
    assert len(clips) == 32


@pytest.mark.parametrize(
    "kind", ["emodb", "ravdess", "cremad", "emovo", "turevdb", "librispeech", "bea", "aibo", "urtic", "eat", "kaldi"]
)
def test_the_wrong_folder_is_named(refused, tmp_path, kind):
    (tmp_path / "wrong").mkdir()
    assert str(tmp_path / "wrong") in refused("prepare", kind, tmp_path / "wrong", tmp_path / "out")


def test_download_from_a_local_server(cli, refused, tmp_path, monkeypatch):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.write(write_wav(tmp_path / "a.wav"), "wav/03a01Fa.wav")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "d.zip").read_bytes()[:900])
    with HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = ["download", "emodb", tmp_path / "out", "--url"]
        site = f"http://127.0.0.1:{server.server_port}"
        assert "cannot be downloaded" in refused(*command, f"{site}/none.zip")
        assert "not a complete" in refused(*command, f"{site}/cut.zip")
        checksum = shell("md5sum", tmp_path / "d.zip").out[:32]
        assert f"{checksum}, not {'0' * 32}" in refused(*command, f"{site}/d.zip", "--md5", "0" * 32)
        assert not (tmp_path / "out").exists()
        cli(*command, f"{site}/d.zip", "--md5", checksum.upper())
        assert checksum in cli(*command, f"{site}/d.zip").err
        assert known.official_url("emodb").startswith("https://")
        monkeypatch.setitem(known._URLS, "emodb", f"{site}/d.zip")
        assert f"{checksum}, not {known.PUBLISHED_MD5['emodb']}" in refused("download", "emodb", tmp_path / "swapped")
        server.shutdown()
    assert "up to date" in cli(*command, f"{site}/d.zip").err
    assert (tmp_path / "out" / "wav" / "03a01Fa.wav").read_bytes() == (tmp_path / "a.wav").read_bytes()


def test_a_tar_is_unpacked_only_within_its_folder(tmp_path):
    def packed(name, link=""):
        with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
            sound, member = tarfile.TarInfo("d/a.wav"), tarfile.TarInfo(name)
            sound.size, member.linkname, member.type = 3, link, tarfile.SYMTYPE if link else tarfile.REGTYPE
            archive.addfile(sound, io.BytesIO(b"abc"))
            archive.addfile(member)
        return tmp_path / "a.tar.gz"

    unpack(packed("d/b.wav", link="a.wav"), tmp_path / "out")
    assert (tmp_path / "out/d/b.wav").read_bytes() == b"abc"
    for name, link in (("../escaped", ""), ("d/c.wav", "../../a.tar.gz")):
        with pytest.raises(InputError, match="points outside"):
            unpack(packed(name, link), tmp_path / "out")
    assert not (tmp_path / "escaped").exists()
