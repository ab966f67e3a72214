"""Finding lhotse's manifest files, Shar included, and reading their JSON."""

import gzip
import json
import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from pyparaling.audio.sources import tar_members
from pyparaling.data.clips import MAX_CLIPS, split_role
from pyparaling.runtime.errors import InputError

NO_SPLIT = "all"
MAX_MANIFEST_BYTES = 1 << 30
MAX_DOCUMENT_BYTES = 1 << 27  # of a line, or of a whole .json file, because each is parsed at once
_JSON_LINES = (".jsonl", ".jsonl.gz")
_NAME = re.compile(
    r"(?P<corpus>.*[_-])?(?P<kind>recordings|supervisions|cuts)(?:[_-](?P<split>.+?)|\.\d+)?\.jsonl?(?:\.gz)?"
)
_SHAR_CUTS = re.compile(r"cuts(?P<shard>\.\d+)?\.jsonl(?:\.gz)?")
_URL = re.compile(r"[a-zA-Z][\w+.-]+://|pipe:")  # lhotse opens these even where the type says "file"
_NOT_AUDIO = ("custom", "supervisions", "features")  # never loaded, so they can neither run nor unpickle anything


@dataclass(frozen=True)
class Manifest:
    path: Path
    kind: str  # recordings, supervisions or cuts
    split: str | None = None
    corpus: str | None = None  # the prefix of the file's name


def find_manifests(source: Path) -> list[Manifest]:
    """The manifests that `source` is or holds. It may also hold Shar folders that are named like splits."""
    if not source.is_dir():
        return [manifest] if (manifest := _identify(source)) else []
    named = (path for path in sorted(source.glob("[!.]*.json*")) if _NAME.fullmatch(path.name))
    if manifests := [manifest for path in named if (manifest := _identify(path))]:
        return manifests
    shards = (path for path in sorted(source.glob("[!.]*/cuts.*jsonl*")) if _shar_audio(path))
    return [Manifest(path, "cuts", path.parent.name) for path in shards if split_role(path.parent.name)]


def _identify(path: Path) -> Manifest | None:
    """A name tells the kind, but the first line may overrule it: other tools also write lists as JSON lines."""
    name = _NAME.fullmatch(path.name)
    first = _first_item(path) if path.name.endswith(_JSON_LINES) else None
    if first is None:
        kind = name and name["kind"]
    elif "sources" in first and "sampling_rate" in first:
        kind = "recordings"
    elif str(first.get("type")).endswith("Cut"):
        kind = "cuts"
    else:
        kind = "supervisions" if name and name["kind"] == "supervisions" else None
    if not kind:
        return None
    if not name:
        return Manifest(path, kind)
    return Manifest(path, kind, None if name["split"] == NO_SPLIT else name["split"], name["corpus"])


def _first_item(path: Path) -> dict[str, Any] | None:
    try:
        with _opened(path) as stream:
            item = json.loads(stream.readline(MAX_DOCUMENT_BYTES))
    except (ValueError, RecursionError, OSError):
        return None
    return item if isinstance(item, dict) else None


def read_items(manifests: list[Manifest], kind: str) -> Iterator[tuple[Manifest, str, dict[str, Any]]]:
    """Yield each item of one kind with its manifest and place. Shar's cuts get their audio and their other fields."""
    for manifest in manifests:
        if manifest.kind == kind:
            items, tar = _json_items(manifest.path), _shar_audio(manifest.path)
            for place, item in _with_shar_fields(items, tar) if tar else items:
                yield manifest, place, item


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield cast(BinaryIO, stream)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: damaged, or not a lhotse manifest; prepare it again") from error


