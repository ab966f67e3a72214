"""Timing features of sentences: length, pauses, overlaps, turns and position."""

import numpy as np
import scipy.ndimage
import scipy.stats

from pyparaling.base.arrays import Floats, Ints

_FLOOR = 0.2  # seconds; added before a logarithm
_LONG_PAUSE = 60.0
_TURN_PAUSE = 1.0  # a speaker who goes on within this still holds the turn


def timing_features(starts: Floats, ends: Floats, speakers: Ints) -> Floats:
    """Return sentences × features. Each argument has one value per sentence, in the order of the starts."""
    count, durations = len(starts), ends - starts
    lengths, reached = _log(durations), np.maximum.accumulate(ends)
    span = max(reached[-1] - starts[0], _FLOOR)
    spoken = _speech_until(ends, starts, ends) - _speech_until(starts, starts, ends)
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
        *(
            (_speech_until(middles + reach, starts, ends) - _speech_until(middles - reach, starts, ends)) / (2 * reach)
            for reach in (10, 30, 120)
        ),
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


def _speech_until(times: Floats, starts: Floats, ends: Floats) -> Floats:
    """The seconds spoken before each time, counting overlaps twice."""

    def since(events: Floats) -> Floats:
        events = np.sort(events)
        passed = np.searchsorted(events, times)
        return np.asarray(passed * times - np.r_[0, np.cumsum(events)][passed])

    return since(starts) - since(ends)
