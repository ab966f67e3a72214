"""Times are those that a player shows, and no sound is dropped in silence."""

import io
import tarfile
from fractions import Fraction
from urllib.error import URLError

import av
import numpy as np
import pytest
import soundfile
import soxr
from media import chirp, encode
from support import RATE, distance, write_table, write_wav

import pyparaling
from pyparaling.audio.checks import reset_warnings
from pyparaling.audio.loader import probe, read_samples
from pyparaling.audio.types import Audio, AudioError
from pyparaling.corpora.known import fetch
from pyparaling.data.loading import load_data

CONTAINERS = [
    ("matroska", "flac"),
    ("webm", "libopus"),
    ("mp4", "aac"),
    ("mpegts", "aac"),
    ("flv", "libmp3lame"),
    ("nut", "pcm_s16le"),
]


@pytest.fixture(autouse=True)
def fresh_warnings():
    reset_warnings()


def recorded(path, format, codec, pieces, picture=False, tracks=1):
    """Each piece is its time and its samples, and nothing is recorded between them. The picture starts at 0."""
    rate = 22050 if format == "flv" else RATE
    with av.open(str(path), "w", format=format) as media:
        video = (
            media.add_stream({"webm": "libvpx", "flv": "flv"}.get(format, "mpeg4"), 5, width=16, height=16)
            if picture
            else None
        )
        streams = [media.add_stream(codec, rate, layout="mono") for _ in range(tracks)]
        for _ in range(5 * picture):
            media.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        media.mux(video.encode(None) if video else [])
        for stream in streams:
            whole, packets = np.concatenate([own for _, own in pieces]), []
            for first in range(0, len(whole), 500):
                frame = av.AudioFrame.from_ndarray(whole[None, first : first + 500], "flt", "mono")
                frame.sample_rate, frame.pts, frame.time_base = RATE, first, Fraction(1, RATE)
                packets += stream.encode(frame)
            starts = np.cumsum([0, *(len(own) for _, own in pieces)]) / RATE
            for packet in packets + stream.encode(None):
                piece = np.clip(
                    np.searchsorted(starts, float(packet.pts * packet.time_base), "right") - 1, 0, len(pieces) - 1
                )
                packet.pts = packet.dts = packet.pts + round((pieces[piece][0] - starts[piece]) / packet.time_base)
                media.mux(packet)
    return Audio(str(path))


