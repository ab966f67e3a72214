"""What a scoring command asks for, and the loading of its targets. A target is one column of labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import quote

from pyparaling.augment.corpus import Condition
from pyparaling.augment.degradations import Degrader, recordings_in
from pyparaling.classifier.calm_clips import read_calm
from pyparaling.classifier.stored import StoredClassifier, classifier_folder
from pyparaling.data.clips import Clip
from pyparaling.data.columns import column_names
from pyparaling.data.corpora import load_corpora
from pyparaling.data.labels import check_labels
from pyparaling.data.loading import read_data
from pyparaling.data.selection import select_labels
from pyparaling.embed.extractor import Runtime
from pyparaling.io.cells import column_key, is_placeholder, to_number
from pyparaling.io.tables import DataSource
from pyparaling.runtime.cache import Destination
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import is_for_numbers
from pyparaling.scoring.splitters import Division
from pyparaling.settings.common import DataOptions, RunSettings
from pyparaling.settings.scoring import FitSettings, ReportSettings, ScoreSettings, SystemSettings

_Load = Callable[[DataOptions], list[Clip]]


@dataclass(frozen=True)
class Experiment:
    command: str  # what it is for: fit, evaluate, study, compare, score or benchmark
    data: Sequence[DataSource]
    out: Path
    reading: DataOptions
    systems: SystemSettings
    scoring: ScoreSettings
    fitting: FitSettings
    report: ReportSettings
    run: RunSettings
    runtime: Runtime

    def __post_init__(self) -> None:
        systems, fitting = self.systems, self.fitting
        if fitting.augment is False and (fitting.noise or fitting.rirs):
            raise InputError("--noise and --rirs are for augmentation; drop them, or drop --no-augment")
        if systems.init and (systems.layers or systems.pool):
            raise InputError("--init: the classifier has its own layers and pooling; drop --layers and --pool")
        if systems.init and self.stored_folder and self.stored_folder.resolve() == self.out.resolve():
            raise InputError(f"{systems.init}: is the start of --init, and would be replaced; choose another OUT")
        if systems.init and (len(systems.model) > 1 or len(systems.vectors) > len(self.data)):
            raise InputError("--init adapts one classifier, on its own model; give one --model or set of --vectors")
        if systems.vectors and len(systems.vectors) % len(self.data):
            raise InputError(f"there are {len(self.data)} DATA and {len(systems.vectors)} --vectors; give one for each")

    @cached_property
    def stored_folder(self) -> Path | None:
        """Of the classifier that `score` tests, or that `fit --init` adapts."""
        name = self.systems.classifier or self.systems.init
        return classifier_folder(name) if name else None

    @cached_property
    def calm(self) -> list[Clip]:
        """The clips of `score --enrol`."""
        return read_calm(self.systems.enrol, self.reading)

    @property
    def destination(self) -> Destination:
        return Destination(self.out, self.run.force)

    @property
    def jobs(self) -> Jobs:
        return Jobs(self.run.nj) if self.run.nj else Jobs()

    @cached_property
    def degrader(self) -> Degrader:
        return Degrader(recordings_in(self.fitting.noise, "--noise"), recordings_in(self.fitting.rirs, "--rirs"))


@dataclass(frozen=True)
class Target:
    name: str  # of the column
    folder: str  # inside OUT; empty if there is only one target
    clips: Sequence[Clip]
    scoring: ScoreSettings
    division: Callable[[Dataset], Division] | None = None  # published folds, in place of the plan's own
    conditions: Mapping[str, Condition] | None = None  # under which all scored clips are tested again


def load_targets(
    sources: Sequence[DataSource],
    options: DataOptions,
    scoring: ScoreSettings,
    classifier: StoredClassifier | None = None,
) -> list[Target]:
    """`classifier` is the one to test. To it, and across corpora, every DATA is a corpus, whatever its name."""
    load = partial(load_corpora, sources, may_be_splits=not (classifier or scoring.cross_corpus))
    name, options = options.column("label"), replace(options, regression=scoring.regression)
    if _is_one_column(name, sources[0], options):
        targets = [Target(name, "", load(options), scoring)]
    else:
        targets = _targets(load, options, scoring)
    for target in targets:
        check_labels(target.clips, options, target.scoring.regression, classifier.classes if classifier else ())
    return targets


def _is_one_column(name: str, source: DataSource, options: DataOptions) -> bool:
    """Commas separate the names of several columns, unless the data has a column of that whole name."""
    others = replace(options, columns={role: own for role, own in options.columns.items() if role != "label"})
    return "," not in name or column_key(name) in column_names(read_data(source, others))


def _targets(load: _Load, options: DataOptions, scoring: ScoreSettings) -> list[Target]:
    """With several, --regression, --positive, --map and --classes apply to the targets whose labels they fit."""
    names = {column_key(name): name.strip() for name in options.column("label").split(",") if name.strip()}
    targets = [_target(name, load, options, scoring) for name in names.values()]
    if not targets:
        raise InputError("--label-column names no column")
    if scoring.regression and not any(target.scoring.regression for target in targets):
        raise InputError("--regression: the labels of no target are all numbers")
    if scoring.positive is not None and all(target.scoring.positive is None for target in targets):
        raise InputError(f"--positive: no target has the class {scoring.positive!r}")
    if scoring.metric and all(target.scoring.metric is None for target in targets):
        raise InputError(f"--metric: {scoring.metric} suits no target; for numbers, pass --regression")
    labels = {clip.label for target in targets for clip in target.clips}
    if options.classes and not labels.intersection(options.classes):
        raise InputError("--classes: no target has any of these labels")
    return targets


def all_clips(targets: Sequence[Target]) -> list[Clip]:
    """Each clip once, with the label of the first target that has one for it."""
    clips: dict[str, Clip] = {}
    for clip in (clip for target in targets for clip in target.clips):
        if clip.key not in clips or clips[clip.key].label is None:
            clips[clip.key] = clip
    return list(clips.values())


def _target(name: str, load: _Load, options: DataOptions, scoring: ScoreSettings) -> Target:
    columns = {**options.columns, "label": name}
    clips = load(replace(options, columns=columns, label_map={}, classes=()))
    found = {label for clip in clips for label in clip.given_labels}
    label_map = {old: new for old, new in options.label_map.items() if old in found}
    classes = options.classes if {label_map.get(label, label) for label in found} & set(options.classes) else ()
    classes = tuple(label for label in classes if label in found or label in label_map.values())
    clips = select_labels(clips, replace(options, label_map=label_map, classes=classes), name)
    labels = {clip.label for clip in clips if clip.label}
    regression = scoring.regression and all(to_number(label) is not None or is_placeholder(label) for label in labels)
    detects = scoring.positive in labels and not regression
    scoring = replace(
        scoring,
        regression=regression,
        metric=scoring.metric if scoring.metric and is_for_numbers(scoring.metric) == regression else None,
        positive=scoring.positive if detects else None,
        sensitivity=scoring.sensitivity if detects or scoring.positive is None else None,
        by=tuple(column for column in scoring.by if column_key(column) != column_key(name)),
    )
    folder = "".join(letter if letter.isalnum() or letter in " -_" else quote(letter, safe="") for letter in name)
    return Target(name, folder if folder.strip(".") else folder.replace(".", "%2E"), clips, scoring)
