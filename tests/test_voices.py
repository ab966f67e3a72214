"""Pitch against Praat, and changed voices against what was asked for."""

import numpy as np
import parselmouth
import pytest
from support import RATE, distance, voice

from pyparaling.augment.voices import repitched, varied
from pyparaling.base.audio import Audio, read_samples
from pyparaling.features.pitch import VOICED_FROM, _best_path, track_pitch
from pyparaling.features.spectra import frame_count
from pyparaling.features.voice_frames import voice_frames


def by_praat(samples):
    pitch = parselmouth.Sound(samples.astype(np.float64), RATE).to_pitch(0.01, 60, 600)
    return np.array([pitch.get_value_at_time(0.01 * frame + 0.0125) for frame in range(frame_count(len(samples)))])


@pytest.mark.parametrize("hertz", [62, 110, 233, 410, 640])
def test_a_tones_pitch_is_found_at_any_level_and_offset(hertz):
    found = track_pitch(1e-3 * voice(hertz=hertz) + 0.01)
    np.testing.assert_allclose(found.hertz[8:-8], hertz, rtol=0.01)
    assert found.voicing[8:-8].min() > 0.9
    assert np.median(track_pitch(np.random.default_rng(hertz).normal(size=RATE)).voicing) < VOICED_FROM / 2


def test_the_pitch_of_speech_agrees_with_praat(emodb):
    sounds = [read_samples(Audio(str(path))) for path in emodb[::40]]
    (hertz, voicing), theirs = np.hstack([*map(track_pitch, sounds)]), np.hstack([*map(by_praat, sounds)])
    voiced = np.isfinite(theirs)
    assert np.mean((voicing > VOICED_FROM) == voiced) > 0.85
    assert np.mean(np.abs(np.log(hertz / theirs))[voiced & (voicing > VOICED_FROM)] < 0.05) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_equals_brute_force(seed):
    gains, paths = np.random.default_rng(seed).random((5, 4)), np.indices([4] * 5).reshape(5, -1).T
    totals = gains[np.arange(5), paths].sum(axis=1) - 0.15 * np.abs(np.diff(paths)).sum(axis=1)
    assert _best_path(gains, 0.15).tolist() == paths[totals.argmax()].tolist()


@pytest.mark.parametrize(("ratio", "tempo"), [(0.8, 1), (1.6, 0.7), (1, 1.5)])
def test_praat_hears_the_pitch_and_tempo_that_were_asked_for(emodb, ratio, tempo):
    samples = read_samples(Audio(str(emodb[0])))
    hertz, voicing = track_pitch(samples)
    changed = repitched(samples, hertz, voicing > VOICED_FROM, ratio * hertz, np.full(len(hertz), tempo, float))
    assert len(changed) * tempo == pytest.approx(len(samples), rel=0.03)
    assert np.nanmedian(by_praat(changed)) == pytest.approx(ratio * np.nanmedian(by_praat(samples)), rel=0.06)


@pytest.mark.parametrize("samples", [voice(1), voice()[:1], np.zeros(RATE, np.float32)], ids=["tone", "one", "silence"])
def test_any_sound_is_varied_to_the_length_asked_for(samples):
    for seed in range(40):
        changed = varied(samples, 12_000, np.random.default_rng(seed))
        assert changed.shape == (12_000,)
        assert np.isfinite(changed).all()


@pytest.mark.parametrize("gain", [1e-4, -1, 3e4])
def test_the_compact_networks_input_ignores_the_level(gain):
    assert distance(voice_frames(gain * voice()), voice_frames(voice())) < 1e-3
