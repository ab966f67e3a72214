"""Output folders that appear whole, are locked while written, and are redone only when something changed."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.version import VERSION

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    files: Path  # what is written here is published
    scratch: Path  # outlives a killed run with the same inputs: checkpoints and finished jobs
    home: Path  # where the files will lie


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


def produce(
    out: Path,
    command: str,
    depends_on: Iterable[object],
    write: Callable[[Output], None],
    versioned: bool = True,
) -> None:
    """Have `write` fill `out`, unless `out` already holds the result of the same settings and inputs."""
    out = out.resolve()
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; name a folder for the output")
    fingerprint = digest(versioned and VERSION, command, str(out), *depends_on)
    stamp = out / f".{command}.stamp"
    out.parent.mkdir(parents=True, exist_ok=True)
    # The parent of a folder that exists may be read-only, or on another file system.
    prefix = out / ".pyparaling" if out.is_dir() else out.with_name(f".{out.name}")
    with _locked(Path(f"{prefix}.lock"), out):
        owned, previous = _read_stamp(stamp)
        if previous == fingerprint and all(_size(out / name) == size for name, size in owned.items()):
            log.info("%s is up to date", out)
            return
        work = Path(f"{prefix}.partial")
        output = Output(work / "files", work / fingerprint[:16], out)
        shutil.rmtree(output.files if output.scratch.exists() else work, ignore_errors=True)
        output.files.mkdir(parents=True)
        output.scratch.mkdir(exist_ok=True)
        write(output)
        _publish(output, stamp, fingerprint, owned)
        shutil.rmtree(work)


@contextmanager
def _locked(path: Path, out: Path) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"{out}: another run is writing this folder; wait for it, or choose another") from error
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        lock.release()


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None


def _read_stamp(stamp: Path) -> tuple[dict[str, int], str | None]:
    if not stamp.exists():
        return {}, None
    content = json.loads(stamp.read_bytes())
    inside = {name: size for name, size in content["files"].items() if not {"..", "/"} & set(Path(name).parts)}
    return inside, content["fingerprint"]


def _write_stamp(stamp: Path, files: dict[str, int], fingerprint: str | None) -> None:
    with replacing(stamp) as draft:
        draft.write_text(json.dumps({"fingerprint": fingerprint, "files": files}))


def _publish(output: Output, stamp: Path, fingerprint: str, owned: dict[str, int]) -> None:
    out = output.home
    paths = (path for path in output.files.rglob("*") if path.is_file())
    files = {str(path.relative_to(output.files)): path.stat().st_size for path in paths}
    if not out.exists():
        _write_stamp(output.files / stamp.name, files, fingerprint)
        output.files.rename(out)
        return
    if foreign := sorted(name for name in files.keys() - owned.keys() if (out / name).exists()):
        raise InputError(f"{out}: holds {some_of(foreign)}, which this command did not write; choose another folder")
    # Readers start from a JSON record, so it leaves first and arrives last. Other people's files stay.
    _write_stamp(stamp, owned | files, None)
    for name in sorted(owned, key=lambda name: not name.endswith(".json")):
        (out / name).unlink(missing_ok=True)
    for name in sorted(files, key=lambda name: name.endswith(".json")):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(output.files / name, out / name)
    _write_stamp(stamp, files, fingerprint)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft, which takes the place of `path` once it is whole."""
    draft = path.with_name(f".{os.getpid()}.draft.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
