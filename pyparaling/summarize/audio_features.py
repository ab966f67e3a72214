"""What is measured in a document's audio: prosody, and on request an extractor's embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import Audio, probe, read_blocks, read_samples
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import thread_map
from pyparaling.embed.extractor import Extractor
from pyparaling.summarize.documents import Document
from pyparaling.summarize.model import DocumentFeatures
from pyparaling.summarize.prosody import prosody

MAX_SENTENCE_SECONDS = 600


def check_audio(document: Document) -> None:
    """Check quickly that each file opens, and that it is long enough for its last sentence."""
    last: dict[Audio, Audio] = {}
    for sentence in sorted(document.sentences, key=lambda sentence: sentence.end):
        if sentence.audio:
            last[replace(sentence.audio, start=0.0, end=None)] = sentence.audio
    for audio in last.values():
        probe(replace(audio, start=0.0))
    if document.durations.max() > MAX_SENTENCE_SECONDS:
        raise InputError(f"{document.name}: a sentence is longer than the limit of {MAX_SENTENCE_SECONDS} s; split it")


def measure_audio(
    document: Document, extractor: Extractor | None, threads: int, on_sentence: Callable[[], object]
) -> DocumentFeatures:
    """`on_sentence` is called after each sentence, to show progress."""
    segments, rows = [clip.audio for clip in document.clips()], []
    # Praat is not safe to call from two threads, so the other thread only reads the audio.
    for samples in thread_map(read_samples, segments, 1):
        rows.append(prosody(samples))
        on_sentence()
    return DocumentFeatures(document, np.array(rows), _embeddings(segments, extractor, threads) if extractor else None)


def _embeddings(segments: Sequence[Audio], extractor: Extractor, threads: int) -> Floats:
    from pyparaling.embed.extraction import extract  # imports torch

    return extract(extractor, [read_blocks(audio) for audio in segments], extractor.recommended, threads)
