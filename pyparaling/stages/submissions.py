"""`score-submissions`: score the files that were submitted to a challenge, once its test labels are released."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pyparaling.audio.types import Audio
from pyparaling.corpora.challenges import label_files
from pyparaling.corpora.label_files import Entry, clip_name, read_label_files
from pyparaling.data.clips import Clip, clean_label
from pyparaling.data.corpora import corpus_names
from pyparaling.data.labels import check_labels
from pyparaling.data.loading import apply_options
from pyparaling.data.splits import role_in_name
from pyparaling.data.walk import visible_files
from pyparaling.io.stored import RESULTS_FILE, read_record
from pyparaling.io.tables import Row, Table, open_table, read_table
from pyparaling.report.submissions import FILES, Answers, write_scores
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.cache import Destination, cached_stage
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import METRICS, Metric, auc_of, is_for_numbers
from pyparaling.scoring.results import FUSION
from pyparaling.settings.common import DataOptions

_SUBMISSION, _PREDICTIONS = "submission.csv", "predictions.csv"
_FILE_COLUMNS = ("filename", "file_name", "file")


@dataclass(frozen=True)
class _Submission:
    name: str
    path: Path
    rows: Mapping[str, Row]  # by the clip's name
    run: Json = field(default_factory=dict)  # its results.json, which any release may have written
    system: str | None = None  # its name in that run
    is_chosen: bool = False

    @property
    def predictions(self) -> dict[str, str | None]:
        return {name: row.get("prediction") for name, row in self.rows.items()}

    def details(self) -> dict[str, Row]:
        """The rows of the predictions.csv beside it, which have the speakers and the posteriors."""
        path = self.path.with_name(_PREDICTIONS)
        rows = read_table(path, ["id", "file"]).rows if self.run and path.is_file() else []
        return {clip_name(row.get(column) or ""): row for column in ("file", "id") for row in rows}


def score_submissions(
    sources: Sequence[Path], labels: Path, out: Destination, options: DataOptions, metric_name: str | None
) -> None:
    """Each source is an output folder of `fit` or `study`, or one file of predictions."""
    names = corpus_names(sources)
    submissions = [own for name, path in zip(names, sources, strict=True) for own in _found(path, name, len(names) > 1)]
    if other := next((own for own in submissions if own.rows.keys() != submissions[0].rows.keys()), None):
        differing = some_of(sorted(other.rows.keys() ^ submissions[0].rows.keys()))
        raise InputError(f"{other.path}: and {submissions[0].path} do not both predict {differing}; score them apart")
    runs = [own.run for own in submissions if own.run]
    metric = _metric(runs, metric_name)
    dataset = _dataset(submissions, _labelled(submissions[0], labels, options), options, is_for_numbers(metric.name))
    if metric.ranks is not None and runs and (positive := runs[0].get("positive")):
        metric = auc_of(dataset.classes.index(positive))
    answers = [_answers(own, dataset, metric) for own in submissions]
    synthetic = any(run.get("synthetic") for run in runs)
    inputs = [metric.name, dataset.clips, synthetic]
    inputs += [ascii([own.values.tolist(), own.scored.tolist(), own]) for own in answers]  # numpy shortens long arrays
    cached_stage(
        out, "score-submissions", inputs, lambda o: write_scores(answers, dataset, metric, synthetic, o.files), FILES
    )


def _found(source: Path, name: str, is_one_of_several: bool) -> Iterator[_Submission]:
    if not source.is_dir():
        yield _Submission(name, source, _rows(source))
        return
    if not (source / _SUBMISSION).is_file() or not (source / RESULTS_FILE).is_file():
        raise InputError(
            f"{source}: does not hold both {_SUBMISSION} and {RESULTS_FILE}; "
            "name the output folder of a fit whose DATA had a test split, or the submitted file"
        )
    run, prefix = read_record(source / RESULTS_FILE, "results"), f"{name}: " * is_one_of_several
    chosen = run.get("submission", run)["system"]
    systems = {_letters(own): own for own in (*(system["name"] for system in run["systems"]), FUSION)}
    order = {system: place for place, system in enumerate(systems.values())}

    def submission(path: Path, system: str) -> _Submission:
        return _Submission(prefix + system, path, _rows(path), run, system)

    paths = sorted(source.glob(f"systems/*/{_SUBMISSION}"))
    each = [submission(path, systems.get(_letters(path.parent.name), path.parent.name)) for path in paths]
    main = replace(submission(source / _SUBMISSION, chosen), is_chosen=True)
    if any(own.system == chosen and own.predictions != main.predictions for own in each):  # one of them was edited
        main = replace(main, name=prefix + _SUBMISSION, system=None)
    listed = [*(own for own in each if own.system != main.system), main]
    yield from sorted(listed, key=lambda own: order.get(own.system or "", len(order)))


def _letters(name: str) -> str:
    """What a system's name shares with that of its folder."""
    return re.sub(r"[\W_]", "", name)


