"""What a scoring command asks for, and the loading of what it names.

A target is a column of labels, which is scored by itself. A system is one source of vectors: stored ones, or an
extractor that will embed the audio.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pyparaling.audio.loader import probe
from pyparaling.audio.types import AudioError
from pyparaling.augment.degradations import Degrader, recordings_in
from pyparaling.classifier.predictor import extractor_of
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip, DataOptions, with_prefix
from pyparaling.data.corpora import load_corpora
from pyparaling.data.labels import check_labels
from pyparaling.data.selection import select_labels
from pyparaling.embed.extractor import Extractor, Runtime, same_model
from pyparaling.embed.models import NETWORKS, by_short_name, exact_name, load_extractor
from pyparaling.embed.sources import require_usable, vectors_of
from pyparaling.embed.vectors import BLOCKS_FILE, JOINED, Vectors
from pyparaling.io.cells import column_key, is_placeholder, to_number
from pyparaling.io.tables import DataSource
from pyparaling.runtime.cache import Destination
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.dataset import ScoreSettings
from pyparaling.scoring.results import BASELINE, CANDIDATE, CONTROL
from pyparaling.scoring.systems import System, default_role

Stored = tuple[System, Vectors]
_Load = Callable[[DataOptions], list[Clip]]
_PROBED_CLIPS = 10


@dataclass(frozen=True)
class Experiment:
    """The names are those of the commands' options. `fit`, `evaluate` and the others differ only in these fields."""

    data: Sequence[DataSource]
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
    init: Path | None = None  # a stored one, which is adapted
    choose_blocks: bool = False
    store: bool = False  # a classifier, which is also tested under degradations
    refit: bool | None = None  # on every labelled clip; by default, unless a test split was scored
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
        if self.init and (self.layers or self.pool):
            raise InputError("--init: the classifier has its own layers and pooling; drop --layers and --pool")
        if self.init and self.init.resolve() == self.out.path.resolve():
            raise InputError(f"{self.init}: is the start of --init, and would be replaced; choose another OUT")
        if self.vectors and not self.choose_blocks and len(self.vectors) != len(self.data):
            raise InputError(f"there are {len(self.data)} DATA and {len(self.vectors)} --vectors; give one for each")

    @property
    def stage(self) -> str:
        """The name under which the output folder knows its files."""
        return "fit" if self.store else "test" if self.classifier else "compare" if self.is_timed else "score"

    @property
    def is_timed(self) -> bool:
        return bool(self.models)

    @cached_property
    def degrader(self) -> Degrader:
        return Degrader(recordings_in(self.noise, "--noise"), recordings_in(self.rirs, "--rirs"))


@dataclass(frozen=True)
class Target:
    name: str  # of the column
    folder: str  # inside OUT; empty if there is only one target
    clips: Sequence[Clip]
    scoring: ScoreSettings


def load_targets(
    sources: Sequence[DataSource],
    options: DataOptions,
    scoring: ScoreSettings,
    classifier: StoredClassifier | None = None,
) -> list[Target]:
    """`classifier` is the one to test. To it, and across corpora, every DATA is a corpus, whatever its name."""
    load = partial(load_corpora, sources, may_be_splits=not (classifier or scoring.cross_corpus))
    targets = _targets(load, options, scoring)
    for target in targets:
        check_labels(target.clips, options, target.scoring.regression, classifier.classes if classifier else ())
    return targets


def _targets(load: _Load, options: DataOptions, scoring: ScoreSettings) -> list[Target]:
    """With several, --regression, --positive, --map and --classes apply to the targets whose labels they fit."""
    try:
        return [Target(options.column("label"), "", load(options), scoring)]
    except InputError:  # only now does a comma mean a list, since the name of one column may hold one
        if "," not in options.column("label"):
            raise
    names = {column_key(name): name.strip() for name in options.column("label").split(",") if name.strip()}
    targets = [_target(name, load, options, scoring) for name in names.values()]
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


def _target(name: str, load: _Load, options: DataOptions, scoring: ScoreSettings) -> Target:
    columns = {**options.columns, "label": name}
    clips = load(replace(options, columns=columns, label_map={}, classes=()))
    found = {clip.label for clip in clips if clip.label}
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
        positive=scoring.positive if detects else None,
        sensitivity=scoring.sensitivity if detects or scoring.positive is None else None,
        by=tuple(column for column in scoring.by if column_key(column) != column_key(name)),
    )
    folder = "".join(letter if letter.isalnum() or letter in " -_" else quote(letter, safe="") for letter in name)
    return Target(name, folder if folder.strip(".") else folder.replace(".", "%2E"), clips, scoring)


