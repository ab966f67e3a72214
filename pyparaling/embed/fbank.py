"""A control without a network: it pools the hybrid's input features."""

from collections.abc import Iterator, Sequence

from pyparaling.embed.blocks import block_names
from pyparaling.embed.extractor import Activations, FrameExtractor, Signal, one_owner
from pyparaling.features.context import hybrid_features


class FbankExtractor(FrameExtractor):
    def __init__(self) -> None:
        self.description = {"name": "fbank", "kind": "fbank", "fingerprint": "fbank"}
        self.layers, self.recommended = [0], block_names([0], ["mean", "std", "skewness", "kurtosis"])

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for clip, signal in enumerate(signals):
            for frames in hybrid_features(signal):
                yield Activations(0, frames, one_owner(clip, len(frames)))
