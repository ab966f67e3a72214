"""The degraded audio of `fit`: copies to train on, and a sample to test under each condition. Both are bounded."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.augment.corpus import CONDITIONS, LONGEST_SECONDS, Condition, CorpusDegrader
from pyparaling.augment.degradations import recordings_of
from pyparaling.data.clips import Clip
from pyparaling.data.selection import in_turns
from pyparaling.data.validation import ValidatedAudio
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.files import digest
from pyparaling.runtime.parts import Part
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.scorer import DegradedSample
from pyparaling.scoring.systems import System
from pyparaling.scoring.training import Copies
from pyparaling.stages.audio_pass import Embedding, embedded, in_parts
from pyparaling.stages.experiment import Experiment

# By the kind of model: the copies wanted in all, and the fewest and most of each clip. A robust network needs few.
_USUAL_COPIES = (1700, 3, 8)
_COPIES = {"robust": (500, 1, 8), "hf": (1700, 3, 4), "opensmile": (1700, 3, 4)}
_SLOW_KINDS = ("hf", "opensmile")
_GROUP_SECONDS = 10


class _Limit(NamedTuple):
    clips: int
    seconds: float


_TRAINING, _SLOW_TRAINING = _Limit(1500, 3600), _Limit(300, 1200)
_TESTING, _SLOW_TESTING = _Limit(200, 450), _Limit(100, 300)


class DegradedCorpus:
    def __init__(
        self, audio: ValidatedAudio, dataset: Dataset, embedding: Embedding, experiment: Experiment, scratch: Path
    ) -> None:
        self._audio, self._dataset, self._embedding = audio.of(dataset.clips), dataset, embedding
        self._scratch, self._jobs, self._kind = scratch, experiment.jobs, embedding.extractor.description["kind"]
        clips = {row: dataset.clips[row] for row in np.flatnonzero(dataset.labelled).tolist()}
        speakers = {clip.key: (dataset.groups[row], clip.speaker, clip.split, clip.fold) for row, clip in clips.items()}
        self.degrader = CorpusDegrader(recordings_of(audio), speakers, experiment.degrader, experiment.scoring.seed)

    def training_copies(self, system: System) -> Copies:
        limit = _SLOW_TRAINING if self._kind in _SLOW_KINDS else _TRAINING
        rows = self._sample(np.flatnonzero(self._dataset.labelled), limit, self._dataset.groups)
        wanted, fewest, most = _COPIES.get(self._kind, _USUAL_COPIES)
        count = int(np.clip(wanted // len(rows), fewest, most))
        copies = self._embed(rows, partial(self.degrader.training_copies, count=count), f"{count} degraded copies")
        return Copies.of(rows, np.concatenate([self._clean_vectors(system, rows)[:, None], copies], axis=1))

    def _embed(self, rows: Ints, copies: Callable[[str], list[Floats]], title: str) -> Floats:
        """Rows × copies × columns. `copies` gives the waveforms of a key. Targets with the same rows share the work."""

        def work(part: Part[Clip]) -> Floats:
            return embedded(part, self._embedding, lambda: ([wave] for clip in part.items for wave in copies(clip.key)))

        audio = self._audio.of([self._dataset.clips[row] for row in rows.tolist()])
        folder = self._scratch / digest(title, [clip.key for clip in audio.clips])[:16]
        vectors = np.concatenate(in_parts(work, audio.groups(_GROUP_SECONDS), folder, self._jobs, f"embedding {title}"))
        return vectors.reshape(len(rows), -1, vectors.shape[1])

    def test_sample(self, system: System, scored_rows: Ints) -> DegradedSample:
        strata = self._dataset.targets if self._dataset.classes else self._dataset.groups
        rows = self._sample(scored_rows, _SLOW_TESTING if self._kind in _SLOW_KINDS else _TESTING, strata)
        _, vectors, descriptions = self.under(CONDITIONS, rows)
        clean = self._clean_vectors(system, rows)
        return DegradedSample(rows, {"clean": clean, **vectors}, {"clean": "nothing", **descriptions})

    def under(self, conditions: Mapping[str, Condition], rows: Ints) -> DegradedSample:
        copies = self._embed(rows, partial(self.degrader.test_copies, conditions=conditions), "test conditions")
        descriptions = {name: condition.description for name, condition in conditions.items()}
        return DegradedSample(rows, dict(zip(conditions, copies.swapaxes(0, 1), strict=True)), descriptions)

    def _clean_vectors(self, system: System, rows: Ints) -> Floats:
        """Of exactly the audio that was degraded, which for a long clip is an excerpt."""
        keys = [self._dataset.clips[row].key for row in rows.tolist()]
        vectors, is_excerpted = system.read(keys, list(system.widths)), list(map(self.degrader.is_excerpted, keys))
        if any(is_excerpted):
            excerpts = self._embed(rows[is_excerpted], lambda key: [self.degrader.clean(key)], "excerpts")
            vectors[is_excerpted] = excerpts[:, 0]
        return vectors

    def _sample(self, rows: Ints, limit: _Limit, strata: Floats | Ints) -> Ints:
        """Take from the strata in turn until the limit is reached, but at least once from each."""
        order = rows[in_turns(strata[rows])][: limit.clips]
        seconds = np.cumsum([min(self._audio.infos[row].seconds, LONGEST_SECONDS) for row in order.tolist()])
        return np.sort(order[: max(np.count_nonzero(seconds <= limit.seconds), len(self._dataset.classes))])
