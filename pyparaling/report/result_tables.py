"""The tables of the result's scores, the order of all tables, and their summary for a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pyparaling.report.diagnostic_tables import diagnostic_tables
from pyparaling.report.raters import raters_tables
from pyparaling.report.system_tables import selection_tables, submission_tables, systems_table
from pyparaling.report.tables import Numbers, ReportTable
from pyparaling.report.verdict import verdict
from pyparaling.report.wording import figure_with_interval, method, score_columns, scored_clips, span, title_of
from pyparaling.runtime.errors import listed
from pyparaling.scoring.metrics import CCC, MAE, METRICS, PEARSON, UAR, Metric
from pyparaling.scoring.results import (
    RECALL,
    Figures,
    Results,
    SpeakerLevel,
    Subgroup,
    Visits,
)

_PRINTED = (
    *("systems", "submissions", "aggregations", "seeds", "confusion", "speaker_confusion", "scores", "conditions"),
    *("levels", "visits", "subgroups", "added_value", "raters"),
    *("corpora", "corpus_pairs", "adaptation", "learning_curve"),
)
PUBLISHED = (*_PRINTED, "forward_selection", "layers_by_pooling")  # the tables of results, which LaTeX gets


def summary(results: Results) -> str:
    tables = {table.name: table.plain() for table in result_tables(results)}
    if results.speaker_level and results.speaker_level.speakers == results.data.scored:
        tables.pop("confusion", None)  # that of the speakers is the same
    return "\n\n".join(
        [*(tables[name] for name in _PRINTED if name in tables), method(results), "\n".join(verdict(results))]
    )


def result_tables(results: Results) -> list[ReportTable]:
    metric = results.main
    tables = [systems_table(results, metric), _confusion(results, results) if results.classes else _regression(results)]
    tables += [*_recalls(results, UAR), *_conditions(results, results.diagnostic), *selection_tables(results, metric)]
    if results.by_speaker and not results.speaker_level:
        metric = UAR if results.classes else MAE
        entries = sorted(results.by_speaker, key=lambda entry: getattr(entry, metric.name))
        rows = [[entry.speaker, str(entry.clips), metric.format(getattr(entry, metric.name))] for entry in entries]
        tables.append(ReportTable("speakers", "By speaker", ["speaker", "clips", metric.title], rows))
    tables = [*(table.counting("clips") for table in tables), *_study_tables(results)]
    tables = [replace(table, note=f"Scored on {scored_clips(results)}. {table.note}") for table in tables]
    return marked([*tables, *submission_tables(results)], results)


def _study_tables(results: Results) -> Iterator[ReportTable]:
    if results.speaker_level and results.classes:
        yield _confusion(results, results.speaker_level)
    if (results.classes and results.main is not UAR) or results.positive is not None or results.speaker_level:
        yield _levels(results)
    if results.visits:
        yield _visits(results.visits)
    if results.subgroups:
        note = "A group with few speakers has a wide interval, and a group with one class has no UAR."
        yield _groups("subgroups", "By subgroup", results.subgroups, results, note)
    yield from _added_value(results)
    yield from raters_tables(results)
    yield from _few_labels(results)
    if results.corpora:
        mean = results.main.format(float(np.mean([corpus.score for corpus in results.corpora])))
        yield _groups("corpora", "By corpus", results.corpora, results, f"The mean of the corpora's scores is {mean}.")
    if results.corpus_pairs:
        yield _pairs(results.corpus_pairs, results).counting("clips")
    yield from diagnostic_tables(results)


def marked(tables: Iterable[ReportTable], results: Results) -> list[ReportTable]:
    """A table may be copied without its report, so it carries what limits its figures."""
    scale = results.settings["scale"]
    note = "SYNTHETIC DATA. " * results.synthetic + f"Standardised per {scale}. " * (scale != "train")
    return [replace(table, note=(note + table.note).strip()) for table in tables]


def _confusion(results: Results, level: Results | SpeakerLevel) -> ReportTable:
    """Of the clips or of the speakers. The positive class comes first, as is usual in a 2×2 table."""
    classes = results.classes or []
    order = sorted(range(len(classes)), key=lambda number: classes[number] != results.positive)
    names, counts = [classes[number] for number in order], np.array(level.confusion)[np.ix_(order, order)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    recalls = [
        UAR.format(100 * share) if own.any() else "" for share, own in zip(shares.diagonal(), counts, strict=True)
    ]
    rows = [[name, *map(str, own), recall] for name, own, recall in zip(names, counts, recalls, strict=True)]
    name, unit = (
        ("confusion", "Clips") if isinstance(level, Results) else ("speaker_confusion", level.unit.capitalize())
    )
    title = f"{unit} by their label (rows) and the decision"
    headings = names if level is results else [f"called {name}" for name in names]
    return ReportTable(name, title, ["", *headings, "recall"], rows, shares=shares.tolist())


def _recalls(results: Results, metric: Metric) -> Iterator[ReportTable]:
    classes, recall, rows = results.classes or [], results.recall or {}, []
    for name in sorted(recall, key=recall.__getitem__):
        counts = Counter(dict(zip(classes, (results.confusion or [])[classes.index(name)], strict=True)))
        mistaken = next((other for other, count in counts.most_common() if count and other != name), "")
        rows.append([name, mistaken, str(counts.total()), metric.format(recall[name])])
    if len(classes) > 2:
        header = ["class", "most often taken for", "clips", "recall"]
        yield ReportTable("recalls", "The recall of each class, from the lowest", header, rows, labels=2)


def _regression(results: Results) -> ReportTable:
    rows = [
        [METRICS[name].title, METRICS[name].format(value), span(results.intervals[name], METRICS[name])]
        for name, value in results.metrics.items()
    ]
    return ReportTable("scores", "Scores", ["measure", score_columns(results)[1], "interval"], rows)


def _conditions(results: Results, metric: Metric) -> Iterator[ReportTable]:
    sample = results.condition_sample
    if not results.conditions or not sample:
        return
    rows = [
        [name, sample.descriptions[name], metric.format(score), span(sample.intervals[name], metric)]
        for name, score in results.conditions.items()
    ]
    note = (
        f"These scores are of a sample of {sample.clips} clips, so the row clean may differ from the main score. "
        "No model was trained on the clips that it predicted. The degradations are simulated, so real rooms and "
        "noises may cost somewhat more."
    )
    title = f"{metric.title} under degradation"
    header = ["condition", "what was done", score_columns(results)[1], "interval"]
    yield ReportTable("conditions", title, header, rows, note, 2)


def _levels(results: Results) -> ReportTable:
    names = _names(results)
    rows = [["clips", str(results.data.scored), *_figures(results, names)]]
    notes = [] if results.positive is None else [f"The positive class is {results.positive}."]
    if speakers := results.speaker_level:
        rows = rows if speakers.speakers < results.data.scored else []
        rows.append([speakers.unit, str(speakers.speakers), *_figures(speakers, names)])
        notes.append(f"Each {speakers.unit[:-1]} has one label, and is decided once, by the mean over its clips.")
    header = ["decisions for", "count", *map(title_of, names)]
    return ReportTable("levels", "Decisions", header, rows, " ".join(notes))


def _visits(visits: Visits) -> ReportTable:
    figures = {
        "changes within a person: correlation with those of the label": (visits.change, PEARSON),
        "visits with the same label: intraclass correlation": (visits.agreement, CCC),
        "visits with the same label: mean absolute difference": (visits.difference, MAE),
    }
    rows = [
        [name, str(own.people), metric.format(own.value), span(own.interval, metric)]
        for name, (own, metric) in figures.items()
        if own
    ]
    return ReportTable(
        "visits", "Predictions for several visits of one person", ["", "people", "value", "interval"], rows
    )


def _groups(name: str, title: str, groups: Sequence[Subgroup], results: Results, note: str) -> ReportTable:
    names, unit = _names(results), groups[0].unit
    sizes = list(dict.fromkeys(["speakers", unit]))
    counted = results.classes if results.classes and len(results.classes) == 2 else []
    rows = []
    for group in groups:
        heading = group.group if name == "corpora" else f"{group.column}: {group.group}"
        counts = [group.speakers, group.decisions][: len(sizes)] + [group.classes[label] for label in counted]
        cells = _figures(group, names)
        rows.append([heading, *map(str, counts), _recall(group) if RECALL in group.metrics else cells[0], *cells[1:]])
    header = ["corpus" if name == "corpora" else "group", *sizes, *counted, *map(title_of, names)]
    return ReportTable(name, f"{title}, with one decision for each {unit.removesuffix('s')}", header, rows, note)


def _recall(group: Subgroup) -> Numbers:
    """In CSV it has columns of its own, so that it is not taken for a UAR."""
    label, text = max(group.classes, key=group.classes.__getitem__), figure_with_interval(group, RECALL)
    parts = zip((RECALL, f"{RECALL} low", f"{RECALL} high"), (group.score, *group.interval), strict=True)
    return Numbers.of(f"recall of {label}: {text}", {name: round(value, 1) for name, value in parts})


def _names(results: Results) -> list[str]:
    detection = ["auc", "sensitivity", "specificity"] if results.positive is not None else []
    return list(dict.fromkeys([results.metric, results.diagnostic.name, *detection]))


def _figures(figures: Figures | Results, names: Sequence[str]) -> list[str]:
    return [figure_with_interval(figures, name) if name in figures.metrics else "" for name in names]


def _added_value(results: Results) -> Iterator[ReportTable]:
    if not (added := results.added_value):
        return
    metric, columns = results.diagnostic, listed(added.columns)
    rows = [
        [columns, metric.format(added.alone), span(added.alone_interval, metric)],
        [f"{columns} with the voice", metric.format(added.with_voice), span(added.with_voice_interval, metric)],
        ["the difference", metric.format(added.difference), span(added.interval, metric)],
    ]
    note = "For the columns alone, this is a linear model or a random forest, whichever scores higher."
    table = ReportTable("added_value", "What the voice adds", ["predicted from", metric.title, "interval"], rows, note)
    yield table.counting(added.unit)


def _few_labels(results: Results) -> Iterator[ReportTable]:
    if found := results.adaptation:
        metric = results.diagnostic
        titles = {"start": f"{found.classifier} alone", "alone": "your labels alone", "adapted": "both, as stored"}
        rows = [[t, metric.format(getattr(found, n)), span(found.intervals[n], metric)] for n, t in titles.items()]
        for rival, gain in ((found.classifier, found.gain_over_start), ("your labels", found.gain)):
            if gain:
                rows.append([f"the gain over {rival}", metric.format(gain.difference), span(gain.interval, metric)])
        used = sum(bool(fold.trust) for fold in results.choices)
        note = f"Of the {len(results.choices)} fold(s), {used} used {found.classifier}."
        header = ["learned from", metric.title, "interval"]
        yield ReportTable("adaptation", "Adaptation", header, rows, note).counting("clips")
    if points := results.learning_curve:
        metric = results.main
        rows = [
            [p.fewer, str(p.speakers), str(p.clips), metric.format(p.score), span(p.interval, metric)] for p in points
        ]
        header = ["varied", "training speakers", "training clips", metric.title, "interval"]
        note = (
            "Each fold trained on a random part of its speakers, or of each speaker's clips. The scored clips stayed."
        )
        yield ReportTable("learning_curve", "Learning curve", header, rows, note).counting("clips")


def _pairs(pairs: dict[str, dict[str, float]], results: Results) -> ReportTable:
    metric, tests = results.main, sorted(pairs)
    scores = {train: pairs[train] for train in tests} | {"all the others": results.by_corpus or {}}
    rows = [[train, *(metric.format(own[t]) if t in own else "" for t in tests)] for train, own in scores.items()]
    title = f"{metric.title} from one corpus to another, with a column for each test corpus"
    note = "A pair is scored on the classes that both corpora have." if results.classes else ""
    return ReportTable("corpus_pairs", title, ["trained on", *tests], rows, note)
