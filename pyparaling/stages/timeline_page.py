"""`predict --html`: from predictions to the page that shows them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from pyparaling.base.errors import InputError
from pyparaling.corpora.validation import ValidatedAudio
from pyparaling.report.timeline import TimelineRecording, TimelineSegment, is_timeline, write_timeline
from pyparaling.stages.predict import Labelled
from pyparaling.stages.predictor import Predictor

_MAX_HOURS = 12  # the page holds the audio, at 19 MB an hour
_MAX_PLAYERS = 500  # browsers refuse to load many more


def prepare_page(path: Path, audio: ValidatedAudio, each_channel: bool) -> None:
    """Refuse before the work what would fail after it."""
    if path.exists() and path.stat().st_size and not is_timeline(path):
        raise InputError(f"--html: {path} exists and is not a timeline page; choose another name, or delete it")
    lengths = [info.seconds for info in audio.infos for _ in range(info.channels if each_channel else 1)]
    if sum(lengths) > _MAX_HOURS * 3600 or len(lengths) > _MAX_PLAYERS:
        raise InputError(
            f"--html: a page holds at most {_MAX_HOURS} hours of audio in {_MAX_PLAYERS} recordings or channels, and "
            f"this is {sum(lengths) / 3600:.1f} hours in {len(lengths)}; give fewer files at a time"
        )
    path.parent.mkdir(parents=True, exist_ok=True)


def write_timeline_page(
    path: Path, predictor: Predictor, audio: ValidatedAudio, results: Sequence[Labelled], windows: bool
) -> None:
    segments = defaultdict(list)
    for clip, prediction in results:
        posterior = None if prediction.label is None else max(prediction.posteriors, default=None)
        times = clip.audio.start, clip.audio.end or 0.0
        segment = TimelineSegment(*times, clip.speaker or "", clip.audio.channel, prediction.label, posterior)
        segments[clip.key].append(segment)
    recordings = [
        TimelineRecording(unquote(clip.key), clip.audio, info.seconds, segments[clip.key])
        for clip, info in zip(audio.clips, audio.infos, strict=True)
        if clip.key not in audio.faults
    ]
    warnings = predictor.warnings([result.prediction for result in results], "windows" if windows else "segments")
    write_timeline(path, recordings, predictor.classifier.classes, windows, list(warnings.values()))
