"""Fingerprints of files, and atomic replacement of one file."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def digest(*things: object) -> str:
    """A fingerprint of settings and inputs. A path stands for the present state of its file or folder."""
    state = hashlib.sha256()
    for thing in things:
        state.update(ascii(_files_state(thing) if isinstance(thing, Path) else thing).encode())
    return state.hexdigest()


def content_digest(paths: Iterable[Path]) -> str:
    state = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            state.update(hashlib.file_digest(stream, "sha256").digest())
    return state.hexdigest()


def _files_state(path: Path) -> list[tuple[str, int, int]]:
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    stats = ((file, file.stat()) for file in files if file.is_file())
    return [(str(file.resolve()), stat.st_size, stat.st_mtime_ns) for file, stat in stats]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft, which takes the place of `path` once it is whole."""
    draft = path.with_name(f".{os.getpid()}.draft.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