def _rows(path: Path) -> dict[str, Row]:
    header, rows = open_table(path, [_FILE_COLUMNS, "prediction"])
    column = next(filter(Table(header, []).has, _FILE_COLUMNS))
    named = [(clip_name(file), row) for row in rows if (file := row.get(column))]
    if twice := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise InputError(f"{path}: predicts {some_of(twice)} more than once; keep one row for each file")
    if not named:
        raise InputError(f"{path}: predicts no file")
    return dict(named)


def _metric(runs: Sequence[Json], named: str | None) -> Metric:
    if not named and len(used := sorted({run["metric"] for run in runs})) > 1:
        raise InputError(f"the runs have the metrics {some_of(used)}; choose one with --metric")
    metric = METRICS[named or (runs[0]["metric"] if runs else "uar")]
    if any(bool(run.get("classes")) == is_for_numbers(metric.name) for run in runs):
        kind = "numbers" if is_for_numbers(metric.name) else "classes"
        raise InputError(f"the metric {metric.name} is for {kind}, which a run did not predict; change --metric")
    return metric


def _labelled(first: _Submission, labels: Path, options: DataOptions) -> list[Clip]:
    """The submitted clips that now have a label."""
    if (target := first.run.get("target")) and target != "label":
        options = replace(options, columns={"label": target, **options.columns})
    own_files = label_files(visible_files(labels)) if labels.is_dir() else []
    tables = replace(options, label_tables=() if labels.is_dir() else (labels,))
    entries, others = read_label_files(own_files, tables, first.rows)
    details, clips = first.details(), []
    for name in sorted(first.rows):
        entry, cells = entries.get(name, Entry()), details[name].cells if name in details else {}
        speaker = entry.speaker or cells.get("speaker") or None
        clips.append(Clip(name, Audio(cells.get("file") or name), speaker, entry.label))
    clips = apply_options(clips, replace(options, columns={}), labels)
    if not (labelled := [clip for clip in clips if clip.label]):
        raise InputError(
            f"{labels}: has no label for a submitted file, such as {min(first.rows)}; name the released labels"
        )
    unlabelled = [clip.key for clip in clips if not clip.label]
    missed = sorted(name for name in others if role_in_name(name) == "test")
    for names, cause in ((unlabelled, "have no label"), (missed, "were not submitted")):
        if names:
            log.warning("%s: %d test file(s) %s, and are not scored: %s", labels, len(names), cause, some_of(names))
    if len(found := {clip.label for clip in labelled}) < 2:
        raise InputError(f"{labels}: every submitted file has the label {found.pop()}; name the released labels")
    return labelled


def _dataset(
    submissions: Sequence[_Submission], labelled: Sequence[Clip], options: DataOptions, regression: bool
) -> Dataset:
    runs, found = [own.run for own in submissions if own.run], {str(clip.label) for clip in labelled}
    if regression:
        check_labels(labelled, options, regression)
        return Dataset.of(labelled, regression)
    # Without a run, a class that was never predicted cannot be told from another spelling of one.
    known = {name for run in runs for name in run.get("classes") or ()}
    known |= {
        str(clean_label(value)) for own in submissions for value in own.predictions.values() if clean_label(value)
    }
    if runs or not known & found:
        Dataset.of(labelled, regression, sorted(known | set(options.label_map.values()) - {""}))  # refuses others
    elif never := sorted(found - known):
        log.warning("no file predicts the label %s; if that is another spelling of a class, pass --map", some_of(never))
    check_labels(labelled, options, regression, known if runs else ())
    return Dataset.of(labelled, regression, sorted(known | found))


def _answers(submission: _Submission, dataset: Dataset, metric: Metric) -> Answers:
    rows, run = [submission.rows[key] for key in dataset.keys], submission.run
    if blank := [row for row in rows if not clean_label(row.get("prediction"))]:
        raise InputError(f"{blank[0].place}: has no prediction; every file needs one")
    values: Floats
    if dataset.classes:
        values = np.array([dataset.classes.index(str(clean_label(row.get("prediction")))) for row in rows], np.float64)
    else:
        values = _numbers(rows, "prediction")
    scored = values
    if metric.ranks is not None:
        details, column = submission.details(), f"p_{dataset.classes[metric.ranks]}"
        if not details.keys() >= set(dataset.keys) or (len(dataset.classes) > 2 and not run.get("positive")):
            raise InputError(
                f"{submission.path}: the AUC needs the posteriors of one class; name the output folder of a fit "
                "with two classes or with --positive, or change --metric"
            )
        scored = _numbers([details[key] for key in dataset.keys], column)
    made = run.get("submission", {})
    choice: Json = next((own for own in made.get("systems", ()) if own["system"] == submission.system), {})
    dev = choice.get("dev") if made.get("chosen_on") == "dev" and run["metric"] == metric.name else None
    members = choice.get("members", ())
    return Answers(submission.name, submission.path, values, scored, dev, members, submission.is_chosen)


def _numbers(rows: Sequence[Row], column: str) -> Floats:
    if faulty := [row for row in rows if row.number(column) is None]:
        raise InputError(f"{faulty[0].place}: {column} is {faulty[0].get(column)!r}, but --metric needs a number")
    return np.array([row.number(column) for row in rows], np.float64)
