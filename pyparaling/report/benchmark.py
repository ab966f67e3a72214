"""The benchmark's scores, as one CSV file and as tables in Markdown and LaTeX."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from pyparaling.augment.corpus import CONDITIONS
from pyparaling.corpora.emobox import PUBLISHED
from pyparaling.io.cells import write_csv
from pyparaling.report.tables import ReportTable
from pyparaling.scoring.metrics import UAR

SCORES_FILE, MARKDOWN_FILE, LATEX_FILE = BENCHMARK_FILES = ("scores.csv", "benchmark.md", "benchmark.tex")
UNSEEN, DEGRADED, ACROSS, EMOBOX = "unseen speakers", "degraded", "across corpora", "EmoBox"
MOST_CLIPS_ACROSS = 600


class BenchmarkScore(NamedTuple):
    protocol: str
    corpus: str
    condition: str
    metric: str
    score: float
    low: float | None  # of the 95% interval over speakers
    high: float | None
    clips: int
    shares_speakers: bool = False


Scores = Mapping[str, Sequence[BenchmarkScore]]  # by model


def write_benchmark(
    scores: Scores, fused: Scores, conditions: Mapping[str, str], synthetic: bool, folder: Path
) -> None:
    rows = [
        [model, *(round(cell, 4) if isinstance(cell, float) else cell for cell in score), synthetic]
        for model, own in (*scores.items(), *fused.items())
        for score in own
    ]
    write_csv(folder / SCORES_FILE, ["model", *BenchmarkScore._fields, "synthetic"], rows)
    tables = list(_tables(scores, fused, conditions, "Synthetic data. " if synthetic else ""))
    (folder / MARKDOWN_FILE).write_text("\n".join(table.markdown() for table in tables), encoding="utf-8")
    (folder / LATEX_FILE).write_text("\n".join(table.latex() for table in tables), encoding="utf-8")


def _tables(scores: Scores, fused: Scores, conditions: Mapping[str, str], prefix: str) -> Iterator[ReportTable]:
    def table(title: str, note: str, chosen: Scores, averaged: Sequence[bool] = ()) -> ReportTable:
        first = next(iter(chosen.values()))
        header = ["Model", *map(_heading, first), *(["mean"] if sum(averaged) > 1 else [])]
        rows = [[model, *map(_cell, own), *_mean(own, averaged)] for model, own in chosen.items()]
        return ReportTable(title, prefix + title + ".", header, rows, note)

    def of(protocol: str) -> Scores:
        return {model: [m for m in own if m.protocol == protocol] for model, own in scores.items()}

    unseen, degraded, across, emobox = (next(iter(of(p).values())) for p in (UNSEEN, DEGRADED, ACROSS, EMOBOX))
    emotions = [m.corpus for m in across]
    note = "Scores are the unweighted average recall (UAR) in percent, unless a column names another metric."
    note += f" The mean is over the corpora of emotion: {', '.join(emotions)}." if emotions else ""
    yield table("Unseen speakers", note, of(UNSEEN), [m.corpus in emotions for m in unseen])
    if fused:
        note = "On unseen speakers. Each fold chose its single model and its fusion's members on validation data."
        yield table("Fusion", note, fused, [m.corpus in emotions for m in unseen])
    for corpus in dict.fromkeys(m.corpus for m in degraded):
        chosen = {model: [m for m in own if m.corpus == corpus] for model, own in of(DEGRADED).items()}
        note = "The classifiers learned from clean clips alone, and are tested on unseen speakers."
        note += "".join(f" {name.capitalize()}: {text}." for name, text in conditions.items())
        note += " The mean is over the first five." if len(conditions) > len(CONDITIONS) else ""
        yield table(f"Degraded audio of {corpus}", note, chosen, [name in CONDITIONS for name in conditions])
    if across:
        note = (
            "Each corpus is tested on a classifier of the others, and none is standardised apart. The classes are "
            f"angry, happy, sad and neutral, so chance is 25. A corpus gives at most {MOST_CLIPS_ACROSS} clips."
        )
        yield table("Across corpora", note, of(ACROSS), [True] * len(across))
    if emobox:
        note = "The mean UAR of the folds. The published scores come from EmoBox's own classifier (Ma et al. 2024)."
        note += " A corpus's own training split is not tested here, whereas the published scores include it."
        if shared := [m.corpus for m in emobox if m.shares_speakers]:
            note += f" The folds of {', '.join(shared)} have the same speakers in training and test."
        ours = table("EmoBox's folds", note, of(EMOBOX))
        published = [
            [f"{name} (published)", *(str(own.get(m.corpus, "")) for m in emobox)] for name, own in PUBLISHED.items()
        ]
        yield ReportTable(ours.name, ours.title, ours.header, [*ours.rows, *published], note)


def _heading(score: BenchmarkScore) -> str:
    name = score.condition if score.protocol == DEGRADED else score.corpus
    return name if score.metric == UAR.title else f"{name} ({score.metric})"


def _cell(score: BenchmarkScore) -> str:
    return f"{score.score:.{1 if score.metric == UAR.title else 3}f}"


def _mean(own: Sequence[BenchmarkScore], averaged: Sequence[bool]) -> list[str]:
    chosen = [score for score, counts in zip(own, averaged, strict=False) if counts]
    return [_cell(chosen[0]._replace(score=mean(m.score for m in chosen)))] if len(chosen) > 1 else []
