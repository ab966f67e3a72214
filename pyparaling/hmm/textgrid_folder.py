"""A folder of TextGrids: what each clip's file is called, and which file and tier hold a clip's phones."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from math import inf
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from pyparaling.data.clips import Clip
from pyparaling.data.walk import visible_files
from pyparaling.io.text import normalised
from pyparaling.io.textgrids import Interval, read_tiers
from pyparaling.runtime.errors import InputError, some_of

MAX_TIER_OVERSHOOT = 0.5  # how far the phones of another tool may run past the end of their clip
_MAX_NAME_LENGTH = 255 - len(".TextGrid")
_PHONE_TIERS = ("phones", "phone", "mau", "phonalign")  # the last two are from MAUS and SPPAS


def textgrid_names(clips: Sequence[Clip]) -> dict[str, str]:
    """The path of each clip's TextGrid within the folder, by key.

    A clip whose key is the path of its audio gets the audio's name, so that Praat pairs the two. If such names repeat,
    they keep their folders. Any other clip is named after its key.
    """
    names = {clip.key: _escaped(clip.key) for clip in clips}
    paths = {clip.key: parts for clip in clips if (parts := _path_in_key(clip))}
    if len({parts[-1].casefold() for parts in paths.values()}) == len(paths):
        renamed = {key: parts[-1] for key, parts in paths.items()}
    else:
        levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
        shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
        renamed = {key: "/".join(parts[shared:]) for key, parts in paths.items()}
    uses = Counter(name.casefold() for name in (names | renamed).values())
    names |= {key: name for key, name in renamed.items() if uses[name.casefold()] == 1}
    return {key: f"{name}.TextGrid" for key, name in names.items()}


def _escaped(key: str) -> str:
    """A key may hold slashes and dots, and must not lead out of the folder."""
    name = quote(key, safe="%+,=@")
    if len(name) > _MAX_NAME_LENGTH:  # a Chinese character takes nine characters when it is escaped
        return "".join(letter if letter.isalnum() else quote(letter, safe="%+,=@") for letter in key)
    return name


def _path_in_key(clip: Clip) -> list[str]:
    """The parts of the key, if it is the end of the audio's path. A segment's times would not match that audio."""
    parts = [part for part in unquote(clip.key).split("/") if part not in ("", ".", "..")]
    is_path = normalised("/".join(parts)) in _audio_endings(clip)
    return parts if is_path and not clip.audio.start else []


def _endings(parts: Sequence[str]) -> list[str]:
    """
    >>> _endings(["a", "b", "c"])
    ['a/b/c', 'b/c', 'c']
    """
    return [normalised("/".join(parts[first:])) for first in range(len(parts))]


def _audio_endings(clip: Clip) -> list[str]:
    """The endings of the audio's path, with and without its extension, longest first."""
    path = Path(clip.audio.source)
    folders = [part for part in path.parent.parts if part not in (path.anchor, "..")]
    return sorted(_endings([*folders, path.name]) + _endings([*folders, path.stem]), key=len, reverse=True)


class _Match(NamedTuple):
    path: Path
    strength: float  # infinite if the file is named after the clip's key, else the length of the name that matched


def read_textgrids(folder: Path, clips: Sequence[Clip]) -> dict[str, list[Interval]]:
    """The phones of each clip whose TextGrid is named after its key or its audio, timed from the clip's start."""
    phone_tiers, found = lru_cache(4)(_phone_tiers), {}
    for clip, (path, strength) in _match_files(folder, clips):
        tiers = phone_tiers(path)
        phones = tiers.get(str(clip.speaker).lower()) or sorted(phone for tier in tiers.values() for phone in tier)
        first, last = clip.audio.start, clip.audio.end or inf
        is_longer_than_clip = bool(phones) and phones[-1].end > last - first + MAX_TIER_OVERSHOOT
        covers_recording = strength < inf or (is_longer_than_clip and path.stem == Path(clip.audio.source).stem)
        if not covers_recording:
            first, last = 0.0, inf
        found[clip.key] = [
            Interval(max(start, first) - first, min(end, last) - first, label)
            for start, end, label in phones
            if start < last and end > first
        ]
    return found


def _match_files(folder: Path, clips: Sequence[Clip]) -> list[tuple[Clip, _Match]]:
    files: dict[str, list[Path]] = defaultdict(list)
    for path in visible_files(folder):
        if path.suffix.lower() == ".textgrid":
            whole, *shorter = _endings(path.relative_to(folder.absolute()).with_suffix("").parts)
            for name in (f"/{whole}", whole, *shorter):
                files[name].append(path)
    if not files:
        raise InputError(f"{folder}: holds neither the output of align nor TextGrids; name the CTM or ark itself")
    matches = [(clip, match) for clip in clips if (match := _best_file(clip, files))]
    # anna/a.TextGrid belongs to anna/a.wav, even if ben/a.wav has no TextGrid.
    strongest: dict[Path, float] = defaultdict(float)
    sources: dict[_Match, set[str]] = defaultdict(set)
    for clip, match in matches:
        strongest[match.path] = max(strongest[match.path], match.strength)
        sources[match].add(clip.audio.source)
    owners = {path: sources[_Match(path, strength)] for path, strength in strongest.items()}
    for path, audio in owners.items():
        if len(audio) > 1:
            raise InputError(f"{path}: could belong to {some_of(sorted(audio))}; name its folder as its audio's")
    return [(clip, match) for clip, match in matches if clip.audio.source in owners[match.path]]


def _best_file(clip: Clip, files: Mapping[str, list[Path]]) -> _Match | None:
    by_key = [(name, inf) for name in (_escaped(clip.key), normalised(unquote(clip.key)))]
    by_audio = [(name, float(len(name))) for name in _audio_endings(clip)]
    for name, strength in [*by_key, *by_audio]:
        paths = files.get(f"/{name}") or files.get(name, [])  # the whole path within the folder, or else its end
        if len(paths) > 1:
            raise InputError(f"{clip.key}: both {paths[0]} and {paths[1]} could be its TextGrid; rename one")
        if paths:
            return _Match(paths[0], strength)
    return None


def _phone_tiers(path: Path) -> dict[str, list[Interval]]:
    """The tiers of phones by speaker, who is named as in `anna - phones`, or is the empty string."""
    tiers = read_tiers(path)
    by_kind: dict[str, dict[str, list[Interval]]] = defaultdict(dict)
    for name, tier in tiers.items():
        speaker, _, kind = name.lower().rpartition(" - ")
        by_kind[kind][speaker] = tier
    for kind in _PHONE_TIERS:
        if kind in by_kind:
            return by_kind[kind]
    if similar := {name.lower(): tier for name, tier in tiers.items() if "phone" in name.lower()}:
        return similar
    raise InputError(f"{path}: has no tier named phones, only {some_of(tiers) or 'point tiers'}; rename the tier")
