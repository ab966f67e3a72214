"""The named voice measures, against Praat on real speech and against synthetic vowels whose values are known."""

import sys

import numpy as np
import parselmouth
import pytest
import scipy.signal
import scipy.stats
import soundfile
from parselmouth.praat import call
from support import RATE, read_json, voice, write_table

from pyparaling.features.voice_measures import measure_voice


def by_praat(samples):
    sound = parselmouth.Sound(samples, RATE)
    pitch = sound.to_pitch(0.01, 60, 600)
    hertz, pulses = pitch.selected_array["frequency"], call(sound, "To PointProcess (periodic, cc)", 75, 600)
    low, median, high = np.percentile(hertz[hertz > 0], [10, 50, 90])
    levels = sound.to_intensity(100).values[0] + 20 * np.log10(2e-5)
    levels = levels[levels > levels.max() - 25]
    return {
        "f0": median,
        "f0_range": 12 * np.log2(high / low),
        "loudness": 10 * np.log10((10 ** (levels / 10)).mean()),
        "loudness_range": np.ptp(np.percentile(levels, [10, 90])),
        "spectral_tilt": call(call(sound, "To Ltas", 50), "Get slope", 50, 1000, 1000, 3400, "energy"),
        "jitter": 100 * call(pulses, "Get jitter (local)", 0, 0, 1e-4, 0.02, 1.3),
        "shimmer": 100 * call([sound, pulses], "Get shimmer (local)", 0, 0, 1e-4, 0.02, 1.3, 1.6),
        "harmonicity": call(sound.to_harmonicity_cc(0.01, 75), "Get mean", 0, 0),
    }


def vowel(jitter=0.0, shimmer=0.0, snr=60):
    random, times = np.random.default_rng(0), np.arange(2 * RATE) / RATE
    pulses = np.cumsum((1 + jitter * random.normal(size=235)) / 120)
    since = (times[:, None] - pulses).clip(0, 0.05)
    ring = np.exp(-500 * since) * (np.sin(2 * np.pi * 700 * since) + 0.5 * np.sin(2 * np.pi * 1200 * since))
    samples = 0.3 * ring @ (1 + shimmer * random.normal(size=len(pulses)))
    return samples + random.normal(0, samples.std() * 10 ** (-snr / 20), len(samples))


def test_real_speech_is_measured_as_praat_does(emodb):
    waveforms = [soundfile.read(path)[0] for path in emodb[::12]]
    ours, theirs = [measure_voice(samples, True)._asdict() for samples in waveforms], list(map(by_praat, waveforms))
    # Jitter, shimmer and harmonicity are Praat's own, but of an excerpt.
    limits = {"f0": 3, "f0_range": 1, "loudness": 0.2, "loudness_range": 0.6, "spectral_tilt": 1}
    for name, limit in (limits | {"jitter": 0.4, "shimmer": 1.2, "harmonicity": 1}).items():
        first, second = (np.array([own[name] for own in measures]) for measures in (ours, theirs))
        assert scipy.stats.spearmanr(first, second)[0] > 0.75, name
        assert np.median(np.abs(first - second)) < limit, name


@pytest.mark.parametrize(
    ("name", "settings"), [("jitter", {"jitter": 0.01}), ("shimmer", {"shimmer": 0.05}), ("harmonicity", {"snr": 15})]
)
def test_synthetic_vowels_are_measured_as_praat_does(name, settings):
    samples = vowel(**settings)
    assert getattr(measure_voice(samples, True), name) == pytest.approx(by_praat(samples)[name], rel=0.01)
    assert measure_voice(samples).f0 == pytest.approx(120, abs=1)


def test_without_the_extra_only_praats_measures_are_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    measures = measure_voice(voice(), True)._asdict()
    assert [name for name, value in measures.items() if np.isnan(value)] == ["jitter", "shimmer", "harmonicity"]


def test_syllables_and_pauses_are_counted():
    syllable = voice(0.2) * scipy.signal.windows.tukey(3200, 0.8)
    phrase = np.tile(syllable, 5)
    measures = measure_voice(np.pad(np.concatenate([phrase, np.zeros(RATE // 2), phrase]), RATE))
    assert (measures.speech_rate, measures.pauses) == (pytest.approx(4, abs=0.2), pytest.approx(20, abs=2))


def test_speech_rate_follows_the_transcripts(emodb, real_data):
    texts = dict(line.split("\t") for line in (real_data / "emodb/sentences.tsv").read_text("utf-8").splitlines())
    vowels = {code: "".join("v" if letter in "aeiouäöüy" else " " for letter in text) for code, text in texts.items()}
    ours, written = [], []
    for path in emodb[::6]:
        samples = soundfile.read(path)[0]
        ours.append(measure_voice(samples).speech_rate)
        written.append(len(vowels[path.name[2:5]].split()) * RATE / len(samples))
    assert scipy.stats.spearmanr(ours, written)[0] > 0.4
    assert np.median(ours) == pytest.approx(np.median(written), rel=0.2)


def test_any_waveform_gives_numbers_or_nan():
    random = np.random.default_rng(0)
    for length in (0, 1, 799, 800, 1000, 5000, 20000):
        noise, click = random.normal(size=length), np.arange(length) == length // 2
        for samples in (
            np.zeros(length),
            noise,
            1e-8 * noise,
            click,
            voice(length / RATE, 690),
            voice(length / RATE, 56),
        ):
            assert not np.isinf(measure_voice(samples.astype(np.float32), True)).any()


@pytest.mark.slow
def test_a_classifier_of_pitch_is_explained_by_f0(cli, emodb, tmp_path):
    men = ("03", "10", "11", "12", "15")
    rows = [
        {"file": p, "speaker": p.name[:2], "label": "m" if p.name[:2] in men else "f"}
        for p in emodb
        if p.name[5] == "N"
    ]
    cli("compare", "--model", "fbank", write_table(tmp_path / "t.csv", rows), tmp_path / "out")
    explanation = read_json(tmp_path / "out/results.json")["explanation"]
    strongest = max(explanation["measures"], key=lambda measure: abs(measure["with_labels"]["f"]))
    assert strongest["name"] == "f0" and strongest["medians"]["f"] > 1.4 * strongest["medians"]["m"]
    assert strongest["with_scores"]["f"] > 0.5 and explanation["explained"] > 25 and explanation["score"] > 85
