"""The tables that explain a score: the data, the confounds, the voice measures and the errors."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from pyparaling.diagnostics.breakdown import SpeakerDecisions
from pyparaling.diagnostics.findings import Findings
from pyparaling.report.pages import natural
from pyparaling.report.ranking_table import ranking_table
from pyparaling.report.tables import Numbers, ReportTable
from pyparaling.report.wording import span
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.results import (
    CONFOUND,
    CUE,
    Audit,
    Results,
)

_FINDINGS = {CONFOUND: "confound", CUE: "follows the voice", None: ""}


def diagnostic_tables(results: Results) -> Iterator[ReportTable]:
    if results.audit:
        yield _audit(results.audit, results).counting("clips")
    yield from _measures(results)
    if results.features:
        yield ranking_table(results.features)
    if results.errors:
        yield _errors(results)


def data_tables(findings: Findings) -> Iterator[ReportTable]:
    """These need the clips, which results.json does not list."""
    dataset, measurements = findings.dataset, findings.measurements
    by_label, target = defaultdict(list), findings.results.target or ""
    for clip in dataset.clips:
        by_label["unlabelled" if clip.label is None else clip.label if dataset.classes else target].append(clip)
    rows, timed = [], any(key in measurements for key in dataset.keys)
    for label, clips in sorted(by_label.items()):
        seconds = [measurements[clip.key].seconds for clip in clips if clip.key in measurements]
        durations = [f"{value:.1f}" for value in np.percentile(seconds, [0, 50, 100])] if seconds else [""] * 3
        rows.append([label, str(len(clips)), str(len({clip.speaker for clip in clips} - {None})), *durations * timed])
    header = [
        "class" if dataset.classes else "target",
        "clips",
        "speakers",
        *["shortest, s", "median, s", "longest, s"] * timed,
    ]
    yield ReportTable("data", "Classes" if dataset.classes else "Clips", header, rows)
    if dataset.classes and findings.speakers:
        yield _missed(findings.speakers, dataset, findings.results.positive)
    elif dataset.classes and dataset.speaker_names:
        counts = Counter((clip.speaker, clip.label) for clip in dataset.clips)
        rows = [[name, *(str(counts[name, label]) for label in dataset.classes)] for name in dataset.speaker_names]
        yield ReportTable("classes_by_speaker", "Clips of each class by speaker", ["speaker", *dataset.classes], rows)


def _missed(decisions: SpeakerDecisions, dataset: Dataset, positive: str | None) -> ReportTable:
    missed = defaultdict(list)
    for row, value in zip(decisions.rows.tolist(), decisions.predictions.values.tolist(), strict=True):
        if (clip := dataset.clips[row]).label != dataset.classes[int(value)]:
            name = " ".join(cells[row] for cells in dataset.unit_cells.values())
            missed[clip.label or "", dataset.classes[int(value)]].append(name)
    pairs = sorted(missed, key=lambda pair: (pair[0] != positive, pair))
    rows = [[*pair, ", ".join(sorted(missed[pair], key=natural)), str(len(missed[pair]))] for pair in pairs]
    header, note = ["label", "called", dataset.owners_name, "count"], "speaker_predictions.csv has all posteriors."
    return ReportTable("missed", f"The {dataset.owners_name} that got a wrong decision", header, rows, note, 3)


def _audit(audit: Audit, results: Results) -> ReportTable:
    metric = results.diagnostic
    labels = list(audit.facts[0].typical)
    labels = labels if len(labels) <= 4 else []
    scores = [metric.format(audit.score), span(audit.interval, metric)]
    rows = [["all of these together", _FINDINGS[audit.finding], *scores, *[""] * len(labels)]]
    for fact in sorted(audit.facts, key=lambda fact: np.inf if fact.score is None else -fact.score):
        scores = ["", ""] if fact.score is None else [metric.format(fact.score), span(fact.interval or (), metric)]
        finding = "the same in all clips" if fact.score is None else _FINDINGS[fact.finding]
        name = fact.name if fact.of_recording else f"column {fact.name}"
        rows.append([name, finding, *scores, *(fact.typical[label] for label in labels)])
    note = (
        "Each row is a small classifier that saw only that variable, in the same folds. "
        f"On the same {audit.clips} clips the result is {metric.format(audit.result)}, "
        f"and chance is {metric.format(results.diagnostic_chance)}. "
        "A variable that the voice explains, as vocal effort explains the level, is a cue and not a confound."
    ) + " The last columns give the typical value for each label." * bool(labels)
    header = ["variable", "finding", metric.title, "interval", *labels]
    return ReportTable("audit", "Labels predicted without hearing the voice", header, rows, note, 2)


def _measures(results: Results) -> Iterator[ReportTable]:
    if not (explanation := results.explanation):
        return
    defined = [measure for measure in explanation.measures if measure.clips]
    labels = list(dict.fromkeys(label for measure in defined for label in measure.medians))
    if labels:
        rows = [[m.title, *(f"{m.medians[c]:.1f}" if c in m.medians else "" for c in labels)] for m in defined]
        yield ReportTable("measures", "The median of each voice measure, by class", ["measure", *labels], rows)
    outputs = list(explanation.measures[0].with_scores)
    defined.sort(key=lambda measure: -max(map(abs, measure.with_scores.values())))
    rows = [
        [measure.title, *(_correlations(measure.with_scores[c], measure.with_labels.get(c, 0)) for c in outputs)]
        for measure in defined
    ]
    shares = [[abs(measure.with_scores[c]) for c in outputs] for measure in defined]
    title = "Voice measures against the classifier, from the strongest"
    note = "Spearman's correlation with the classifier's score, and in brackets with the true label."
    yield ReportTable("correlations", title, ["measure", *outputs], rows, note, shares=shares)


def _correlations(with_score: float, with_label: float) -> Numbers:
    parts = {"score": round(with_score, 2), "label": round(with_label, 2)}
    return Numbers.of(f"{with_score:+.2f} ({with_label:+.2f})", parts)


def _errors(results: Results) -> ReportTable:
    rows = []
    for error in results.errors or []:
        doubtful = "yes" if error.doubtful_label else "no"
        posterior = "" if error.posterior is None else f"{error.posterior:.2f}"
        rows.append([error.id, error.speaker or "", error.label, error.prediction, doubtful, posterior])
    header = ["id", "speaker", "label", "prediction", "doubtful label", "posterior"]
    return ReportTable("errors", "Likely wrong labels and the most confident errors", header, rows, "", 5)
