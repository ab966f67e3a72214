"""Cached stages: an output folder appears whole, is locked while written, and is redone only after a change."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import Stamp, content_digest, digest

# These stages are slow, or feed one that is, so their output outlives a change of the source. Raise a stage's number
# when it would now write something else. A change of the decoder or of a front end does that to the first four.
STAGE_VERSIONS = {"features": 0, "align": 0, "teach": 0, "train": 0, "download": 0, "synthesize": 0}
_PACKAGE = Path(__file__).resolve().parents[1]
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DAMAGED = "damaged"  # in place of a fingerprint: it is no longer known which files the stage wrote


@dataclass(frozen=True)
class Destination:
    """The output folder that the user named."""

    path: Path
    force: bool = False  # redo the stage, and overwrite edited output


@dataclass(frozen=True)
class Output:
    """The folders of a running stage."""

    files: Path  # what is written here is published
    scratch: Path  # outlives a killed run with the same inputs: checkpoints and finished jobs
    home: Path  # where the files will lie


def cached_stage(
    destination: Destination,
    command: str,
    depends_on: Iterable[object],
    write: Callable[[Output], None],
    writes: Iterable[str] = (),
    replaces: Iterable[str] = (),
) -> None:
    """Call `write` to fill the destination, unless it already holds the result of the same settings and inputs.

    `writes` names files that the stage always writes, so that a clash with the user's own is refused before the work.
    `replaces` names other stages whose output this one may replace.
    A stage is also redone when pyparaling's source changes, unless it has a number in STAGE_VERSIONS.
    """
    out = Path(os.path.realpath(destination.path))
    if os.path.lexists(out) and not out.is_dir():
        raise InputError(f"{out}: is a file or a broken link; name a folder for the output")
    version = STAGE_VERSIONS.get(command)
    name = f"{command} {version}" if version else command
    settings, code = digest(name, str(out), *depends_on), _source_digest()
    fingerprint, wanted = f"{settings} {code}", f"{settings} {code if version is None else ''}"
    stamp_path = Stamp.path(out, command)
    out.parent.mkdir(parents=True, exist_ok=True)
    with _locked(out) as work:
        for other in (Stamp.path(out, name) for name in replaces):
            if other.exists() and not stamp_path.exists():
                other.rename(stamp_path)
        earlier = _earlier_stamp(stamp_path, writes, destination.force)
        if not destination.force:
            _refuse_edited(out, earlier)
            if str(earlier.fingerprint).startswith(wanted) and all((out / name).is_file() for name in earlier.files):
                changed = ", but pyparaling's code has changed since it was made; --force makes it again"
                log.info("%s is up to date%s", out, changed * (earlier.fingerprint != fingerprint))
                return
        _refuse_foreign(out, writes, earlier)
        output = Output(work / "files", work / digest(wanted)[:16], out)
        resuming = output.scratch.exists() and not destination.force
        shutil.rmtree(output.files if resuming else work, ignore_errors=True)
        try:
            output.files.mkdir(parents=True)
            output.scratch.mkdir(exist_ok=True)
            write(output)
            if not destination.force:
                _refuse_edited(out, earlier)  # a long stage leaves time for that
            _publish(output, stamp_path, fingerprint, earlier)
        except (InputError, OSError) as error:
            has_progress = any(path.is_file() for path in output.scratch.rglob("*"))
            shutil.rmtree(output.files if has_progress else work, ignore_errors=True)
            if isinstance(error, OSError) and error.errno in _OUT_OF_SPACE:  # a failed write names no file
                raise InputError(f"{out}: cannot be written ({error.strerror}); free some space") from error
            raise
        shutil.rmtree(work)


@cache
def _source_digest() -> str:
    """The version number alone would miss edits in an editable install."""
    return content_digest(sorted(path for kind in ("py", "html") for path in _PACKAGE.rglob(f"*.{kind}")))


@contextmanager
def _locked(out: Path) -> Iterator[Path]:
    """Yield the folder to work in.

    The lock beside `out` holds whether or not `out` exists. The one inside it serves where the parent is read-only.
    """
    prefixes = [out.parent / f".{out.name}"] if os.access(out.parent, os.W_OK) or not out.is_dir() else []
    prefixes += [out / ".pyparaling"] if out.is_dir() else []
    with ExitStack() as stack:
        for prefix in prefixes:
            path = Path(f"{prefix}.lock")
            try:
                stack.enter_context(FileLock(path, timeout=0))
            except Timeout as error:
                raise InputError(f"{out}: another run is writing this folder; wait, or choose another") from error
            if os.name == "posix":  # Windows cannot delete an open file, and there filelock deletes it on release
                stack.callback(path.unlink, missing_ok=True)
        yield Path(f"{prefixes[-1]}.partial")  # inside `out` if possible, which may be a file system of its own


def _earlier_stamp(path: Path, writes: Iterable[str], force: bool) -> Stamp:
    try:
        return Stamp.read(path)
    except InputError:
        if not force:
            raise
        return Stamp(_DAMAGED, dict.fromkeys(writes, 0))


def _refuse_edited(out: Path, earlier: Stamp) -> None:
    if edited := earlier.edited_files(out):
        raise InputError(
            f"{out}: {some_of(edited)} changed after this command wrote it; "
            "choose another folder to keep the changes, or pass --force to overwrite them"
        )


def _refuse_foreign(out: Path, names: Iterable[str], earlier: Stamp) -> None:
    foreign = sorted(name for name in names if name not in earlier.files and os.path.lexists(out / name))
    if foreign and earlier.fingerprint != _DAMAGED:
        raise InputError(f"{out}: holds {some_of(foreign)}, which this command did not write; choose another folder")


def _publish(output: Output, stamp_path: Path, fingerprint: str, earlier: Stamp) -> None:
    out, stamp = output.home, Stamp.of_folder(output.files, fingerprint)
    if not out.exists():
        stamp.write(output.files / stamp_path.name)
        output.files.rename(out)
        return
    _refuse_foreign(out, stamp.files, earlier)
    # Readers start from a JSON record, so it leaves first and arrives last. Other people's files stay.
    Stamp(None, {**earlier.files, **stamp.files}).write(stamp_path)
    for name in sorted(earlier.files, key=lambda name: not name.endswith(".json")):
        (out / name).unlink(missing_ok=True)
    for name in sorted(stamp.files, key=lambda name: name.endswith(".json")):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(output.files / name, out / name)
    stamp.write(stamp_path)
