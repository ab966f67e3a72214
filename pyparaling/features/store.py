"""A corpus's features, on disk."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from pyparaling.base.ark import ArkWriter, Entry, read_index
from pyparaling.base.arrays import Floats
from pyparaling.base.jobs import Jobs, Part, run_parts
from pyparaling.base.outputs import Output, produce
from pyparaling.base.stored import Json
from pyparaling.corpora.clips import Clip, sound_state
from pyparaling.corpora.sound import Survey, signal_of, survey
from pyparaling.features.context import with_deltas
from pyparaling.features.spectra import FBANK

Featuriser = Callable[[Iterable[Floats]], Iterable[Floats]]
_GROUP_SECONDS = 300


def hybrid_features(signal: Iterable[Floats]) -> Iterator[Floats]:
    return with_deltas(FBANK.stream(signal))


def write_features(clips: Sequence[Clip], out: Path, jobs: Jobs, skip_bad: bool = False) -> None:
    def write(output: Output) -> None:
        found = survey(clips, skip_bad)
        entries = stored_features(found, hybrid_features, output, jobs)
        with ArkWriter(output.files / "feats.ark", output.home) as ark:
            for entry in entries.values():
                ark.copy(entry)

    produce(out, "features", [sound_state(clips), skip_bad], write)


def stored_features(found: Survey, featuriser: Featuriser, output: Output, jobs: Jobs) -> dict[str, Entry]:
    """Compute features into the output's scratch folder."""
    task = partial(_write_part, featuriser)
    parts = run_parts(task, found.groups(_GROUP_SECONDS), output, jobs, "features")
    found.settle((part.report()["faults"] for part in parts), output.files)
    return {entry.key: entry for entry in part_entries(parts, "scp") if entry.key not in found.faults}


def part_entries(parts: Iterable[Part[Clip]], suffix: str) -> Iterator[Entry]:
    for part in parts:
        yield from read_index(part.file(suffix)).values()


def _write_part(featuriser: Featuriser, part: Part[Clip]) -> Json:
    faults: dict[str, str] = {}
    with ArkWriter(part.file("ark")) as ark:
        for clip in part.items:
            for rows in featuriser(signal_of(clip, faults)):
                ark.append_rows(clip.key, rows)
    return {"faults": faults}
