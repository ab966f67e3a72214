"""A summary for the ear and the eye: a WAV, Audacity labels and a page; and its scores as a table."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from pyparaling.base.audio import SAMPLE_RATE, read_blocks
from pyparaling.base.stored import Json
from pyparaling.report.pages import write_page
from pyparaling.report.tables import ReportTable
from pyparaling.summarize.documents import Document, Sentence
from pyparaling.summarize.scores import MEASURES, Summary

_GAP_SECONDS = 0.3
_LONGEST_STEM = 150
_HEADINGS = ("precision", "recall", "F", "ROC AUC", "share kept", "time kept")


def write_summaries(documents: Sequence[Document], summaries: Sequence[Summary], folder: Path, note: str) -> None:
    shown = []
    for document, (scores, selected) in zip(documents, summaries, strict=True):
        chosen, stem = [document.sentences[place] for place in np.flatnonzero(selected).tolist()], _stem(document.name)
        labels = (f"{own.start:.6f}\t{own.end:.6f}\t{' '.join((own.speaker or 'summary').split())}\n" for own in chosen)
        (folder / f"{stem}.labels.txt").write_text("".join(labels), "utf-8", "backslashreplace")
        audible = bool(chosen) and document.has_audio
        offsets = _write_wav(chosen, folder / f"{stem}.summary.wav") if audible else [0.0] * len(chosen)
        shown.append(
            {
                "name": document.name,
                "wav": quote(f"{stem}.summary.wav") if audible else None,
                "length": max(float(document.ends.max()), 1e-3),
                "speech": float(document.durations.sum()),
                "kept": float(document.durations[selected].sum()),
                "others": [
                    (own, score)
                    for own, score, kept in zip(document.sentences, scores, selected, strict=True)
                    if not kept
                ],
                "chosen": list(zip(chosen, scores[selected], offsets, strict=True)),
            }
        )
    write_page(folder / "summary.html", "summary.html", documents=shown, note=note, clock=_clock)


def score_table(result: Json) -> ReportTable:
    def cell(figure: Json) -> str:
        bounds = " ({:.2f}-{:.2f})".format(*figure["interval"]) if figure["interval"] else ""
        return f"{figure['score']:.3f}{bounds}"

    rows = [[name, *(cell(figures[measure]) for measure in MEASURES)] for name, figures in result["systems"].items()]
    title = f"{result['sentences']} sentences of {result['documents']} document(s)"
    title += "; 95% intervals over documents" * (result["documents"] > 1)
    return ReportTable("summary", title, ["system", *_HEADINGS], rows)


def held_out_table(record: Json) -> ReportTable:
    rows = [
        [
            view,
            tried["kind"],
            "chosen" * (record["designs"][view].items() <= tried.items()),
            str(tried["bins"]),
            f"{tried['memory']:g}",
        ]
        + [f"{tried[measure]:.3f}" for measure in ("f", "auc", "kept")]
        for view, entries in record["held_out"].items()
        for tried in entries
    ]
    header = ["features", "model", "", "L", "memory", "F", "ROC AUC", "share kept"]
    return ReportTable("held_out", "On held-out documents, which made the choices", header, rows, labels=3)


def _stem(name: str) -> str:
    """A document's name may hold slashes and dots, and must not lead out of the folder."""
    stem = quote(name, safe="+,=@", errors="surrogateescape")
    stem = "%2E" + stem[1:] if stem.startswith(".") else stem
    return stem if len(stem) <= _LONGEST_STEM else f"{stem[:_LONGEST_STEM]}-{sha256(stem.encode()).hexdigest()[:12]}"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02d}"


def _write_wav(chosen: Sequence[Sentence], path: Path) -> list[float]:
    """Where each sentence starts in the WAV. What two sentences of one recording share is heard once."""
    offsets, reached, source = list[float](), 0.0, None
    with path.open("wb") as stream, soundfile.SoundFile(stream, "w", SAMPLE_RATE, 1, "PCM_16", format="WAV") as wav:
        for sentence in chosen:
            audio = sentence.audio
            assert audio
            if source != (audio.source, audio.channel) or sentence.start > reached:
                wav.write(np.zeros(int(_GAP_SECONDS * SAMPLE_RATE) * bool(offsets), np.float32))
                reached, source = sentence.start, (audio.source, audio.channel)
            offsets.append(wav.frames / SAMPLE_RATE - (reached - sentence.start))
            if sentence.end > reached:
                for block in read_blocks(replace(audio, start=reached)):
                    wav.write(block.clip(-1, 1))
                reached = sentence.end
    return offsets
