"""What describes audio, and the interface of its decoders."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

SAMPLE_RATE = 16000
BLOCK_SECONDS = 20
MAX_OVERSHOOT_SECONDS = 0.5  # how far a segment may run past its audio, as in Kaldi's extract-segments
_SUFFIXES = (
    ".wav .wave .flac .sph .nist .wv1 .wv2 .aif .aiff .aifc .au .snd .caf .w64 .rf64 .bwf "
    ".mp3 .mp2 .mpga .ogg .oga .opus .spx .m4a .m4b .aac .amr .awb .3ga .wma .weba .mka .ac3 .eac3 .wv .ape .tta .shn "
    ".mp4 .m4v .mov .3gp .3g2 .webm .mkv .avi .wmv .asf .flv .ogv .mpg .mpeg .mts .m2ts .qta"
)
# These pick the audio files in a folder. A file's header, and not its suffix, decides how it is decoded.
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())


class AudioError(InputError):
    """One clip cannot be read; the others may be fine."""


@dataclass(frozen=True, slots=True)
class Audio:
    """A segment of a file, of a shell command's output, or of a lhotse cut."""

    source: str  # a path, `ARK:OFFSET`, `TAR/MEMBER` or a command; for a cut, the source of its speech
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    is_command: bool = False
    cut: str | None = None  # a lhotse cut as JSON. If there is one, times and channels refer to what it loads.
    # The length that a lhotse manifest gives the whole file. It shows whether the manifest's times count the gaps.
    listed_seconds: float | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Layout:
    """What a whole recording holds."""

    rate: int
    channels: int
    samples: int
    plain_wav: bool = False  # mono, 16 bits
    needs_ffmpeg: bool = False
    is_integer: bool = False  # so every sample is finite and within [-1, 1]
    codec: str = ""  # such as PCM_16, FLAC or mp3; empty for a lhotse cut
    tracks: int = 1  # of audio, of which one is read
    has_gaps: bool = False  # silence was put in, to keep the times of a player
    misstates_length: bool = False  # so programs that trust its header lose its end, or seek to wrong places


@dataclass(frozen=True, kw_only=True)
class AudioInfo(Layout):
    seconds: float  # of the segment


class Decoder(Protocol):
    layout: Layout

    def blocks(self, first: int, last: int) -> Iterator[Floats]:
        """Yield the samples from `first` up to `last`, in blocks of shape (samples, channels). Call it once."""
