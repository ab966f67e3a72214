"""lhotse manifests: recordings and supervisions, with one pair for each split, or cuts, or Shar."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyparaling.data.clips import AUGMENTED_FIELD, ORIGIN_FIELD, Clip, clean_label, safe_id
from pyparaling.data.manifest_files import Manifest, find_manifests, lhotse_errors, read_items, resolve_sources
from pyparaling.data.speakers import EACH_FILE
from pyparaling.io.cells import column_key
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

if TYPE_CHECKING:
    from pyparaling.data.cuts import Supervised

SUPERVISION_COLUMNS = ("gender", "language")


@dataclass(frozen=True)
class _Recording:
    recording: Any
    description: dict[str, Any]  # its JSON
    manifest: Manifest


def holds_manifests(source: Path) -> bool:
    return any(manifest.kind != "supervisions" for manifest in find_manifests(source))


def read_supervised(source: Path, options: DataOptions) -> Iterator[tuple[Clip, Any]]:
    """Yield each clip with its lhotse supervision. A recording or cut that has no supervisions at all is one clip."""
    from pyparaling.data.cuts import Origins  # lhotse takes seconds to import

    manifests = find_manifests(source)
    found = list(_recording_segments(manifests, options)) or list(_cut_segments(manifests, options))
    tracks_origins = any(segment.cut_key is not None or segment.augmented for segment, _, _ in found)
    origins, clips = Origins(), []
    for segment, split, place in found:
        with lhotse_errors(place):
            clip = _clip(segment, split, options)
            if tracks_origins and segment.recording is not None and clip.origin is None:
                clip = replace(clip, origin=origins.of(segment.recording, clip.split))
        clips.append(clip)
    _warn_of_unknown_columns(source, clips, options)
    segments = [segment for segment, _, _ in found]
    for clip, key, segment in zip(clips, _distinct_keys(clips, segments), segments, strict=True):
        yield clip if key == clip.key else replace(clip, key=key), segment.supervision


def _recording_segments(
    manifests: list[Manifest], options: DataOptions
) -> Iterator[tuple["Supervised", str | None, str]]:
    """Yield each segment with the split and the place that it is listed in."""
    from lhotse import Recording, SupervisionSegment

    from pyparaling.data.cuts import recording_segment

    supervised = [manifest for manifest in manifests if manifest.kind == "supervisions"]
    by_id: dict[str, list[_Recording]] = defaultdict(list)
    for manifest in manifests:
        for place, item in read_items(manifest.path) if manifest.kind == "recordings" else []:
            with lhotse_errors(place):
                description = resolve_sources(item, place, options.allow_pipes)
                recording = Recording.from_dict(item)
                by_id[recording.id].append(_Recording(recording, description, manifest))
                if not supervised:
                    whole = SupervisionSegment(recording.id, recording.id, 0, recording.duration, recording.channel_ids)
                    yield recording_segment(whole, recording, description, place), manifest.split, place
    for manifest in supervised if by_id else []:
        for place, item in read_items(manifest.path):
            with lhotse_errors(place):
                supervision = SupervisionSegment.from_dict(item)
                chosen = _recording_of(supervision, by_id.get(supervision.recording_id, []), manifest, place)
                yield recording_segment(supervision, chosen.recording, chosen.description, place), manifest.split, place


def _recording_of(supervision: Any, candidates: list[_Recording], manifest: Manifest, place: str) -> _Recording:
    """An id may name different recordings in different files, so the file that is named like `manifest` comes first."""
    if not candidates:
        raise InputError(f"{place}: {supervision.id} is in {supervision.recording_id}, which no manifest lists; add it")
    same_split = [item for item in candidates if item.manifest.split == manifest.split]
    same_corpus = [item for item in same_split or candidates if item.manifest.corpus == manifest.corpus]
    first, *others = same_corpus or same_split or candidates
    if any(other.description != first.description for other in others):
        files = some_of(dict.fromkeys(item.manifest.path.name for item in [first, *others]))
        raise InputError(f"{place}: {supervision.recording_id} names different recordings in {files}; rename them")
    return first


def _cut_segments(manifests: list[Manifest], options: DataOptions) -> Iterator[tuple["Supervised", str | None, str]]:
    from lhotse.cut.set import deserialize_cut

    from pyparaling.data.cuts import cut_segments

    for manifest in manifests:
        for place, item in read_items(manifest.path) if manifest.kind == "cuts" else []:
            with lhotse_errors(place):
                description = resolve_sources(item, place, options.allow_pipes)
                for segment in cut_segments(deserialize_cut(item), description, place):
                    yield segment, manifest.split, place


def _clip(segment: "Supervised", split: str | None, options: DataOptions) -> Clip:
    supervision = segment.supervision
    custom = {name: value for name, value in (supervision.custom or {}).items() if not _is_nan(value)}
    fields = {name: getattr(supervision, name) for name in SUPERVISION_COLUMNS} | custom
    # Arrays and recordings among the custom fields are never loaded.
    cells = {name: value for name, value in fields.items() if isinstance(value, str | int | float)}
    columns = {column_key(name): str(value).strip() for name, value in cells.items()}

    def value(field: str) -> str | None:
        name = options.column(field)
        found = custom.get(name, vars(supervision).get(name))
        return (columns.get(column_key(name)) if found is None else str(found).strip()) or None

    return Clip(
        safe_id(supervision.id),
        segment.audio,
        speaker=normalised(value("speaker") or "") or None,
        label=clean_label(value("label")),
        split=value("split") or split,
        fold=value("fold"),
        text=value("text"),
        synthetic=bool(custom.get("synthetic")),
        origin=columns.pop(ORIGIN_FIELD, None),
        augmented=segment.augmented or bool(custom.get(AUGMENTED_FIELD)),
        columns=columns,
    )


def _is_nan(value: object) -> bool:
    """pandas writes an empty cell so."""
    return isinstance(value, float) and math.isnan(value)


def _warn_of_unknown_columns(source: Path, clips: Sequence[Clip], options: DataOptions) -> None:
    for field in ("label", "speaker", "split", "fold", "text"):
        column = options.column(field)
        if field == "label" and "," in column:  # several targets, each of which is checked by itself
            continue
        if (field, column_key(column)) == ("speaker", EACH_FILE):
            continue
        if clips and field in options.columns and not any(getattr(clip, field) for clip in clips):
            known = some_of(sorted({name for clip in clips for name in clip.columns}), 20) or "none"
            log.warning("%s: no clip has a %r (--%s-column); its fields: %s", source, column, field, known)


def _distinct_keys(clips: Sequence[Clip], segments: Sequence["Supervised"]) -> list[str]:
    """Keys are supervision ids. Windows and copies share those, and are told apart by their cut, split or number."""
    keys = [clip.key for clip in clips]
    numbers: Counter[str] = Counter()

    def by_cut(index: int, key: str) -> str | None:
        name = segments[index].cut_key
        return name and safe_id(name)

    def by_split(index: int, key: str) -> str | None:
        return safe_id(f"{clips[index].split}/{key}") if clips[index].split else None

    def by_number(index: int, key: str) -> str | None:
        numbers[key] += 1
        return segments[index].cut_key and f"{key}#{numbers[key]}"

    for rename in (by_cut, by_split, by_number):
        for key, sharers in _shared_keys(keys, clips).items():
            if rename is by_split and len({clips[index].split for index in sharers}) == 1:
                continue
            originals = [index for index in sharers if not clips[index].augmented]
            for index in sharers:
                if originals != [index]:  # adding copies must not rename their original
                    keys[index] = rename(index, key) or key
    return keys


def _shared_keys(keys: Sequence[str], clips: Sequence[Clip]) -> dict[str, list[int]]:
    """The keys that stand for different audio, with the positions of their clips."""
    counts = Counter(keys)
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        if counts[key] > 1:
            groups[key].append(index)
    return {key: group for key, group in groups.items() if len({clips[index].audio for index in group}) > 1}
