"""Voice activity detection, and cutting signals into windows and segments."""

import sys
from itertools import pairwise

import numpy as np
import pytest
from support import RATE, shell, voice

from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.features import vad
from pyparaling.features.cutting import cut_spans, sliding_spans, sliding_windows


@pytest.fixture(scope="module")
def speech(emodb):
    return [read_samples(Audio(str(path))) for path in emodb[::90]]


def random_chunks(samples, random, count):
    return np.split(samples, np.sort(random.integers(len(samples) + 1, size=count)))


@pytest.mark.parametrize("gain", [1, 0.003])
def test_segments_follow_the_speech_at_any_level_and_in_any_chunks(speech, gain):
    random, pause = np.random.default_rng(0), np.zeros(3 * RATE, np.float32)
    parts = [part for clip in speech for part in (pause, clip)]
    edges = np.cumsum([len(part) for part in parts]) / RATE
    samples = (gain * (np.concatenate(parts) + random.normal(0, 0.002, round(edges[-1] * RATE)))).astype(np.float32)
    found = list(vad.speech_segments([samples], min_pause=1))
    np.testing.assert_allclose(np.ravel(found), edges, atol=0.4)
    assert list(vad.speech_segments(random_chunks(samples, random, 200), min_pause=1)) == found


def test_long_speech_is_cut_without_loss(speech):
    samples = np.concatenate(speech)
    whole = list(vad.speech_segments([samples], min_pause=1))
    parts = list(vad.speech_segments([samples], min_pause=1, max_length=3))
    assert len(whole) == 1
    assert max(end - start for start, end in parts) <= 3
    assert (parts[0][0], parts[-1][1]) == whole[0]
    assert all(before[1] == after[0] for before, after in pairwise(parts))


def test_runs_are_ordered_and_bounded_whatever_the_model_says():
    random = np.random.default_rng(0)
    for _ in range(200):
        levels = np.repeat(random.choice([0.01, 0.4, 0.99], 30), random.integers(1, 25, 30))
        frames, longest = [vad._Frame(level, 0.1, 1.0) for level in levels], random.uniform(0.5, 3)
        runs = np.array(list(vad._speech_runs(frames, vad._FOR_SEGMENTS, random.uniform(0.01, 4), longest, 0.2)))
        assert (np.diff([0, *runs.ravel(), len(frames)]) >= 0).all()
        assert all(0 < (last - first) * 0.032 <= longest for first, last in runs)


def test_silence_noise_and_tones_are_not_speech():
    times, random = np.arange(2 * RATE) / RATE, np.random.default_rng(0)
    ring = 0.2 * (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times)) * (times % 1 < 0.5)
    melody = np.concatenate([voice(0.4, hertz) for hertz in (220, 247, 262, 294, 330)])
    hiss = [random.normal(0, level, len(times)) for level in (0, 1e-4, 0.1)]
    for samples in (ring, melody, voice(2, 220) * (times % 1 < 0.5), *hiss, np.zeros(0), np.zeros(5)):
        assert not vad.has_speech(samples.astype(np.float32))
        assert not list(vad.speech_segments([samples]))


def test_the_detector_does_not_import_torch():
    check = "import sys, numpy, pyparaling.features.vad as v; v.has_speech(numpy.ones(999)); print(*sys.modules)"
    assert "torch" not in shell(sys.executable, "-c", check).out.split()


@pytest.mark.slow
def test_probabilities_equal_those_of_silero_s_streaming_model(speech, tmp_path, monkeypatch):
    samples = np.concatenate(speech * 2)
    np.save(tmp_path / "in.npy", samples)
    reference = (
        "import numpy, silero_vad, torch; samples = torch.from_numpy(numpy.load('in.npy'));"
        "numpy.save('out.npy', silero_vad.load_silero_vad(onnx=True).audio_forward(samples, 16000)[0])"
    )
    shell(sys.executable, "-c", reference, cwd=tmp_path)
    monkeypatch.setattr(vad, "_TARGET_PEAK", 1.0)
    monkeypatch.setattr(vad, "_MAX_GAIN", 1.0)
    ours = np.array([frame.probability for frame in vad._frames([samples])])
    assert np.abs(ours - np.load(tmp_path / "out.npy")).mean() < 0.02  # ours removes each frame's mean


def test_live_windows_are_the_slices_of_the_timeline():
    random = np.random.default_rng(0)
    for _ in range(300):
        rate, length, hop = random.choice([1000, 1103]), *random.choice([0.1, 0.25, 0.3, 1, 0.777], 2)
        samples = np.arange(random.choice([rate, 2 * rate, random.integers(1, 3000)]), dtype=np.float32)
        found = list(sliding_windows(random_chunks(samples, random, random.integers(50)), rate, length, hop))
        expected = list(sliding_spans(len(samples) / rate, length, hop))
        np.testing.assert_allclose([span for span, _ in found], expected, atol=1e-9)
        for (start, end), (_, window) in zip(expected, found, strict=True):
            np.testing.assert_array_equal(window, samples[round(start * rate) : round(end * rate)])


def test_overlapping_spans_are_cut_from_chunks():
    random, samples = np.random.default_rng(0), np.arange(5 * RATE, dtype=np.float32)
    spans = [(start, start + random.uniform(0.01, 1)) for start in np.sort(random.uniform(0, 5, 30))]
    for (start, end), found in zip(spans, cut_spans(random_chunks(samples, random, 40), spans), strict=True):
        np.testing.assert_array_equal(found, samples[round(start * RATE) : round(end * RATE)])
