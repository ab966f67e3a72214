"""The voice measures of clinical papers, computed by Praat with the settings that those papers use."""

from collections.abc import Iterable
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.cutting import pieces_of
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import import_extra
from pyparaling.runtime.workers import in_worker

_PITCH_FLOOR, _PITCH_CEILING = 75, 600
_PERIODS = (0, 0, 0.0001, 0.02, 1.3)  # all times; the shortest and longest period; the largest factor between two
_AMPLITUDE_FACTOR = 1.6
# As in the Acoustic Voice Quality Index (Maryn and Weenink 2015).
_CEPSTROGRAM = (60, 0.002, 5000, 50)
_CPPS = (False, 0.01, 0.001, 60, 330, 0.05, "Parabolic", 0.001, 0, "Straight", "Robust")
_FORMANT_CEILING, _HERTZ_PER_FORMANT = 5500, 1100
# As de Jong and Wempe (2009) count syllables.
_INTENSITY_FLOOR, _SILENCE_DB, _DIP_DB = 50, 25, 2
_ABOVE_NOISE_DB, _LEAST_SILENCE_DB = 3, 12
_SHORTEST_SILENCE, _SHORTEST_SOUND, _SHORTEST_PAUSE = 0.1, 0.05, 0.25
_STEADY_DB_PER_SECOND = 25  # the median change of level is about 8 in a held vowel, and over 60 in speech
_SHORTEST_SECONDS, _FEWEST_VOICED_FRAMES = 0.15, 5  # the window of the intensity spans 0.128 s
_SILENT_RANGE = 32 / 32768
_EXCERPT_SECONDS = 2
_PIECE_SECONDS = 60  # a cepstrogram takes 4 MB for each second


class PraatMeasures(NamedTuple):
    """NaN where a measure does not apply."""

    f0_mean: float = np.nan  # Hz
    f0_sd: float = np.nan  # Hz
    jitter_local: float = np.nan  # percent
    shimmer_local: float = np.nan  # percent
    hnr: float = np.nan  # dB
    cpps: float = np.nan  # dB
    f1: float = np.nan  # Hz
    f2: float = np.nan  # Hz
    speech_rate: float = np.nan  # syllables per second
    pause_count: float = np.nan
    pause_mean: float = np.nan  # seconds


def parselmouth() -> Any:
    return import_extra("parselmouth", "prosody")


def measure_with_praat(blocks: Iterable[Floats], rate: int) -> PraatMeasures:
    """Of a waveform in blocks. A long one is measured in pieces, whose measures are averaged by their lengths."""
    pieces = pieces_of(blocks, _PIECE_SECONDS * rate, 1.5 * _PIECE_SECONDS * rate)
    lengths, measures = zip(*((len(own), in_worker(_measure, own, rate)) for own in pieces), strict=True)
    if len(measures) == 1:
        return PraatMeasures._make(measures[0])
    with np.errstate(invalid="ignore"):
        means = PraatMeasures._make((lengths @ np.nan_to_num(measures) / (lengths @ np.isfinite(measures))).tolist())
    if not means.pause_count > 0:
        return means
    count = np.nansum([own.pause_count for own in measures])
    seconds = np.nansum([own.pause_count * own.pause_mean for own in measures])
    return means._replace(pause_count=int(count), pause_mean=float(seconds / count))


def perturbation_of_excerpt(samples: Floats) -> tuple[float, float, float]:
    """Jitter, shimmer and HNR, quickly: of the loudest stretch of a 16 kHz waveform, and HNR from fewer frames."""
    if len(samples) < _SHORTEST_SECONDS * SAMPLE_RATE or not find_spec("parselmouth"):
        return np.nan, np.nan, np.nan
    energy, size = np.cumsum(np.square(samples, dtype=np.float64)), _EXCERPT_SECONDS * SAMPLE_RATE
    first = int(np.argmax(energy[size:] - energy[:-size])) if len(samples) > size else 0
    return in_worker(_quick_perturbation, samples[first : first + size])


def _quick_perturbation(samples: Floats) -> tuple[float, float, float]:
    sound = parselmouth().Sound(samples.astype(np.float64), SAMPLE_RATE)
    return _perturbation(sound, _pitch(sound), 0.04)


