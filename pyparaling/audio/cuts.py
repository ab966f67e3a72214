"""lhotse cuts that are more than a segment of one file.

lhotse mixes and transforms them. Our decoders read the sources, so that they get the same checks as any other file.
"""

import json
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr
from lhotse import AudioSource, Recording
from lhotse.cut import MixedCut, PaddingCut
from lhotse.cut.set import deserialize_cut
from lhotse.utils import compute_num_samples

from pyparaling.audio.pcm import opened_decoder
from pyparaling.audio.sources import SharedCache, opened_source
from pyparaling.audio.types import BLOCK_SECONDS, AudioError, Layout
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

MAX_CUT_SAMPLES = 200_000_000  # over all channels, for a cut that must be loaded whole

_loaded = SharedCache[Floats](16, 256 << 20, lambda samples: samples.nbytes)


class CutDecoder:
    def __init__(self, description: str, name: str) -> None:
        self._name = name
        with _lhotse_errors(name):
            self._cut = cut = deserialize_cut(json.loads(description))
            for recording in _recordings(cut):
                transforms = recording.transforms or []
                rates = [step.source_sampling_rate for step in transforms if type(step).__name__ == "Resample"]
                rate = rates[0] if rates else recording.sampling_rate
                seconds = recording.duration
                for step in reversed(transforms):
                    seconds = step.reverse_timestamps(0, seconds, recording.sampling_rate)[1]
                recording.sources = [
                    _Source(s.type, s.channels, s.source, s.video, rate, seconds) for s in recording.sources
                ]
            self.layout = Layout(cut.sampling_rate, cut.num_channels, cut.num_samples)
            # Mixing and most transforms depend on the whole cut, for example through its energy.
            is_plain = isinstance(cut, PaddingCut) or not (isinstance(cut, MixedCut) or cut.recording.transforms)
            self._loads_whole = not is_plain
        if self._loads_whole and self.layout.samples * self.layout.channels > MAX_CUT_SAMPLES:
            raise AudioError(
                f"{name}: its mixed or transformed cut exceeds the limit of {MAX_CUT_SAMPLES:,} samples; "
                "shorten it with lhotse's cut_into_windows or trim_to_supervisions"
            )
        self._version = (description, *_source_versions(cut))

    def blocks(self, first: int, last: int) -> Iterator[Floats]:
        step = BLOCK_SECONDS * self.layout.rate
        whole = _loaded.get(self._version, self._load_whole) if self._loads_whole else None
        for start in range(first, last, step):
            stop = min(start + step, last)
            yield (self._load_part(start, stop) if whole is None else whole[:, start:stop]).T.copy()

    def _load_whole(self) -> Floats:
        with _lhotse_errors(self._name):
            return np.asarray(self._cut.load_audio(), np.float32)

    def _load_part(self, start: int, stop: int) -> Floats:
        cut, rate = self._cut, self.layout.rate
        if isinstance(cut, PaddingCut):
            return np.zeros((1, stop - start), np.float32)
        with _lhotse_errors(self._name):
            offset = (compute_num_samples(cut.start, rate) + start) / rate
            return np.asarray(cut.recording.load_audio(cut.channel, offset, (stop - start) / rate), np.float32)


@dataclass
class _Source(AudioSource):  # type: ignore[misc]
    rate: int = 0  # that the manifest expects. FFmpeg decodes all Opus at 48 kHz, and other decoders do not.
    seconds: float | None = None  # that the manifest lists

    def load_audio(self, offset: float = 0.0, duration: float | None = None, **_: object) -> Floats:
        """Return samples of shape (channels, samples). lhotse checks their number."""
        with (
            opened_source(self.source, self.type) as source,
            opened_decoder(source, listed_seconds=self.seconds) as decoder,
        ):
            rate, total = decoder.layout.rate, decoder.layout.samples
            first = compute_num_samples(offset, rate)
            last = total if duration is None else min(first + compute_num_samples(duration, rate), total)
            if first >= last:
                raise AudioError(f"{self.source}: ends at {total / rate:g} s, before its cut starts at {offset:g} s")
            samples = np.concatenate(list(decoder.blocks(first, last)))
        return np.ascontiguousarray((samples if rate == self.rate else soxr.resample(samples, rate, self.rate)).T)


def _source_versions(cut: Any) -> Iterator[Hashable]:
    for recording in _recordings(cut):
        for source in recording.sources:
            with opened_source(source.source, source.type) as opened:
                yield opened.version


def _recordings(item: Any) -> Iterator[Any]:
    """Every recording that loading a cut or a recording may read, impulse responses included."""
    if isinstance(item, Recording):
        yield item
        parts = [getattr(transform, "rir", None) for transform in item.transforms or []]
    elif isinstance(item, MixedCut):
        parts = [getattr(transform, "rir", None) for transform in item.transforms or []]
        parts += [track.cut for track in item.tracks]
    else:
        parts = [] if isinstance(item, PaddingCut) else [item.recording]
    for part in parts:
        if part is not None:
            yield from _recordings(part)


@contextmanager
def _lhotse_errors(name: str) -> Iterator[None]:
    """lhotse checks its input with assertions, and appends whole manifests to every message that passes through it."""
    try:
        yield
    except Exception as error:
        first: BaseException = error
        while first.__context__ and "[extra info]" in str(first):
            first = first.__context__
        if isinstance(first, InputError):
            raise first from None
        cause = " ".join(str(first).split())[:200] or type(first).__name__
        raise AudioError(f"{name}: lhotse cannot load its cut ({cause})") from error
