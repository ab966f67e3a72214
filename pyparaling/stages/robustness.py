"""The degraded audio of `fit`: copies to train on, and a sample to test under each condition. Both are bounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyparaling.augment.corpus import LONGEST_SECONDS, CorpusDegrader
from pyparaling.augment.multi_condition import CONDITIONS, Degrader, Recording
from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.scorer import DegradedSample
from pyparaling.scoring.systems import System
from pyparaling.scoring.whitening import Copies
from pyparaling.stages.extract import Extraction

_FEWEST_COPIES, _MOST_COPIES, _WANTED_COPIES = 3, 8, 1700  # a small corpus gets more copies of each clip
_SLOW_KINDS = ("hf", "opensmile")
_GROUP_SECONDS = 10


@dataclass(frozen=True)
class _Limit:
    clips: int
    seconds: float


_TRAINING, _SLOW_TRAINING = _Limit(1500, 3600), _Limit(300, 1200)
_TESTING, _SLOW_TESTING = _Limit(200, 450), _Limit(100, 300)


class DegradedCorpus:
    def __init__(
        self, audio: ValidatedAudio, dataset: Dataset, extraction: Extraction, degrader: Degrader, seed: int
    ) -> None:
        self._audio, self._dataset, self._extraction = audio, dataset, extraction
        self._is_slow = extraction.extractor.description["kind"] in _SLOW_KINDS
        recordings, speakers = {}, {}
        for row in np.flatnonzero(dataset.labelled).tolist():
            clip = dataset.clips[row]
            recordings[clip.key] = Recording(clip.audio, audio.infos[row].seconds)
            speakers[clip.key] = (dataset.groups[row], clip.speaker, clip.split, clip.fold)
        self._degrader = CorpusDegrader(recordings, speakers, degrader, seed)

    def training_copies(self, system: System) -> Copies:
        limit = _SLOW_TRAINING if self._is_slow else _TRAINING
        rows = self._sample(np.flatnonzero(self._dataset.labelled), limit, self._dataset.groups)
        most = _FEWEST_COPIES + 1 if self._is_slow else _MOST_COPIES
        count = int(np.clip(_WANTED_COPIES // len(rows), _FEWEST_COPIES, most))
        copies = self._extraction.of_copies(
            self._groups(rows),
            lambda clip: self._degrader.training_copies(clip.key, count),
            f"embedding {count} degraded copies",
        )
        clean = self._clean_vectors(system, rows)
        return Copies.of(rows, np.concatenate([clean[:, None], copies], axis=1))

    def some_copies(self, clip: Clip) -> list[Floats]:
        """Waveforms like those that were trained on."""
        return self._degrader.training_copies(clip.key, _FEWEST_COPIES)

    def test_sample(self, system: System, scored_rows: Ints) -> DegradedSample:
        strata = self._dataset.targets if self._dataset.classes else self._dataset.groups
        rows = self._sample(scored_rows, _SLOW_TESTING if self._is_slow else _TESTING, strata)
        copies = self._extraction.of_copies(
            self._groups(rows), lambda clip: self._degrader.test_copies(clip.key), "embedding test conditions"
        )
        by_condition = copies.swapaxes(0, 1)
        clean = self._clean_vectors(system, rows)
        vectors = {"clean": clean, **dict(zip(CONDITIONS, by_condition, strict=True))}
        descriptions = {"clean": "nothing", **{name: condition.description for name, condition in CONDITIONS.items()}}
        return DegradedSample(rows, vectors, descriptions)

    def _clean_vectors(self, system: System, rows: Ints) -> Floats:
        """Of exactly the audio that was degraded, which for a long clip is an excerpt."""
        keys = [self._dataset.clips[row].key for row in rows.tolist()]
        vectors, is_excerpted = system.read(keys, list(system.widths)), list(map(self._degrader.is_excerpted, keys))
        if any(is_excerpted):
            groups = self._groups(rows[is_excerpted])
            excerpts = self._extraction.of_copies(
                groups, lambda clip: [self._degrader.clean(clip.key)], "embedding excerpts"
            )
            vectors[is_excerpted] = excerpts[:, 0]
        return vectors

    def _sample(self, rows: Ints, limit: _Limit, strata: Floats | Ints) -> Ints:
        """Take from the strata in turn until the limit is reached, but at least once from each."""
        shuffled = np.random.default_rng(0).permutation(rows)
        shuffled = shuffled[np.argsort(strata[shuffled], kind="stable")]
        turns = np.arange(len(shuffled)) - np.searchsorted(strata[shuffled], strata[shuffled])
        order = shuffled[np.lexsort((np.random.default_rng(1).random(len(turns)), turns))][: limit.clips]
        seconds = np.cumsum([min(self._audio.infos[row].seconds, LONGEST_SECONDS) for row in order.tolist()])
        return np.sort(order[: max(np.count_nonzero(seconds <= limit.seconds), len(self._dataset.classes))])

    def _groups(self, rows: Ints) -> Sequence[Sequence[Clip]]:
        clips, infos = ([items[row] for row in rows.tolist()] for items in (self._audio.clips, self._audio.infos))
        return replace(self._audio, clips=clips, infos=infos).groups(_GROUP_SECONDS)
