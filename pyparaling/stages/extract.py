"""Vectors that a stage needs only while it runs. They are extracted in parts, so an interrupted run resumes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio, signal_of
from pyparaling.embed.extractor import Extractor, Signal, join_blocks
from pyparaling.io.stored import Json
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.cache import Output
from pyparaling.runtime.files import digest
from pyparaling.runtime.jobs import Jobs, network_threads
from pyparaling.runtime.parts import Part, run_parts
from pyparaling.scoring.systems import System, default_role


@dataclass(frozen=True)
class Extraction:
    """One extractor at work in a stage."""

    extractor: Extractor
    blocks: Sequence[str]
    output: Output
    jobs: Jobs
    _copies: dict[tuple[str, str], Floats] = field(default_factory=dict, init=False)  # by title and key

    def of_clips(self, audio: ValidatedAudio, name: str, title: str) -> System:
        """Clips that fail to decode are refused, or dropped from `audio` if it skips bad ones."""
        faults: dict[str, str] = {}
        rows = {clip.key: row for row, clip in enumerate(audio.clips)}
        vectors, reports = self._run(audio.groups(), lambda clip: [signal_of(clip, faults)], faults, title)
        found = {key: cause for report in reports for key, cause in report["faults"].items()}
        if found.keys() - audio.faults.keys():
            audio.raise_or_skip([found], self.output.files)
        widths: dict[str, int] = reports[0]["widths"]
        columns = dict(zip(widths, np.split(vectors, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))

        def read(keys: Sequence[str], blocks: Sequence[str]) -> Floats:
            chosen = [rows[key] for key in keys]
            return np.concatenate([columns[block][chosen] for block in blocks], axis=1)

        model = self.extractor.description
        return System(name, default_role(model), model, widths, read, self.extractor.precision)

    def of_copies(self, groups: Sequence[Sequence[Clip]], copies: Callable[[Clip], list[Floats]], title: str) -> Floats:
        """Clips × copies × columns. Under one title a clip is embedded only once, however many targets ask for it."""
        missing = [new for group in groups if (new := [c for c in group if (title, c.key) not in self._copies])]
        if keys := [clip.key for group in missing for clip in group]:
            output = replace(self.output, scratch=self.output.scratch / digest(keys)[:16])
            output.scratch.mkdir(exist_ok=True)
            vectors, _ = replace(self, output=output)._run(missing, lambda c: [[w] for w in copies(c)], {}, title)
            by_clip = vectors.reshape(len(keys), -1, vectors.shape[1])
            self._copies.update(zip(((title, key) for key in keys), by_clip, strict=True))
        return np.array([self._copies[title, clip.key] for group in groups for clip in group])

    def _run(
        self,
        groups: Sequence[Sequence[Clip]],
        signals_of: Callable[[Clip], Sequence[Signal]],
        faults: Mapping[str, str],
        title: str,
    ) -> tuple[Floats, list[Json]]:
        def extract(part: Part[Clip]) -> Json:
            vectors = self.extractor.vectors(
                [signal for clip in part.items for signal in signals_of(clip)], self.blocks
            )
            np.save(part.file("npy"), join_blocks(vectors, self.blocks))
            return {
                "faults": {clip.key: faults[clip.key] for clip in part.items if clip.key in faults},
                "widths": {name: vectors[name].shape[1] for name in self.blocks},
            }

        with network_threads(self.jobs.threads_each(len(groups))):
            parts = run_parts(extract, groups, self.output, self.jobs, title)
        return np.concatenate([np.load(part.file("npy")) for part in parts]), [part.report() for part in parts]
