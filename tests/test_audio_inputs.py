"""The audio that users bring."""

import struct

import numpy as np
import pytest
import soundfile
import soxr
from support import RATE, distance, load_scp, voice, write_table, write_wav

from pyparaling import read_ark


@pytest.fixture
def speech(emodb):
    return soundfile.read(emodb[0], dtype="float32")[0]


@pytest.fixture
def features(cli, tmp_path):
    def run(*options):
        run.said = cli("features", *options, tmp_path / "in", tmp_path / "out").err
        return load_scp(tmp_path / "out" / "feats.scp")

    return run


def test_rates_are_resampled_with_one_warning(features, speech, tmp_path):
    for rate in (8000, 11025, 16000, 22050, 44100, 48000):
        write_wav(tmp_path / "in" / f"{rate}.wav", soxr.resample(speech, RATE, rate), rate, subtype="FLOAT")
    found = features()
    assert features.said.count("upsampling") == 1
    for frames in found.values():
        assert np.abs(frames[:, 1:25] - found["16000"][:, 1:25]).mean() < 0.02  # the bands below 3 kHz


def test_channels_are_averaged_unless_one_is_chosen(features, refused, tmp_path):
    left, right = voice(hertz=120), voice(hertz=300)
    for name, samples in {"both": np.stack([left, right], 1), "mix": (left + right) / 2, "right": right}.items():
        write_wav(tmp_path / "in" / f"{name}.wav", samples, subtype="FLOAT")
    found = features()
    np.testing.assert_allclose(found["both"], found["mix"], atol=1e-4)
    np.testing.assert_array_equal(features("--channel", 1)["both"], found["right"])
    assert "no channel 2" in refused("features", "--channel", 2, tmp_path / "in", tmp_path / "out")


def test_formats_give_the_same_features(features, speech, tmp_path):
    plain = write_wav(tmp_path / "in" / "plain.wav", speech).read_bytes()
    exact = {"24.wav": {"subtype": "PCM_24"}, "float.wav": {"subtype": "FLOAT"}, "x.wav": {"format": "WAVEX"}}
    exact |= {"upper.WAV": {}, "flac.flac": {}, "nist.sph": {"format": "NIST"}}
    for name, options in (exact | {"ogg.ogg": {}, "mp3.mp3": {}}).items():
        write_wav(tmp_path / "in" / name, speech, **options)
    chunked = (
        plain[12:36] + b"LIST" + struct.pack("<I", 4) + b"INFO" + plain[36:] + b"junk" + struct.pack("<I", 2) + b"ab"
    )
    (tmp_path / "in" / "chunks.wav").write_bytes(b"RIFF" + struct.pack("<I", len(chunked) + 4) + b"WAVE" + chunked)
    for length in (0, 0x7FFFFFFF, 0x7FFFF000, 0xFFFFFFFF):  # as programs write them into a pipe
        size = struct.pack("<I", length)
        (tmp_path / "in" / f"piped{length}.wav").write_bytes(plain[:4] + size + plain[8:40] + size + plain[44:])
    found = features()
    assert len(found) == 14
    for key, frames in found.items():
        assert distance(frames, found["plain"]) < (0.05 if key in ("ogg", "mp3") else 1e-3), key


@pytest.mark.parametrize("model", ["compact-v1", "hybrid-v1", "fbank"])
def test_tiny_and_silent_clips_have_finite_vectors(cli, tmp_path, model):
    for name, samples in {"one": voice()[:1], "short": voice()[:100], "silent": np.zeros(RATE)}.items():
        write_wav(tmp_path / "in" / f"{name}.wav", samples)
    cli("embed", "--model", model, "--layers", "all", "--pool", "all", tmp_path / "in", tmp_path / "out")
    vectors = read_ark(tmp_path / "out")
    assert list(vectors) == ["one", "short", "silent"]
    assert np.isfinite(list(vectors.values())).all()


@pytest.mark.parametrize("command", [["features"], ["embed"]])
def test_bad_files_are_named_at_once_or_skipped(cli, refused, tmp_path, command):
    folder, out = tmp_path / "in", tmp_path / "out"
    whole = write_wav(folder / "good.wav").read_bytes()
    flac = write_wav(folder / "cut2.flac", voice(3)).read_bytes()
    bad = {"empty.wav": b"", "cut.wav": whole[:3000], "cut2.flac": flac[: len(flac) // 2], "text.wav": b"hello" * 50}
    for name, content in (bad | {"._good.wav": b"\0\5\26\7"}).items():
        (folder / name).write_bytes(content)
    write_wav(folder / "nan.wav", np.full(800, np.nan), subtype="FLOAT")
    message = refused(*command, folder, out)
    assert all(name in message for name in [*bad, "nan.wav", "--skip-bad"])
    assert "._good" not in message
    assert not out.exists()
    cli(*command, "--skip-bad", folder, out)
    assert len((out / "skipped.txt").read_text().splitlines()) == 5
    assert all(list(load_scp(scp)) == ["good"] for scp in out.glob("*.scp"))


def test_awkward_names_get_distinct_keys_that_map_back(cli, tmp_path):
    names = ["a.wav", "a 2.wav", "a_2.wav", "a.flac", "x/a.wav", "ő:é/a|b.wav", "-rf.wav"]
    for name in names:
        write_wav(tmp_path / "in put" / name)
    cli("embed", "--model", "fbank", tmp_path / "in put", tmp_path / "out put")
    files = dict(line.split(" ", 1) for line in (tmp_path / "out put" / "utt2file").read_text("utf-8").splitlines())
    assert sorted(files.values()) == sorted(str(tmp_path / "in put" / name) for name in names)
    assert list(load_scp(tmp_path / "out put" / "embeddings.scp")) == sorted(files)
    assert "x/a" in files


def test_a_segment_is_clipped_just_past_its_audio_and_refused_far_past(cli, refused, tmp_path):
    write_wav(tmp_path / "a.wav", voice(1))
    cli("features", write_table(tmp_path / "t.csv", [{"file": "a.wav", "start": 0.5, "end": 1.005}]), tmp_path / "out")
    assert len(load_scp(tmp_path / "out" / "feats.scp")["a"]) == 48
    table = write_table(tmp_path / "t.csv", [{"file": "a.wav", "start": 0.5, "end": 6}])
    assert "runs past the audio" in refused("features", table, tmp_path / "out")
    assert len(load_scp(tmp_path / "out" / "feats.scp")["a"]) == 48
