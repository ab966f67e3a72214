"""lhotse manifests: recordings and supervisions, one pair a split, or cuts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pyparaling.base.audio import Audio, AudioInfo
from pyparaling.base.errors import InputError
from pyparaling.corpora.clips import Clip, clean_label, safe_id
from pyparaling.corpora.options import DataOptions

_NAME = re.compile(r"(?:.*[_-])?(?P<kind>recordings|supervisions|cuts)(?:[_-](?P<split>.+?))?\.jsonl?(?:\.gz)?")
NO_SPLIT = "all"


def _manifests(source: Path, kind: str) -> list[tuple[Path, str | None]]:
    files = sorted(source.glob("[!.]*.json*")) if source.is_dir() else [source]
    matches = ((path, _NAME.fullmatch(path.name)) for path in files)
    return [(path, match["split"]) for path, match in matches if match and match["kind"] == kind]


def holds_manifests(source: Path) -> bool:
    return bool(_manifests(source, "recordings") or _manifests(source, "cuts"))


def read_manifests(source: Path, options: DataOptions) -> list[Clip]:
    return [clip for clip, _ in read_supervised(source, options)]


def read_supervised(source: Path, options: DataOptions) -> Iterator[tuple[Clip, Any]]:
    """Each clip beside its lhotse supervision. A recording or cut that has no supervisions at all is one clip."""
    from lhotse import SupervisionSegment

    recordings = {item.id: (item, split) for path, split in _manifests(source, "recordings") for item in _load(path)}
    supervised = _manifests(source, "supervisions") if recordings else []
    for path, split in supervised:
        for supervision in _load(path):
            if supervision.recording_id not in recordings:
                raise InputError(f"{path}: {supervision.id} is in {supervision.recording_id}, which is no recording")
            yield (
                _clip(supervision, recordings[supervision.recording_id][0], split, path, options),
                supervision,
            )
    if not supervised:
        for recording, split in recordings.values():
            whole = SupervisionSegment(recording.id, recording.id, 0, recording.duration, recording.channel_ids)
            yield _clip(whole, recording, split, source, options), whole
    for path, split in [] if recordings else _manifests(source, "cuts"):
        for cut in _load(path):
            if getattr(cut, "recording", None) is None:
                raise InputError(f"{path}: the cut {cut.id} is no stretch of one file; use lhotse's save_audios")
            whole = SupervisionSegment(cut.id, cut.recording_id, 0, cut.duration, cut.channel, custom=cut.custom)
            for supervision in (item.with_offset(cut.start) for item in cut.supervisions or [whole]):
                yield _clip(supervision, cut.recording, split, path, options), supervision


def _load(path: Path) -> list[Any]:
    from lhotse import load_manifest

    try:
        return list(load_manifest(path) or [])
    except (AssertionError, ValueError, TypeError, KeyError, EOFError, OSError) as error:
        raise InputError(f"{path}: damaged, or not a lhotse manifest; prepare it again") from error


def _clip(supervision: Any, recording: Any, split: str | None, path: Path, options: DataOptions) -> Clip:
    custom = supervision.custom or {}

    def value(field: str) -> str | None:
        name = options.column(field)
        found = custom.get(name, getattr(supervision, name, None))
        return None if found is None else str(found).strip() or None

    return Clip(
        safe_id(supervision.id),
        _audio(supervision, recording, path, options),
        speaker=value("speaker"),
        label=clean_label(value("label")),
        split=value("split") or (None if split == NO_SPLIT else split),
        fold=value("fold"),
        text=value("text"),
        synthetic=bool(custom.get("synthetic")),
    )


def _audio(supervision: Any, recording: Any, path: Path, options: DataOptions) -> Audio:
    channels = supervision.channel if isinstance(supervision.channel, list) else [supervision.channel]
    sources = [source for source in recording.sources if set(channels) <= set(source.channels)]
    transforms = {
        item["name"] if isinstance(item, dict) else type(item).__name__ for item in recording.transforms or []
    }
    if not sources or sources[0].type not in ("file", "command") or transforms - {"Resample"}:
        raise InputError(f"{path}: {recording.id} is not one plain file; write it out with lhotse's save_audios")
    source = sources[0]
    if source.type == "command" and not options.allow_pipes:
        raise InputError(f"{path}: {recording.id} is a command; if you trust it, run with --allow-pipes")
    whole = supervision.start == 0 and abs(supervision.duration - recording.duration) < 1e-6
    return Audio(
        source.source if source.type == "command" else str(Path(source.source).absolute()),
        max(float(supervision.start), 0.0),
        None if whole else float(supervision.end),
        source.channels.index(channels[0]) if len(channels) == 1 < len(source.channels) else None,
        source.type == "command",
    )


def write_manifests(clips: Sequence[Clip], infos: Sequence[AudioInfo], folder: Path) -> None:
    from lhotse import AudioSource, Recording, RecordingSet, SupervisionSegment, SupervisionSet

    names: dict[str, str] = {}
    recordings: dict[str, dict[str, Any]] = defaultdict(dict)
    supervisions = defaultdict(list)
    for clip, info in zip(clips, infos, strict=True):
        audio, split = clip.audio, re.sub(r"[^\w.-]", "_", clip.split or NO_SPLIT)
        name = names.setdefault(audio.source, clip.key)
        channels = list(range(info.channels))
        source = AudioSource("command" if audio.is_command else "file", channels, audio.source)
        recordings[split][name] = Recording(name, [source], info.rate, info.samples, info.samples / info.rate)
        custom = {
            "label": clip.label,
            "fold": clip.fold,
            "split": clip.split,
            "synthetic": clip.synthetic or None,
        }
        supervisions[split].append(
            SupervisionSegment(
                clip.key,
                name,
                audio.start,
                info.seconds,
                0 if info.channels == 1 else channels if audio.channel is None else audio.channel,
                text=clip.text,
                speaker=clip.speaker,
                custom={field: value for field, value in custom.items() if value is not None} or None,
            )
        )
    for split, segments in supervisions.items():
        RecordingSet.from_recordings(recordings[split].values()).to_file(folder / f"recordings_{split}.jsonl.gz")
        SupervisionSet.from_segments(segments).to_file(folder / f"supervisions_{split}.jsonl.gz")
