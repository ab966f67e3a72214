"""BEA, the Hungarian Spoken Language Database (Neuberger et al. 2014), as clips or as whole interviews."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip, safe_id
from pyparaling.data.folder import warn_of_missing_audio
from pyparaling.data.walk import audio_files, input_files
from pyparaling.io.text import read_lines, read_text
from pyparaling.io.textgrids import read_tiers
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

_SUBSET = re.compile(r"(train|dev|eval)-\w+")


def read_bea(root: Path, options: DataOptions) -> list[Clip]:
    audio = {path.stem: path for path in audio_files(root)}
    files = input_files(root)
    texts = {path.stem: path for path in files if path.suffix.lower() == ".txt"}
    grids = {path.stem: path for path in files if path.suffix.lower() == ".textgrid"}
    lists = (path for path in files if path.suffix in (".json", ".jsonl"))
    listed = {clip.key: clip for path in lists for clip in _listed(path, audio, options)}
    clips, bare = [], []
    for stem, path in audio.items():
        if stem in texts:
            subset = next(filter(_SUBSET.fullmatch, path.relative_to(root.absolute()).parts), None)
            clips.append(_clip(path, read_text(texts[stem], options.encoding), subset))
        elif safe_id(stem) in listed:
            clips.append(listed[safe_id(stem)])
        elif stem in grids:
            clips += _interview(path, grids[stem], options.columns.get("text"))
        else:
            bare.append(stem)
    if bare:
        log.warning("left out %d file(s) with no transcript: %s", len(bare), some_of(bare))
    return clips


def _speaker(stem: str) -> str:
    parts = stem.split("_")
    return parts[1] if parts[0] == "bea" and len(parts) > 1 else parts[0]


def _clip(path: Path, text: str, subset: str | None) -> Clip:
    return Clip(safe_id(path.stem), Audio(str(path)), _speaker(path.stem), split=subset, text=" ".join(text.split()))


def _listed(path: Path, audio: Mapping[str, Path], options: DataOptions) -> Iterator[Clip]:
    """JSON lines. Their paths come from another machine, so the audio is found by name."""
    lines, missing = list(read_lines(path, options.encoding)), []
    for place, line in lines if lines and "audio_filepath" in lines[0][1] else ():
        try:
            entry = json.loads(line)
            stem, text = Path(entry["audio_filepath"]).stem, str(entry["text"] or "")
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{place}: needs JSON with audio_filepath and text") from error
        if stem in audio:
            yield _clip(audio[stem], text, path.stem)
        else:
            missing.append(stem)
    warn_of_missing_audio(path, missing)


def _interview(path: Path, grid: Path, only_tier: str | None) -> Iterator[Clip]:
    """Each tier is one speaker. `--text-column` names the one tier to read, where others hold words or phones."""
    tiers = read_tiers(grid)
    if only_tier and only_tier not in tiers:
        raise InputError(f"{grid}: has no tier {only_tier!r} (--text-column), only {some_of(tiers)}")
    for place, name in enumerate([only_tier] if only_tier else tiers):
        speaker = _speaker(path.stem) + (f"-{name}" if place else "")
        for number, (start, end, text) in enumerate(tiers[name]):
            key = safe_id(f"{path.stem}-{name}-{number:05d}")
            yield Clip(key, Audio(str(path), start, end), speaker, text=" ".join(text.split()))