def _measure(samples: Floats, rate: int) -> PraatMeasures:
    if len(samples) < _SHORTEST_SECONDS * rate or np.ptp(samples) < _SILENT_RANGE:
        return PraatMeasures()
    sound = parselmouth().Sound(samples.astype(np.float64), rate)
    pitch, intensity = _pitch(sound), sound.to_intensity(_INTENSITY_FLOOR)
    levels, is_voiced = intensity.values[0], pitch.count_voiced_frames() >= _FEWEST_VOICED_FRAMES
    noise, loud = np.quantile(levels, [0.05, 0.99])
    # In noise the threshold rises with it, but not so far that a held vowel would count as silence.
    threshold = max(loud - _SILENCE_DB, min(noise + _ABOVE_NOISE_DB, loud - _LEAST_SILENCE_DB))
    changes = np.abs(np.diff(levels))[np.minimum(levels[1:], levels[:-1]) > threshold] / intensity.dt
    is_steady = not len(changes) or np.median(changes) < _STEADY_DB_PER_SECOND
    spans = _sounding(intensity, threshold)
    if not spans or (not is_voiced and (is_steady or loud - noise < _LEAST_SILENCE_DB)):  # only the noise of a room
        return PraatMeasures()
    measures = PraatMeasures(cpps=_cpps(sound, spans))
    if not is_steady and (syllables := _syllables(intensity, threshold, pitch)):
        pauses = [gap for (_, end), (start, _) in pairwise(spans) if (gap := start - end) >= _SHORTEST_PAUSE]
        measures = measures._replace(
            speech_rate=syllables / (spans[-1][1] - spans[0][0]),
            pause_count=len(pauses),
            pause_mean=float(np.mean(pauses)) if pauses else np.nan,
        )
    if not is_voiced:
        return measures
    (jitter, shimmer, hnr), (f1, f2) = _perturbation(sound, pitch, 0.01), _formants(sound, pitch)
    mean, deviation = (_call(pitch, query, 0, 0, "Hertz") for query in ("Get mean", "Get standard deviation"))
    return measures._replace(
        f0_mean=mean, f0_sd=deviation, jitter_local=jitter, shimmer_local=shimmer, hnr=hnr, f1=f1, f2=f2
    )


def _call(*arguments: Any) -> Any:
    return parselmouth().praat.call(*arguments)


def _pitch(sound: Any) -> Any:
    return _call(sound, "To Pitch", 0, _PITCH_FLOOR, _PITCH_CEILING)


def _perturbation(sound: Any, pitch: Any, harmonicity_step: float) -> tuple[float, float, float]:
    pulses = _call([sound, pitch], "To PointProcess (cc)")
    return (
        100 * _call(pulses, "Get jitter (local)", *_PERIODS),
        100 * _call([sound, pulses], "Get shimmer (local)", *_PERIODS, _AMPLITUDE_FACTOR),
        _call(_call(sound, "To Harmonicity (cc)", harmonicity_step, _PITCH_FLOOR, 0.1, 1), "Get mean", 0, 0),
    )


def _sounding(intensity: Any, threshold: float) -> list[tuple[float, float]]:
    """The start and end of each stretch between silences."""
    if intensity.values.min() >= threshold:  # Praat would print a warning
        return [(intensity.xmin, intensity.xmax)]
    below_peak = threshold - _call(intensity, "Get maximum", 0, 0, "Parabolic")
    grid = _call(intensity, "To TextGrid (silences)", below_peak, _SHORTEST_SILENCE, _SHORTEST_SOUND, "", "sounding")
    return [
        (_call(grid, "Get start time of interval", 1, number), _call(grid, "Get end time of interval", 1, number))
        for number in range(1, 1 + _call(grid, "Get number of intervals", 1))
        if _call(grid, "Get label of interval", 1, number)
    ]


def _cpps(sound: Any, spans: list[tuple[float, float]]) -> float:
    speech = parselmouth().Sound.concatenate([sound.extract_part(*span) for span in spans])
    if speech.duration < _SHORTEST_SECONDS:
        return np.nan
    return float(_call(_call(speech, "To PowerCepstrogram", *_CEPSTROGRAM), "Get CPPS", *_CPPS))


def _syllables(intensity: Any, threshold: float, pitch: Any) -> int:
    """The voiced peaks of the level that a dip follows."""
    levels = intensity.values[0]
    peaks = 1 + np.flatnonzero((levels[1:-1] > np.maximum(levels[:-2], threshold)) & (levels[1:-1] >= levels[2:]))
    nuclei = peaks[levels[peaks] - np.minimum.reduceat(levels, peaks) > _DIP_DB]
    return sum(pitch.get_value_at_time(time) > 0 for time in intensity.xs()[nuclei])


def _formants(sound: Any, pitch: Any) -> list[float]:
    """The medians of F1 and F2 over the voiced frames. A telephone's band holds fewer than five formants."""
    ceiling = min(_FORMANT_CEILING, sound.sampling_frequency / 2)
    formants = _call(sound, "To Formant (burg)", 0, max(round(ceiling / _HERTZ_PER_FORMANT), 2), ceiling, 0.025, 50)
    times = pitch.xs()[pitch.selected_array["frequency"] > 0]
    tracks = ([hertz for time in times if (hertz := formants.get_value_at_time(n, time)) > 0] for n in (1, 2))
    return [float(np.median(track or np.nan)) for track in tracks]
