"""F0 tracking and waveform augmentation, checked with Praat."""

import numpy as np
import parselmouth
import pytest
from support import RATE, distance, voice

from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.augment.voices import change_voice, psola
from pyparaling.features.pitch import VOICING_THRESHOLD, _best_path, track_pitch, voice_frames
from pyparaling.features.spectra import frame_count


def praat_f0(samples):
    pitch = parselmouth.Sound(samples.astype(np.float64), RATE).to_pitch(0.01, 60, 600)
    return np.array([pitch.get_value_at_time(0.01 * frame + 0.0125) for frame in range(frame_count(len(samples)))])


@pytest.mark.parametrize("hertz", [62, 110, 233, 410, 640])
def test_a_tones_pitch_is_found_at_any_level_and_offset(hertz):
    found = track_pitch(1e-3 * voice(hertz=hertz) + 0.01)
    np.testing.assert_allclose(found.hertz[8:-8], hertz, rtol=0.01)
    assert found.voicing[8:-8].min() > 0.9
    assert np.median(track_pitch(np.random.default_rng(hertz).normal(size=RATE)).voicing) < VOICING_THRESHOLD / 2


def test_the_pitch_of_speech_agrees_with_praat(emodb):
    waveforms = [read_samples(Audio(str(path))) for path in emodb[::40]]
    (hertz, voicing), theirs = np.hstack([*map(track_pitch, waveforms)]), np.hstack([*map(praat_f0, waveforms)])
    voiced = np.isfinite(theirs)
    assert np.mean((voicing > VOICING_THRESHOLD) == voiced) > 0.85
    assert np.mean(np.abs(np.log(hertz / theirs))[voiced & (voicing > VOICING_THRESHOLD)] < 0.05) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_the_best_path_equals_brute_force(seed):
    gains, paths = np.random.default_rng(seed).random((5, 4)), np.indices([4] * 5).reshape(5, -1).T
    totals = gains[np.arange(5), paths].sum(axis=1) - 0.15 * np.abs(np.diff(paths)).sum(axis=1)
    assert _best_path(gains, 0.15).tolist() == paths[totals.argmax()].tolist()


@pytest.mark.parametrize(("ratio", "tempo"), [(0.8, 1), (1.6, 0.7), (1, 1.5)])
def test_praat_measures_the_requested_pitch_and_tempo(emodb, ratio, tempo):
    samples = read_samples(Audio(str(emodb[0])))
    hertz, voicing = track_pitch(samples)
    changed = psola(samples, hertz, voicing > VOICING_THRESHOLD, ratio * hertz, np.full(len(hertz), tempo, float))
    assert len(changed) * tempo == pytest.approx(len(samples), rel=0.03)
    assert np.nanmedian(praat_f0(changed)) == pytest.approx(ratio * np.nanmedian(praat_f0(samples)), rel=0.06)


@pytest.mark.parametrize("samples", [voice(1), voice()[:1], np.zeros(RATE, np.float32)], ids=["tone", "one", "silence"])
def test_any_waveform_can_have_its_voice_changed(samples):
    for seed in range(40):
        changed = change_voice(samples, np.random.default_rng(seed))
        assert len(changed) and np.isfinite(changed).all()


@pytest.mark.parametrize("gain", [1e-4, -1, 3e4])
def test_the_compact_networks_input_ignores_the_level(gain):
    assert distance(voice_frames(gain * voice()), voice_frames(voice())) < 1e-3