def _json_items(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    _check_size(path)
    with _opened(path) as stream:
        if path.name.endswith(_JSON_LINES):
            lines = ((f"{path}, line {number}", line) for number, line in enumerate(stream, 1) if line.strip())
            items = ((place, _parse(line, place)) for place, line in lines)
        else:
            whole = _parse(stream.read(), str(path))
            listed = whole if isinstance(whole, list) else [whole]
            items = ((f"{path}, item {number}", item) for number, item in enumerate(listed, 1))
        for place, item in items:
            if not isinstance(item, dict):
                raise InputError(f"{place}: not an item of a lhotse manifest; prepare it again")
            yield place, item


def _parse(text: bytes, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: damaged, or not JSON in UTF-8; prepare the manifest again") from error


def _check_size(path: Path) -> None:
    """Unpacking is far quicker than parsing, so a file past a limit is refused before it takes any memory."""
    size = lines = document = 0
    by_line = path.name.endswith(_JSON_LINES)
    with _opened(path) as stream:
        for chunk in iter(partial(stream.read, 1 << 20), b""):
            size += len(chunk)
            breaks = chunk.count(b"\n") if by_line else 0
            lines += breaks
            document = len(chunk) - chunk.rfind(b"\n") if breaks else document + len(chunk)
            if size > MAX_MANIFEST_BYTES:
                raise InputError(f"{path}: holds more than the limit of {MAX_MANIFEST_BYTES >> 30} GiB; split it")
            if lines > MAX_CLIPS:
                raise InputError(f"{path}: has more than the limit of {MAX_CLIPS:,} lines; split it")
            if document > MAX_DOCUMENT_BYTES:
                raise InputError(
                    f"{path}: has more than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB in one piece of JSON; "
                    "write it as .jsonl, with shorter items"
                )


def _shar_audio(cuts: Path) -> Path | None:
    """The tar with the audio of a Shar shard, or None if `cuts` is no such shard."""
    name = _SHAR_CUTS.fullmatch(cuts.name)
    tar = cuts.absolute().with_name(f"recording{name['shard'] or ''}.tar") if name else None
    return tar if tar and tar.is_file() else None


def _with_shar_fields(cuts: Iterator[tuple[str, dict[str, Any]]], tar: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Point each cut into the tar. lhotse's own reader would hold all the audio in memory."""
    audio = (name for name in tar_members(str(tar)) if not name.endswith((".json", ".nodata", ".nometa")))
    members = {posixpath.splitext(name)[0]: name for name in audio}
    fields: dict[Any, dict[str, Any]] = {}
    for path in sorted(tar.parent.glob("[!.]*.jsonl*")):
        field = path.name.split(".")[0]
        if field != "cuts" and path.name.startswith(f"{field}{''.join(tar.suffixes[:-1])}.jsonl"):
            for _, item in _json_items(path):
                if field in item:
                    fields.setdefault(str(item.get("cut_id")), {})[field] = item[field]
    for place, cut in cuts:
        with lhotse_errors(place):
            if cut["id"] not in members:
                raise InputError(f"{tar}: has no audio for the cut {cut['id']}; export the cuts to Shar again")
            channels = [channel for source in cut["recording"]["sources"] for channel in source["channels"]]
            source = {"type": "file", "channels": channels, "source": f"{tar}/{members[cut['id']]}"}
            cut["recording"]["sources"] = [source]
            cut["custom"] = (cut.get("custom") or {}) | fields.get(cut["id"], {})
        yield place, cut


@contextmanager
def lhotse_errors(place: str) -> Iterator[None]:
    """lhotse does not validate what it deserialises, so a malformed item can raise nearly anything."""
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{place}: lhotse needs the package {error.name} for this item; install it") from error
    except (AssertionError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"
        raise InputError(f"{place}: not a valid item of a lhotse manifest ({cause}); prepare it again") from error


def resolve_sources(item: Any, place: str, allow_pipes: bool) -> Any:
    """Check every audio source in a recording or a cut, however deep, and make its path absolute in place.

    Return a copy with only what determines the audio.
    """
    if isinstance(item, list):
        return [resolve_sources(part, place, allow_pipes) for part in item]
    if not isinstance(item, dict):
        return item
    if "source" in item:
        _resolve_source(item, place, allow_pipes)
    keys = (key for key in item if key not in _NOT_AUDIO)
    return {key: "" if key == "id" else resolve_sources(item[key], place, allow_pipes) for key in keys}


def _resolve_source(source: dict[str, Any], place: str, allow_pipes: bool) -> None:
    if source["type"] not in ("file", "command", "url") or not isinstance(source["source"], str):
        raise InputError(
            f"{place}: audio of the type {source['type']!r} cannot be read from here; "
            "keep Shar's cuts beside their recording tars, or write the audio with lhotse's save_audios"
        )
    if source["type"] == "file" and _URL.match(source["source"]):
        source["type"] = "url"
    if source["type"] == "file":
        source["source"] = str(Path(source["source"]).absolute())
    elif not allow_pipes:
        kind = "a command" if source["type"] == "command" else "a URL"
        raise InputError(f"{place}: a source of audio is {kind}; if you trust it, run with --allow-pipes")
