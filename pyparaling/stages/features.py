"""`features`: a corpus's features, on disk."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pyparaling.base.ark import ArkWriter, Entry
from pyparaling.base.arrays import Floats
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.features.context import hybrid_features
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.parts import Part, part_entries, run_parts

Featuriser = Callable[[Iterable[Floats]], Iterable[Floats]]
_GROUP_SECONDS = 300


def write_features(clips: Sequence[Clip], out: Destination, jobs: Jobs, skip_bad: bool = False) -> None:
    def write(output: Output) -> None:
        found = validate_audio(clips, skip_bad, jobs.count)
        entries = stored_features(found, hybrid_features, output, jobs)
        with ArkWriter(output.files / "feats.ark", output.home) as ark:
            for entry in entries.values():
                ark.copy(entry)

    cached_stage(out, "features", [audio_fingerprint(clips), skip_bad], write, ["feats.ark", "feats.scp"])


def stored_features(found: ValidatedAudio, featuriser: Featuriser, output: Output, jobs: Jobs) -> dict[str, Entry]:
    """Compute features into the output's scratch folder."""
    task = partial(_write_part, featuriser)
    parts = run_parts(task, found.groups(_GROUP_SECONDS), output, jobs, "features")
    found.raise_or_skip((part.report()["faults"] for part in parts), output.files)
    return {entry.key: entry for entry in part_entries(parts, "scp") if entry.key not in found.faults}


def _write_part(featuriser: Featuriser, part: Part[Clip]) -> Json:
    faults: dict[str, str] = {}
    with ArkWriter(part.file("ark")) as ark:
        for clip in part.items:
            for rows in featuriser(signal_of(clip, faults)):
                ark.append_rows(clip.key, rows)
    return {"faults": faults}
