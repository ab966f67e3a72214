"""The tables of a report, and their summary for a terminal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pyparaling.diagnostics.breakdown import SpeakerDecisions
from pyparaling.diagnostics.findings import Findings
from pyparaling.report.pages import natural, unused_name
from pyparaling.report.tables import Numbers, ReportTable
from pyparaling.report.verdict import verdict
from pyparaling.report.wording import baseline_name, choice_in_words, figure_with_interval, method, span, title_of
from pyparaling.runtime.errors import listed
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import MAE, METRICS, UAR, Metric
from pyparaling.scoring.results import (
    CONFOUND,
    CONTROL,
    CUE,
    RECALL,
    Audit,
    BaselineScore,
    CombinationScore,
    Figures,
    Results,
    Score,
    SpeakerLevel,
    Subgroup,
    SystemScore,
)

_SCORE_COLUMNS = ("dev", "test", "interval")
_NOT_RESULTS = "These test scores are for inspection. Choosing a row by them would overstate the result."
_PRINTED = (
    *("systems", "aggregations", "seeds", "confusion", "speaker_confusion", "scores", "conditions"),
    *("levels", "subgroups", "added_value", "corpora", "corpus_pairs", "adaptation", "learning_curve"),
)
PUBLISHED = (*_PRINTED, "forward_selection", "layers_by_pooling")  # the tables of results, which LaTeX gets
_FINDINGS = {CONFOUND: "confound", CUE: "follows the voice", None: ""}


def summary(results: Results) -> str:
    tables = {table.name: table.plain() for table in result_tables(results)}
    return "\n\n".join(
        [*(tables[name] for name in _PRINTED if name in tables), method(results), "\n".join(verdict(results))]
    )


def result_tables(results: Results) -> list[ReportTable]:
    metric = METRICS[results.metric]
    tables = [_systems(results, metric), _confusion(results, results) if results.classes else _regression(results)]
    tables += [*_recalls(results, metric), *_conditions(results, metric)]
    if results.seeds:
        tables.append(_seeds(results, metric))
    for prefix, system in studied_systems(results):
        tables += _study(prefix, system, [] if prefix else results.baselines, metric)
    if results.by_speaker and not results.speaker_level:
        metric = metric if results.classes else MAE
        entries = sorted(results.by_speaker, key=lambda entry: getattr(entry, metric.name))
        rows = [[entry.speaker, str(entry.clips), metric.format(getattr(entry, metric.name))] for entry in entries]
        tables.append(ReportTable("speakers", "By speaker", ["speaker", "clips", metric.title], rows))
    return marked([*(table.counting("clips") for table in tables), *_study_tables(results)], results)


def _study_tables(results: Results) -> Iterator[ReportTable]:
    if results.speaker_level and results.classes:
        yield _confusion(results, results.speaker_level)
    if results.positive is not None or results.speaker_level:
        yield _levels(results)
    if results.subgroups:
        note = "A group with few speakers has a wide interval, and a group with one class has no UAR."
        yield _groups("subgroups", "By subgroup", results.subgroups, results, note)
    yield from _added_value(results)
    yield from _few_labels(results)
    if results.corpora:
        mean = METRICS[results.metric].format(float(np.mean([corpus.score for corpus in results.corpora])))
        yield _groups("corpora", "By corpus", results.corpora, results, f"The mean of the corpora's scores is {mean}.")
    if results.corpus_pairs:
        yield _pairs(results.corpus_pairs, results).counting("clips")
    if results.audit:
        yield _audit(results.audit, results).counting("clips")
    yield from _measures(results)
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
            missed[clip.label or "", dataset.classes[int(value)]].append(clip.speaker or clip.key)
    pairs = sorted(missed, key=lambda pair: (pair[0] != positive, pair))
    rows = [[*pair, ", ".join(sorted(missed[pair], key=natural)), str(len(missed[pair]))] for pair in pairs]
    header, note = ["label", "called", "speakers", "count"], "speaker_predictions.csv has every speaker's posteriors."
    return ReportTable("missed", "The speakers who got a wrong decision", header, rows, note, 3)


def marked(tables: Iterable[ReportTable], results: Results) -> list[ReportTable]:
    """A table may be copied without its report, so it carries what limits its figures."""
    scale = results.settings["scale"]
    note = "SYNTHETIC DATA. " * results.synthetic + f"Standardised per {scale}. " * (scale != "train")
    return [replace(table, note=(note + table.note).strip()) for table in tables]


def studied_systems(results: Results) -> Iterator[tuple[str, SystemScore]]:
    """The systems whose blocks were chosen, each after the prefix of its files. The result's own has none."""
    later_seeds = {name for family in results.seeds for name in family.systems[1:]}
    taken: set[str] = set()
    for system in results.systems:
        if system.cells and system.name == results.system:
            yield "", system
        elif system.cells and system.role != CONTROL and system.name not in later_seeds:
            yield unused_name(re.sub(r"[^\w-]+", "_", system.name)[:50].strip("_"), "{}_{}", taken) + "_", system


