"""The test scores of a challenge's submissions, as one CSV file and as tables in Markdown, LaTeX and plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.io.cells import write_csv
from pyparaling.report.tables import ReportTable
from pyparaling.report.wording import members_in_words, span
from pyparaling.runtime.arrays import Floats
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import ACCURACY, CONFIDENCE, F1, UAR, Metric, metrics_for
from pyparaling.scoring.splitters import unit_of
from pyparaling.scoring.statistics import Statistics

SCORES_FILE, MARKDOWN_FILE, LATEX_FILE, TEXT_FILE = FILES = ("scores.csv", "scores.md", "scores.tex", "scores.txt")
_DEV = "dev, tuned on it"


class Answers(NamedTuple):
    """Of one submission, for each clip of a dataset."""

    name: str
    path: Path
    values: Floats  # the index of the class, or the number
    scored: Floats  # what the main metric reads: those, or the posteriors of one class
    dev: float | None  # the score on the dev split, by which its settings were chosen
    members: Sequence[str]  # of a fusion
    is_chosen: bool  # by validation, in its run


def write_scores(answers: Sequence[Answers], dataset: Dataset, metric: Metric, synthetic: bool, folder: Path) -> None:
    statistics = Statistics(dataset.targets, dataset.groups, len(dataset.classes))
    unit = unit_of(dataset, np.arange(len(dataset.clips)))
    others = [own for own in ([UAR, ACCURACY, F1] if dataset.classes else metrics_for(0)) if own is not metric]
    rows = []
    for own in answers:
        for measure, predicted in [(metric, own.scored), *((other, own.values) for other in others)]:
            score, interval = statistics.estimate(measure, predicted)
            facts = [len(dataset.clips), unit, own.is_chosen, synthetic, str(own.path.absolute())]
            rows.append([own.name, measure.name, score, *interval, *facts])
    header = ["system", "metric", "score", "low", "high", "clips", "over", "chosen", "synthetic", "file"]
    write_csv(folder / SCORES_FILE, header, rows)

    main = next((own for own in answers if own.is_chosen), answers[0])
    tables = [_systems(answers, main, statistics, metric, unit), *_confusion(main, dataset)]
    tables = [replace(table, note=("SYNTHETIC DATA. " * synthetic + table.note).strip()) for table in tables]
    forms = {
        MARKDOWN_FILE: [table.markdown() for table in tables],
        LATEX_FILE: [table.latex() for table in tables],
        TEXT_FILE: [f"{table.plain()}\n{table.note}".strip() + "\n" for table in tables],
    }
    for name, texts in forms.items():
        (folder / name).write_text("\n".join(texts), "utf-8", "backslashreplace")


def _systems(
    answers: Sequence[Answers], main: Answers, statistics: Statistics, metric: Metric, unit: str
) -> ReportTable:
    def cells(own: Answers) -> list[str]:
        score, interval = statistics.estimate(metric, own.scored)
        paired = None if own is main else statistics.compare(metric, own.scored, main.scored)
        difference = f"{metric.format(paired.difference)} ({span(paired.interval, metric)})" if paired else ""
        dev = "" if own.dev is None else metric.format(own.dev)
        return [own.name, dev, metric.format(score), span(interval, metric), difference]

    rows = [*map(cells, answers), ["chance", "", metric.format(statistics.chance(metric)), "", ""]]
    headings = ("system", _DEV, "test", "interval", "difference")
    columns = {name: own for name, own in zip(headings, zip(*rows, strict=True), strict=True) if any(own)}
    is_choice = len(answers) > 1 and sum(own.is_chosen for own in answers) == 1
    narrow = ", so they may be too narrow for new speakers" * (unit != "speakers")
    notes = [
        f"The test scores are of the submitted predictions for {len(statistics.targets)} clips.",
        "The scores on dev are optimistic." * (_DEV in columns),
        *(f"The row {own.name} is {members_in_words(own.members)}." for own in answers if own.members),
        f"Ranges are {CONFIDENCE:.0%} confidence intervals over {unit}{narrow}.",
        f"The paired differences are from {main.name}." * (len(answers) > 1),
    ]
    return ReportTable(
        "test_scores",
        f"Submissions, by {metric.title}",
        list(columns),
        list(zip(*columns.values(), strict=True)),
        " ".join(filter(None, notes)),
        chosen=[own is main for own in answers].index(True) if is_choice else None,
    )


def _confusion(answers: Answers, dataset: Dataset) -> Iterator[ReportTable]:
    if not (classes := dataset.classes):
        return
    counts = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(counts, (dataset.targets.astype(np.int64), answers.values.astype(np.int64)), 1)
    rows = [
        [name, *map(str, own), UAR.format(100 * own[number] / own.sum()) if own.any() else ""]
        for number, (name, own) in enumerate(zip(classes, counts, strict=True))
    ]
    title = f"Test clips by their label (rows) and the decision of {answers.name}"
    yield ReportTable("test_confusion", title, ["", *classes, "recall"], rows)
