"""Kaldi's files, and every kind of DATA."""

import pickle
import shlex

import kaldiio
import numpy as np
import pytest
from support import RATE, load_scp, voice, write_scored, write_wav

from pyparaling import read_ark
from pyparaling.audio.loader import read_samples
from pyparaling.data.loading import load_data
from pyparaling.data.validation import validate_audio
from pyparaling.data.writing import write_kaldi, write_manifests
from pyparaling.runtime.cache import Output


def write_directory(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name.replace("_", ".")).write_bytes("".join(f"{line}\r\n" for line in lines).encode())
    return folder


def test_unsorted_files_are_written_in_kaldis_order(cli, tmp_path):
    wav, keys = write_wav(tmp_path / "a b.wav"), ["1_2", "13_1", "1_4"]
    speakers = [f"{key} {key.split('_')[0]}" for key in reversed(keys)]
    source = write_directory(tmp_path / "in", wav_scp=[f"{key} {wav}" for key in keys], utt2spk=speakers)
    cli("features", source, tmp_path / "f")
    assert list(load_scp(tmp_path / "f" / "feats.scp")) == ["13_1", "1_2", "1_4"]
    cli("prepare", "kaldi", "--format", "kaldi", source, tmp_path / "out")
    pairs = [line.split() for line in (tmp_path / "out" / "utt2spk").read_bytes().splitlines()]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])  # as validate_data_dir.sh asks


def test_segments_and_speaker_labels_are_read(cli, tmp_path):
    source = write_directory(
        tmp_path / "in",
        wav_scp=[f"r {write_wav(tmp_path / 'r.wav', voice(2))}"],
        segments=["b r 1.0 2.0", "a r 0 0.5"],
        utt2spk=["a 03", "b 04"],
        spk2age=["03 9", "04 31"],
    )
    cli("prepare", "kaldi", "--label-column", "age", source, tmp_path / "out")
    found = [(c.key, c.speaker, c.label, c.audio.start, c.audio.end) for c in load_data(tmp_path / "out")]
    assert found == [("a", "03", "9", 0, 0.5), ("b", "04", "31", 1, 2)]


def test_pipes_run_only_when_allowed(cli, refused, tmp_path):
    mark, wav = tmp_path / "ran", shlex.quote(str(write_wav(tmp_path / "a.wav")))
    source = write_directory(tmp_path / "in", wav_scp=[f"a touch {mark}; cat {wav} |"])
    assert "--allow-pipes" in refused("features", source, tmp_path / "out")
    assert not mark.exists()
    cli("features", "--allow-pipes", source, tmp_path / "out")
    assert len(load_scp(tmp_path / "out" / "feats.scp")["a"]) == 48
    write_directory(source, wav_scp=["a (echo no tape >&2; exit 3) | cat |"])
    message = refused("features", "--allow-pipes", source, tmp_path / "out")
    assert "exit 3) | cat` failed with status 3: no tape" in message