def compared_systems(results: Results) -> list[tuple[str, str, Score]]:
    """The name, the role and the score of each."""
    named: list[tuple[str, str, Score]] = [(system.name, system.role, system) for system in results.systems]
    if results.mixture:
        named.insert(0, ("the best system of each fold", "result", results))
    selected = [own for own in results.baselines if len(own.systems) > 1 or own.frame_layers is False]
    named += [(baseline_name(own), own.role, replace(own, blocks=[])) for own in selected]
    if results.fusion:
        named.append(("fusion", "fusion", replace(results.fusion, blocks=[])))
    return named


def _systems(results: Results, metric: Metric) -> ReportTable:
    rows = [[name, role, *_cells(score, metric)] for name, role, score in compared_systems(results)]
    rows.append(["chance", CONTROL, "", "", metric.format(results.chance), ""])
    header = ["system", "role", "blocks", *_SCORE_COLUMNS]
    note = (
        "A block is the vector of one layer and one pooling function; a selection is the folds' own "
        "choices, where those differ. All choices were made by dev, the score on validation data, and test is the "
        "score on clips that no choice has seen. A control shows what is reached without a trained network."
    )
    if (baseline := results.baseline) and len(baseline.systems) > 1:
        note += f" Each fold selects its own best {baseline.role}, so that row can be below a single {baseline.role}."
    for own in results.baselines:
        lead = f"{metric.format(own.paired.difference)} ({span(own.paired.interval, metric)})"
        p_value = "p < 0.001" if own.paired.p_value < 0.001 else f"p = {own.paired.p_value:.3f}"
        note += f" The lead over {baseline_name(own)} is {lead}, with {p_value} by a paired test."
    if results.stored_model == "given":
        note = "A block is the vector of one layer and one pooling function. Dev is the score that fit measured."
    if speeds := {s.name: Numbers.of(f"{s.speed:.0f}×", {"": round(s.speed, 1)}) for s in results.systems if s.speed}:
        header, rows = [*header, "speed"], [[*row, speeds.get(row[0], "")] for row in rows]
        note += " Speed is in seconds of audio per second."
    return ReportTable("systems", f"Systems, by {metric.title}", header, rows, note, 3, bold=("dev", "test"))


def _cells(score: Score, metric: Metric) -> list[str]:
    """The blocks, and then `_SCORE_COLUMNS`."""
    numbers = metric.format(score.dev), metric.format(score.score)
    return [choice_in_words(score), *numbers, span(score.interval, metric)]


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
    name, unit = ("confusion", "Clips") if level is results else ("speaker_confusion", "Speakers")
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
    return ReportTable("scores", "Scores", ["measure", "test", "interval"], rows)


def _conditions(results: Results, metric: Metric) -> Iterator[ReportTable]:
    sample = results.condition_sample
    if not results.conditions or not sample:
        return
    rows = [
        [name, sample.descriptions[name], metric.format(score), span(sample.intervals[name], metric)]
        for name, score in results.conditions.items()
    ]
    note = (
        f"These scores are of a sample of {sample.clips} test clips, so the row clean may differ from the main score. "
        "No model was trained on the clips that it predicted. The degradations are simulated, so real rooms and "
        "noises may cost somewhat more."
    )
    title = f"{metric.title} under degradation"
    yield ReportTable("conditions", title, ["condition", "what was done", "test", "interval"], rows, note, 2)


def _seeds(results: Results, metric: Metric) -> ReportTable:
    rows = []
    for family in results.seeds:
        each = list(map(metric.format, family.scores))
        scores = Numbers.of(", ".join(each), {str(number): float(score) for number, score in enumerate(each, 1)})
        rows.append([family.systems[0], scores, metric.format(family.mean), metric.format(family.deviation)])
    return ReportTable("seeds", "Spread over training seeds", ["system", "test scores", "mean", "deviation"], rows)


def _study(prefix: str, system: SystemScore, baselines: Sequence[BaselineScore], metric: Metric) -> list[ReportTable]:
    """The paper's Tables 2 and 3, all combinations, and the grid."""

    def table(name: str, title: str, first_columns: list[str], rows: list[list[str]]) -> ReportTable:
        header, words = [*first_columns, "blocks", *_SCORE_COLUMNS], len(first_columns) + 1
        return ReportTable(
            prefix + name, f"{system.name}: {title}", header, rows, _NOT_RESULTS, words, bold=("dev", "test")
        )

    aggregations = [[entry.aggregation, *_cells(entry, metric)] for entry in system.by_aggregation or []]
    for own in baselines:
        aggregations.append([own.role + " with frame layers" * bool(own.frame_layers), *_cells(own, metric)])
    steps = [[str(s.layer or ""), str(s.step), *_cells(s, metric)] for s in system.forward_selection or []]
    combinations = [_cells(cell, metric) for cell in sorted(system.cells or [], key=lambda cell: -cell.dev)]
    return [
        table("aggregations", "the best layer for each aggregation", ["aggregation"], aggregations),
        table("forward_selection", "sequential forward selection", ["layer", "step"], steps),
        table("combinations", "every combination", [], combinations),
        *_grid(prefix, system, metric),
    ]