def with_tone(seconds=1.5):
    """The tone starts after half a second, and lasts a fifth."""
    samples = np.zeros(round(seconds * RATE), np.float32)
    samples[RATE // 2 :][: RATE // 5] = 0.5 * np.sin(np.arange(RATE // 5) * 0.3)
    return samples


def onsets(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.25)
    return loud[np.diff(loud, prepend=-RATE) > RATE // 4] / RATE


@pytest.mark.parametrize(("format", "codec"), CONTAINERS)
def test_tones_keep_their_times_across_gaps_and_a_late_start(tmp_path, format, codec):
    for seed in range(4):
        random, picture = np.random.default_rng(seed), bool(seed % 2)
        times = np.cumsum(
            [picture * random.uniform(0.3, 4), *(1.5 + random.choice([0, 0.2, 1, 9], 3) * random.uniform(0.5, 1, 3))]
        )
        audio = recorded(tmp_path / f"{seed}", format, codec, [(time, with_tone()) for time in times], picture)
        found = onsets(read_samples(audio))
        # Without a picture or an edit list, the encoder's delay is part of the sound.
        delay = 0 if picture or format not in ("mpegts", "flv") else found[0] - 0.5
        assert 0 <= delay < 0.07 and found - delay == pytest.approx(times + 0.5, abs=0.05), seed


def lhotses_samples(cut):
    return soxr.resample(cut.load_audio()[0], cut.sampling_rate, RATE)


@pytest.mark.parametrize("times", [(3, 4.5), (0, 3.5)], ids=["late start", "gap"])
def test_lhotse_and_we_read_the_same_samples_of_one_manifest(cli, program, tmp_path, times):
    import lhotse

    program("ffmpeg")
    pieces = list(zip(times, np.split(chirp(3), 2), strict=True))
    path = recorded(tmp_path / "a.mp4", "mp4", "aac", pieces, picture=True).source
    theirs = lhotse.Recording.from_file(path).to_cut().truncate(offset=1.8, duration=1)
    for name, cut in {"plain": theirs, "louder": theirs.perturb_volume(2)}.items():
        lhotse.CutSet([cut]).to_file(tmp_path / f"{name}.jsonl")
        (clip,) = load_data(tmp_path / f"{name}.jsonl")
        assert distance(read_samples(clip.audio), lhotses_samples(cut)) < 0.01

    # A manifest that lists the length with the silence, as earlier releases wrote it, counts the silence.
    for seconds in (probe(Audio(path)).seconds, 9):
        recording = lhotse.fastcopy(theirs.recording, duration=seconds, num_samples=round(seconds * RATE))
        lhotse.RecordingSet([recording]).to_file(tmp_path / "recordings.jsonl")
        (clip,) = load_data(tmp_path / "recordings.jsonl")
        if seconds == 9:
            with pytest.raises(AudioError, match="extract the sound as WAV"):
                read_samples(clip.audio)
        else:
            np.testing.assert_array_equal(read_samples(clip.audio), read_samples(Audio(path)))


def test_lhotse_reads_from_our_manifests_what_we_read(cli, program, tmp_path):
    import lhotse

    program("ffmpeg")
    sound = chirp(6)
    noise_first = np.r_[np.random.default_rng(0).normal(0, 0.2, 2 * RATE), sound[2 * RATE :]]
    files = {
        "a.opus": encode(sound, "ogg", "libopus"),
        "a.m4a": encode(sound, "mp4", "aac"),
        "a.mp3": encode(sound, "mp3", "libmp3lame"),
        "no_length.mp3": encode(noise_first, "mp3", "libmp3lame", piped=True, quality=5),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    recorded(tmp_path / "late.mp4", "mp4", "aac", [(3, sound)], picture=True)
    table = write_table(tmp_path / "t.csv", [{"file": name, "start": 4.5, "end": 5.5} for name in [*files, "late.mp4"]])
    cli("prepare", "table", table, tmp_path / "out")
    manifests = (lhotse.load_manifest(tmp_path / f"out/{kind}_all.jsonl.gz") for kind in ("recordings", "supervisions"))
    cuts = {cut.id: cut for cut in lhotse.CutSet.from_manifests(*manifests).trim_to_supervisions()}
    for clip in load_data(table):
        assert distance(lhotses_samples(cuts[clip.key]), read_samples(clip.audio)) < 0.05, clip.key
    assert len(list((tmp_path / "out/audio").iterdir())) == 2


def test_a_long_gap_is_named_and_stays_within_the_limits(tmp_path, caplog):
    audio = recorded(tmp_path / "a.mka", "matroska", "flac", [(0, with_tone()), (3600, with_tone())])
    assert onsets(read_samples(Audio(audio.source, 3600))) == pytest.approx([0.5], abs=0.01)
    assert "1 gap(s) from 1.5" in caplog.text
    with pytest.raises(pyparaling.InputError, match="max_duration"):
        pyparaling.load_classifier("sex-v1", max_duration=60).predict([audio.source])
    with pytest.raises(AudioError, match="limit of 6 hours"):
        probe(recorded(tmp_path / "b.mka", "matroska", "flac", [(0, with_tone()), (1e7, with_tone())]))


@pytest.mark.parametrize(
    ("format", "codec", "size"), [("ogg", "libopus", 16), ("mp4", "aac", 512), ("matroska", "ac3", 512)]
)
def test_damage_leaves_later_times_alone(tmp_path, caplog, format, codec, size):
    noise = np.random.default_rng(0).normal(0, 0.02, 8 * 48000).astype(np.float32)
    data = bytearray(encode(np.r_[noise, with_tone().repeat(3)], format, codec, 48000))
    for place in [len(data) // 3] if format == "ogg" else range(len(data) // 3, len(data) // 2, 4001):
        data[place : place + size] = bytes(size) if format != "mp4" else b"\xff" * size
    (tmp_path / "a").write_bytes(data)
    assert onsets(read_samples(Audio(str(tmp_path / "a"))))[-1] == pytest.approx(8.5, abs=0.05)
    assert "silence" in caplog.text


def test_further_tracks_are_named_and_never_taken_for_channels(cli, refused, tmp_path):
    audio = recorded(tmp_path / "two.mka", "matroska", "flac", [(0, chirp(1))], tracks=2)
    assert "audio tracks 0 to 1" in cli("prepare", "folder", "--format=kaldi", audio.source, tmp_path / "kaldi").err
    (clip,) = load_data(tmp_path / "kaldi")
    np.testing.assert_allclose(read_samples(clip.audio), chirp(1), atol=1e-3)
    assert "2 audio tracks" in refused("embed", "--model=fbank", "--channel=1", audio.source, tmp_path / "out")


@pytest.mark.parametrize("format", ["WAV", "AIFF", "AU", "CAF", "W64", "RF64", "FLAC"])
def test_files_that_were_joined_are_read_whole_or_named(tmp_path, caplog, format):
    soundfile.write(
        file := io.BytesIO(), np.random.default_rng(0).normal(0, 0.1, 3 * RATE + 1), RATE, "PCM_16", format=format
    )
    (tmp_path / "one").write_bytes(file.getvalue())
    assert len(read_samples(Audio(str(tmp_path / "one")))) == 3 * RATE + 1 and not caplog.text
    (tmp_path / "two").write_bytes(2 * file.getvalue())
    assert len(read_samples(Audio(str(tmp_path / "two")))) > 6 * RATE or "goes on after the 3.00 s" in caplog.text


@pytest.mark.parametrize("channels", range(3, 9))
def test_the_channels_of_ogg_are_those_of_libsndfile(tmp_path, channels):
    samples = 0.3 * np.sin(np.arange(RATE)[:, None] * 0.02 * np.arange(1, channels + 1))
    expected = soundfile.read(path := write_wav(tmp_path / "a.ogg", samples, subtype="VORBIS"))[0]
    for channel in range(channels):
        found = read_samples(Audio(str(path), channel=channel))
        np.testing.assert_allclose(found[:8000], expected[:8000, channel], atol=1e-3)


@pytest.mark.parametrize("name", ["memo.qta", "stream.ts", "upload.tmp", "recording"])
def test_a_file_that_is_not_named_like_a_table_is_audio(tmp_path, name):
    (tmp_path / name).write_bytes(encode(chirp(1), "mov", "aac"))
    (clip,) = load_data(tmp_path / name)
    assert probe(clip.audio).seconds == pytest.approx(1, abs=0.1)
    assert load_data(write_table(tmp_path / "list", [{"file": name}]))[0].audio == clip.audio


def test_a_member_of_a_tar_is_found_with_either_separator(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(write_wav(tmp_path / "a.wav", chirp(1)), "x/a.wav")
    assert [probe(Audio(f"{tmp_path}/a.tar{own}x{own}a.wav")).seconds for own in "/\\"] == [1, 1]


def test_a_download_names_pyparaling_as_its_agent(tmp_path, monkeypatch):
    def refuse(request, timeout):
        raise URLError(request.get_header("User-agent"))

    monkeypatch.setattr("urllib.request.urlopen", refuse)
    with pytest.raises(pyparaling.InputError, match="pyparaling/"):
        fetch("https://example.org/a.zip", tmp_path / "a.zip")
