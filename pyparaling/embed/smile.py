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
_SHORTEST = SAMPLE_RATE // 5  # below a few of its frames, it gives NaN
_LOUDEST = 32767 / 32768  # it takes 16-bit samples, which would wrap round


class SmileExtractor(Extractor):
    def __init__(self, name: str) -> None:
        library = import_extra("opensmile", "opensmile")
        sets = library.FeatureSet.__members__
        if name not in sets:
            raise InputError(f"{PREFIX}{name}: no such feature set; choose from {', '.join(sets)}")
        log.info("openSMILE is licensed for non-commercial use only")
        self._smile, self.recommended = library.Smile(sets[name]), [name]
        fingerprint = digest(name, library.__version__)[:16]
        self.description = {"name": PREFIX + name, "kind": "opensmile", "fingerprint": fingerprint}

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        return {self.recommended[0]: np.array([self._vector(signal) for signal in signals], np.float32)}

    def _vector(self, signal: Signal) -> Floats:
        samples = np.concatenate([np.zeros(0, np.float32), *signal]).clip(-1, _LOUDEST)
        return np.asarray(self._smile(np.pad(samples, (0, max(0, _SHORTEST - len(samples)))), SAMPLE_RATE).ravel())