def cells_by_layer(system: SystemScore, aggregation: str) -> list[CombinationScore]:
    """Of one aggregation alone, or of all together."""
    cells = system.cells or []
    longest = max(len(cell.pools) for cell in cells)
    return [c for c in cells if (len(c.pools) == longest if aggregation == "all" else c.pools == [aggregation])]


def _grid(prefix: str, system: SystemScore, metric: Metric) -> Iterator[ReportTable]:
    layers, rows = sorted({cell.layer for cell in system.cells or [] if cell.layer is not None}), []
    for entry in system.by_aggregation or []:
        scores = {cell.layer: metric.format(cell.score) for cell in cells_by_layer(system, entry.aggregation)}
        if None not in scores:
            rows.append([entry.aggregation, *(scores.get(layer, "") for layer in layers), metric.format(entry.score)])
    if layers:
        header = ["aggregation", *(f"layer {layer}" for layer in layers), "selected layer"]
        title = f"{system.name}: test {metric.title} by layer and aggregation"
        yield ReportTable(f"{prefix}layers_by_pooling", title, header, rows, _NOT_RESULTS, bold=header[1:])


def _levels(results: Results) -> ReportTable:
    names = _names(results)
    rows = [["clips", str(results.data.scored), *_figures(results, names)]]
    notes = [] if results.positive is None else [f"The positive class is {results.positive}."]
    if speakers := results.speaker_level:
        rows = rows if speakers.speakers < results.data.scored else []
        rows.append(["speakers", str(speakers.speakers), *_figures(speakers, names)])
        notes.append("Each speaker has one label, and is decided once, by the mean over that speaker's clips.")
    header = ["decisions for", "count", *map(title_of, names)]
    return ReportTable("levels", "Decisions", header, rows, " ".join(notes))


def _groups(name: str, title: str, groups: Sequence[Subgroup], results: Results, note: str) -> ReportTable:
    names, unit = _names(results), groups[0].unit
    sizes = list(dict.fromkeys(["speakers", unit]))
    counted = results.classes if results.classes and len(results.classes) == 2 else []
    rows = []
    for group in groups:
        heading = group.group if name == "corpora" else f"{group.column}: {group.group}"
        counts = [getattr(group, size) for size in sizes] + [group.classes[label] for label in counted]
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
    return [results.metric, *(["auc", "sensitivity", "specificity"] if results.positive is not None else [])]


def _figures(figures: Figures | Results, names: Sequence[str]) -> list[str]:
    return [figure_with_interval(figures, name) if name in figures.metrics else "" for name in names]


def _added_value(results: Results) -> Iterator[ReportTable]:
    if not (added := results.added_value):
        return
    metric, columns = METRICS[results.metric], listed(added.columns)
    rows = [
        [columns, metric.format(added.alone), span(added.alone_interval, metric)],
        [f"{columns} with the voice", metric.format(added.with_voice), span(added.with_voice_interval, metric)],
        ["the difference", metric.format(added.difference), span(added.interval, metric)],
    ]
    note = "For the columns alone, this is a linear model or a random forest, whichever scores higher."
    table = ReportTable("added_value", "What the voice adds", ["predicted from", metric.title, "interval"], rows, note)
    yield table.counting(added.unit)


def _few_labels(results: Results) -> Iterator[ReportTable]:
    metric = METRICS[results.metric]
    if found := results.adaptation:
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
        rows = [
            [p.fewer, str(p.speakers), str(p.clips), metric.format(p.score), span(p.interval, metric)] for p in points
        ]
        header = ["varied", "training speakers", "training clips", metric.title, "interval"]
        note = "Each fold trained on a random part of its speakers, or of each speaker's clips. The test clips stayed."
        yield ReportTable("learning_curve", "Learning curve", header, rows, note).counting("clips")


def _pairs(pairs: dict[str, dict[str, float]], results: Results) -> ReportTable:
    metric, tests = METRICS[results.metric], sorted(pairs)
    scores = {train: pairs[train] for train in tests} | {"all the others": results.by_corpus or {}}
    rows = [[train, *(metric.format(own[t]) if t in own else "" for t in tests)] for train, own in scores.items()]
    title = f"{metric.title} from one corpus to another, with a column for each test corpus"
    note = "A pair is scored on the classes that both corpora have." if results.classes else ""
    return ReportTable("corpus_pairs", title, ["trained on", *tests], rows, note)


def _audit(audit: Audit, results: Results) -> ReportTable:
    metric = METRICS[results.metric]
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
        f"and chance is {metric.format(results.chance)}. "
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
