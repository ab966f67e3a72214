"""What a scoring command asks for, and its targets: the columns of labels that are each scored by themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from pyparaling.augment.degradations import Degrader, recordings_in
from pyparaling.data.clips import Clip, DataOptions
from pyparaling.data.loading import load_corpora
from pyparaling.data.selection import select_labels
from pyparaling.embed.extractor import Runtime
from pyparaling.io.cells import column_key, to_number
from pyparaling.runtime.cache import Destination
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.dataset import ScoreSettings


@dataclass(frozen=True)
class Experiment:
    """The names are those of the commands' options. `fit`, `evaluate` and the others differ only in these fields."""

    data: Sequence[Path]
    out: Destination
    reading: DataOptions
    scoring: ScoreSettings
    runtime: Runtime
    jobs: Jobs
    skip_bad: bool = False
    # Where the vectors come from. Among stored ones, each run of as many paths as there are corpora is one system.
    model: str | Path | None = None
    layers: Sequence[int] | str | None = None
    pool: Sequence[str] | str | None = None
    models: Sequence[str] = ()  # to compare by score and by speed
    vectors: Sequence[Path] = ()
    baseline: Sequence[Path] = ()
    control: Sequence[Path] = ()
    controls: bool = False  # the untrained network and pooled filter banks
    # What is trained.
    classifier: Path | None = None  # a stored one, which is tested as it is
    choose_blocks: bool = False
    store: bool = False  # a classifier, which is also tested under degradations
    refit: bool = False
    augment: bool = False
    noise: Path | None = None
    rirs: Path | None = None
    # What the report holds.
    audit: bool = True
    embed_audio: bool = False
    keep_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.store and not self.augment and (self.noise or self.rirs):
            raise InputError("--noise and --rirs are for augmentation; drop them, or drop --no-augment")
        if self.vectors and not self.choose_blocks and len(self.vectors) != len(self.data):
            raise InputError(f"there are {len(self.data)} DATA and {len(self.vectors)} --vectors; give one for each")

    @property
    def stage(self) -> str:
        """The name under which the output folder knows its files."""
        return "fit" if self.store else "test" if self.classifier else "compare" if self.models else "score"

    @cached_property
    def degrader(self) -> Degrader:
        return Degrader(recordings_in(self.noise, "--noise"), recordings_in(self.rirs, "--rirs"))


@dataclass(frozen=True)
class Target:
    folder: str  # inside OUT; empty if there is only one target
    clips: Sequence[Clip]
    scoring: ScoreSettings


def load_targets(sources: Sequence[Path], options: DataOptions, scoring: ScoreSettings) -> list[Target]:
    """With several, --regression, --positive, --map and --classes apply to the targets whose labels they fit."""
    try:
        return [Target("", load_corpora(sources, options), scoring)]
    except InputError:  # only now does a comma mean a list, since the name of one column may hold one
        if "," not in options.column("label"):
            raise
    names = {column_key(name): name.strip() for name in options.column("label").split(",") if name.strip()}
    targets = [_target(name, sources, options, scoring) for name in names.values()]
    if not targets:
        raise InputError("--label-column names no column")
    if scoring.regression and not any(target.scoring.regression for target in targets):
        raise InputError("--regression: the labels of no target are all numbers")
    if scoring.positive is not None and all(target.scoring.positive is None for target in targets):
        raise InputError(f"--positive: no target has the class {scoring.positive!r}")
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


def _target(name: str, sources: Sequence[Path], options: DataOptions, scoring: ScoreSettings) -> Target:
    unfiltered = replace(options, columns={**options.columns, "label": name}, label_map={}, classes=())
    clips = load_corpora(sources, unfiltered)
    found = {clip.label for clip in clips if clip.label}
    label_map = {old: new for old, new in options.label_map.items() if old in found}
    classes = options.classes if {label_map.get(label, label) for label in found} & set(options.classes) else ()
    classes = tuple(label for label in classes if label in found or label in label_map.values())
    clips = select_labels(clips, replace(options, label_map=label_map, classes=classes), name)
    labels = {clip.label for clip in clips if clip.label}
    regression = scoring.regression and all(to_number(label) is not None for label in labels)
    detects = scoring.positive in labels and not regression
    scoring = replace(
        scoring,
        regression=regression,
        positive=scoring.positive if detects else None,
        sensitivity=scoring.sensitivity if detects or scoring.positive is None else None,
        by=tuple(column for column in scoring.by if column_key(column) != column_key(name)),
    )
    folder = "".join(letter if letter.isalnum() or letter in " -_" else quote(letter, safe="") for letter in name)
    return Target(folder if folder.strip(".") else folder.replace(".", "%2E"), clips, scoring)