def test_arks_never_run_code(refused, tmp_path):
    table, _ = write_scored(tmp_path, np.eye(4), list("abab"))
    (tmp_path / "p.ark").write_bytes(b"u00000 PKL" + pickle.dumps(np.ones(3)))
    (tmp_path / "p.scp").write_text(f"u00000 {tmp_path}/p.ark:7\n")
    (tmp_path / "pipe.scp").write_text(f"u00000 touch {tmp_path}/ran |\n")
    for name, cause in (("p.ark", "pickled"), ("p.scp", "pickled"), ("pipe.scp", "is a command")):
        assert cause in refused("evaluate", table, tmp_path / name, tmp_path / "out")
        assert cause in refused("aggregate", tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_a_cut_ark_is_refused(refused, tmp_path):
    table, scp = write_scored(tmp_path, np.eye(8), list("abababab"), list("ccddeeff"))
    ark = scp.with_suffix(".ark")
    ark.write_bytes(ark.read_bytes()[:-8])
    assert "cut short" in refused("evaluate", table, scp, tmp_path / "out")


@pytest.mark.parametrize("kind", ["lhotse", "kaldi", "folder", "file"])
def test_every_kind_of_data_gives_the_same_vectors(cli, tones, tmp_path, kind):
    source = {"folder": tones.parent, "file": tones.parent / "s0_low0.wav"}.get(kind, tmp_path / kind)
    if not source.exists():
        cli("prepare", "table", "--format", kind, tones, source)
        assert load_data(source) == load_data(tones)
    for name, data in (("ours", source), ("table", tones)):
        cli("embed", "--model", "fbank", data, tmp_path / name)
    np.testing.assert_array_equal(read_ark(tmp_path / "ours")["s0_low0"], read_ark(tmp_path / "table")["s0_low0"])


def test_lhotse_accepts_our_manifests(cli, tones, tmp_path):
    import lhotse

    cli("prepare", "table", tones, tmp_path / "m")
    pair = [lhotse.load_manifest(tmp_path / "m" / f"{kind}_all.jsonl.gz") for kind in ("recordings", "supervisions")]
    lhotse.validate_recordings_and_supervisions(*pair, read_data=True)
    assert pair[1]["s0_low0"].custom["label"] == "low"


def test_every_utt2_and_spk2_file_is_a_column_that_prepare_keeps(cli, tmp_path):
    wav = write_wav(tmp_path / "a.wav")
    source = write_directory(
        tmp_path / "in",
        wav_scp=[f"a {wav}", f"b {wav}"],
        utt2spk=["a 1", "b 2"],
        spk2utt=["1 a", "2 b"],
        spk2gender=["1 f", "2 m"],
        utt2Mood=["a very low"],
        utt2twice=["a 1", "a 2"],
    )
    expected = [{"gender": "f", "mood": "very low"}, {"gender": "m", "mood": ""}]
    assert [clip.columns for clip in load_data(source)] == expected
    for format in ("kaldi", "lhotse"):
        assert "ignoring" in cli("prepare", "kaldi", "--format", format, source, tmp_path / format).err
        assert load_data(tmp_path / format)[0].columns == expected[0]


@pytest.mark.parametrize("options", [{}, {"write_function": "soundfile", "write_kwargs": {"format": "flac"}}])
def test_wav_scp_may_point_into_an_ark(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    integers = {key: np.int16(voice(hertz=hertz) * 32767) for key, hertz in (("a", 100), ("b", 200))}
    entries = {key: (RATE, samples) for key, samples in integers.items()}
    kaldiio.save_ark("data/wav.ark", entries, scp="data/wav.scp", **options)
    monkeypatch.chdir(tmp_path / "data")
    clips = load_data(tmp_path / "data")
    for write in (write_kaldi, write_manifests):
        out = tmp_path / write.__name__
        out.mkdir()
        write(validate_audio(clips, False, 1), Output(out, out, out))
        for clip in [*clips, *load_data(out)]:
            np.testing.assert_array_equal(read_samples(clip.audio), integers[clip.key] / 32768)


def test_a_bad_entry_of_an_ark_of_audio_is_refused(refused, tmp_path):
    wav = write_wav(tmp_path / "a.wav").read_bytes()
    for cause, entry in {
        "pickled": b"PKL" + pickle.dumps(1),
        "truncated": wav[:-100],
        "not the start": wav[1:],
    }.items():
        (tmp_path / "wav.ark").write_bytes(b"a " + entry)
        source = write_directory(tmp_path / "in", wav_scp=[f"a {tmp_path}/wav.ark:2"])
        assert cause in refused("features", source, tmp_path / "out")


def test_changed_audio_behind_a_pipe_redoes_the_stage(cli, tmp_path):
    source = write_directory(tmp_path / "in", wav_scp=[f"a cat {shlex.quote(str(write_wav(tmp_path / 'a.wav')))} |"])
    command = ["features", "--allow-pipes", source, tmp_path / "out"]
    cli(*command)
    assert "up to date" in cli(*command).err
    write_wav(tmp_path / "a.wav", voice(1))
    cli(*command)
    assert len(load_scp(tmp_path / "out" / "feats.scp")["a"]) == 98
