"""How new audio differs from the profile of a classifier's training audio."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pyparaling.features.recording import Quality
from pyparaling.runtime.arrays import Json

_Heard = Sequence[tuple[Quality | None, float]]  # for each clip, its conditions and its seconds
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


def differences_from_training(record: Json, heard: _Heard, unit: str = "clips") -> list[str]:
    """Each way in which at least a tenth of the clips differ. Even one that is too short is worth a warning."""
    profile = record.get("audio_profile", {})
    counts = Counter(way for conditions, seconds in heard for way in _differences(profile, conditions, seconds, unit))
    return [
        f"{count} of {len(heard)} {unit} {'has' if count == 1 else 'have'} {difference}"
        for difference, count in counts.most_common()
        if count >= _DIFFERING_SHARE * len(heard) or difference.startswith(_SHORTER)
    ]


def _differences(profile: Json, conditions: Quality | None, seconds: float, unit: str) -> Iterator[str]:
    """How one clip is unlike all of the training audio."""
    if conditions and "bandwidth_hz" in profile:
        low, high = profile["bandwidth_hz"]
        if conditions.bandwidth_hz < low / _BANDWIDTH_FACTOR:
            yield f"a narrower bandwidth, as on a telephone (training: {low:.0f} Hz or more)"
        elif conditions.bandwidth_hz > high * _BANDWIDTH_FACTOR:
            yield f"a wider bandwidth (training: {high:.0f} Hz or less)"
        low, high = profile["snr_db"]
        if conditions.snr_db < low - _SNR_MARGIN_DB:
            yield f"more noise (training: peaks {low:.0f} dB or more above the noise)"
        elif conditions.snr_db > high + 2 * _SNR_MARGIN_DB:
            yield f"less noise (training: peaks {high:.0f} dB or less above the noise)"
    if "seconds" in profile:
        low, high = profile["seconds"]
        if seconds < low / _LENGTH_FACTOR:
            yield f"{_SHORTER} (training: {low:.1f} s or more)"
        elif seconds > high * _LENGTH_FACTOR:
            yield f"a greater length (training: {high:.1f} s or less; {_IF_LONG[unit]})"


def mismatch_message(record: Json, heard: _Heard, unit: str) -> str | None:
    differences, remedy = differences_from_training(record, heard, unit), _IF_LONG[unit]
    _, longest = record.get("audio_profile", {}).get("seconds", (0, 0))
    limit = max(_FAR_LONGER * (record["clip_seconds"] or np.inf), longest)
    has_far_longer = any(seconds > limit for _, seconds in heard)
    if not differences:
        return f"some audio is far longer than the training clips; {remedy}" if has_far_longer else None
    if has_far_longer and not any(remedy in difference for difference in differences):
        differences.append(f"some audio is far longer ({remedy})")
    return (
        f"this audio differs from all that the classifier was trained on, so its labels may be wrong: "
        f"{'; '.join(differences)}. Fit on audio like this, or check the labels with `pyparaling score`."
    )
