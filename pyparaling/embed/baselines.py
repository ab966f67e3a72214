"""The extractors to compare with: pooled filter banks, openSMILE, Praat's measures and x-vectors."""

from collections.abc import Iterator, Sequence

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.embed.blocks import XVECTOR, block_names, pools_by_layer
from pyparaling.embed.extractor import Activations, Extractor, Runtime, Signal, one_owner, pooled
from pyparaling.features.praat import PraatMeasures, measure_with_praat, parselmouth
from pyparaling.features.spectra import hybrid_features, speaker_features
from pyparaling.nnet.kinds import Network
from pyparaling.nnet.shapes import HYBRID_LAYER
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError, import_extra, log
from pyparaling.runtime.files import digest

_MIN_SAMPLES = SAMPLE_RATE // 5  # openSMILE returns NaN for a clip of only a few frames
_MAX_AMPLITUDE = 32767 / 32768  # openSMILE converts to 16 bits, where larger values would overflow


class FbankExtractor(Extractor):
    def __init__(self) -> None:
        self.description = {"name": "fbank", "kind": "fbank", "fingerprint": "fbank"}
        self.layers, self.recommended = [0], block_names([0], ["mean", "std", "skewness", "kurtosis"])

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for clip, signal in enumerate(signals):
            for frames in hybrid_features(signal):
                yield Activations(0, frames, one_owner(clip, len(frames)))


class SmileExtractor(Extractor):
    def __init__(self, name: str) -> None:
        opensmile = import_extra("opensmile", "opensmile")
        feature_sets = opensmile.FeatureSet.__members__
        if name not in feature_sets:
            raise InputError(f"opensmile:{name}: no such feature set; choose from {', '.join(feature_sets)}")
        log.info("openSMILE is licensed for non-commercial use only")
        self._smile, self.recommended = opensmile.Smile(feature_sets[name]), [name]
        fingerprint = digest(name, opensmile.__version__)[:16]
        self.description = {"name": f"opensmile:{name}", "kind": "opensmile", "fingerprint": fingerprint}

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        return {self.recommended[0]: np.array([self._vector(signal) for signal in signals], np.float32)}

    def column_names(self, block: str) -> list[str]:
        return list(self._smile.feature_names)

    def _vector(self, signal: Signal) -> Floats:
        samples = np.concatenate([np.zeros(0, np.float32), *signal]).clip(-1, _MAX_AMPLITUDE)
        return np.asarray(self._smile(np.pad(samples, (0, max(0, _MIN_SAMPLES - len(samples)))), SAMPLE_RATE).ravel())


class PraatExtractor(Extractor):
    """At 16 kHz, so that a classifier cannot hear the sample rate. As in openSMILE, what does not apply is zero."""

    def __init__(self) -> None:
        fingerprint = digest(PraatMeasures._fields, parselmouth().PRAAT_VERSION)[:16]
        self.description, self.recommended = {"name": "praat", "kind": "praat", "fingerprint": fingerprint}, ["praat"]

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        measures = [measure_with_praat(signal, SAMPLE_RATE) for signal in signals]
        return {"praat": np.nan_to_num(np.array(measures, np.float32))}

    def column_names(self, block: str) -> list[str]:
        return list(PraatMeasures._fields)


class XvectorExtractor(Extractor):
    """Its layers hear only what Kaldi's energy detector takes for speech, so their frames are only pooled."""

    def __init__(self, network: Network, description: Json, runtime: Runtime) -> None:
        from pyparaling.nnet.devices import choose_device
        from pyparaling.nnet.modules import module_of

        self._front_end, self._network = network.front_end, module_of(network).to(choose_device(runtime.device))
        self.description, self.recommended = description, [XVECTOR]
        self.layers = range(1, 1 + len(self._network.frame_layers))
        self.usual_layer_blocks = block_names([HYBRID_LAYER], ["mean", "std"])

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        """The x-vectors of a long clip's segments are averaged, weighted by their lengths, as in Kaldi."""
        segments: list[list[tuple[Floats, int]]] = [[] for _ in signals]
        vectors = pooled(self._run(signals, list(pools_by_layer(blocks)), segments), len(signals), blocks)
        means = (np.average([vector for vector, _ in own], 0, [length for _, length in own]) for own in segments)
        return vectors | ({XVECTOR: np.array(list(means), np.float32)} if XVECTOR in blocks else {})

    def _run(
        self, signals: Sequence[Signal], layers: Sequence[int], segments: list[list[tuple[Floats, int]]]
    ) -> Iterator[Activations]:
        """`segments` receives each segment's x-vector and length, by clip."""
        for clip, signal in enumerate(signals):
            for features in speaker_features(self._front_end, signal):
                vector, *outputs = self._network.outputs(features, layers)
                segments[clip].append((vector, len(features)))
                for layer, frames in zip(layers, outputs, strict=True):
                    yield Activations(layer, frames, one_owner(clip, len(frames)))
