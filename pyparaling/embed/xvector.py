"""The extractor for x-vector networks."""

from collections.abc import Sequence

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.stored import Json
from pyparaling.embed.extractor import Extractor, Runtime, Signal
from pyparaling.features.speaker import speaker_features
from pyparaling.nnet.devices import choose_device
from pyparaling.nnet.folder import StoredNetwork
from pyparaling.nnet.xvector import load_xvector


class XvectorExtractor(Extractor):
    def __init__(self, stored: StoredNetwork, description: Json, runtime: Runtime) -> None:
        self.description, self.recommended = description, ["xvector"]
        self._front_end = stored.front_end
        self._network = load_xvector(stored).to(choose_device(runtime.device))

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        return {"xvector": np.array([self._vector(signal) for signal in signals], np.float32)}

    def _vector(self, signal: Signal) -> Floats:
        """Average the x-vectors of a long clip's segments, weighted by their lengths, as Kaldi does."""
        vectors, lengths = [], []
        for segment in speaker_features(self._front_end, signal):
            vectors.append(self._network.vector(segment))
            lengths.append(len(segment))
        return np.asarray(np.average(vectors, axis=0, weights=lengths))