class Embedding(NamedTuple):
    """An extractor as one system of a study."""

    name: str
    role: str
    extractor: Extractor
    blocks: Sequence[str]


@dataclass(frozen=True)
class Systems:
    stored: Sequence[Stored]
    embeddings: Sequence[Embedding]  # these come before the stored ones, and controls after them
    maker: Embedding | None = None  # the extractor behind the first system, if it is at hand
    needs_audio: bool = False  # else whatever audio is there serves only the diagnostics

    def fingerprints(self) -> list[object]:
        """What a cached stage depends on."""
        arks = sorted({entry.path for _, vectors in self.stored for entry in vectors.index.values()})
        stored = [[system.role, system.source, own.index, own.blocks, own.model] for system, own in self.stored]
        used = filter(None, [*self.embeddings, self.maker])
        return [*arks, *stored, *([own.extractor.description, own.extractor.precision, own.blocks] for own in used)]

    def with_vectors(self, clips: Sequence[Clip], skip_bad: bool) -> list[Clip]:
        """The clips that every source has a vector for. Only `skip_bad` allows others."""
        stored = [vectors for _, vectors in self.stored]
        kept = [clip for clip in clips if not skip_bad or all(clip.key in vectors.index for vectors in stored)]
        kept = kept or list(clips)  # which are refused below
        if skipped := sorted({clip.key for clip in clips} - {clip.key for clip in kept}):
            log.warning("left out %d clip(s) that have no vector: %s", len(skipped), some_of(skipped))
        for vectors in stored:
            vectors.require([clip.key for clip in kept])
        return kept


def open_systems(experiment: Experiment, clips: Sequence[Clip], classifier: StoredClassifier | None) -> Systems:
    """`classifier` is the one to test or to adapt, and decides the extractor."""
    runtime = experiment.runtime
    if not experiment.store and not classifier:
        return Systems(_open_stored(experiment, clips), embeddings_of(experiment), None, experiment.is_timed)
    experiment = replace(experiment, vectors=list(map(_whole_folder, experiment.vectors)))
    stored = _open_stored(experiment, clips)
    system, vectors = stored[0] if experiment.vectors else (None, None)
    if classifier:
        extractor = None if vectors else extractor_of(classifier, runtime, experiment.model)
        name, blocks = classifier.name, classifier.record["blocks"]
        if vectors:
            classifier.require_extractor(vectors.model, experiment.vectors[0])
        if experiment.init:
            name, extractor = f"adapted {name}", _maker_of(vectors, experiment) if vectors else extractor
    else:
        extractor = _maker_of(vectors, experiment) if vectors else load_extractor(experiment.model, runtime)
        name = system.name if system else Path(extractor.description["name"] if extractor else "").name
        blocks = _blocks(extractor, vectors, experiment)
    maker = Embedding(name, CANDIDATE, extractor, blocks) if extractor else None
    if system and vectors:
        require_usable(vectors, blocks)
        stored[0] = replace(system, name=name, widths={block: system.widths[block] for block in blocks}), stored[0][1]
    needs_audio = not system or (experiment.store and _has_audio(clips))
    own = [maker] if maker and not system else []
    controls = _controls(maker, runtime) if maker and needs_audio and experiment.controls else []
    return Systems(stored, [*own, *controls], maker, needs_audio)


def embeddings_of(experiment: Experiment) -> list[Embedding]:
    """Each of the models, with its recommended blocks."""
    named = by_short_name([load_extractor(name, experiment.runtime) for name in experiment.models])
    return [Embedding(name, default_role(own.description), own, own.recommended) for name, own in named.items()]


