"""Vectors as CSV, npz or ARFF, for tools that do not read arks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyparaling.embed.vectors import open_vectors
from pyparaling.io.cells import to_number, write_csv
from pyparaling.io.text import read_pairs
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import replacing

_MAX_NUMBERED_CLASSES = 10  # more distinct numbers than this are taken for a regression target


@dataclass(frozen=True)
class _Sheet:
    keys: list[str]
    speakers: list[str]  # empty where unknown, as are labels
    labels: list[str]
    columns: list[str]
    vectors: Floats  # keys × columns

    def rows(self) -> Iterator[tuple[str, str, str, Floats]]:
        return zip(self.keys, self.speakers, self.labels, self.vectors, strict=True)


def export_vectors(source: Path, path: Path, force: bool = False) -> None:
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"{path}: the format is not known; end the name with {', '.join(_WRITERS)} or .onnx")
    if path.exists() and not force:
        raise InputError(f"{path}: exists; choose another name, or pass --force")
    vectors, folder = open_vectors(source), source if source.is_dir() else source.parent
    keys = list(vectors.index)
    speakers, labels = (read_pairs(folder / n) if (folder / n).is_file() else {} for n in ("utt2spk", "utt2label"))
    sheet = _Sheet(
        keys,
        ["" if speakers.get(key, key) == key else speakers[key] for key in keys],
        [labels.get(key, "") for key in keys],
        vectors.columns,
        vectors.matrix(keys),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        writer(sheet, draft)


def _csv(sheet: _Sheet, path: Path) -> None:
    rows = ([key, speaker, label, *vector] for key, speaker, label, vector in sheet.rows())
    write_csv(path, ["id", "speaker", "label", *sheet.columns], rows)


def _npz(sheet: _Sheet, path: Path) -> None:
    with path.open("wb") as stream:
        np.savez(stream, **vars(sheet))


def _arff(sheet: _Sheet, path: Path) -> None:
    """Write Weka's format as openSMILE does: the clip's name comes first, and its class last."""
    classes = sorted(set(sheet.labels) - {""})
    are_numbers = all(to_number(label) is not None and "," not in label for label in classes)
    numeric = not classes or (are_numbers and len(classes) > _MAX_NUMBERED_CLASSES)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as stream:
        stream.write("@relation pyparaling\n\n@attribute name string\n")
        stream.writelines(f"@attribute {_quoted(column)} numeric\n" for column in sheet.columns)
        kind = "numeric" if numeric else f"{{{','.join(map(_quoted, classes))}}}"
        stream.write(f"@attribute class {kind}\n\n@data\n")
        for key, _, label, vector in sheet.rows():
            last = "?" if not label else label if numeric else _quoted(label)
            stream.write(f"{_quoted(key)},{','.join(map(str, vector))},{last}\n")


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


_WRITERS: dict[str, Callable[[_Sheet, Path], None]] = {".csv": _csv, ".npz": _npz, ".arff": _arff}
