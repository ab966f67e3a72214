"""The lines of an scp file, and which ark each of them means after folders have been moved, copied or merged."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from pyparaling.io.ark_stream import ArkStream
from pyparaling.io.text import read_pairs
from pyparaling.runtime.errors import InputError, log

_LOCATION = re.compile(r"(?P<ark>.+?)(:(?P<offset>[0-9]{1,18}))?(\[(?P<ranges>[-0-9:, ]{0,80})\])?", re.DOTALL)
_RANGE = re.compile(r"([0-9]+):([0-9]+)")

Offsets = dict[str, int]  # by key
Location = tuple[Path, int, slice | None, slice | None]  # ark, offset, rows and columns


def read_scp(scp: Path) -> dict[str, Location]:
    """Read lines of the form `KEY ARK:OFFSET[FIRST_ROW:LAST_ROW,FIRST_COLUMN:LAST_COLUMN]`."""
    lines = {}
    offsets: dict[str, Offsets] = defaultdict(dict)
    for key, location in read_pairs(scp).items():
        if location.endswith("|") or location.startswith("|"):
            raise InputError(f"{scp}: the entry {key} is a command, which is not run; copy it into an ark first")
        match = _LOCATION.fullmatch(location)
        if not match:
            raise InputError(f"{scp}: the entry {key} names no ark; write a key and ARK:OFFSET on each line")
        offsets[match["ark"]][key] = int(match["offset"] or 0)
        lines[key] = match["ark"], _ranges(match["ranges"], key, scp) if match["ranges"] else (None, None)
    arks = _find_arks(scp, offsets)
    return {key: (arks[name], offsets[name][key], *ranges) for key, (name, ranges) in lines.items()}


def _ranges(text: str, key: str, scp: Path) -> tuple[slice | None, slice | None]:
    rows, _, columns = text.replace(" ", "").partition(",")
    ranges = []
    for part in (rows, columns):
        match = _RANGE.fullmatch(part)
        if part not in ("", ":") and (not match or int(match[1]) > int(match[2])):
            raise InputError(
                f"{scp}: the entry {key} has the range [{text}]; "
                "write the first and last row, as in [0:9], or rows and columns, as in [0:9,0:12]"
            )
        ranges.append(slice(int(match[1]), int(match[2]) + 1) if match else None)
    return ranges[0], ranges[1]


def _find_arks(scp: Path, offsets: Mapping[str, Offsets]) -> dict[str, Path]:
    """The file that each ark path in the scp stands for."""
    by_file_name: dict[str, list[str]] = defaultdict(list)
    for written in offsets:
        by_file_name[Path(written).name].append(written)
    arks = {}
    for file_name, namesakes in by_file_name.items():
        found = {written: _follow(Path(written), scp) for written in namesakes}
        neighbour = _existing(scp.parent / file_name)
        if neighbour and (original := _original_of(neighbour, scp, found, offsets)):
            found[original] = neighbour
        for written, ark in found.items():
            if ark is None:
                raise InputError(f"{scp}: points into {written}, which does not exist; restore it, or correct the path")
            arks[written] = ark
    return arks


def _follow(written: Path, scp: Path) -> Path | None:
    """Kaldi's relative paths start at the recipe's folder, which is the working directory or lies above the scp."""
    places = (folder / written for folder in (Path(), *scp.absolute().parents))
    return next(filter(None, map(_existing, places)), None)


def _existing(path: Path) -> Path | None:
    """An ark may have been gzipped after its scp was written."""
    return next((place for place in (path, Path(f"{path}.gz")) if place.is_file()), None)


def _original_of(
    neighbour: Path, scp: Path, found: Mapping[str, Path | None], offsets: Mapping[str, Offsets]
) -> str | None:
    """The path, among those in `found`, from which the ark beside the scp was moved or copied.

    A copied folder must read its own ark, since the original may have been rewritten. Lines that were appended from
    another folder's scp must not. An ark has each key just before its offset, which tells the two apart.
    """
    if any(ark and ark.samefile(neighbour) for ark in found.values()):
        return None
    candidates = []
    for written, ark in found.items():
        is_pair = Path(written).stem == scp.stem
        if ark is None or is_pair:
            matches = _matching_keys(neighbour, offsets[written])
            if matches and (ark is None or matches >= _matching_keys(ark, offsets[written])):
                candidates.append(written)
    if len(candidates) > 1:
        candidates = [written for written in candidates if found[written] is None]
    if not candidates and list(found.values()) == [None]:
        (written,) = found
        log.warning("%s: %s does not exist, so %s is read, although its keys are different", scp, written, neighbour)
        return written
    return candidates[0] if len(candidates) == 1 else None


def _matching_keys(ark: Path, offsets: Offsets) -> int:
    count = 0
    with ArkStream(ark) as stream:
        for key, offset in offsets.items():
            expected = key.encode(errors="surrogateescape") + b" "
            stream.seek(max(0, offset - len(expected)))
            count += offset == 0 or stream.peek(len(expected)) == expected  # a file of one array holds no key
    return count
