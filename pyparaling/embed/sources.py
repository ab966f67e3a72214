"""Which audio each stored vector came from, so that a key is never taken for other audio."""

import filecmp
import hashlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pyparaling.audio.types import AUDIO_SUFFIXES, Audio, AudioInfo
from pyparaling.data.clips import Clip, without_prefix
from pyparaling.embed.vectors import BLOCKS_FILE, CHECKSUMS_FILE, PATHS_FILE, Vectors, open_vectors, read_sources
from pyparaling.io.ark import Entry
from pyparaling.io.cells import to_number
from pyparaling.io.stored import read_record
from pyparaling.io.text import write_pairs
from pyparaling.runtime.errors import InputError, log, some_of

_SAMPLED_PLACES, _SAMPLED_BYTES = 8, 8192
_UNKNOWN = "-"
_SAME_SECONDS = 0.02


def write_sources(folder: Path, clips: Sequence[Clip], infos: Sequence[AudioInfo]) -> None:
    """Write each clip's path; and its file's checksum, with the start, the end and the channel in that file."""
    checksum = cache(file_checksum)
    write_pairs(folder / PATHS_FILE, ((clip.key, clip.audio.source) for clip in clips))
    lines = []
    for clip, info in zip(clips, infos, strict=True):
        audio = clip.audio
        channel = "mono" if info.channels == 1 else _channel(audio)
        to_end = abs(audio.start + info.seconds - info.samples / info.rate) < _SAME_SECONDS
        stretch = f"{audio.start:.3f} {audio.start + info.seconds:.3f} {'end' if to_end else 'inside'}"
        lines.append((clip.key, f"{checksum(audio.source) or _UNKNOWN} {stretch} {channel}"))
    write_pairs(folder / CHECKSUMS_FILE, lines)


def file_checksum(path: str) -> str | None:
    """Of the size and of evenly spaced pieces, so that long recordings are not read whole."""
    if not os.path.isfile(path):
        return None
    size = os.path.getsize(path)
    state = hashlib.sha256(str(size).encode())
    with open(path, "rb") as stream:
        for place in range(_SAMPLED_PLACES):
            stream.seek(size * place // _SAMPLED_PLACES)
            state.update(stream.read(_SAMPLED_BYTES))
    return state.hexdigest()[:16]


def copy_sources(entries: Mapping[str, Entry], folder: Path) -> None:
    """What is computed from `entries` comes from the same audio."""
    known = read_sources(entries)
    for number, name in enumerate((PATHS_FILE, CHECKSUMS_FILE) if known else ()):
        write_pairs(folder / name, ((key, own[number]) for key, own in known.items()))


def vectors_of(clips: Sequence[Clip], source: Path) -> Vectors:
    """The one way in for stored vectors. The clips are those of one DATA."""
    clips = [replace(clip, key=without_prefix(clip.data_name, clip.key)) for clip in clips]
    vectors = _with_keys_of(clips, open_vectors(source))
    require_same_audio(clips, vectors.index, source, "embed this data again")
    return vectors


def require_usable(vectors: Vectors, blocks: Sequence[str]) -> None:
    """Refuse vectors that a classifier of these blocks could not have made."""
    for record in (ark.with_name(BLOCKS_FILE) for ark in sorted({entry.path for entry in vectors.index.values()})):
        if record.is_file() and read_record(record, "blocks").get("speech_only"):
            raise InputError(
                f"{record.parent}: was made with --speech-only, but a classifier takes whole clips; "
                "embed without that option, or drop --vectors"
            )
    if lacking := [name for name in blocks if name not in vectors.blocks]:
        raise InputError(f"{vectors.source}: lacks the block {some_of(lacking)}; embed with those --layers and --pool")


def require_same_audio(clips: Sequence[Clip], entries: Mapping[str, Entry], source: Path, remedy: str) -> None:
    """Refuse clips whose keys had other audio when `entries` were written. Audio may have moved, or be absent."""
    known, checksum, same_file = read_sources(entries), cache(file_checksum), cache(_same_file)

    def is_same(clip: Clip) -> bool:
        path, line = known[clip.key]
        content, *stretch = line.split() or [_UNKNOWN]
        if stretch and not _same_stretch(stretch, clip.audio):
            return False
        if content != _UNKNOWN and checksum(clip.audio.source):
            return content == checksum(clip.audio.source)
        return same_file(path, " ".join(clip.audio.source.splitlines()).strip())

    if other := [clip for clip in clips if clip.key in known and not is_same(clip)]:
        then, now = known[other[0].key][0], other[0].audio.source
        example = f"another version, stretch or channel of {now}" if then == now else f"{then}, not {now}"
        raise InputError(
            f"{source}: the vectors of {some_of(clip.key for clip in other)} come from other audio "
            f"({other[0].key}: {example}); {remedy}"
        )


def _same_file(then: str, now: str) -> bool:
    """Without a checksum: compare both files if they exist, and otherwise their names."""
    if then != now and os.path.isfile(then) and os.path.isfile(now):
        return filecmp.cmp(then, now, shallow=False)
    return os.path.basename(then) == os.path.basename(now)


def _same_stretch(fields: Sequence[str], audio: Audio) -> bool:
    """A table, its manifests and its Kaldi directory may each spell the end of a file differently."""
    start, end, reach, channel = [*fields, "", "", ""][:4]
    first, last = to_number(start) or 0.0, to_number(end) or 0.0
    if reach == "end":
        same_end = audio.end is None or audio.end > last - _SAME_SECONDS
    else:
        same_end = audio.end is not None and abs(audio.end - last) < _SAME_SECONDS
    return same_end and abs(audio.start - first) < _SAME_SECONDS and channel in ("mono", _channel(audio))


def _channel(audio: Audio) -> str:
    return "all" if audio.channel is None else str(audio.channel)


def _with_keys_of(clips: Sequence[Clip], vectors: Vectors) -> Vectors:
    """If another tool's vectors have none of the clips' keys, match them by the base names that occur once."""
    files = {clip.key: clip.audio.source for clip in clips}
    if "fingerprint" in vectors.model or not files.keys().isdisjoint(vectors.index):
        return vectors
    ours, theirs = _by_base_name(files), _by_base_name({key: key for key in vectors.index})
    if index := {key: vectors.index[theirs[name]] for name, key in ours.items() if name in theirs}:
        log.info("%s: matched %d vectors to the clips by their files' base names", vectors.source, len(index))
    return replace(vectors, index=index or vectors.index)


def _by_base_name(paths: Mapping[str, str]) -> dict[str, str]:
    names = {
        key: p.stem if (p := Path(path)).suffix.lower() in AUDIO_SUFFIXES else p.name for key, path in paths.items()
    }
    counts = Counter(names.values())
    return {name: key for key, name in names.items() if counts[name] == 1}
