"""The one audio loader. It gives any file, command output or lhotse cut as blocks of 16 kHz mono."""

from pyparaling.base.audio.loader import (
    probe,
    probe_in_turn,
    read_blocks,
    read_blocks_from,
    read_samples,
    resampled,
    sources_of,
)
from pyparaling.base.audio.types import (
    AUDIO_SUFFIXES,
    BLOCK_SECONDS,
    MAX_OVERSHOOT_SECONDS,
    MAX_RATE,
    MIN_RATE,
    SAMPLE_RATE,
    Audio,
    AudioError,
    AudioInfo,
)

__all__ = [
    "AUDIO_SUFFIXES",
    "BLOCK_SECONDS",
    "MAX_OVERSHOOT_SECONDS",
    "MAX_RATE",
    "MIN_RATE",
    "SAMPLE_RATE",
    "Audio",
    "AudioError",
    "AudioInfo",
    "probe",
    "probe_in_turn",
    "read_blocks",
    "read_blocks_from",
    "read_samples",
    "resampled",
    "sources_of",
]
