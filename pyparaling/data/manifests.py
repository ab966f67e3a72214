"""lhotse manifests: recordings and supervisions, with one pair for each split, or cuts, or Shar."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyparaling.data.clips import AUGMENTED_FIELD, ORIGIN_FIELD, Clip, clean_label, safe_id
from pyparaling.data.manifest_files import find_manifests, lhotse_errors
from pyparaling.io.cells import column_key
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import log, some_of
from pyparaling.settings.common import DataOptions

if TYPE_CHECKING:
    from pyparaling.data.cuts import Supervised

SUPERVISION_COLUMNS = ("gender", "language")


def holds_manifests(source: Path) -> bool:
    return any(manifest.kind != "supervisions" for manifest in find_manifests(source))


def read_supervised(source: Path, options: DataOptions) -> Iterator[tuple[Clip, Any]]:
    """Yield each clip with its lhotse supervision. A recording or cut that has no supervisions at all is one clip."""
    from pyparaling.data.cuts import Origins, read_segments  # lhotse takes seconds to import

    found = read_segments(find_manifests(source), options.allow_pipes)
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
