"""Kaldi's own binaries as the oracle."""

import re

import numpy as np
import pytest
from media import chirp, encode
from support import ROOT, distance, load_scp, shell, write_table, write_wav

from pyparaling import read_ark
from pyparaling.audio.loader import read_blocks, read_samples
from pyparaling.audio.types import Audio
from pyparaling.features.spectra import FRONT_ENDS, MFCC, speaker_features
from pyparaling.io.ark import ArkWriter


@pytest.fixture
def kaldi(program, emodb, tmp_path):
    """Run a pipeline in a folder whose wav.scp holds two real clips, and read what it leaves in out.ark."""
    program("compute-fbank-feats")
    (tmp_path / "wav.scp").write_text(f"a {emodb[0]}\nb {emodb[45]}\n")

    def run(pipeline):
        shell("bash", "-o", "pipefail", "-c", pipeline + " ark,scp:$PWD/out.ark,out.scp", cwd=tmp_path)
        return load_scp(tmp_path / "out.scp")

    return run


def test_features_equal_kaldis(kaldi, cli, tmp_path):
    cli("features", tmp_path, tmp_path / "feats")
    ours = kaldi("copy-feats scp:feats/feats.scp")
    theirs = kaldi(
        "compute-fbank-feats --num-mel-bins=40 --use-energy=true --dither=0 scp:wav.scp ark:- | add-deltas ark:-"
    )
    for key in "ab":
        assert ours[key].shape[1] == 123
        np.testing.assert_allclose(ours[key], theirs[key], atol=2e-3)


def test_mfccs_equal_kaldis(kaldi, emodb):
    theirs = kaldi("compute-mfcc-feats --dither=0 scp:wav.scp")["a"]
    np.testing.assert_allclose(MFCC.compute(read_blocks(Audio(str(emodb[0])))), theirs, atol=5e-3)


def test_xvector_front_end_equals_kaldis(kaldi, emodb):
    theirs = kaldi(
        "compute-mfcc-feats --dither=0 --num-mel-bins=30 --num-ceps=30 --high-freq=7600 scp:wav.scp ark:m.ark && "
        "compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 --vad-proportion-threshold=0.12 "
        "--vad-frames-context=2 ark:m.ark ark:v.ark && "
        "apply-cmvn-sliding --center=true --cmn-window=300 ark:m.ark ark:- | select-voiced-frames ark:- ark:v.ark"
    )
    for key, path in (("a", emodb[0]), ("b", emodb[45])):
        (ours,) = speaker_features(FRONT_ENDS["mfcc"], read_blocks(Audio(str(path))))
        np.testing.assert_allclose(ours, theirs[key], atol=1e-2)


def test_kaldi_reads_our_vectors_frames_and_states(kaldi, cli, tmp_path):
    cli("embed", "--frames", "--layers", "2", tmp_path, tmp_path / "e")
    with ArkWriter(tmp_path / "e" / "ali.ark") as ark:
        ark.write("a", np.array([3, 3, 910]))
    for tool, name in (("copy-vector", "embeddings"), ("copy-feats", "layer2"), ("copy-int-vector", "ali")):
        ours = read_ark(tmp_path / "e" / f"{name}.scp")
        np.testing.assert_equal(kaldi(f"{tool} scp:e/{name}.scp"), ours)
        np.testing.assert_equal(kaldi(f"{tool} ark:e/{name}.ark"), ours)


@pytest.mark.parametrize("writer", ["copy-feats --compress=true ark:- ark:x.ark", "copy-feats ark:- ark,t:x.ark"])
def test_aggregate_reads_kaldis_arks(kaldi, cli, tmp_path, writer):
    frames = kaldi(f"compute-mfcc-feats scp:wav.scp ark:- | {writer} && copy-feats ark:x.ark")
    cli("aggregate", "--pool", "mean", tmp_path / "x.ark", tmp_path / "pooled")
    assert distance(read_ark(tmp_path / "pooled")["b"], frames["b"].mean(axis=0)) < 1e-5


def test_kaldi_reads_our_data_directory(kaldi, cli, emodb, tmp_path):
    rows = [{"file": emodb[0], "speaker": who, "start": 0.5 * n, "end": 0.5 * n + 0.4} for n, who in enumerate("ba")]
    cli("prepare", "table", "--format", "kaldi", write_table(tmp_path / "t.csv", rows), tmp_path / "d")
    found = kaldi("extract-segments scp,s:d/wav.scp d/segments ark:- | compute-mfcc-feats ark,s:-")
    assert [len(frames) for frames in found.values()] == [38, 38]


def test_the_manuals_first_steps_give_kaldi_each_clips_own_sound(kaldi, program, script, tmp_path):
    program("ffmpeg")
    rising = chirp(1, 48000)
    stereo = np.c_[rising[::-1], rising]
    files = {
        "a.mp3": encode(stereo, "mp3", "libmp3lame", 48000),
        "a.opus": encode(stereo, "ogg", "libopus", 48000),
        "opus.ogg": encode(stereo, "ogg", "libopus", 48000),
        "it's a.mp4": encode(stereo, "mp4", "aac", 48000, video=True),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    paths = [tmp_path / name for name in files]
    paths += [
        write_wav(tmp_path / f"a.{kind}", stereo, 48000) for kind in ("wav", "flac", "aiff", "nist", "paf", "w64")
    ]
    paths.append(write_wav(tmp_path / "six.ogg", np.c_[stereo, stereo[::-1, [1] * 4]], 48000))
    rows = [{"file": path, "channel": "right"} for path in paths]
    rows.append({"file": write_wav(tmp_path / "phone.wav", chirp(1, 8000), 8000, subtype="ULAW"), "channel": ""})
    write_table(tmp_path / "table.csv", [row | {"id": f"u{n:02d}", "speaker": "a"} for n, row in enumerate(rows)])
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/mfcc.conf").write_text("--sample-frequency=16000\n--dither=0")
    steps = re.search(r"From Kaldi.*?```sh\n(.*?)steps/", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)[1]
    script("bash", "-ec", steps, cwd=tmp_path)
    mfccs = "compute-mfcc-feats --config=conf/mfcc.conf scp:data/mine/wav.scp ark:-"
    assert [len(flags) for flags in kaldi(f"{mfccs} | compute-vad ark:-").values()] == pytest.approx(
        [98] * len(rows), abs=3
    )
    (tmp_path / "copies.scp").write_text("".join(f"u{n:02d} {n}.wav\n" for n in range(len(rows))))
    shell("wav-copy", "scp:data/mine/wav.scp", "scp:copies.scp", cwd=tmp_path)
    for number, row in enumerate(rows):
        ours = read_samples(Audio(str(row["file"]), channel=1 if row["channel"] else None))
        assert distance(read_samples(Audio(str(tmp_path / f"{number}.wav"))), ours) < 0.01, row


def test_kaldi_gets_one_channel_of_a_command(kaldi, program, cli, tmp_path):
    program("ffmpeg")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/wav.scp").write_text(f"a cat {write_wav(tmp_path / 'a.flac', np.c_[chirp(1)[::-1], chirp(1)])} |\n")
    cli("prepare", "kaldi", "--allow-pipes", "--channel", 1, "--format", "kaldi", tmp_path / "in", tmp_path / "out")
    shell("wav-copy", (tmp_path / "out/wav.scp").read_text().split(" ", 1)[1].strip(), tmp_path / "a.wav")
    assert distance(read_samples(Audio(str(tmp_path / "a.wav"))), chirp(1)) < 1e-3
