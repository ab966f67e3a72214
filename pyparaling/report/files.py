"""The files of a study: results.json, predictions, tables, figures and the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyparaling.data.clips import listed_order, split_role
from pyparaling.data.columns import kept_columns
from pyparaling.diagnostics.findings import Findings
from pyparaling.io.cells import write_csv
from pyparaling.io.stored import RESULTS_FILE, read_record, write_record
from pyparaling.report import wording
from pyparaling.report.diagnostic_tables import data_tables
from pyparaling.report.figures import write_figures
from pyparaling.report.pages import write_page
from pyparaling.report.result_tables import PUBLISHED, marked, result_tables
from pyparaling.report.sounds import report_player
from pyparaling.report.verdict import verdict
from pyparaling.runtime import VERSION
from pyparaling.runtime.arrays import Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import METRICS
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
    _write_predictions(findings, folder / "predictions.csv", keep_columns)
    _write_speakers(findings, folder / "speaker_predictions.csv")
    _write_submission(findings, folder / "submission.csv")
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
        metric=METRICS[results.metric],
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


def _write_predictions(findings: Findings, path: Path, keep_columns: Sequence[str]) -> None:
    dataset, cells = findings.dataset, _cells(findings.dataset, findings.predictions)
    order = listed_order(dataset.clips)
    folds = [(int(row), fold.name) for fold in findings.plan.folds for row in fold.outer.test]
    folds.sort(key=lambda pair: (order[pair[0]], pair))
    header = ["id", "file", "speaker", "fold", "label", "prediction", *(f"p_{name}" for name in dataset.classes)]
    pooling = _pooling_column(findings, findings.predictions, np.arange(len(dataset.clips)))
    kept, rows = kept_columns(dataset.clips, keep_columns, [*header, *pooling]) | pooling, []
    for row, fold in folds:
        clip, further = dataset.clips[row], (column[row] for column in kept.values())
        rows.append([clip.key, clip.audio.source, clip.speaker, fold, clip.label, *cells[row], *further])
    write_csv(path, [*header, *kept], rows)


def _write_speakers(findings: Findings, path: Path) -> None:
    """The one decision for each speaker, where labels belong to speakers."""
    if findings.speakers:
        dataset, (first_rows, predictions, counts) = findings.dataset, findings.speakers
        cells, pooling = _cells(dataset, predictions), _pooling_column(findings, predictions, first_rows)
        rows = (
            [clip.speaker, counts[n], clip.label, *cells[n], *(column[n] for column in pooling.values())]
            for n, clip in enumerate(dataset.clips[row] for row in first_rows.tolist())
        )
        header = ["speaker", "clips", "label", "prediction", *(f"p_{name}" for name in dataset.classes), *pooling]
        write_csv(path, header, sorted(rows, key=lambda row: str(row[0])))


def _pooling_column(findings: Findings, predictions: Prediction, rows: Ints) -> dict[str, list[Any]]:
    """In cross-validation, what a reader needs to compute the AUC or the correlations again."""
    if len(findings.plan.scored_folds(findings.dataset)) < 2:
        return {}
    if not findings.dataset.classes:
        return {"training_mean": training_means(findings.dataset, findings.plan.folds)[rows].tolist()}
    return {} if predictions.ranking is None else {"roc_score": predictions.ranking.tolist()}


def _write_submission(findings: Findings, path: Path) -> None:
    """The predictions of the test split, from models that learned from none of its clips."""
    clips, cells = findings.dataset.clips, _cells(findings.dataset, findings.predictions)
    is_test = np.array([split_role(clip.split) == "test" for clip in clips])
    unseen = (fold.outer.test for fold in findings.plan.folds if not is_test[fold.outer.train].any())
    if rows := sorted(row for test in unseen for row in test.tolist() if is_test[row]):
        write_csv(path, ["filename", "prediction"], ([Path(clips[n].audio.source).name, cells[n][0]] for n in rows))


def _cells(dataset: Dataset, predictions: Prediction) -> dict[int, list[str | float]]:
    """By position: the predicted class with the posteriors, or the predicted value."""
    values = {row: value for row, value in enumerate(predictions.values.tolist()) if not np.isnan(value)}
    if predictions.posteriors is not None:
        rounded = predictions.posteriors.round(POSTERIOR_DIGITS).tolist()
        return {row: [dataset.classes[int(value)], *rounded[row]] for row, value in values.items()}
    digits = digits_for(dataset.targets[dataset.labelled]) + 1
    return {row: [float(f"{value:.{digits}g}")] for row, value in values.items()}
