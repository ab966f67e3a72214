"""The files of a study: results.json, predictions, tables, figures and the report."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyparaling.data.clips import listed_order, without_prefix
from pyparaling.data.columns import kept_columns
from pyparaling.diagnostics.findings import Findings
from pyparaling.io.cells import write_csv
from pyparaling.io.stored import RESULTS_FILE, read_record, write_record
from pyparaling.report import wording
from pyparaling.report.diagnostic_tables import data_tables
from pyparaling.report.figures import write_figures
from pyparaling.report.pages import unused_name, write_page
from pyparaling.report.result_tables import PUBLISHED, marked, result_tables
from pyparaling.report.sounds import report_player
from pyparaling.report.verdict import verdict
from pyparaling.runtime import VERSION
from pyparaling.runtime.arrays import Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.model import Prediction, digits_for
from pyparaling.scoring.results import Results
from pyparaling.scoring.scorer import POSTERIOR_DIGITS, training_means

REPORT_FILES = (RESULTS_FILE, "predictions.csv", "report.html")


def read_results(folder: Path) -> Results:
    return Results.from_json(read_record(folder / RESULTS_FILE, "results"))


def write_findings(
    findings: Findings, folder: Path, home: Path, keep_columns: Sequence[str], embed_audio: bool
) -> None:
    """Write into `folder`, which will be moved to `home`."""
    results = findings.results
    tables = {table.name: table for table in [*result_tables(results), *marked(data_tables(findings), results)]}
    write_record(folder / RESULTS_FILE, "results", results.to_json())
    _write_speakers(findings, folder / "speaker_predictions.csv")
    places, taken = {folder: findings.predictions}, set[str]()
    for name, own in reversed(list(findings.by_system.items())):  # so that the fusion keeps its name
        places[folder / "systems" / unused_name(re.sub(r"[^\w.+-]+|^\.", "_", name)[:100], "{}_{}", taken)] = own
    for place, predictions in places.items():
        place.mkdir(parents=True, exist_ok=True)
        _write_predictions(findings, predictions, place / "predictions.csv", keep_columns)
        _write_submission(findings, predictions, place / "submission.csv")
    (folder / "tables").mkdir()
    for table in tables.values():
        write_csv(folder / "tables" / f"{table.name}.csv", *table.csv())
        forms = {"md": table.markdown()} | ({"tex": table.latex()} if table.name.endswith(PUBLISHED) else {})
        for suffix, text in forms.items():
            (folder / "tables" / f"{table.name}.{suffix}").write_text(text, "utf-8", "backslashreplace")
    wrong = {error.id for error in results.errors or []}
    audio = {clip.key: clip.audio for clip in findings.dataset.clips if clip.key in wrong}
    write_page(
        folder / "report.html",
        "report.html",
        results=results,
        metric=results.diagnostic,
        verdict=verdict(results),
        wording=wording,
        version=VERSION,
        tables=tables,
        pictures=write_figures(findings, folder / "figures"),
        is_pooled=len(findings.plan.scored_folds(findings.dataset)) > 1,
        can_doubt=findings.can_doubt,
        clips=audio,
        sounds={key: report_player(own, home, embed_audio) for key, own in audio.items()},
        has_audio=embed_audio,
    )


def _write_predictions(findings: Findings, predictions: Prediction, path: Path, keep_columns: Sequence[str]) -> None:
    dataset, cells = findings.dataset, _cells(findings.dataset, predictions)
    order = listed_order(dataset.clips)
    folds = [(int(row), fold.name) for fold in findings.plan.folds for row in fold.outer.test]
    folds.sort(key=lambda pair: (order[pair[0]], pair))
    header = ["id", "file", "speaker", "fold", "label", "prediction", *(f"p_{name}" for name in dataset.classes)]
    pooling = _pooling_column(findings, predictions, np.arange(len(dataset.clips)))
    kept, rows = kept_columns(dataset.clips, keep_columns, [*header, *pooling]) | pooling, []
    for row, fold in folds:
        clip, further = dataset.clips[row], (column[row] for column in kept.values())
        rows.append([clip.key, clip.audio.source, clip.speaker, fold, clip.label, *cells[row], *further])
    write_csv(path, [*header, *kept], rows)


def _write_speakers(findings: Findings, path: Path) -> None:
    """The one decision for each speaker, where labels belong to speakers, or for each group of `--unit`."""
    if findings.speakers:
        dataset, (first_rows, predictions, counts) = findings.dataset, findings.speakers
        cells, pooling = _cells(dataset, predictions), _pooling_column(findings, predictions, first_rows)
        names = [[own[row] for own in dataset.unit_cells.values()] for row in first_rows.tolist()]
        rows = (
            [*names[n], counts[n], dataset.clips[first_rows[n]].label, *cells[n], *(own[n] for own in pooling.values())]
            for n in sorted(range(len(names)), key=names.__getitem__)
        )
        header = [*dataset.unit_cells, "clips", "label", "prediction", *(f"p_{name}" for name in dataset.classes)]
        write_csv(path, [*header, *pooling], rows)


def _pooling_column(findings: Findings, predictions: Prediction, rows: Ints) -> dict[str, list[Any]]:
    """In cross-validation, what a reader needs to compute the AUC or the correlations again."""
    if len(findings.plan.scored_folds(findings.dataset)) < 2:
        return {}
    if not findings.dataset.classes:
        return {"training_mean": training_means(findings.dataset, findings.plan.folds)[rows].tolist()}
    return {} if predictions.ranking is None else {"roc_score": predictions.ranking.tolist()}


def _write_submission(findings: Findings, predictions: Prediction, path: Path) -> None:
    """The predictions of the test split, as `predict` prints them. Clips that share a file's name go by their ids."""
    clips, cells = findings.dataset.clips, _cells(findings.dataset, predictions, more_digits=0)
    rows = sorted(row for own in findings.plan.submitted_folds(findings.dataset).values() for row in own.tolist())
    names = [Path(clips[row].audio.source).name for row in rows]
    if len(set(names)) < len(names):
        names = [without_prefix(clips[row].data_name, clips[row].key) for row in rows]
    if rows:
        write_csv(path, ["filename", "prediction"], ([name, cells[n][0]] for name, n in zip(names, rows, strict=True)))


def _cells(dataset: Dataset, predictions: Prediction, more_digits: int = 1) -> dict[int, list[str | float]]:
    """By position: the predicted class with the posteriors, or the predicted value."""
    values = {row: value for row, value in enumerate(predictions.values.tolist()) if not np.isnan(value)}
    if predictions.posteriors is not None:
        rounded = predictions.posteriors.round(POSTERIOR_DIGITS).tolist()
        return {row: [dataset.classes[int(value)], *rounded[row]] for row, value in values.items()}
    digits = digits_for(dataset.targets[dataset.labelled]) + more_digits
    return {row: [float(f"{value:.{digits}g}")] for row, value in values.items()}
