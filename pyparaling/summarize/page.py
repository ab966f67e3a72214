"""The files that present summaries: audio and Audacity labels for each document, and the HTML pages."""

import re
import wave
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pyparaling.audio.loader import read_blocks
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.report.pages import unused_name, write_page
from pyparaling.report.sounds import mp3
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError
from pyparaling.summarize.budget import PAUSE_SECONDS, Budget, costs, passed_over
from pyparaling.summarize.documents import Document, Sentence, Summary

PAGE_FILE = "summary.html"
SENTENCES_PER_PAGE, DOCUMENTS_PER_PAGE = 20_000, 200  # more would make a browser slow
_MAX_WAV_HOURS = 36  # a WAV holds 4 GiB
_MAX_STEM = 150  # bytes
_UNSAFE = re.compile(r'^\.|[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]')


@dataclass(frozen=True)
class _Section:
    """One document on a page. Sentences are named by their indices."""

    document: Document
    scores: list[float]
    chosen: dict[int, float]  # with the second at which each starts in the WAV
    passed_over: dict[int, float]  # with the seconds of the budget that were left at its turn
    cut_off: float | None  # the score that decided, if one did
    budget: float | None  # seconds
    by_prosody: bool
    stem: str  # of its files
    heard: list[float]  # the second at which each sentence starts in the recording, if there is audio


class SummaryWriter:
    """Takes one document at a time, and keeps only those of the current page."""

    def __init__(self, folder: Path, budget: Budget | None) -> None:
        self._folder, self._budget, self._stems = folder, budget, set[str]()
        self._sections: list[_Section] = []
        self._page = 1

    def add(self, document: Document, summary: Summary, threshold: float | None, by_prosody: bool) -> None:
        """`threshold` is the ranker's, which decides when there is no budget."""
        shown = sum(len(section.scores) for section in self._sections)
        is_full = shown + len(document.sentences) > SENTENCES_PER_PAGE or len(self._sections) == DOCUMENTS_PER_PAGE
        if self._sections and is_full:
            self.write_page(has_next=True)
        scores, selected = summary
        indices, stem = np.flatnonzero(selected).tolist(), self._stem(document.name)
        chosen = [document.sentences[index] for index in indices]
        _write_labels(chosen, self._folder / f"{stem}.labels.txt")
        cut_off, seconds, skipped, pause = threshold, None, {}, PAUSE_SECONDS
        if self._budget:
            cut_off = float(scores[selected].min()) if chosen else None
            seconds = self._budget.seconds_for(document.durations)
            each, whole = costs(document, self._budget)
            # What is left for a sentence's own speech, after its pause.
            skipped = {n: left - (whole - seconds) for n, left in passed_over(scores, each, selected, whole).items()}
            spare = max(seconds - float(document.durations[selected].sum()), 0)
            pause = min(pause, spare / max(len(chosen) - 1, 1))  # so that the audio keeps the budget
        offsets, heard = [0.0] * len(chosen), list[float]()
        if document.has_audio:
            offsets = _write_wav(chosen, pause, self._folder / f"{stem}.summary.wav") if chosen else []
            recording = mp3(_joined(document.sentences, PAUSE_SECONDS, heard))
            (self._folder / f"{stem}.recording.mp3").write_bytes(recording)
        starts = dict(zip(indices, offsets, strict=True))
        self._sections.append(
            _Section(document, scores.tolist(), starts, skipped, cut_off, seconds, by_prosody, stem, heard)
        )

    def _stem(self, name: str) -> str:
        """A document's name may hold slashes and dots, and must not lead out of the folder or to another's files."""
        plain = _UNSAFE.sub("_", name).encode()[:_MAX_STEM].decode(errors="ignore")
        return unused_name(plain, "{} ({})", self._stems)

    def write_page(self, has_next: bool) -> None:
        write_page(
            self._folder / _page_name(self._page),
            "summary.html",
            sections=self._sections,
            has_budget=self._budget is not None,
            previous_page=_page_name(self._page - 1) if self._page > 1 else None,
            next_page=_page_name(self._page + 1) if has_next else None,
        )
        self._sections, self._page = [], self._page + 1


def _page_name(number: int) -> str:
    return PAGE_FILE if number == 1 else f"summary-{number}.html"


def _write_labels(chosen: Sequence[Sentence], path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as labels:
        for sentence in chosen:
            name = " ".join((sentence.speaker or "summary").split())
            labels.write(f"{sentence.start:.6f}\t{sentence.end:.6f}\t{name}\n")


def _write_wav(chosen: Sequence[Sentence], pause: float, path: Path) -> list[float]:
    """Return the second at which each sentence starts in it."""
    if sum(sentence.end - sentence.start + pause for sentence in chosen) > _MAX_WAV_HOURS * 3600:
        raise InputError(
            f"{chosen[0].document}: its summary is longer than a WAV's {_MAX_WAV_HOURS} hours; pass a smaller --budget"
        )
    offsets: list[float] = []
    # Unlike soundfile, wave reports a full disk as an OSError with its cause.
    with path.open("wb") as stream, wave.open(stream, "wb") as wav:
        wav.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for block in _joined(chosen, pause, offsets):
            wav.writeframesraw(np.rint(block * 32768).clip(-32768, 32767).astype(np.int16).tobytes())
    return offsets


def _joined(sentences: Sequence[Sentence], pause: float, offsets: list[float]) -> Iterator[Floats]:
    """Their audio in turn, and only once where two overlap. `offsets` gets the second at which each starts."""
    samples, reached, track = 0, 0.0, None
    for sentence in sentences:
        audio = sentence.audio
        assert audio
        if track != (own := replace(audio, start=0.0, end=None)) or sentence.start > reached:
            if offsets:
                yield (silence := np.zeros(int(pause * SAMPLE_RATE)))
                samples += len(silence)
            reached, track = sentence.start, own
        overlap = reached - sentence.start
        offsets.append(samples / SAMPLE_RATE - overlap)
        if sentence.end > reached:
            for block in read_blocks(replace(audio, start=audio.start + overlap)):
                yield block
                samples += len(block)
            reached = sentence.end
