"""Fingerprints of files, atomic replacement, and the stamp that records what a stage wrote."""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyparaling.runtime.errors import InputError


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


def new_file(path: Path, force: bool) -> AbstractContextManager[Path]:
    """`replacing`, for a file that the user named."""
    if path.exists() and not force:
        raise InputError(f"{path}: exists; choose another name, or pass --force")
    path.parent.mkdir(parents=True, exist_ok=True)
    return replacing(path)


@dataclass(frozen=True)
class Stamp:
    fingerprint: str | None = None  # of the settings and inputs; None while the files are being replaced
    files: Mapping[str, int] = field(default_factory=dict)  # the size of each file, by its relative path
    contents: Mapping[str, tuple[int, str]] = field(default_factory=dict)  # its time and hash; older stamps lack them

    @staticmethod
    def path(folder: Path, command: str) -> Path:
        return folder / f".{command}.stamp"

    @classmethod
    def of_folder(cls, folder: Path, fingerprint: str) -> Self:
        paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
        sizes = {name: path.stat().st_size for name, path in paths.items()}
        return cls(fingerprint, sizes, {n: (p.stat().st_mtime_ns, content_digest([p])) for n, p in paths.items()})

    @classmethod
    def read(cls, path: Path) -> Self:
        """An empty stamp if there is none."""
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            # A stamp may come from someone else, and must not lead out of its folder.
            files = {name: size for name, size in stored["files"].items() if not {"..", "/"} & set(Path(name).parts)}
            contents = {name: (time, hashed) for name, (time, hashed) in stored.get("contents", {}).items()}
            return cls(stored["fingerprint"], files, contents)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: damaged; pass --force to write the folder again") from error

    def write(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_text(json.dumps(vars(self)))

    def edited_files(self, folder: Path) -> list[str]:
        """The files that still exist but have changed since they were written."""
        if self.fingerprint is None:
            return []
        return [name for name in self.files if (folder / name).is_file() and self._differs(folder, name)]

    def _differs(self, folder: Path, name: str) -> bool:
        stat = (folder / name).stat()
        if stat.st_size != self.files[name] or name not in self.contents:
            return stat.st_size != self.files[name]
        time, hashed = self.contents[name]
        return stat.st_mtime_ns != time and content_digest([folder / name]) != hashed


def save_array(path: Path, array: Any) -> None:
    """Atomically. Given a path, numpy would not say that the disk is full."""
    np.save(content := io.BytesIO(), array)
    with replacing(path) as draft:
        draft.write_bytes(content.getbuffer())
