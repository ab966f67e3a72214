"""Measuring the audio of documents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyparaling.base.audio import Audio, probe, read_blocks, read_samples
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import thread_map
from pyparaling.base.progress import progress_bar
from pyparaling.embed.extractor import Extractor
from pyparaling.summarize.documents import Document
from pyparaling.summarize.model import Heard
from pyparaling.summarize.prosody import prosody

MAX_SENTENCE_SECONDS = 600


def check_audio(document: Document) -> None:
    """Quickly, before any work: that each file opens, and reaches to its last sentence."""
    last: dict[tuple[str, int | None], Audio] = {}
    for sentence in sorted(document.sentences, key=lambda sentence: sentence.end):
        if sentence.audio:
            last[sentence.audio.source, sentence.audio.channel] = sentence.audio
    for audio in last.values():
        probe(replace(audio, start=0.0))
    if document.durations.max() > MAX_SENTENCE_SECONDS:
        raise InputError(f"{document.name}: a sentence is longer than the limit of {MAX_SENTENCE_SECONDS} s; cut it")


def listen(documents: Sequence[Document], extractor: Extractor | None, threads: int) -> list[Heard]:
    heard = []
    with progress_bar("prosody", sum(len(document.sentences) for document in documents)) as bar:
        for document in documents:
            sounds, rows = [clip.audio for clip in document.clips()], []
            # Praat is not safe to call from two threads, so they only read for it.
            for samples in thread_map(read_samples, sounds, 1):
                rows.append(prosody(samples))
                bar.update()
            heard.append(
                Heard(document, np.array(rows), _embeddings(sounds, extractor, threads) if extractor else None)
            )
    return heard


def _embeddings(sounds: Sequence[Audio], extractor: Extractor, threads: int) -> np.ndarray:
    from pyparaling.embed.extraction import extract  # imports torch

    return extract(extractor, [read_blocks(audio) for audio in sounds], extractor.recommended, threads)
