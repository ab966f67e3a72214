"""Sentences kept in a temporary file, so that only one document at a time is in memory."""

import hashlib
import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from pyparaling.base.errors import InputError
from pyparaling.summarize.documents import Document, Sentence

_IN_MEMORY_BYTES = 4 << 20  # a smaller table never touches the disk


class SentenceSpool:
    """Gives the sentences back in their order, or by document. Rows of different documents may be mixed."""

    def __init__(self, sentences: Iterable[Sentence], file: IO[bytes]) -> None:
        self._file, self._offsets, self._rows = file, array("q", [0]), dict[str, "array[int]"]()
        self.has_audio = False
        state = hashlib.sha256()
        for index, sentence in enumerate(sentences):
            self._append(pickle.dumps(sentence))  # safe, since only this process can reach the file
            self._rows.setdefault(sentence.document, array("i")).append(index)
            self.has_audio |= sentence.audio is not None
            state.update(ascii(sentence).encode())
        self.fingerprint = state.hexdigest()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Sentence]:
        return map(self._sentence, range(len(self)))

    def documents(self) -> Iterator[Document]:
        """Yield the documents in the order in which they first appear."""
        for rows in self._rows.values():
            yield Document.from_rows((index, self._sentence(index)) for index in rows)

    def _append(self, record: bytes) -> None:
        try:
            self._file.write(record)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: cannot hold a copy of the sentences ({error.strerror}); "
                "free some space, or name another folder in TMPDIR"
            ) from error
        self._offsets.append(self._offsets[-1] + len(record))

    def _sentence(self, index: int) -> Sentence:
        self._file.seek(self._offsets[index])
        sentence: Sentence = pickle.loads(self._file.read(self._offsets[index + 1] - self._offsets[index]))
        return sentence


@contextmanager
def spooled(sentences: Iterable[Sentence]) -> Iterator[SentenceSpool]:
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    try:
        yield SentenceSpool(sentences, file)
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()
