"""Compressed audio and video, headers that lie, and audio that is readable but wrong."""

import io
import logging
import os
import socket
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
from media import Pipe, amr, chirp, delay_and_error, encode, shortened_sphere, with_external_data
from support import RATE, voice, write_wav

from pyparaling.audio import ffmpeg
from pyparaling.audio.checks import reset_warnings
from pyparaling.audio.loader import probe, read_blocks, read_blocks_from, read_samples
from pyparaling.audio.types import Audio, AudioError
from pyparaling.data.loading import load_data

FORMATS = {
    "a.m4a": {"format": "ipod", "codec": "aac"},
    "video.mp4": {"format": "mp4", "codec": "aac", "video": True},
    "fragments.mp4": {"format": "mp4", "codec": "aac", "piped": True, "options": {"movflags": "empty_moov"}},
    "video.mov": {"format": "mov", "codec": "pcm_s24le", "video": True},
    "browser.webm": {"format": "webm", "codec": "libopus", "piped": True},
    "video.mkv": {"format": "matroska", "codec": "libopus", "video": True},
    "a.wma": {"format": "asf", "codec": "wmav2"},
    "a.aac": {"format": "adts", "codec": "aac"},
    "a.opus": {"format": "ogg", "codec": "libopus"},
    "a.mp3": {"format": "mp3", "codec": "libmp3lame"},
    "no_index.mp3": {"format": "mp3", "codec": "libmp3lame", "piped": True, "quality": 4},
    "mp3.wav": {"format": "wav", "codec": "libmp3lame"},
    "unknown_length.flac": {"format": "flac", "codec": "flac", "piped": True},
    "unknown_length.rf64": {"format": "wav", "codec": "pcm_s16le", "piped": True, "options": {"rf64": "always"}},
    "misnamed.wav": {"format": "ipod", "codec": "alac"},
}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return Audio(str(tmp_path / name))

    return save


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pyparaling"), "propagate", True)
    reset_warnings()
    return lambda: [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


@pytest.mark.parametrize("name", FORMATS)
def test_formats_are_found_in_a_folder_and_decoded_whole(saved, warnings, capfd, tmp_path, name):
    original = chirp(2)
    content = encode(original, **FORMATS[name])
    saved(name, content)
    (clip,) = load_data(tmp_path)
    samples = read_samples(clip.audio)
    assert len(samples) == pytest.approx(len(original), abs=2400)  # codecs add a little at both ends
    assert probe(clip.audio).seconds == pytest.approx(len(samples) / RATE, abs=1e-4)
    assert delay_and_error(samples, original)[1] < 0.15
    for stream in (io.BytesIO(content), Pipe(content)):
        np.testing.assert_array_equal(np.concatenate(list(read_blocks_from(stream, "bytes"))), samples)
    assert not warnings()
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.opus"])
def test_the_encoders_delay_is_removed(saved, name):
    original = np.float32(np.convolve(np.random.default_rng(0).normal(0, 0.03, RATE), np.hanning(9), "same"))
    audio = saved(name, encode(original, **FORMATS[name]))
    if name == "a.mp3":  # PyAV 19 writes a wrong delay into an MP3, and libsndfile the right one
        soundfile.write(audio.source, original, RATE)
    assert delay_and_error(read_samples(audio), original)[0] == 0


def test_an_mp3_is_read_past_any_length_that_it_suggests(saved, warnings):
    loud_then_silent = np.r_[np.random.default_rng(0).normal(0, 0.2, RATE), np.zeros(5 * RATE)]
    assert probe(saved("a.mp3", encode(loud_then_silent, **FORMATS["no_index.mp3"]))).seconds == pytest.approx(6, 0.03)
    assert not warnings()
    stereo = encode(np.c_[chirp(1, 44100), chirp(1, 44100)], "mp3", "libmp3lame", 44100)
    joined = saved("joined.mp3", encode(chirp(2), **FORMATS["a.mp3"]) + stereo)
    assert len(read_samples(joined)) / RATE == pytest.approx(3, abs=0.2)


def test_pauses_in_amr_keep_their_length(saved, warnings):
    audio = saved("a.amr", amr(speech_frames=10, pause_frames=30))
    assert probe(audio).seconds == 1
    assert np.abs(read_samples(audio)[-3000:]).max() > 0
    assert not warnings()


def test_sphere_with_shorten_is_decoded_exactly(saved):
    integers = np.int16(voice(0.512) * 32767)
    content = shortened_sphere(integers)
    np.testing.assert_array_equal(read_samples(saved("a.sph", content)), integers / 32768)
    with pytest.raises(AudioError, match="truncated"):
        probe(saved("half.sph", content[: len(content) // 2]))
    with pytest.raises(AudioError, match="sph2pipe"):
        probe(saved("ulaw.sph", shortened_sphere(integers, "ulaw")))


def test_a_segment_of_a_gsm_wav_is_decoded(tmp_path):
    path = write_wav(tmp_path / "a.wav", chirp(2), subtype="GSM610")
    expected = soundfile.read(path, dtype="float32")[0][8000:24000]
    assert delay_and_error(read_samples(Audio(str(path), 0.5, 1.5)), expected) == (0, pytest.approx(0, abs=0.05))


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "NIST", "AIFF", "AU", "CAF", "FLAC"])
def test_pcm_is_exact_and_half_of_it_is_refused(saved, tmp_path, monkeypatch, format):
    path = write_wav(tmp_path / "whole", np.c_[voice(), voice(hertz=200)], format=format)
    with monkeypatch.context() as patch:
        patch.delattr(ffmpeg, "FFmpegDecoder")
        expected = soundfile.read(path, dtype="float32")[0].mean(axis=1)
        np.testing.assert_array_equal(read_samples(Audio(str(path))), expected)
    with pytest.raises(AudioError, match="truncated"):
        read_samples(saved("half", path.read_bytes()[: path.stat().st_size // 2]))


def test_half_of_a_compressed_file_is_refused_or_warned_of(saved, warnings, tmp_path):
    source = av.open(io.BytesIO(encode(chirp(4), "ipod", "aac")))
    with source, av.open(tmp_path / "a.m4a", "w", container_options={"movflags": "faststart"}) as target:
        stream = target.add_stream_from_template(source.streams[0])
        for packet in source.demux():
            packet.stream = stream
            target.mux([packet] if packet.size else [])
    for content in ((tmp_path / "a.m4a").read_bytes(), encode(chirp(4), **FORMATS["mp3.wav"])):
        with pytest.raises(AudioError, match="truncated"):
            probe(saved("half", content[: len(content) // 2]))
    for name in ("a.mp3", "a.webm"):
        content = encode(chirp(4), name[2:], "libmp3lame" if name == "a.mp3" else "libopus")
        probe(saved(name, content[: len(content) // 2]))
        assert f"{name}: holds" in warnings()[-1]


def test_a_wav_that_goes_on_after_its_stated_end_is_warned_of(saved, warnings, tmp_path):
    content = bytearray(write_wav(tmp_path / "a.wav", voice(2)).read_bytes())
    content[4:8], content[40:44] = (16036).to_bytes(4, "little"), (16000).to_bytes(4, "little")
    assert probe(saved("a.wav", content)).seconds == 0.5
    assert "goes on after the 0.50 s" in warnings()[0]


@pytest.mark.parametrize("tag", [b"", b"LIST\4\0\0\0INFO"])
def test_wavs_that_were_joined_are_warned_of(saved, warnings, tmp_path, tag):
    content = write_wav(tmp_path / "a.wav", voice(1)).read_bytes() + tag
    assert probe(saved("joined.wav", 3 * content)).seconds == 1
    assert "goes on after the 1.00 s" in warnings()[0]


def test_a_large_tag_after_the_samples_is_told_from_samples_that_look_like_text(saved, warnings, tmp_path):
    content = write_wav(tmp_path / "a.wav", voice(1), subtype="ALAW").read_bytes()
    expected = read_samples(saved("plain.wav", content))
    tagged = saved("tagged.wav", content + b"id3 " + (50000).to_bytes(4, "little") + bytes(50000))
    np.testing.assert_array_equal(read_samples(tagged), expected)
    assert not warnings()
    crashed = saved("crashed.wav", content + b"U" * 50000)  # silence in A-law
    np.testing.assert_array_equal(read_samples(crashed), expected)
    assert "goes on after" in warnings()[0]


@pytest.mark.parametrize("start", [b"ID3\4\0", b"id3 \0\0\x10\0", b""])
def test_an_appended_tag_or_padding_is_not_taken_for_unread_audio(saved, warnings, tmp_path, start):
    """The second is a chunk that is cut short."""
    rest = start + bytes(range(250)) * 200 if start else bytes(50_000)
    assert probe(saved("b.wav", write_wav(tmp_path / "a.wav", voice(1)).read_bytes() + rest)).seconds == 1
    assert not warnings()


@pytest.mark.parametrize("excess", [36, 44])
def test_a_wav_whose_stated_size_counts_its_header_is_read(saved, warnings, tmp_path, excess):
    content = bytearray(write_wav(tmp_path / "a.wav", voice(1)).read_bytes())
    content[40:44] = (2 * RATE + excess).to_bytes(4, "little")
    assert len(read_samples(saved("b.wav", content))) == RATE
    assert not warnings()
    with pytest.raises(AudioError, match="truncated"):
        probe(saved("cut.wav", content[:-100]))


@pytest.mark.parametrize(("format", "place", "order"), [("CAF", 12, "big"), ("W64", 56, "little")])
def test_a_chunk_of_an_impossible_size_is_refused(saved, tmp_path, format, place, order):
    content = bytearray(write_wav(tmp_path / "a", voice(), format=format).read_bytes())
    content[place : place + 8] = (2**63 - 8).to_bytes(8, order)
    with pytest.raises(AudioError, match=r"damaged|truncated|no samples"):
        read_samples(saved("b", content))


def test_a_video_without_audio_and_a_pipe_are_named(saved, tmp_path):
    with pytest.raises(AudioError, match="has no audio track"):
        probe(saved("a.mp4", encode(chirp(1), "mp4", None, video=True)))
    os.mkfifo(tmp_path / "pipe.wav")
    with pytest.raises(AudioError, match="is a pipe"):
        probe(Audio(str(tmp_path / "pipe.wav")))


def test_each_of_eight_channels_can_be_chosen(saved):
    channels = np.stack([voice(hertz=100 + 20 * number) for number in range(8)], axis=1)
    audio = saved("a.mka", encode(channels, "matroska", "pcm_f32le"))
    np.testing.assert_array_equal(read_samples(replace(audio, channel=7)), channels[:, 7])


@pytest.mark.parametrize("name", ["no_index.mp3", "video.mp4"])
def test_segments_are_exact_and_decode_the_file_once(saved, monkeypatch, name):
    monkeypatch.setattr(ffmpeg, "_DIRECT_SECONDS", 0.5)
    audio = saved(name, encode(chirp(6), **FORMATS[name]))
    whole, opened, passes = read_samples(audio), ffmpeg._opened, []
    monkeypatch.setattr(ffmpeg, "_opened", lambda source: passes.append(source) or opened(source))
    spans = [(100, 900), *((first, first + 4321) for first in np.random.default_rng(0).integers(8000, 90000, 60))]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda span: read_samples(replace(audio, start=span[0] / RATE, end=span[1] / RATE)), spans)
        for (first, last), samples in zip(spans, found, strict=True):
            np.testing.assert_array_equal(samples, whole[first:last])
    assert len(passes) == 2  # one for the early segment, and one for all others
    saved(name, encode(-chirp(7), **FORMATS[name]))
    np.testing.assert_array_equal(read_samples(replace(audio, start=6, end=6.5)), read_samples(audio)[96000:104000])


def test_memory_does_not_grow_with_a_compressed_recording(saved):
    peaks = []
    for seconds in (50, 150):
        audio = saved(f"{seconds}.flac", encode(np.zeros(seconds * RATE), **FORMATS["unknown_length.flac"]))
        tracemalloc.start()
        for part in (audio, replace(audio, start=1)):
            deque(read_blocks(part), maxlen=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_media_files_open_neither_the_network_nor_other_files(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = saved("other.ts", encode(chirp(1), "mpegts", "aac")).source
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for place in (url, other, "other.ts"):
            for text in (playlist.format(place), f"ffconcat version 1.0\nfile '{place}'\n"):
                for name in ("list.m3u8", "list.mp4"):
                    with pytest.raises(AudioError, match="not an audio or video file"):
                        read_samples(saved(name, text.encode()))
        for name in (url, f"concat:{other}"):
            with pytest.raises(AudioError, match="No such file"):
                probe(Audio(name))
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_movie_cannot_take_its_samples_from_another_file(saved):
    movie = encode(chirp(1), "mov", "pcm_s16le")
    saved("other.mov", movie)
    audio = saved("a.mov", with_external_data(movie.replace(movie[100:30000], bytes(29900)), "other.mov"))
    with av.open(audio.source, options={"enable_drefs": "1"}) as trusting:  # the reference does work
        assert np.abs(next(trusting.decode()).to_ndarray()[0, 200:]).max() > 0
    with pytest.raises(AudioError, match="holds no samples"):
        read_samples(audio)


def test_channels_that_cancel_are_refused(warnings, tmp_path):
    left, right = voice(), voice(hertz=230, seed=1)
    for name, other in {"equal": left, "unrelated": right, "silent": 0 * left}.items():
        read_samples(Audio(str(write_wav(tmp_path / f"{name}.wav", np.c_[left, other]))))
    inverted = Audio(str(write_wav(tmp_path / "inverted.wav", np.c_[left, -0.9 * left])))
    assert len(read_samples(replace(inverted, channel=0))) == len(left) and not warnings()
    with pytest.raises(AudioError, match=r"inverted\.wav.*--channel"):
        read_samples(inverted)


def test_floats_on_the_scale_of_integers_are_refused(tmp_path):
    loud, wrong = (Audio(str(write_wav(tmp_path / f"{n}.wav", n * voice(), subtype="FLOAT"))) for n in (8, 32768))
    np.testing.assert_array_equal(read_samples(loud), 8 * voice())
    with pytest.raises(AudioError, match=r"32768\.wav: its samples reach .* divide them by 32768"):
        read_samples(wrong)


def test_damaged_files_are_read_or_refused(saved):
    random = np.random.default_rng(0)
    for settings in FORMATS.values():
        content = np.frombuffer(encode(chirp(0.5), **settings), np.uint8)
        for number in range(6):
            damaged = content[: random.integers(1, len(content))].copy() if number % 2 else content.copy()
            damaged[random.integers(0, min(len(damaged), 300 * 4**number), 8)] = random.integers(0, 256, 8)
            try:
                assert np.isfinite(read_samples(saved("a", damaged.tobytes()))).all()
            except AudioError as error:
                assert "\n" not in str(error)


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", RATE, 1, "IMA_ADPCM") as sound:
        sound.title = "caf?"
        sound.write(voice())
    content = (tmp_path / "a.wav").read_bytes()
    assert b"caf?" in content
    (tmp_path / "a.wav").write_bytes(content.replace(b"caf?", b"caf\xe9"))
    info = probe(Audio(str(tmp_path / "a.wav")))
    assert info.needs_ffmpeg
    assert info.seconds == pytest.approx(0.5, abs=0.1)
