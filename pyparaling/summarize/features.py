"""What is known of a sentence: the paper's twelve prosodic features, its timing, and on request an embedding."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.ndimage
import scipy.stats

from pyparaling.audio.loader import probe, read_blocks, read_samples
from pyparaling.audio.types import SAMPLE_RATE, Audio
from pyparaling.embed.extractor import Extractor, extract
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError, import_extra
from pyparaling.runtime.jobs import thread_map
from pyparaling.summarize.documents import Document

NAMES = (
    *("voiced_ratio", "f0_min", "f0_max", "f0_mean", "f0_range", "f0_slope", "f0_deviation"),
    *("rms_min", "rms_max", "rms_mean", "rms_slope", "duration"),
)
MAX_SENTENCE_SECONDS = 600
_STEP_SECONDS = 0.01
_PITCH_FLOOR, _PITCH_CEILING = 75.0, 600.0  # Praat's defaults
_SHORTEST_SECONDS = 0.1  # Praat's windows span 6.4 periods of the floor
_REFERENCE_PRESSURE = 2e-5
_FLOOR = 0.2  # seconds; added before a logarithm
_LONG_PAUSE = 60.0
_TURN_PAUSE = 1.0  # a speaker who goes on within this still holds the turn


@dataclass(frozen=True)
class DocumentFeatures:
    """A document, with whatever was measured in its audio."""

    document: Document
    prosody: Floats | None = None  # sentences × 12
    embeddings: Floats | None = None  # sentences × dimensions


def check_audio(document: Document) -> None:
    """Check quickly that each file opens, and that it is long enough for its last sentence."""
    last: dict[Audio, Audio] = {}
    for sentence in sorted(document.sentences, key=lambda sentence: sentence.end):
        if sentence.audio:
            last[replace(sentence.audio, start=0.0, end=None)] = sentence.audio
    for audio in last.values():
        probe(replace(audio, start=0.0))
    if document.durations.max() > MAX_SENTENCE_SECONDS:
        raise InputError(f"{document.name}: a sentence is longer than the limit of {MAX_SENTENCE_SECONDS} s; split it")


def measure_audio(
    document: Document, extractor: Extractor | None, threads: int, on_sentence: Callable[[], object]
) -> DocumentFeatures:
    """`on_sentence` is called after each sentence, to show progress."""
    segments, rows = [clip.audio for clip in document.clips()], []
    # Praat is not safe to call from two threads, so the other thread only reads the audio.
    for samples in thread_map(read_samples, segments, 1):
        rows.append(prosody(samples))
        on_sentence()
    signals = list(map(read_blocks, segments))
    embeddings = extract(extractor, signals, extractor.recommended, threads) if extractor else None
    return DocumentFeatures(document, np.array(rows), embeddings)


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
    rms_features = [rms.min(), rms.max(), rms.mean(), _slope(intensity.xs(), rms)]
    return np.array([voiced.mean(), *f0_features, *rms_features, seconds])


def _slope(times: Floats, values: Floats) -> float:
    centred = times - times.mean()
    return float(centred @ (values - values.mean()) / (centred @ centred)) if len(times) > 1 else 0.0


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


def timing_features(starts: Floats, ends: Floats, speakers: Ints) -> Floats:
    """Return sentences × features. Each argument has one value per sentence, in the order of the starts."""
    count, durations = len(starts), ends - starts
    lengths, reached = _log(durations), np.maximum.accumulate(ends)
    span = max(reached[-1] - starts[0], _FLOOR)
    spoken = _speech_between(starts, ends, starts, ends)
    begun_within = np.searchsorted(starts, ends) - np.arange(count) - 1
    changes = np.diff(speakers) != 0
    columns = [
        lengths,
        scipy.stats.rankdata(durations) / (count + 1),
        *_neighbours(lengths),
        *(scipy.ndimage.uniform_filter1d(lengths, width) for width in (7, 31, 121)),
        *_pauses(starts[1:] - reached[:-1]),
        np.minimum((spoken - durations) / (durations + _FLOOR), 3),  # how much others talk over it
        np.log1p(begun_within.clip(min=0)),
        np.r_[1, changes],
        np.r_[changes, 1],
        np.arange(count) / count,
        np.log1p(starts - starts[0]),
        np.log1p(reached[-1] - ends),
        np.full(count, np.log(count)),
        np.full(count, lengths.mean()),
        np.full(count, np.log(durations.sum() / span + 0.01)),
        np.full(count, changes.any()),
    ]
    by_speaker = np.empty((count, 12))
    for speaker in np.unique(speakers):
        rows = speakers == speaker
        by_speaker[rows] = _speaker_features(starts[rows], ends[rows], durations.sum())
    return np.column_stack([*columns, by_speaker])


def _speaker_features(starts: Floats, ends: Floats, all_speech: float) -> Floats:
    durations, gaps = ends - starts, starts[1:] - ends[:-1]
    lengths, turns = _log(durations), np.r_[0, np.cumsum(gaps > _TURN_PAUSE)]
    turn_speech, spoken = np.bincount(turns, durations).astype(np.float64), np.cumsum(durations)
    left_in_turn = np.cumsum(turn_speech)[turns] - spoken
    middles = (starts + ends) / 2
    columns = [
        *_neighbours(lengths),
        *_pauses(gaps),
        _log(turn_speech[turns]),
        _log(turn_speech[turns] - left_in_turn - durations),
        _log(left_in_turn),
        np.full(len(starts), lengths.mean()),
        np.full(len(starts), durations.sum() / max(all_speech, _FLOOR)),
        *(_speech_between(middles - reach, middles + reach, starts, ends) / (2 * reach) for reach in (10, 30, 120)),
    ]
    return np.column_stack(columns)


def _log(seconds: Floats) -> Floats:
    return np.asarray(np.log(seconds.clip(min=0) + _FLOOR))


def _neighbours(values: Floats) -> tuple[Floats, Floats]:
    return np.r_[values.mean(), values[:-1]], np.r_[values[1:], values.mean()]


def _pauses(gaps: Floats) -> tuple[Floats, Floats]:
    """Return the pauses before and after each sentence, compressed. An overlap is a negative pause."""
    squashed = np.arcsinh(np.r_[_LONG_PAUSE, gaps, _LONG_PAUSE].clip(-_LONG_PAUSE, _LONG_PAUSE) / _FLOOR)
    return squashed[:-1], squashed[1:]


def _speech_between(first: Floats, last: Floats, starts: Floats, ends: Floats) -> Floats:
    """The seconds spoken between each pair of times in `first` and `last`, counting overlaps twice."""

    def since(events: Floats, times: Floats) -> Floats:
        events = np.sort(events)
        passed = np.searchsorted(events, times)
        return np.asarray(passed * times - np.r_[0, np.cumsum(events)][passed])

    return (since(starts, last) - since(ends, last)) - (since(starts, first) - since(ends, first))
