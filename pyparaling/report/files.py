"""The files of a study: results.json, predictions, tables, figures and the report."""

import base64
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import matplotlib
import numpy as np

from pyparaling.data.clips import split_role
from pyparaling.data.columns import kept_columns
from pyparaling.diagnostics.findings import Findings
from pyparaling.io.cells import write_csv
from pyparaling.io.stored import read_record, write_record
from pyparaling.report.drawing import STYLE, save_pdf
from pyparaling.report.figures import result_figures
from pyparaling.report.pages import embedded, linked, write_page
from pyparaling.report.result_tables import marked, result_tables
from pyparaling.report.study_figures import study_figures
from pyparaling.report.study_tables import data_tables
from pyparaling.report.wording import audit_summary, caveats, explanation_summary, method, provenance, verdict
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import some_of
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.model import digits_for
from pyparaling.scoring.results import Results
from pyparaling.scoring.scorer import POSTERIOR_DIGITS

log = logging.getLogger(__name__)

RESULTS_FILE = "results.json"
REPORT_FILES = (RESULTS_FILE, "predictions.csv", "report.html")


@dataclass(frozen=True)
class ReportSettings:
    keep_columns: tuple[str, ...] = ()
    audit: bool = True  # measure the audio
    embed_audio: bool = False


def read_results(folder: Path) -> Results:
    return Results.from_json(read_record(folder / RESULTS_FILE, "results"))


def write_findings(findings: Findings, folder: Path, home: Path, settings: ReportSettings) -> None:
    """Write into `folder`, which will be moved to `home`."""
    results = findings.results
    tables = [*result_tables(results), *marked(data_tables(findings), results)]
    write_record(folder / RESULTS_FILE, "results", results.to_json())
    _write_predictions(findings, folder / "predictions.csv", settings.keep_columns)
    _write_speakers(findings, folder / "speaker_predictions.csv")
    _write_submission(findings, folder / "submission.csv")
    (folder / "tables").mkdir()
    for table in tables:
        write_csv(folder / "tables" / f"{table.name}.csv", table.header, table.rows)
        for suffix, text in (("md", table.markdown()), ("tex", table.latex())):
            (folder / "tables" / f"{table.name}.{suffix}").write_text(text, "utf-8", "backslashreplace")
    words = {"verdict": verdict(results), "caveats": caveats(results), "method": method(results)}
    words |= {"audit": audit_summary(results), "heard": explanation_summary(results), "provenance": provenance(results)}
    listed = {error.id for error in results.errors or []}
    audio = {clip.key: clip.audio for clip in findings.dataset.clips if clip.key in listed}
    sounds = {key: embedded(own) if settings.embed_audio else linked(own, home) for key, own in audio.items()}
    pictures = {name: picture for name, *picture in _write_figures(findings, folder / "figures")}
    by_name = {table.name: table for table in tables}
    parts = {"tables": by_name, "pictures": pictures, "sounds": sounds, "has_audio": settings.embed_audio}
    write_page(folder / "report.html", "report.html", results=results, **parts, **words)


def _write_figures(findings: Findings, folder: Path) -> Iterator[tuple[str, str, str, bool]]:
    folder.mkdir()
    lacking: set[str] = set()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page draws its text in the browser's fonts
        for name, caption, figure in chain(result_figures(findings), study_figures(findings)):
            if findings.results.synthetic:
                figure.supxlabel("synthetic data", color="#d55e00")
            lacking |= save_pdf(figure, folder / f"{name}.pdf")
            figure.set_layout_engine("none")
            figure.savefig(drawing := io.BytesIO(), format="svg", metadata={"Date": None})
            yield name, caption, base64.b64encode(drawing.getvalue()).decode(), figure.get_figwidth() > 6
    if lacking:
        log.warning(
            "no installed font has %s, so the PDF figures show boxes; install one, such as Noto Sans CJK, "
            "delete the font list in %s, and run again with --force",
            some_of(map(repr, sorted(lacking))),
            matplotlib.get_cachedir(),
        )


def _write_predictions(findings: Findings, path: Path, keep_columns: Sequence[str]) -> None:
    dataset, posteriors = findings.dataset, findings.predictions.posteriors
    folds = {int(row): fold.name for fold in findings.plan.folds for row in fold.outer.test}
    header = ["id", "file", "speaker", "fold", "label", "prediction"]
    header += [] if posteriors is None else [f"p_{name}" for name in dataset.classes]
    kept, labels, rows = (
        kept_columns(dataset.clips, keep_columns, header),
        _labels(dataset, findings.predictions.values),
        [],
    )
    for row in sorted(folds):
        clip, probabilities = (
            dataset.clips[row],
            [] if posteriors is None else posteriors[row].round(POSTERIOR_DIGITS).tolist(),
        )
        cells = [clip.key, clip.audio.source, clip.speaker, folds[row], clip.label, labels[row], *probabilities]
        rows.append([*cells, *(column[row] for column in kept.values())])
    write_csv(path, [*header, *kept], rows)


def _write_speakers(findings: Findings, path: Path) -> None:
    """The one decision for each speaker, where labels belong to speakers."""
    if not findings.speakers:
        return
    dataset, (first_rows, predictions) = findings.dataset, findings.speakers
    counts, labels = (
        {own.speaker: own.clips for own in findings.results.by_speaker},
        _labels(dataset, predictions.values),
    )
    posteriors = np.zeros((len(first_rows), 0)) if predictions.posteriors is None else predictions.posteriors
    header = [
        "speaker",
        "clips",
        "label",
        "prediction",
        *(f"p_{name}" for name in dataset.classes[: posteriors.shape[1]]),
    ]
    rows = [
        [
            clip.speaker,
            counts[clip.speaker or ""],
            clip.label,
            labels[n],
            *posteriors[n].round(POSTERIOR_DIGITS).tolist(),
        ]
        for n, clip in enumerate(dataset.clips[row] for row in first_rows.tolist())
    ]
    write_csv(path, header, rows)


def _write_submission(findings: Findings, path: Path) -> None:
    """The predictions of the test split, from models that learned from none of its clips."""
    clips, labels = findings.dataset.clips, _labels(findings.dataset, findings.predictions.values)
    is_test = np.array([split_role(clip.split) == "test" for clip in clips])
    unseen = (fold.outer.test for fold in findings.plan.folds if not is_test[fold.outer.train].any())
    if rows := sorted(row for test in unseen for row in test.tolist() if is_test[row]):
        write_csv(path, ["filename", "prediction"], ([Path(clips[row].audio.source).name, labels[row]] for row in rows))


def _labels(dataset: Dataset, predicted: Floats) -> dict[int, str | float]:
    values = {row: value for row, value in enumerate(predicted.tolist()) if not np.isnan(value)}
    if dataset.classes:
        return {row: dataset.classes[int(value)] for row, value in values.items()}
    digits = digits_for(dataset.targets[dataset.labelled]) + 1
    return {row: float(f"{value:.{digits}g}") for row, value in values.items()}
