"""Parts of the test clips: one decision for each speaker, subgroups, corpora, and the most confident errors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import confusion_matrix

from pyparaling.data.columns import column_cells
from pyparaling.io.cells import to_number
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.scoring.dataset import NO_SPEAKER, speaker_means
from pyparaling.scoring.metrics import UAR
from pyparaling.scoring.model import Prediction, apply_threshold
from pyparaling.scoring.results import RECALL, Figures, Mistake, SpeakerLevel, Subgroup
from pyparaling.scoring.scorer import Scorer

UNKNOWN = "unknown"
_MOST_NUMBERS, _BINS, _MOST_GROUPS = 6, 3, 20
_CONFIDENT_ERRORS, _MOST_DOUBTFUL = 10, 50
_TRUSTED_PRECISION, _FEWEST_TRUSTED = 0.9, 10
_OUTLYING = 6  # times the median absolute error, which is four standard deviations of a normal error


class SpeakerDecisions(NamedTuple):
    rows: Ints  # each speaker's first scored clip
    predictions: Prediction  # by speaker
    clips: Ints  # the number of each


def decide_speakers(scorer: Scorer, by_clip: Prediction, rows: Ints) -> SpeakerDecisions | None:
    """By the mean of the posteriors, votes or values of `rows`. None unless labels belong to speakers."""
    if not scorer.dataset.labels_belong_to_speakers:
        return None
    speakers, scored = scorer.dataset.label_owners[rows], by_clip.of(rows)
    first, evidence = speaker_means(scored.evidence, speakers)
    posteriors = None if scored.posteriors is None else speaker_means(scored.posteriors, speakers)[1]
    ranking = None if scored.ranking is None else speaker_means(scored.ranking[:, None], speakers)[1][:, 0]
    evidence = posteriors if scorer.dataset.unit and posteriors is not None else evidence  # as in `predict --unit`
    thresholds = scored.of(first).speaker_thresholds
    values: Floats
    if scorer.positive is not None and thresholds is not None:
        values = apply_threshold(evidence, scorer.positive, thresholds).astype(np.float64)
    else:
        values = evidence.argmax(axis=1).astype(np.float64) if scorer.dataset.classes else evidence[:, 0]
    counts = np.unique(speakers, return_counts=True)[1]
    return SpeakerDecisions(rows[first], Prediction(values, evidence, posteriors, thresholds, ranking), counts)


def speaker_level(scorer: Scorer, decisions: SpeakerDecisions) -> SpeakerLevel:
    (rows, predictions, _), classes = decisions, range(len(scorer.dataset.classes))
    confusion = None
    if classes:
        confusion = confusion_matrix(scorer.dataset.targets[rows], predictions.values, labels=classes).tolist()
    figures, unit = scorer.figures(rows, predictions), scorer.dataset.owners_name
    chance = scorer.statistics_of(rows).chance(scorer.metric)
    return SpeakerLevel(**vars(figures), speakers=len(rows), confusion=confusion, unit=unit, chance=chance)


def subgroups(scorer: Scorer, by_clip: Prediction, column: str, of_speakers: bool) -> Iterator[Subgroup]:
    """With `of_speakers`, a group decides each of its speakers once, if labels belong to speakers."""
    dataset = scorer.dataset
    cells = column_cells(dataset.clips, column, "--by")
    names, members = grouped([cells[row] for row in scorer.rows.tolist()], as_text=column == "corpus")
    for number, name in enumerate(names):
        rows = scorer.rows[members == number]
        speakers = decide_speakers(scorer, by_clip, rows) if of_speakers else None
        decided, predictions = speakers[:2] if speakers else (rows, by_clip.of(rows))
        counts = Counter(dataset.clips[row].label or "" for row in decided.tolist())
        figures = scorer.figures(decided, predictions)
        yield Subgroup(
            **vars(_as_recall(figures) if dataset.classes and len(counts) == 1 else figures),
            column=column,
            group=name,
            clips=len(rows),
            speakers=len(np.unique(dataset.people[rows][dataset.speakers[rows] != NO_SPEAKER])),
            classes={label: counts[label] for label in dataset.classes},
            unit=dataset.owners_name if speakers else "clips",
            decisions=len(decided),
        )


def _as_recall(figures: Figures) -> Figures:
    """With one class there is nothing to average, and chance is not one in so many."""
    names = {name: RECALL if name == UAR.name else name for name in figures.metrics}
    metrics = {names[name]: value for name, value in figures.metrics.items()}
    intervals = {names[name]: own for name, own in figures.intervals.items()}
    return Figures(score=metrics[RECALL], interval=intervals[RECALL], metrics=metrics, intervals=intervals)


def numbers_in(cells: Sequence[str]) -> Floats | None:
    """The values of a column of many different numbers, with NaN for cells such as "" and "NA". Else None."""
    values = {cell: to_number(cell) for cell in set(cells)}
    distinct = set(values.values()) - {None}
    if len(distinct) <= _MOST_NUMBERS or sum(value is None for value in values.values()) > len(distinct) / 2:
        return None
    return np.array([values[cell] for cell in cells], np.float64)


def grouped(cells: Sequence[str], as_text: bool = False) -> tuple[list[str], Ints]:
    """The names of the groups, and each cell's group. Numbers fall into thirds, and rare values into one group.

    >>> grouped([*map(str, range(20, 29)), ""])[0]
    ['20 to 22', '23 to 25', '26 to 28', 'unknown']
    """
    numbers = None if as_text else numbers_in(cells)
    if numbers is None:
        counts = Counter(cell for cell in cells if cell)
        common = {cell for cell, _ in counts.most_common(None if as_text else _MOST_GROUPS)}
        rest = f"{len(counts) - len(common)} rarer values"
        labels = [cell if cell in common else rest if cell else UNKNOWN for cell in cells]
        names = [*sorted(common, key=lambda cell: (to_number(cell) or 0, cell)), rest, UNKNOWN]
    else:
        edges = np.nanquantile(numbers, np.arange(1, _BINS) / _BINS)
        bins = np.where(np.isnan(numbers), _BINS, np.searchsorted(edges, numbers))
        spans = {n: (numbers[bins == n].min(), numbers[bins == n].max()) for n in range(_BINS) if (bins == n).any()}
        titles = {n: f"{low:.10g}" + f" to {high:.10g}" * bool(high > low) for n, (low, high) in spans.items()}
        labels, names = [titles.get(n, UNKNOWN) for n in bins.tolist()], [*titles.values(), UNKNOWN]
    used = set(labels)
    names = [name for name in dict.fromkeys(names) if name in used]
    return names, np.array(list(map(names.index, labels)))


def find_mistakes(scorer: Scorer, by_clip: Prediction) -> tuple[list[Mistake], bool]:
    """The doubtful labels first, each kind in the order of confidence; and whether any label could be doubted."""
    dataset, rows, targets = scorer.dataset, scorer.rows, scorer.statistics.targets
    found, positions = by_clip.of(rows), np.arange(len(rows))
    if found.posteriors is not None:  # even where the vote decided, since votes are no confidence
        confidence = found.posteriors[positions, found.values.astype(np.int64)]
        surprise, doubtful = confidence, _in_trusted_range(confidence, found.values, targets)
    else:
        surprise = np.abs(found.values - targets)
        doubtful = surprise > _OUTLYING * np.median(surprise)
    wrong = np.flatnonzero(found.values != targets)
    wrong = wrong[np.argsort(-surprise[wrong], kind="stable")]
    mistakes = []
    for position in [*wrong[doubtful[wrong]][:_MOST_DOUBTFUL], *wrong[~doubtful[wrong]][:_CONFIDENT_ERRORS]]:
        clip, value = dataset.clips[rows[position]], found.values[position]
        prediction = dataset.classes[int(value)] if dataset.classes else f"{value:.6g}"
        posterior = None if found.posteriors is None else float(found.posteriors[position, int(value)])
        is_doubtful = bool(doubtful[position])
        mistakes.append(Mistake(clip.key, clip.speaker, clip.label or "", prediction, is_doubtful, posterior))
    return mistakes, bool(doubtful.any()) or not dataset.classes


def _in_trusted_range(confidence: Floats, predicted: Floats, targets: Floats) -> Bools:
    """As confident as half of a class's right predictions, where nine in ten such predictions are right.

    Classes weigh the same, or guessing a class that has nine clips in ten would earn that trust.
    """
    trusted = np.zeros(len(predicted), bool)
    classes = targets.astype(np.int64)
    weights = 1 / np.bincount(classes)[classes]
    for value in np.unique(predicted[predicted == targets]):
        right = (predicted == value) & (targets == value)
        confident = (predicted == value) & (confidence >= np.median(confidence[right]))
        precision = np.average(right[confident], weights=weights[confident])
        if confident.sum() >= _FEWEST_TRUSTED and precision >= _TRUSTED_PRECISION:
            trusted |= confident
    return trusted
