"""`features`: the frame-level features of a corpus, in an ark."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.features.spectra import hybrid_features
from pyparaling.io.ark import ArkWriter, Entry
from pyparaling.io.stored import Json
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.jobs import Jobs
from pyparaling.runtime.parts import Part, part_entries, run_parts

FeatureFunction = Callable[[Iterable[Floats]], Iterable[Floats]]
FEATURE_GROUP_SECONDS = 300


def write_features(clips: Sequence[Clip], out: Destination, jobs: Jobs, skip_bad: bool = False) -> None:
    def write(output: Output) -> None:
        valid = validate_audio(clips, skip_bad, jobs.count)
        entries = compute_features(valid, hybrid_features, output, jobs)
        with ArkWriter(output.files / "feats.ark", output.home) as ark:
            for entry in entries.values():
                ark.copy(entry)

    cached_stage(out, "features", [audio_fingerprint(clips), skip_bad], write, ["feats.ark", "feats.scp"])


def compute_features(
    valid: ValidatedAudio, feature_function: FeatureFunction, output: Output, jobs: Jobs
) -> dict[str, Entry]:
    """Compute features into the stage's scratch folder, and return their ark entries by clip."""
    task = partial(_write_part, feature_function)
    parts = run_parts(task, valid.groups(FEATURE_GROUP_SECONDS), output, jobs, "features")
    valid.raise_or_skip((part.report()["faults"] for part in parts), output.files)
    return {entry.key: entry for entry in part_entries(parts, "scp") if entry.key not in valid.faults}


def _write_part(feature_function: FeatureFunction, part: Part[Clip]) -> Json:
    faults: dict[str, str] = {}
    with ArkWriter(part.file("ark")) as ark:
        for clip in part.items:
            for rows in feature_function(signal_of(clip, faults)):
                ark.append_rows(clip.key, rows)
    return {"faults": faults}
