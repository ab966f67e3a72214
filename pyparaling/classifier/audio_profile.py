"""What a classifier records about its training audio, and the comparison of new audio with that record."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import SAMPLE_RATE, AudioError
from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio
from pyparaling.features.recording import Conditions, measure_conditions
from pyparaling.features.vad import is_mostly_speech
from pyparaling.io.cells import to_number
from pyparaling.io.stored import Json
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.jobs import thread_map

MEASURED_SECONDS = 20  # from the start of each clip
_SAMPLED_CLIPS, _MIN_PER_CLASS, _DEGRADED_CLIPS = 240, 5, 40
_MAX_NUMERIC_CLASSES = 10  # more distinct numbers are the values of a regression
_SPEECH_SHARE_OVERALL, _SPEECH_SHARE_PER_CLASS = 0.95, 0.8
_SNR_PERCENTILES = (2, 98)  # a few clean clips have no pause, and so look noisy

# New audio differs if it is this far outside the stored range, which comes from a sample.
_BANDWIDTH_FACTOR, _SNR_MARGIN_DB, _LENGTH_FACTOR = 1.2, 4.0, 2.0
_DIFFERING_SHARE = 0.1
_FAR_LONGER = 10  # times the median length: even one such clip is worth a warning
_SHORTER = "a shorter length"
_IF_LONG = {
    "clips": "--segments and --timeline label long audio in parts",
    "windows": "--window sets their length",
    "segments": "--max-segment limits their length",
}


class _Measured(NamedTuple):
    is_speech: bool
    conditions: list[Conditions]
    seconds: list[float]  # of the degraded copies


def describe_training_audio(
    audio: ValidatedAudio, threads: int, degraded: Callable[[Clip], Iterable[Floats]] | None = None
) -> Json:
    """The keys `vad` and `audio_profile` of classifier.json, from a seeded sample of each class.

    `vad` is true only if the clips of every class are speech to the detector. `audio_profile` has the ranges
    of bandwidth, SNR and length. `degraded(clip)` gives the 16 kHz waveforms of a clip's augmented copies.
    """
    classes = _sample_by_class(audio.clips)
    sample = [clip for clips in classes for clip in clips]
    with_copies = {clip.key for clip in random.Random(0).sample(sample, min(len(sample), _DEGRADED_CLIPS))}
    lengths = {clip.key: info.seconds for clip, info in zip(audio.clips, audio.infos, strict=True)}

    def measure(clip: Clip) -> _Measured | None:
        start = clip.audio
        if lengths[clip.key] > MEASURED_SECONDS:
            start = replace(start, end=start.start + MEASURED_SECONDS)
        try:
            samples = read_samples(start)
            copies = list(degraded(clip)) if degraded and clip.key in with_copies else []
        except AudioError:  # the extraction of vectors reports it
            return None
        conditions = [measure_conditions(wave[: MEASURED_SECONDS * SAMPLE_RATE]) for wave in [samples, *copies]]
        seconds = [len(wave) / SAMPLE_RATE for wave in copies]
        return _Measured(is_mostly_speech(samples), [found for found in conditions if found], seconds)

    results = zip(sample, thread_map(measure, sample, threads), strict=True)
    measured = {clip.key: result for clip, result in results if result}
    speech = [[measured[clip.key].is_speech for clip in clips if clip.key in measured] for clips in classes]
    every_class = all(sum(flags) >= _SPEECH_SHARE_PER_CLASS * len(flags) for flags in speech)
    overall = sum(map(sum, speech)) >= _SPEECH_SHARE_OVERALL * max(len(measured), 1)

    conditions = [found for result in measured.values() for found in result.conditions]
    snrs = [found.snr_db for found in conditions]
    values = {
        "bandwidth_hz": [found.bandwidth_hz for found in conditions],
        "snr_db": np.percentile(snrs, _SNR_PERCENTILES).tolist() if snrs else [],
        "seconds": [*lengths.values(), *(seconds for result in measured.values() for seconds in result.seconds)],
    }
    profile = {name: [round(min(seen), 3), round(max(seen), 3)] for name, seen in values.items() if seen}
    return {"vad": every_class and overall, "audio_profile": profile}


def _sample_by_class(clips: Sequence[Clip]) -> list[list[Clip]]:
    labelled = [clip for clip in clips if clip.label] or list(clips)
    by_label: dict[str, list[Clip]] = defaultdict(list)
    for clip in labelled:
        by_label[clip.label or ""].append(clip)
    is_regression = len(by_label) > _MAX_NUMERIC_CLASSES and all(to_number(name) is not None for name in by_label)
    classes = [labelled] if is_regression else list(by_label.values())
    count, generator = max(_MIN_PER_CLASS, _SAMPLED_CLIPS // len(classes)), random.Random(0)
    return [generator.sample(members, min(count, len(members))) for members in classes]


class MismatchCounter:
    """Counts the clips that are unlike all of a classifier's training audio, for one warning at the end."""

    def __init__(self, record: Json, unit: str = "clips") -> None:
        self._unit, self._if_long = unit, _IF_LONG[unit]
        self._profile, self.clips = record.get("audio_profile", {}), 0
        longest = self._profile["seconds"][1] if "seconds" in self._profile else 0.0
        self._far_longer, self._has_far_longer = max(_FAR_LONGER * (record["clip_seconds"] or np.inf), longest), False
        self._counts: Counter[str] = Counter()

    def add(self, conditions: Conditions | None, seconds: float) -> None:
        self.clips += 1
        if conditions and "bandwidth_hz" in self._profile:
            low, high = self._profile["bandwidth_hz"]
            if conditions.bandwidth_hz < low / _BANDWIDTH_FACTOR:
                self._counts[f"a narrower bandwidth, as on a telephone (training: {low:.0f} Hz or more)"] += 1
            elif conditions.bandwidth_hz > high * _BANDWIDTH_FACTOR:
                self._counts[f"a wider bandwidth (training: {high:.0f} Hz or less)"] += 1
            low, high = self._profile["snr_db"]
            if conditions.snr_db < low - _SNR_MARGIN_DB:
                self._counts[f"more noise (training: peaks {low:.0f} dB or more above the noise)"] += 1
            elif conditions.snr_db > high + 2 * _SNR_MARGIN_DB:
                self._counts[f"less noise (training: peaks {high:.0f} dB or less above the noise)"] += 1
        if "seconds" in self._profile:
            low, high = self._profile["seconds"]
            if seconds < low / _LENGTH_FACTOR:
                self._counts[f"{_SHORTER} (training: {low:.1f} s or more)"] += 1
            elif seconds > high * _LENGTH_FACTOR:
                self._counts[f"a greater length (training: {high:.1f} s or less; {self._if_long})"] += 1
        if seconds > self._far_longer:
            self._has_far_longer = True

    def differences(self) -> list[str]:
        """Each way in which at least a tenth of the clips differ. Even one that is too short is worth a warning."""
        return [
            f"{count} of {self.clips} {self._unit} {'has' if count == 1 else 'have'} {difference}"
            for difference, count in self._counts.most_common()
            if count >= _DIFFERING_SHARE * self.clips or difference.startswith(_SHORTER)
        ]

    def message(self) -> str | None:
        differences, remedy = self.differences(), self._if_long
        if not differences:
            return f"some audio is far longer than the training clips; {remedy}" if self._has_far_longer else None
        if self._has_far_longer and not any(remedy in difference for difference in differences):
            differences.append(f"some audio is far longer ({remedy})")
        return (
            f"this audio differs from all that the classifier was trained on, so its labels may be wrong: "
            f"{'; '.join(differences)}. Fit on audio like this, or check the labels with `pyparaling score`."
        )
