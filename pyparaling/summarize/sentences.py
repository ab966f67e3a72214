"""SENTENCES: a table, lhotse manifests or plain audio, read as timed sentences; and the table that a run writes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from pyparaling.audio.loader import read_blocks
from pyparaling.audio.types import SAMPLE_RATE, Audio
from pyparaling.data.clips import MAX_CLIPS, clean_label
from pyparaling.data.loading import load_data
from pyparaling.data.manifests import holds_manifests, read_supervised
from pyparaling.data.places import END_COLUMNS, seconds_in
from pyparaling.data.table import TEXT_FIELDS, AudioFinder, require_named_columns
from pyparaling.data.walk import is_audio_input
from pyparaling.embed.extractor import windows_of
from pyparaling.features.cutting import Span, equal_parts
from pyparaling.features.recording import foreground
from pyparaling.features.spectra import FRAMES_PER_SECOND
from pyparaling.features.vad import speech_segments
from pyparaling.io.cells import column_key, to_number, write_csv
from pyparaling.io.tables import NoHeaderError, Row, open_table
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import InputError, log
from pyparaling.settings.common import DataOptions
from pyparaling.summarize.documents import Sentence

MAX_SECONDS = 1_000_000
ADDED = ("score", "selected")  # the columns that a run writes
_HEADER = ("document", "start", "end", "speaker", "file", "label")  # for sources that are not tables
_START_COLUMNS, _END_COLUMNS = ("start", "start_ms"), (*END_COLUMNS, "end_ms", "duration", "duration_ms")
_LABEL_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_PAUSE_SECONDS, _LONGEST_SECONDS = 0.3, 20.0
_IMPLAUSIBLE_SECONDS = 200
_WRONG_UNIT = "if the times are milliseconds, end their columns' names in _ms; convert other units to seconds"
_CONVINCING_SECONDS = 1.0  # the detector often takes the onset of a tone or a vowel for a moment of speech
_SURROUNDING_SECONDS, _MARGIN_STEPS = 60, 8  # for cutting by loudness
_Place = tuple[str, float, float]  # a document, a start and an end


@dataclass(frozen=True)
class SentenceSource:
    path: Path
    options: DataOptions
    use_audio: bool = True

    def open(self) -> tuple[Sequence[str], Iterator[Sentence]]:
        """Return the names of the sentences' cells, and the sentences one at a time."""
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or folder")
        if holds_manifests(self.path):
            return _HEADER, self._checked(_from_manifests(self.path, self.options))
        if self.path.is_dir() or is_audio_input(self.path):
            return _HEADER, self._checked(_from_audio(self.path, self.options))
        header, sentences = _open_sentence_table(self.path, self.options)
        return header, self._checked(sentences)

    def read(self) -> list[Sentence]:
        return [sentence._replace(cells=()) for sentence in self.open()[1]]

    def _checked(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        count = implausible = 0
        for count, sentence in enumerate(sentences, 1):
            if count > MAX_CLIPS:
                raise InputError(f"{self.path}: holds more than the limit of {MAX_CLIPS:,} sentences; split it")
            implausible += sentence.end - sentence.start > _IMPLAUSIBLE_SECONDS and sentence.end % 1 == 0
            yield sentence if self.use_audio else sentence._replace(audio=None)
        if implausible > count / 2 > 1:
            raise InputError(f"{self.path}: most of its sentences would last minutes; {_WRONG_UNIT}")
        if not count:
            raise InputError(f"{self.path}: holds no sentences; add a row for each one")


def _from_manifests(source: Path, options: DataOptions) -> Iterator[Sentence]:
    for clip, segment in read_supervised(source, options):
        place, name = (
            f"{source}, {clip.key}",
            str((segment.custom or {}).get("document", unquote(segment.recording_id))),
        )
        start, end = segment.start, segment.end
        _check_times(start, end, place)
        audio = clip.audio if options.channel is None else replace(clip.audio, channel=options.channel)
        cells = [name, start, end, clip.speaker, audio.source, clip.label]
        label = _parse_label(clip.label, place)
        yield Sentence(name, start, end, clip.speaker, label, audio, clip.split, clip.fold, clip.text, cells)


def _from_audio(source: Path, options: DataOptions) -> Iterator[Sentence]:
    for clip in load_data(source, options):
        name, spans = unquote(clip.key, errors="backslashreplace"), speech_spans(clip.audio)
        for span in spans or loud_spans(clip.audio):
            start, end = (clip.audio.start + time for time in span)
            audio = replace(clip.audio, start=start, end=end)
            cells = [name, start, end, clip.speaker, audio.source, None]
            yield Sentence(name, start, end, clip.speaker, audio=audio, cells=cells, is_speech=bool(spans))


def speech_spans(audio: Audio) -> list[Span]:
    """The start and end of each sentence, in seconds, by voice activity detection."""
    segments = list(speech_segments(read_blocks(audio), min_pause=_PAUSE_SECONDS, max_length=_LONGEST_SECONDS))
    is_convincing = any(end - start >= _CONVINCING_SECONDS for start, end in segments)
    return [(round(start, 3), round(end, 3)) for start, end in segments if is_convincing]


def loud_spans(audio: Audio) -> list[Span]:
    log.warning("%s: holds no speech that lasts a second, so it is cut wherever it is quiet", audio.source)
    spans, offset = list[Span](), 0.0
    for samples in windows_of(read_blocks(audio), _SURROUNDING_SECONDS * SAMPLE_RATE):
        edges = np.flatnonzero(np.diff(foreground(samples, _MARGIN_STEPS), prepend=0, append=0)) / FRAMES_PER_SECOND
        spans += (offset + edges.clip(max=len(samples) / SAMPLE_RATE)).round(3).reshape(-1, 2).tolist()
        offset += len(samples) / SAMPLE_RATE
    return [part for span in spans for part in equal_parts(span, _LONGEST_SECONDS)]


def _open_sentence_table(path: Path, options: DataOptions) -> tuple[list[str], Iterator[Sentence]]:
    """Return the header, and the sentences one at a time."""
    required = [
        options.column("document"),
        options.columns.get("start", _START_COLUMNS),
        options.columns.get("end", _END_COLUMNS),
    ]
    try:
        header, rows = open_table(path, required, options.encoding, keys_of=_keys)
    except NoHeaderError as error:
        raise InputError(f"{error}, or pass --document-column, --start-column and --end-column") from error
    keys, finder = _keys(header), AudioFinder(path.absolute().parent)
    require_named_columns(path, header, options)
    may_be_run = set(ADDED) <= set(header) and not set(ADDED) & set(options.columns.values())

    @lru_cache(maxsize=1024)
    def located(file: str) -> str:
        return finder.path(finder.relative_name(file))

    def sentence(row: Row) -> Sentence:
        document, start, end = _span(row, keys, options)
        file, speaker, label, split, fold, text = (row.get(options.column(name)) for name in ("file", *TEXT_FIELDS))
        speaker = speaker and normalised(speaker)
        value = _parse_label(label, row.place)
        audio = Audio(located(file), start, end, options.channel) if file else None
        cells = [str(row.cells.get(key, "")) for key in keys]
        from_run = may_be_run and (result := _result(row, keys, header)) is not None and 0 <= result[0] <= 1
        return Sentence(document, start, end, speaker, value, audio, split, fold, text, cells, from_run)

    return header, map(sentence, rows)


def _keys(header: Sequence[str]) -> list[str]:
    """Return each column's key in a row. An added column leaves its key to one of the user's, such as `Score`."""
    taken = {column_key(name) for name in header if name not in ADDED}
    return [f"added {name}" if name in ADDED and name in taken else column_key(name) for name in header]


def _span(row: Row, keys: Sequence[str], options: DataOptions) -> _Place:
    end_column = options.columns.get("end") or next((name for name in _END_COLUMNS if name in keys), "end")
    start_column = options.columns.get("start") or next((name for name in _START_COLUMNS if name in keys), "start")
    document = row.get(options.column("document"))
    start, end = seconds_in(row, start_column), seconds_in(row, end_column)
    if document is None or start is None or end is None:
        raise InputError(f"{row.place}: needs a document, a start and an end; fill the cells or delete the row")
    if end_column.startswith("duration"):
        end = round(start + end, 9)
    _check_times(start, end, row.place)
    return normalised(document), start, end


def _check_times(start: float, end: float, place: str) -> None:
    if end < start:
        raise InputError(f"{place}: ends at {end:g} s, before its start at {start:g} s; correct the times")
    if end > MAX_SECONDS:
        raise InputError(f"{place}: ends past the limit of {MAX_SECONDS:,} s from the document's start; {_WRONG_UNIT}")


def _parse_label(cell: str | None, place: str) -> float | None:
    text = clean_label(cell)
    if text is None:
        return None
    value = _LABEL_WORDS.get(text.lower(), to_number(text))
    if value not in (0, 1):
        raise InputError(f"{place}: the label is {text!r}; write 1 for a sentence in the summary, and 0 for others")
    return value


def read_run_table(path: Path, options: DataOptions) -> Iterator[tuple[_Place, tuple[float, bool]]]:
    """Yield each sentence of a run with its score and whether it is selected."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; name the output of `summarize run`")
    header, rows = open_table(path, ADDED, keys_of=_keys)
    keys = _keys(header)
    # The options describe the table of labels, whose columns the run need not share.
    shared = {ours: name for ours, name in options.columns.items() if column_key(name) in keys}
    options = replace(options, columns=shared)
    for row in rows:
        result = _result(row, keys, header)
        if result is None:
            raise InputError(f"{row.place}: needs a score, and 0 or 1 as selected; run the summariser again")
        yield _span(row, keys, options), result


def _result(row: Row, keys: Sequence[str], header: Sequence[str]) -> tuple[float, bool] | None:
    score_key, selected_key = (keys[header.index(name)] if name in header else name for name in ADDED)
    score, selected = row.number(score_key), row.get(selected_key)
    return (score, selected == "1") if score is not None and selected in ("0", "1") else None


def write_run_table(
    path: Path, header: Sequence[str], rows: Iterable[tuple[Sentence, float, bool]], replace_results: bool
) -> None:
    """Write each sentence's cells, then its score and whether it is selected.

    With `replace_results`, the input's `score` and `selected` come from an earlier run and are dropped. Otherwise a
    column with exactly such a name is the user's, and is kept under a new one.
    """
    kept = [index for index, name in enumerate(header) if name and not (replace_results and name in ADDED)]
    names = [_unused_name(header[index], header) if header[index] in ADDED else header[index] for index in kept]
    cells = (
        [*(sentence.cells[index] for index in kept), round(score, 6), int(selected)]
        for sentence, score, selected in rows
    )
    write_csv(path, [*names, *ADDED], cells)


def _unused_name(name: str, header: Sequence[str]) -> str:
    renamed = name
    while renamed in map(column_key, header):
        renamed = f"input_{renamed}"
    log.warning("the column %s is kept as %s, since the summariser writes one of that name", name, renamed)
    return renamed
