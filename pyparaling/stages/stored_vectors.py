"""Stored vectors as the systems of a study. With several corpora, each system has one source for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from pyparaling.data.clips import Clip
from pyparaling.data.loading import in_corpus
from pyparaling.embed.vectors import BLOCKS_FILE, JOINED, Vectors, open_vectors
from pyparaling.runtime.errors import InputError
from pyparaling.scoring.systems import System, default_role


@dataclass(frozen=True)
class VectorSource:
    paths: tuple[Path, ...]  # in the order of the corpora
    role: str | None = None  # without one, the kind of model decides


def vector_sources(paths: Sequence[Path], corpora: int, role: str | None, option: str) -> list[VectorSource]:
    """Each run of as many `paths` as there are corpora is one system."""
    if len(paths) % corpora:
        raise InputError(f"{option}: give it once for each of the {corpora} corpora, in their order")
    return [VectorSource(tuple(paths[first : first + corpora]), role) for first in range(0, len(paths), corpora)]


def open_sources(sources: Sequence[VectorSource], clips: Sequence[Clip]) -> list[tuple[System, Vectors]]:
    """Their keys are those of `clips`."""
    roles = {tuple(path.resolve() for path in source.paths): source.role for source in sources}
    corpora = list(dict.fromkeys(clip.corpus for clip in clips))
    opened = []
    for name, (paths, role) in zip(_short_names([paths[0] for paths in roles]), roles.items(), strict=True):
        vectors = _joined([open_vectors(path) for path in paths], corpora)
        if len(paths) > 1 and "fingerprint" in vectors.model and len(roles) == 1:
            name = Path(vectors.model["name"]).name
        widths = {block: span.stop - span.start for block, span in vectors.blocks.items()}
        role = role or default_role(vectors.model)
        system = System(name, role, vectors.model, widths, vectors.matrix, vectors.precision, str(vectors.source))
        opened.append((system, vectors))
    return opened


def whole_folder(path: Path) -> Path:
    """The folder of `embed`, in place of its joined scp, which does not tell its blocks apart."""
    return path.parent if path.stem == JOINED and path.is_file() and path.with_name(BLOCKS_FILE).is_file() else path


def fingerprints(opened: Sequence[tuple[System, Vectors]]) -> list[object]:
    """What a cached stage depends on."""
    arks = sorted({entry.path for _, vectors in opened for entry in vectors.index.values()})
    return [*arks, *([system.role, system.source, v.index, v.blocks, v.model] for system, v in opened)]


def _joined(parts: Sequence[Vectors], corpora: Sequence[str | None]) -> Vectors:
    first = parts[0]
    for other in parts[1:]:
        same_model = other.model.get("fingerprint") == first.model.get("fingerprint")
        same_names = "fingerprint" not in first.model or list(other.blocks) == list(first.blocks)
        if not (same_model and same_names and list(other.blocks.values()) == list(first.blocks.values())):
            raise InputError(f"{other.source}: of another model or other blocks than {first.source}; embed them alike")
    if len(parts) == 1:
        return first
    pairs = zip(corpora, parts, strict=True)
    return replace(
        first, index={in_corpus(name, key): entry for name, part in pairs for key, entry in part.index.items()}
    )


def _short_names(sources: Sequence[Path]) -> list[str]:
    """The part of each path that tells it from the others."""
    paths = [source.parts for source in sources]
    if len({path[-1] for path in paths}) == len(paths):
        return [path[-1] for path in paths]
    start, end = _shared_parts(paths), _shared_parts([path[::-1] for path in paths])
    return ["/".join(path[start : len(path) - end]) or "/".join(path[-2:]) for path in paths]


def _shared_parts(paths: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))
