"""Facts about how a clip was recorded. They may give its label away, or set it apart from a classifier's training."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy  # it imports scipy.ndimage on first use

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.spectra import STEP
from pyparaling.runtime.arrays import Bools, Floats

HEAD_SECONDS = 20
_FRAME = SAMPLE_RATE // 50
_SILENCE_DB, _ABOVE_NOISE_DB = 30, 6
_NOISE_PERCENTILE = 5
_LOWEST_DB = -110.0  # stands for digital silence
_SILENT_PEAK = 16 / 32768
_LEAST_OFFSET = 0.002  # speech itself leaves a smaller mean, which follows its level
_FULL_SCALE, _CLIPPED_SHARE = 0.98, 0.002

_FFT_SIZE = 512
_HANN = np.hanning(_FFT_SIZE).astype(np.float32)
_BANDS, _LOWEST_EDGE, _EDGE_DROP_DB = 32, 8, 20  # bands of 250 Hz
_BAND_HZ = SAMPLE_RATE / 2 / _BANDS
_TELEPHONE_BANDS = slice(1, 13)
_REFERENCE_BANDS = slice(6, 13)  # 1500 to 3250 Hz, which even a telephone passes
_BANDWIDTH_DROP_DB = 35
_QUIET_PERCENTILE, _SPEECH_PERCENTILE = 10, 95
_MIN_FRAMES = 10
_MAX_SNR_DB = 50.0  # less noise than this makes no difference

_SMOOTHING_STEPS = 5
_FLOOR_SHARE = 0.35  # the foreground begins this far along the way from the noise floor to the peak, in decibels
_DEPTHS = (15, 40)  # and at least and at most this many decibels below the peak


class Envelope(NamedTuple):
    leading_silence: float  # seconds
    trailing_silence: float
    level: float  # dBFS, of the frames that are not silence
    offset: float  # the mean of the samples, or zero if that is too small to matter
    is_silent: bool
    is_clipped: bool


def measure_envelope(blocks: Iterable[Floats]) -> tuple[Envelope, Floats]:
    """Of a 16 kHz waveform in blocks. Its first `HEAD_SECONDS` are returned too, so that it is decoded only once."""
    head = rest = np.zeros(0, np.float32)
    powers, peak, clipped, total, summed = [np.zeros(0)], 0.0, 0, 0, 0.0
    for block in filter(len, blocks):
        head = np.concatenate([head, block[: HEAD_SECONDS * SAMPLE_RATE - len(head)]])
        sizes = np.abs(block)
        peak, total, summed = max(peak, float(sizes.max())), total + len(block), summed + float(block.sum())
        # Audio that was turned down after clipping keeps its flat tops.
        flat = np.count_nonzero((sizes[1:] == peak) & (block[1:] == block[:-1]))
        clipped += max(int(np.count_nonzero(sizes >= _FULL_SCALE)), int(flat))
        rest = np.concatenate([rest, block])
        whole = len(rest) // _FRAME * _FRAME
        powers.append(rest[:whole].reshape(-1, _FRAME).var(axis=1))
        rest = rest[whole:]
    power = np.concatenate(powers)
    is_silent = peak < _SILENT_PEAK
    offset = summed / total if abs(summed) > _LEAST_OFFSET * total else 0.0
    quality = offset, is_silent, not is_silent and clipped > _CLIPPED_SHARE * total
    levels = 10 * np.log10(power + 1e-30)
    audible = levels[levels > _LOWEST_DB]
    if not len(audible):
        return Envelope(0.0, 0.0, _LOWEST_DB, *quality), head
    floor, loud = np.percentile(audible, [_NOISE_PERCENTILE, 99]).tolist()
    # In noise the threshold rises with it, but not so far that a steady vowel would count as silence.
    active = np.flatnonzero(levels >= max(loud - _SILENCE_DB, min(floor + _ABOVE_NOISE_DB, loud - 2 * _ABOVE_NOISE_DB)))
    leading, trailing = (float(frames * _FRAME / SAMPLE_RATE) for frames in (active[0], len(levels) - 1 - active[-1]))
    return Envelope(leading, trailing, float(10 * np.log10(power[active].mean())), *quality), head


class Channel(NamedTuple):
    bandwidth: float = np.nan  # Hz
    noise_floor: float = np.nan  # dBFS of white noise at that level; digital silence is ignored


def measure_channel(samples: Floats) -> Channel:
    """The bandwidth ends where the spectrum falls by 20 dB within about 1 kHz, and does not rise again.

    A filter, a codec or a low sample rate does that; a soft or dull voice falls far more slowly. The noise floor is the
    mean over the telephone band of each frequency's quietest frames, since a clip may have no pause.
    """
    bands = _band_powers(samples, remove_offset=False)[:, :-1]  # resampling weakens the last one
    if not len(bands):
        return Channel()
    levels = 10 * np.log10(bands.mean(axis=0))
    edges = range(_LOWEST_EDGE, len(levels) - 2)
    cut = (edge for edge in edges if np.median(levels[edge - 3 : edge]) - levels[edge + 2 :].max() > _EDGE_DROP_DB)
    floor = 10 * np.log10(np.percentile(bands[:, _TELEPHONE_BANDS], _NOISE_PERCENTILE, axis=0)).mean()
    return Channel(next(cut, _BANDS) * _BAND_HZ, max(float(floor), _LOWEST_DB))


class Quality(NamedTuple):
    bandwidth_hz: float
    snr_db: float


def measure_quality(samples: Floats) -> Quality | None:
    """Measure 16 kHz samples, or return None if they are too short or digitally silent.

    The bandwidth ends with the highest band that is within 35 dB of the level around 2 kHz. The signal-to-noise
    ratio (SNR) compares the loud frames with the noise floor, which is the sum of each band's quiet frames.
    """
    bands = _band_powers(samples, remove_offset=True)
    if len(bands) < _MIN_FRAMES:
        return None
    spectrum = bands.mean(axis=0)
    audible = spectrum >= np.median(spectrum[_REFERENCE_BANDS]) * 10 ** (-_BANDWIDTH_DROP_DB / 10)
    noise = np.percentile(bands, _QUIET_PERCENTILE, axis=0).sum()
    speech = np.percentile(bands.sum(axis=1), _SPEECH_PERCENTILE)
    snr = min(float(10 * np.log10(speech / noise)), _MAX_SNR_DB)
    return Quality(float((np.flatnonzero(audible)[-1] + 1) * _BAND_HZ), snr)


def _band_powers(samples: Floats, remove_offset: bool) -> Floats:
    """Frames × bands, without the frames of digital silence."""
    frames = samples[: len(samples) // _FFT_SIZE * _FFT_SIZE].reshape(-1, _FFT_SIZE)
    frames = frames[np.ptp(frames, axis=1) > 0]
    frames = frames - remove_offset * frames.mean(axis=1, keepdims=True)
    power = np.square(np.abs(np.fft.rfft(frames * _HANN)[:, 1:])) / (_HANN @ _HANN)
    return np.asarray(power.reshape(len(frames), _BANDS, _FFT_SIZE // 2 // _BANDS).mean(axis=2) + 1e-30)


def foreground(samples: Floats, margin_steps: int) -> Bools:
    """For each step of 10 ms, whether foreground sound lies within `margin_steps` of it, judged by energy alone."""
    steps = np.pad(samples, (0, -len(samples) % STEP)).reshape(-1, STEP)
    power = scipy.ndimage.uniform_filter1d(steps.var(axis=1, dtype=np.float64), _SMOOTHING_STEPS)
    decibels = 10 * np.log10(power.clip(min=1e-20))
    peak, floor = decibels.max(), np.percentile(decibels, 10)
    threshold = peak - np.clip((1 - _FLOOR_SHARE) * (peak - floor), *_DEPTHS)
    return np.asarray(scipy.ndimage.maximum_filter1d(decibels > threshold, 2 * margin_steps + 1), bool)
