"""JSON lines, as NeMo, EmoBox and Hugging Face write them: each line is an object, and its keys are the columns."""

import json
import re
from collections.abc import Iterator

from pyparaling.base.cells import column_key
from pyparaling.base.errors import InputError
from pyparaling.base.grids.grid import Records, check_lines, check_table_size
from pyparaling.base.text_files import TextFile

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class JsonLines:
    decimal_comma = False

    def __init__(self, file: TextFile) -> None:
        check_lines(file)
        rows = sum(1 for line in file.lines() if line.strip())
        check_table_size(file.path, rows)
        self.file, self.place = file, f"{file.path}, line"
        self._names: dict[str, str] = {}  # by column key
        for _, entry in self._entries():
            for name in entry:
                self._names.setdefault(column_key(name), name.strip())
            check_table_size(file.path, rows, rows * len(self._names))
        self.top = [list(self._names.values())]

    def below(self, header_index: int) -> tuple[list[str], Records]:
        return self.top[0], self._records()

    def _records(self) -> Records:
        for number, entry in self._entries():
            by_key = {column_key(name): _as_text(value) for name, value in entry.items()}
            if any(by_key.values()):
                yield number, [by_key.get(key, "") for key in self._names]

    def _entries(self) -> Iterator[tuple[int, dict[str, object]]]:
        # Numbers stay as they were typed. Python and pandas write NaN for a missing value.
        decoder = json.JSONDecoder(
            parse_int=str,
            parse_float=str,
            parse_constant=lambda name: None if name == "NaN" else name,
            object_pairs_hook=_without_repeats,
        )
        for number, line in enumerate(self.file.lines(), 1):
            if not line.strip():
                continue
            try:
                entry = decoder.decode(line.strip())
                if not isinstance(entry, dict):
                    raise ValueError("it has no braces around it")
                if "\\u" in line and any(_NOT_TEXT.search(name + _as_text(value)) for name, value in entry.items()):
                    raise ValueError("an escape in it is not a character")
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                raise InputError(
                    f"{self.place} {number}: not a JSON object ({cause}); "
                    'write one on each line, such as {"file": "a.wav", "label": "sad"}'
                ) from error
            yield number, entry


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len({column_key(name) for name, _ in pairs}) < len(pairs):
        raise ValueError("it has a key twice")
    return dict(pairs)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
