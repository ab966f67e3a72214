"""Everything that a scored corpus leaves on disk."""

import base64
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np

from pyparaling.base.stored import write_record
from pyparaling.base.tables import write_csv
from pyparaling.classify.study import Findings
from pyparaling.corpora.clips import split_role
from pyparaling.report.figures import STYLE, result_figures
from pyparaling.report.pages import write_page
from pyparaling.report.tables import result_tables
from pyparaling.report.wording import caveats, method, verdict

RESULTS_FILE = "results.json"
REPORT_FILES = (RESULTS_FILE, "predictions.csv", "report.html")


def write_findings(findings: Findings, folder: Path) -> None:
    results, tables = findings.results, result_tables(findings.results)
    write_record(folder / RESULTS_FILE, "results", results)
    _write_predictions(findings, folder)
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
            if findings.results["synthetic"]:
                figure.supxlabel("synthetic data", color="#d55e00")
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("none")
            figure.savefig(drawing := io.BytesIO(), format="svg", metadata={"Date": None})
            yield name, caption, base64.b64encode(drawing.getvalue()).decode()


def _write_predictions(findings: Findings, folder: Path) -> None:
    task, shares = findings.task, findings.posteriors
    folds = {int(row): fold.name for fold in findings.plan.folds for row in fold.outer.test}
    rows, submitted = [], []
    for row in sorted(folds):
        clip, value = task.clips[row], findings.predicted[row]
        predicted = task.classes[int(value)] if task.classes else float(f"{value:.7g}")
        own = [] if shares is None else np.round(shares[row], 6).tolist()
        rows.append([clip.key, clip.audio.source, clip.speaker, folds[row], clip.label, predicted, *own])
        if split_role(clip.split) == "test":
            submitted.append([Path(clip.audio.source).name, predicted])
    columns = [] if shares is None else [f"p_{name}" for name in task.classes]
    write_csv(folder / "predictions.csv", ["id", "file", "speaker", "fold", "label", "prediction", *columns], rows)
    if submitted:
        write_csv(folder / "submission.csv", ["filename", "prediction"], submitted)
