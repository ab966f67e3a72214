"""A summariser's folder: its settings as JSON, and its arrays as npz."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.io.stored import SHIPPED, read_arrays, read_record, write_arrays, write_record
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError
from pyparaling.summarize.documents import Document, Sentence
from pyparaling.summarize.features import NAMES, DocumentFeatures
from pyparaling.summarize.model import HYBRID, PAPER, Ranker, RankerSettings

SUMMARISER_FILE, SUMMARISER_ARRAYS = "summariser.json", "summariser.npz"
TIMING, AUDIO = "timing", "audio"
_FINGERPRINT = "fingerprint"  # in both files, which it ties together; the earliest summarisers have none


@dataclass(frozen=True)
class Summariser:
    rankers: Mapping[str, Ranker]  # one for TIMING, and one for AUDIO if it was trained with any
    record: Json

    @classmethod
    def load(cls, folder: Path) -> Self:
        record, arrays = read_record(folder / SUMMARISER_FILE, "summariser"), read_arrays(folder / SUMMARISER_ARRAYS)
        try:
            summariser = cls(_rankers(record, arrays), record)
            summariser._check()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{folder}: {SUMMARISER_FILE} and {SUMMARISER_ARRAYS} are damaged, or come from different summarisers; "
                "copy the whole folder again, or run `summarize fit --force`"
            ) from error
        return summariser

    def save(self, folder: Path) -> None:
        arrays: dict[str, Floats] = {}
        for inputs, ranker in self.rankers.items():
            arrays |= {f"{inputs}.{name}": array for name, array in ranker.arrays.items()}
        fingerprint = _fingerprint(arrays)
        write_arrays(folder / SUMMARISER_ARRAYS, arrays | {_FINGERPRINT: np.array(fingerprint)})
        designs = {inputs: ranker.settings.to_json() for inputs, ranker in self.rankers.items()}
        record = {"designs": designs, _FINGERPRINT: fingerprint} | self.record
        write_record(folder / SUMMARISER_FILE, "summariser", record)

    def _check(self) -> None:
        """Raise an error unless each ranker can score a made-up sentence."""
        document, extractor = Document("", [Sentence("", 0.0, 1.0)]), self.record["extractor"]
        examples = {TIMING: DocumentFeatures(document)}
        if AUDIO in self.rankers:
            projection = self.rankers[AUDIO].arrays.get("projection")
            embeddings = None if projection is None else np.ones((1, len(projection)))
            examples[AUDIO] = DocumentFeatures(document, np.ones((1, len(NAMES))), embeddings)
            if projection is not None and not {"name", "fingerprint"} <= set(extractor):
                raise ValueError("the extractor is not named")
        for inputs, example in examples.items():
            ranker = self.rankers[inputs]
            states, mixtures = 2 * ranker.settings.bins, ranker.arrays.get("weights")
            sizes = {*ranker.arrays["initial"].shape, *ranker.arrays["transitions"].shape}
            if sizes != {states} or (mixtures is not None and len(mixtures) != states):
                raise ValueError("the number of states is wrong")
            if ranker.settings.kind not in (PAPER, HYBRID) or not np.isfinite(ranker.rank(example).scores).all():
                raise ValueError("the ranker gives no score")


def summariser_folder(name: str) -> Path:
    """`default` is the shipped summariser. A folder of that name is `./default`."""
    folder = SHIPPED / name if name == "default" else Path(name)
    if not folder.is_dir():
        raise InputError(f"{name}: no such summariser; name the output of `summarize fit`, or default")
    return folder


def _rankers(record: Json, stored: Mapping[str, Floats]) -> dict[str, Ranker]:
    arrays = {name: array for name, array in stored.items() if name != _FINGERPRINT}
    if record.get(_FINGERPRINT) != (_fingerprint(arrays) if _FINGERPRINT in stored else None):
        raise ValueError("the fingerprints differ")
    designs = record["designs"]
    by_inputs: dict[str, dict[str, Floats]] = {inputs: {} for inputs in designs}
    for key, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{key} is not finite")
        inputs, name = key.split(".")
        by_inputs[inputs][name] = array
    return {inputs: Ranker(RankerSettings.from_json(design), by_inputs[inputs]) for inputs, design in designs.items()}


def _fingerprint(arrays: Mapping[str, Floats]) -> str:
    return hashlib.sha256(b"".join(name.encode() + arrays[name].tobytes() for name in sorted(arrays))).hexdigest()[:16]