def _open_stored(experiment: Experiment, clips: Sequence[Clip]) -> list[Stored]:
    """Their keys are those of `clips`. In a study, the kind of model decides the role."""
    count, roles = len(experiment.data), dict[tuple[Path, ...], str | None]()
    own_role = None if experiment.choose_blocks else CANDIDATE
    for option, role in {"vectors": own_role, "baseline": BASELINE, "control": CONTROL}.items():
        paths = [path.resolve() for path in getattr(experiment, option)]
        if len(paths) % count:
            raise InputError(f"--{option}: give it once for each of the {count} DATA, in their order")
        roles |= {tuple(paths[first : first + count]): role for first in range(0, len(paths), count)}
    by_data, opened = defaultdict(list), []
    for clip in clips:
        by_data[clip.data_name].append(clip)
    for name, (own, role) in zip(_short_names([own[0] for own in roles]), roles.items(), strict=True):
        vectors = _joined([vectors_of(*pair) for pair in zip(by_data.values(), own, strict=True)], list(by_data))
        if count > 1 and "fingerprint" in vectors.model and len(roles) == 1:
            name = Path(vectors.model["name"]).name
        widths = {block: span.stop - span.start for block, span in vectors.blocks.items()}
        role = role or default_role(vectors.model)
        system = System(name, role, vectors.model, widths, vectors.matrix, vectors.precision, str(vectors.source))
        opened.append((system, vectors))
    return opened


def _whole_folder(path: Path) -> Path:
    """The folder of `embed`, in place of its joined scp, which does not tell its blocks apart."""
    return path.parent if path.stem == JOINED and path.is_file() and path.with_name(BLOCKS_FILE).is_file() else path


def _joined(parts: Sequence[Vectors], data_names: Sequence[str | None]) -> Vectors:
    first = parts[0]
    for other in parts[1:]:
        same_names = "fingerprint" not in first.model or list(other.blocks) == list(first.blocks)
        same_widths = list(other.blocks.values()) == list(first.blocks.values())
        if not (same_model(other.model, first.model) and same_names and same_widths):
            raise InputError(f"{other.source}: of another model or other blocks than {first.source}; embed them alike")
    if len(parts) == 1:
        return first
    pairs = zip(data_names, parts, strict=True)
    index = {with_prefix(name, key): entry for name, part in pairs for key, entry in part.index.items()}
    return replace(first, index=index)


def _short_names(sources: Sequence[Path]) -> list[str]:
    """The part of each path that tells it from the others."""
    paths = [source.parts for source in sources]
    if len({path[-1] for path in paths}) == len(paths):
        return [path[-1] for path in paths]
    start, end = _shared_parts(paths), _shared_parts([path[::-1] for path in paths])
    return ["/".join(path[start : len(path) - end]) or "/".join(path[-2:]) for path in paths]


def _shared_parts(paths: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _maker_of(vectors: Vectors, experiment: Experiment) -> Extractor | None:
    """The extractor that made `vectors`, if it can be loaded and gives their blocks."""
    try:
        if "fingerprint" not in vectors.model:
            raise InputError(f"{vectors.source}: was not made by pyparaling's embed; drop --model")
        extractor = load_extractor(experiment.model or exact_name(vectors.model), experiment.runtime)
        if not same_model(extractor.description, vectors.model):
            made_by = vectors.model["name"]
            raise InputError(f"{vectors.source}: was made by {made_by}, not {experiment.model}; drop --model")
    except InputError:
        if experiment.model:
            raise
        return None
    return extractor if set(vectors.blocks) <= set(extractor.choose_blocks("all", "all")) else None


def _blocks(extractor: Extractor | None, vectors: Vectors | None, experiment: Experiment) -> list[str]:
    if vectors and not (experiment.layers or experiment.pool):
        return list(vectors.blocks)
    if extractor is None:
        raise InputError(f"{experiment.vectors[0]}: its model is not at hand; drop --layers and --pool")
    return extractor.choose_blocks(experiment.layers, experiment.pool)


def _has_audio(clips: Sequence[Clip]) -> bool:
    """Whether any of a few clips opens. If only some do, validation names the others."""
    for clip in clips[:: 1 + len(clips) // _PROBED_CLIPS]:
        try:
            return bool(probe(clip.audio))
        except AudioError:
            continue
    return False


def _controls(maker: Embedding, runtime: Runtime) -> Iterator[Embedding]:
    if maker.extractor.description["kind"] in NETWORKS:
        untrained = load_extractor(f"untrained:{maker.extractor.description['name']}", runtime)
        yield Embedding("untrained network", CONTROL, untrained, maker.blocks)
    if maker.extractor.description["kind"] != "fbank":
        fbank = load_extractor("fbank", runtime)
        yield Embedding("filter banks", CONTROL, fbank, fbank.recommended)
