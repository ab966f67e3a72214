"""The paper's twelve prosodic features, measured with Praat."""

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.base.errors import import_extra

NAMES = (
    *("voiced_ratio", "f0_min", "f0_max", "f0_mean", "f0_range", "f0_slope", "f0_deviation"),
    *("rms_min", "rms_max", "rms_mean", "rms_slope", "duration"),
)
_STEP_SECONDS = 0.01
_PITCH_FLOOR, _PITCH_CEILING = 75.0, 600.0  # Praat's defaults
_SHORTEST_SECONDS = 0.1  # Praat's windows span 6.4 periods of the floor
_REFERENCE_PRESSURE = 2e-5


def prosody(samples: Floats) -> Floats:
    """Return the features in `NAMES` for 16 kHz samples, in hertz, full scale and seconds.

    Without a voiced frame, the F0 features are NaN.
    """
    praat, seconds = import_extra("parselmouth", "prosody"), len(samples) / SAMPLE_RATE
    if seconds < _SHORTEST_SECONDS:
        return np.array([0, *[np.nan] * 6, *[samples.std() if len(samples) else 0] * 3, 0, seconds])
    waveform = praat.Sound(samples.astype(np.float64), SAMPLE_RATE)
    pitch = waveform.to_pitch_ac(_STEP_SECONDS, _PITCH_FLOOR, pitch_ceiling=_PITCH_CEILING)
    voiced = pitch.selected_array["frequency"] > 0
    f0, f0_features = pitch.selected_array["frequency"][voiced], [np.nan] * 6
    if voiced.any():
        f0_features = [f0.min(), f0.max(), f0.mean(), np.ptp(f0), _slope(pitch.xs()[voiced], f0), f0.std()]
    intensity = waveform.to_intensity(_PITCH_FLOOR, _STEP_SECONDS)
    rms = _REFERENCE_PRESSURE * 10 ** (intensity.values[0] / 20)
    return np.array(
        [voiced.mean(), *f0_features, rms.min(), rms.max(), rms.mean(), _slope(intensity.xs(), rms), seconds]
    )


def normalise_by_speaker(features: Floats, speakers: Ints) -> Floats:
    """Divide sentences × features by each speaker's average magnitude, since a slope's plain average is near zero.

    >>> normalise_by_speaker(np.array([[100.0, -2], [300, 2]]), np.array([0, 0])).tolist()
    [[0.5, -1.0], [1.5, 1.0]]
    """
    scaled = features.copy()
    for speaker in np.unique(speakers):
        magnitudes = np.abs(features[speakers == speaker])
        average = np.nansum(magnitudes, axis=0) / np.maximum(np.isfinite(magnitudes).sum(axis=0), 1)
        scaled[speakers == speaker] /= np.where(average > 1e-12, average, 1)
    return scaled


def _slope(times: Floats, values: Floats) -> float:
    centred = times - times.mean()
    return float(centred @ (values - values.mean()) / (centred @ centred)) if len(times) > 1 else 0.0
