"""A challenge's label files: tables and ARFF files that name each clip by its file, without a folder that counts."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from pyparaling.audio.types import AUDIO_SUFFIXES
from pyparaling.data.clips import clean_label
from pyparaling.data.speakers import speaker_column
from pyparaling.data.splits import role_in_name
from pyparaling.io.arff import read_arff
from pyparaling.io.cells import column_key
from pyparaling.io.tables import NoHeaderError, Table, open_table
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

_FILE_COLUMNS = ("file_name", "filename", "file name", "filename_audio", "file", "name", "instance_name", "path")
_SPLIT_COLUMNS = ("split", "partition")
_LISTED_COLUMNS = 12


@dataclass
class Entry:
    """What the files say of one clip."""

    label: str | None = None
    speaker: str | None = None
    split: str | None = None
    columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Listing:
    path: Path
    table: Table
    file: str  # the keys of its columns
    speaker: str | None
    split: str | None

    @property
    def others(self) -> list[str]:
        """The columns that may hold labels."""
        return [
            key for key in map(column_key, self.table.header) if key not in ("", self.file, self.speaker, self.split)
        ]


def clip_name(file: str) -> str:
    """
    >>> [clip_name(name) for name in ("wav/test_1.wav", "test_1", "'test_1.wav'")]
    ['test_1', 'test_1', 'test_1']
    """
    path = PureWindowsPath(file.strip("'"))  # which takes both kinds of slash
    return path.stem if path.suffix.lower() in AUDIO_SUFFIXES else path.name


def read_label_files(
    own: Sequence[Path], options: DataOptions, names: Container[str]
) -> tuple[dict[str, Entry], set[str]]:
    """The entries of these names, and the other names that have a label.

    `own` are the files of the package. Those of --labels and --speakers are read with them.
    """
    entries: dict[str, Entry] = defaultdict(Entry)
    others = set()
    for listing, label in _with_label_columns(own, options):
        for row in listing.table.rows:
            name = clip_name(row.get(listing.file) or "")
            columns = {"label": label, "speaker": listing.speaker}
            facts = {fact: clean_label(row.get(column)) for fact, column in columns.items() if column}
            if name not in names:
                others |= {name} if name and facts.get("label") else set()
                continue
            entry = entries[name]
            for fact, value in facts.items():
                if value and (known := getattr(entry, fact)) not in (None, value):
                    raise InputError(f"{row.place}: {name} has the {fact} {value!r}, and {known!r} too; keep one")
                setattr(entry, fact, value or getattr(entry, fact))
            entry.split = entry.split or role_in_name(row.cells.get(listing.split or "") or listing.path.stem)
            entry.columns |= {key: row.cells[key] for key in listing.others if clean_label(row.cells.get(key))}
            if listing.speaker and entry.speaker:  # so that --speaker-column finds it
                entry.columns[listing.speaker] = entry.speaker
    return dict(entries), others


def _with_label_columns(own: Sequence[Path], options: DataOptions) -> Iterator[tuple[_Listing, str | None]]:
    listings = []
    for path in own:
        try:
            listings.append(_listing(path, options))
        except NoHeaderError as error:
            # A package may also have a table of its speakers or its classes, or features without names.
            if len(own) == 1 or (role_in_name(path.stem) and path.suffix.lower() != ".arff"):
                raise
            log.warning("a file is not read: %s", error)
    tables = [listing for listing in listings if listing.path.suffix.lower() != ".arff"]
    label = _label_column(tables or listings, options) if listings else None
    for listing in listings:
        if label in listing.others:
            yield listing, label
        else:  # an ARFF file calls the label of a table `class`, which is clear if the package has one task
            is_clear = listing not in tables and len({key for table in tables for key in table.others}) <= 1
            yield listing, listing.others[0] if is_clear and len(listing.others) == 1 else None
    for listing in (_listing(path, options) for path in options.label_tables):
        if label in listing.others or len(listing.others) == 1:
            yield listing, label if label in listing.others else listing.others[0]
        else:
            yield listing, _label_column([listing], options)
    for listing in (_listing(path, options) for path in options.speaker_tables):
        if not listing.speaker:
            raise InputError(f"{listing.path}: has no column of speakers; name it with --speaker-column")
        yield listing, None


def _label_column(listings: Sequence[_Listing], options: DataOptions) -> str | None:
    found = list(dict.fromkeys(key for listing in listings for key in listing.others))
    if (named := column_key(options.column("label"))) in found:
        return named
    if len(found) > 1 or (found and "label" in options.columns):
        columns = some_of(found, _LISTED_COLUMNS)
        raise InputError(f"{listings[0].path}: the labels have the columns {columns}; choose one with --label-column")
    return found[0] if found else None


def _listing(path: Path, options: DataOptions) -> _Listing:
    names = (*filter(None, [options.columns.get("file")]), *_FILE_COLUMNS)
    if path.suffix.lower() == ".arff":
        table = read_arff(path, [*options.columns.values(), "speaker"], options.encoding)
        if not any(map(table.has, names)):
            raise NoHeaderError(f"{path}: has no attribute called name; pass its own as --file-column")
    else:
        try:
            header, rows = open_table(path, [names], options.encoding)
        except NoHeaderError as error:
            raise NoHeaderError(f"{error}, or pass --file-column") from error
        table = Table(header, list(rows))
    cells = [row.cells for row in table.rows]
    speakers = [speaker_column(cells, options), speaker_column(cells, DataOptions()), "speaker"]

    def first(*choices: str | None) -> str | None:
        return next((column_key(name) for name in choices if name and table.has(name)), None)

    return _Listing(path, table, str(first(*names)), first(*speakers), first(options.column("split"), *_SPLIT_COLUMNS))
