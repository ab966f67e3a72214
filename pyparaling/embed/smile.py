"""openSMILE's feature sets, as a baseline. Its licence forbids commercial use."""

import logging
from collections.abc import Sequence

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.base.errors import InputError, import_extra
from pyparaling.base.files import digest
from pyparaling.embed.extractor import Extractor, Signal

log = logging.getLogger(__name__)

PREFIX = "opensmile:"
_MIN_SAMPLES = SAMPLE_RATE // 5  # openSMILE returns NaN for a clip of only a few frames
_MAX_AMPLITUDE = 32767 / 32768  # openSMILE converts to 16 bits, where larger values would overflow


class SmileExtractor(Extractor):
    def __init__(self, name: str) -> None:
        opensmile = import_extra("opensmile", "opensmile")
        feature_sets = opensmile.FeatureSet.__members__
        if name not in feature_sets:
            raise InputError(f"{PREFIX}{name}: no such feature set; choose from {', '.join(feature_sets)}")
        log.info("openSMILE is licensed for non-commercial use only")
        self._smile, self.recommended = opensmile.Smile(feature_sets[name]), [name]
        fingerprint = digest(name, opensmile.__version__)[:16]
        self.description = {"name": PREFIX + name, "kind": "opensmile", "fingerprint": fingerprint}

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        return {self.recommended[0]: np.array([self._vector(signal) for signal in signals], np.float32)}

    def column_names(self, block: str) -> list[str]:
        return list(self._smile.feature_names)

    def _vector(self, signal: Signal) -> Floats:
        samples = np.concatenate([np.zeros(0, np.float32), *signal]).clip(-1, _MAX_AMPLITUDE)
        return np.asarray(self._smile(np.pad(samples, (0, max(0, _MIN_SAMPLES - len(samples)))), SAMPLE_RATE).ravel())
