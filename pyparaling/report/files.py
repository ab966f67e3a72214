"""The files of a study: results.json, predictions, tables, figures and the report."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np

from pyparaling.base.stored import read_record, write_record
from pyparaling.base.tables import write_csv
from pyparaling.classify.model import digits_for
from pyparaling.classify.results import Results
from pyparaling.classify.study import Findings
from pyparaling.corpora.clips import split_role
from pyparaling.corpora.columns import kept_columns
from pyparaling.report.figures import STYLE, result_figures
from pyparaling.report.pages import write_page
from pyparaling.report.result_tables import result_tables
from pyparaling.report.wording import caveats, method, verdict

RESULTS_FILE = "results.json"
REPORT_FILES = (RESULTS_FILE, "predictions.csv", "report.html")


def read_results(folder: Path) -> Results:
    return Results.from_json(read_record(folder / RESULTS_FILE, "results"))


def write_findings(findings: Findings, folder: Path, keep_columns: Sequence[str] = ()) -> None:
    results, tables = findings.results, result_tables(findings.results)
    write_record(folder / RESULTS_FILE, "results", results.to_json())
    _write_predictions(findings, folder / "predictions.csv", keep_columns)
    _write_submission(findings, folder / "submission.csv")
    (folder / "tables").mkdir()
    for table in tables:
        write_csv(folder / "tables" / f"{table.name}.csv", table.header, table.rows)
        for suffix, text in (("md", table.markdown()), ("tex", table.latex())):
            (folder / "tables" / f"{table.name}.{suffix}").write_text(text, "utf-8", "backslashreplace")
    words = {"verdict": verdict(results), "caveats": caveats(results), "method": method(results)}
    pictures = {name: picture for name, *picture in _write_figures(findings, folder / "figures")}
    by_name = {table.name: table for table in tables}
    write_page(folder / "report.html", "report.html", results=results, tables=by_name, pictures=pictures, **words)


def _write_figures(findings: Findings, folder: Path) -> Iterator[tuple[str, str, str]]:
    folder.mkdir()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page draws its text in the browser's fonts
        for name, caption, figure in result_figures(findings):
            if findings.results.synthetic:
                figure.supxlabel("synthetic data", color="#d55e00")
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("none")
            figure.savefig(drawing := io.BytesIO(), format="svg", metadata={"Date": None})
            yield name, caption, base64.b64encode(drawing.getvalue()).decode()


def _write_predictions(findings: Findings, path: Path, keep_columns: Sequence[str]) -> None:
    dataset, posteriors = findings.dataset, findings.posteriors
    folds = {int(row): fold.name for fold in findings.plan.folds for row in fold.outer.test}
    header = ["id", "file", "speaker", "fold", "label", "prediction"]
    header += [] if posteriors is None else [f"p_{name}" for name in dataset.classes]
    kept, labels, rows = kept_columns(dataset.clips, keep_columns, header), _predicted_labels(findings), []
    for row in sorted(folds):
        clip, probabilities = dataset.clips[row], [] if posteriors is None else posteriors[row].round(6).tolist()
        cells = [clip.key, clip.audio.source, clip.speaker, folds[row], clip.label, labels[row], *probabilities]
        rows.append([*cells, *(column[row] for column in kept.values())])
    write_csv(path, [*header, *kept], rows)


def _write_submission(findings: Findings, path: Path) -> None:
    """The predictions of the test split, from models that learned from none of its clips."""
    clips, labels = findings.dataset.clips, _predicted_labels(findings)
    is_test = np.array([split_role(clip.split) == "test" for clip in clips])
    unseen = (fold.outer.test for fold in findings.plan.folds if not is_test[fold.outer.train].any())
    if rows := sorted(row for test in unseen for row in test.tolist() if is_test[row]):
        write_csv(path, ["filename", "prediction"], ([Path(clips[row].audio.source).name, labels[row]] for row in rows))


def _predicted_labels(findings: Findings) -> dict[int, str | float]:
    dataset = findings.dataset
    values = {row: value for row, value in enumerate(findings.predicted.tolist()) if not np.isnan(value)}
    if dataset.classes:
        return {row: dataset.classes[int(value)] for row, value in values.items()}
    digits = digits_for(dataset.targets[dataset.labelled]) + 1
    return {row: float(f"{value:.{digits}g}") for row, value in values.items()}
