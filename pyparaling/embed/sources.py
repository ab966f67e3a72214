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
from pyparaling.data.clips import Clip
from pyparaling.data.loading import outside_corpus
from pyparaling.embed.vectors import BLOCKS_FILE, Vectors, open_vectors
from pyparaling.io.cells import to_number
from pyparaling.io.stored import read_record
from pyparaling.io.text import write_pairs
from pyparaling.runtime.errors import InputError, log, some_of

PATHS_FILE, CHECKSUMS_FILE = "utt2file", "utt2checksum"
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


def require_usable(paths: Sequence[Path], clips: Sequence[Clip], blocks: Sequence[str]) -> None:
    """Refuse vectors that a classifier could not have made from the audio of `clips`. Each corpus has one path."""
    for corpus, path in zip(dict.fromkeys(clip.corpus for clip in clips), paths, strict=True):
        folder = path if path.is_dir() else path.parent
        if (folder / BLOCKS_FILE).is_file() and read_record(folder / BLOCKS_FILE, "blocks").get("speech_only"):
            raise InputError(
                f"{path}: was made with --speech-only, but a classifier takes whole clips; "
                "embed without that option, or drop --vectors"
            )
        own = [replace(clip, key=outside_corpus(corpus, clip.key)) for clip in clips if clip.corpus == corpus]
        _require_same_audio(folder, own)
    stored = open_vectors(paths[0]).blocks
    if lacking := [name for name in blocks if name not in stored]:
        raise InputError(f"{paths[0]}: lacks the block {some_of(lacking)}; embed with those --layers and --pool")


def _require_same_audio(folder: Path, clips: Sequence[Clip]) -> None:
    """Refuse clips whose keys had other audio when `folder` was written. Audio may have moved, or be absent."""
    paths, checksums = _read_pairs(folder / PATHS_FILE), _read_pairs(folder / CHECKSUMS_FILE)
    checksum, same_file = cache(file_checksum), cache(_same_file)

    def is_same(clip: Clip) -> bool:
        content, *stretch = checksums.get(clip.key, "").split() or [_UNKNOWN]
        if stretch and not _same_stretch(stretch, clip.audio):
            return False
        if content != _UNKNOWN and checksum(clip.audio.source):
            return content == checksum(clip.audio.source)
        return same_file(paths[clip.key], " ".join(clip.audio.source.splitlines()).strip())

    if other := [clip for clip in clips if clip.key in paths and not is_same(clip)]:
        then, now = paths[other[0].key], other[0].audio.source
        example = f"another version, stretch or channel of {now}" if then == now else f"{then}, not {now}"
        raise InputError(
            f"{folder}: the vectors of {some_of(clip.key for clip in other)} come from other audio "
            f"({other[0].key}: {example}); embed this data again, or drop --vectors"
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


def _read_pairs(path: Path) -> dict[str, str]:
    """File names need not be valid UTF-8."""
    lines = path.read_text("utf-8", "surrogateescape").split("\n") if path.is_file() else []
    return {key: value.strip() for key, _, value in (line.partition(" ") for line in lines)}


def with_keys_of(clips: Sequence[Clip], corpus: str | None, vectors: Vectors) -> Vectors:
    """If another tool's vectors have none of the clips' keys, match them by the base names that occur once."""
    files = {outside_corpus(corpus, clip.key): clip.audio.source for clip in clips if clip.corpus == corpus}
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
